//! Sharing weighted by accesses, from a recording with counts.

use std::collections::{BTreeMap, HashMap};

use crate::{Degree, View};

#[derive(Debug, PartialEq)]
pub struct WeightedSharing {
    /// Cell (i, j) counts i's accesses to pages that j touched too; (i, i) is all of i's.
    pub matrix: Vec<Vec<u64>>,
    /// Entry n counts the accesses to pages that exactly n + 1 GPUs touched.
    pub degrees: Vec<Degree>,
}

impl WeightedSharing {
    /// `None` unless accesses were counted.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let gpus = Vec::from_iter(view.trace.gpus.keys().copied());
        let mut pages = HashMap::<_, (BTreeMap<usize, u64>, bool)>::new();
        for row in view.count_rows() {
            let (by_gpu, is_written) = pages.entry((row.allocation, row.page)).or_default();
            let sum = by_gpu
                .entry(gpus.partition_point(|it| *it < row.gpu))
                .or_default();
            *sum = sum.saturating_add(row.counts.total());
            *is_written |= row.counts.total() > row.counts.reads;
        }
        let mut all = Self {
            matrix: vec![vec![0; gpus.len()]; gpus.len()],
            degrees: vec![Degree::default(); gpus.len()],
        };
        for (by_gpu, is_written) in pages.values() {
            let degree = &mut all.degrees[by_gpu.len() - 1];
            let sum = if *is_written {
                &mut degree.written
            } else {
                &mut degree.read_only
            };
            for (gpu, accesses) in by_gpu {
                *sum = sum.saturating_add(*accesses);
                for other in by_gpu.keys() {
                    let cell = &mut all.matrix[*gpu][*other];
                    *cell = cell.saturating_add(*accesses);
                }
            }
        }
        (!view.trace.details.is_empty()).then_some(all)
    }
}
