//! Which GPUs touched the same pages.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_trace::{AllocationId, GpuId, PageSet};

use crate::attribution::pages_of;
use crate::{Kind, Via, View};

/// All counts are in the view's page size.
#[derive(Debug, PartialEq)]
pub struct Sharing {
    pub gpus: Vec<GpuId>,
    /// Cell (i, j) counts the pages that both touched; (i, i) is all that i touched.
    pub matrix: Vec<Vec<u64>>,
    /// Entry n is for the pages that exactly n + 1 GPUs touched.
    pub degrees: Vec<Degree>,
    /// Every selected allocation, touched or not.
    pub allocations: Vec<AllocationSharing>,
    /// Touched pages outside every known allocation.
    pub unknown_pages: u64,
    /// Touched pages that hold more than one allocation.
    pub packed_pages: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Degree {
    pub read_only: u64,
    pub written: u64,
}

#[derive(Debug, PartialEq)]
pub struct AllocationSharing {
    pub id: AllocationId,
    pub pages: u64,
    /// In the order of [`Sharing::gpus`].
    pub touched_by_gpu: Vec<u64>,
    pub touched: u64,
    /// Touched by two or more GPUs.
    pub shared: u64,
    /// Shared, and written by at least one GPU.
    pub shared_written: u64,
    /// Written by two or more GPUs.
    pub multi_writer: u64,
    /// Has a touched page in common with another allocation. That page counts for the lower one.
    pub packed: bool,
}

/// One allocation's pages, for each GPU.
#[derive(Clone)]
struct Usage {
    touched: Vec<PageSet>,
    written: Vec<PageSet>,
    packed: PageSet,
}

impl Sharing {
    pub fn of(view: &View<'_>) -> Self {
        let gpus: Vec<_> = view.trace.gpus.keys().copied().collect();
        let per_gpu = vec![PageSet::default(); gpus.len()];
        let unused = Usage {
            touched: per_gpu.clone(),
            written: per_gpu,
            packed: PageSet::default(),
        };
        let mut usages = BTreeMap::new();
        let mut packed_neighbours = BTreeSet::new();
        for (epoch, kind, run) in view.runs(&[Via::Kernel]) {
            let gpu = gpus.partition_point(|gpu| *gpu < epoch.gpu());
            let usage = usages
                .entry(run.allocation)
                .or_insert_with(|| unused.clone());
            if kind == Kind::Write {
                usage.written[gpu].insert_run(run.pages.clone());
            }
            if !run.packed_with.is_empty() {
                usage.packed.insert_run(run.pages.clone());
                packed_neighbours.extend(run.packed_with);
            }
            usage.touched[gpu].insert_run(run.pages);
        }

        let mut sharing = Self {
            matrix: vec![vec![0; gpus.len()]; gpus.len()],
            degrees: vec![Degree::default(); gpus.len()],
            gpus,
            allocations: Vec::new(),
            unknown_pages: 0,
            packed_pages: 0,
        };
        sharing.unknown_pages = sharing.add(usages.get(&None).unwrap_or(&unused)).touched;
        for allocation in &view.allocations {
            let usage = usages.get(&Some(allocation.id)).unwrap_or(&unused);
            let (first, last) = pages_of(allocation, view.filter.page_size).into_inner();
            let row = AllocationSharing {
                id: allocation.id,
                pages: last.0 - first.0 + 1,
                packed: !usage.packed.is_empty() || packed_neighbours.contains(&allocation.id),
                ..sharing.add(usage)
            };
            sharing.allocations.push(row);
        }
        sharing
    }

    /// Adds one allocation's pages to the totals, and returns its own counts.
    fn add(&mut self, usage: &Usage) -> AllocationSharing {
        for (row, one) in self.matrix.iter_mut().zip(&usage.touched) {
            for (cell, other) in row.iter_mut().zip(&usage.touched) {
                *cell += one.overlap(other);
            }
        }
        let (touched, written) = (in_at_least(&usage.touched), in_at_least(&usage.written));
        let counts = |n: usize| (touched[n].len(), touched[n].overlap(&written[0]));
        for (n, degree) in self.degrees.iter_mut().enumerate() {
            let ((all, all_written), (more, more_written)) = (counts(n), counts(n + 1));
            degree.written += all_written - more_written;
            degree.read_only += (all - more) - (all_written - more_written);
        }
        self.packed_pages += usage.packed.len();
        let (shared, shared_written) = counts(1);
        AllocationSharing {
            id: AllocationId::default(),
            pages: 0,
            touched_by_gpu: usage.touched.iter().map(PageSet::len).collect(),
            touched: touched[0].len(),
            shared,
            shared_written,
            multi_writer: written[1].len(),
            packed: false,
        }
    }
}

/// Entry n holds the pages that are in at least n + 1 of the sets. The last two are empty.
fn in_at_least(sets: &[PageSet]) -> Vec<PageSet> {
    let mut levels = vec![PageSet::default(); sets.len() + 2];
    for set in sets.iter().filter(|set| !set.is_empty()) {
        for n in (1..sets.len()).rev() {
            let promoted = &levels[n - 1] & set;
            levels[n] |= &promoted;
        }
        levels[0] |= set;
    }
    levels
}
