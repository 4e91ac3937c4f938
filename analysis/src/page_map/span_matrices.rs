//! The exact sharing matrix of every span between some edges, for a map whose rows are too coarse
//! to count pages from.

use std::collections::{BTreeMap, HashMap};

use uvmprof_trace::{Agent, GpuId, Nanos};

use super::rows::union;
use super::{Mark, cells};

/// One bit each.
const MAX_STEPS: usize = u64::BITS as usize;

#[derive(Debug, PartialEq)]
pub struct SpanMatrices {
    pub edges: Vec<Nanos>,
    /// `matrices[first][n]` is of the kernels that ran between edges `first` and `first + n + 1`.
    pub matrices: Vec<Vec<Vec<Vec<u64>>>>,
}

impl SpanMatrices {
    pub(super) fn of(accesses: Vec<Mark>, gpus: &[GpuId], bins: &[Nanos]) -> Self {
        let stride = bins.len().saturating_sub(1).div_ceil(MAX_STEPS).max(1);
        let mut edges = Vec::from_iter(bins.iter().step_by(stride).chain(bins.last()).copied());
        edges.dedup();
        let steps = edges.len().saturating_sub(1);

        let empty = vec![vec![0; gpus.len()]; gpus.len()];
        let mut matrices = Vec::from_iter((0..steps).map(|it| vec![empty.clone(); steps - it]));
        for ((one, other, ones, others), pages) in pair_steps(accesses, gpus, &edges) {
            for (first, spans) in matrices.iter_mut().enumerate() {
                // The shortest span from here in which both touch them.
                let wait = |steps: u64| (steps >> first).trailing_zeros() as usize;
                if let Some(matrix) = spans.get_mut(wait(ones).max(wait(others))) {
                    matrix[one][other] += pages;
                }
            }
        }
        for spans in &mut matrices {
            for (one, other) in (0..gpus.len()).flat_map(|it| (0..=it).map(move |to| (to, it))) {
                let mut pages = 0;
                for matrix in spans.iter_mut() {
                    pages += matrix[one][other];
                    (matrix[one][other], matrix[other][one]) = (pages, pages);
                }
            }
        }
        Self { edges, matrices }
    }
}

/// How many pages each pair of GPUs touches in exactly these steps, one bit for each.
fn pair_steps(
    accesses: Vec<Mark>,
    gpus: &[GpuId],
    edges: &[Nanos],
) -> HashMap<(usize, usize, u64, u64), u64> {
    let mut touched: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for mark in accesses.into_iter().filter(|it| it.is_kernels()) {
        let gpu = gpus.partition_point(|gpu| Agent::Gpu(*gpu) < mark.agent);
        for step in cells(edges, &mark.time) {
            (touched.entry((gpu, step)).or_default()).push(mark.positions.clone());
        }
    }
    let mut flips = Vec::from_iter(touched.into_iter().flat_map(|((gpu, step), runs)| {
        let ends = union(runs).into_iter().flat_map(|run| [run.start, run.end]);
        ends.map(move |position| (position, gpu, step))
    }));
    flips.sort_unstable();

    let (mut steps, mut counts) = (vec![0_u64; gpus.len()], HashMap::new());
    for (&(position, gpu, step), &(next, ..)) in flips.iter().zip(flips.iter().skip(1)) {
        steps[gpu] ^= 1 << step;
        let users = steps.iter().enumerate();
        let users = users.filter(|(_, steps)| next > position && **steps != 0);
        for (one, ones) in users.clone() {
            for (other, others) in users.clone().filter(|(other, _)| *other >= one) {
                *counts.entry((one, other, *ones, *others)).or_default() += next - position;
            }
        }
    }
    counts
}
