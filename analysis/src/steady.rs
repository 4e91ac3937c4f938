//! Finds the program's loop, so that it can be judged apart from its set-up.
//!
//! A launch *recurs* if its GPU runs the same kernels on allocations of the same sites at least
//! three times. The steady state lasts from the first such launch to the last.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use uvmprof_trace::{Collection, KernelId, Nanos};

use crate::{Via, View};

/// Twice proves no loop: many programs solve once for reference, and once more.
const MIN_TURNS: usize = 3;

pub struct SteadyState<'t> {
    /// Its launches, and the copies and epochs of the CPU between them.
    pub view: View<'t>,
    /// On the GPU with the most launches: how often the shortest sequence of kernels repeats.
    pub iterations: u64,
    /// Those of that sequence.
    pub kernels: Vec<KernelId>,
    /// The epochs of kernels before it.
    pub set_up_epochs: usize,
}

impl<'t> SteadyState<'t> {
    /// `None` if nothing that is selected recurs.
    pub fn of(view: &View<'t>) -> Option<Self> {
        let (trace, mut kinds, mut turns) = (view.trace, HashMap::new(), Vec::new());
        let kernels = |epoch: &Collection| &trace.launches[&epoch.launch].kernels;
        let all = Vec::from_iter(view.runs_by_activity(&[Via::Kernel]).filter_map(
            |(activity, runs)| {
                let mut ids = Vec::from_iter(runs.iter().flatten().filter_map(|it| it.allocation));
                ids.dedup();
                let sites = BTreeSet::from_iter(ids.iter().map(|id| trace.allocations[id].site));
                let epoch = activity.collection?;
                let kind = *kinds
                    .entry((epoch.gpu, kernels(epoch), sites))
                    .or_insert_with(|| {
                        turns.push(0);
                        turns.len() - 1
                    });
                turns[kind] += 1;
                Some((epoch, kind))
            },
        ));
        let recurs = |it: &(_, usize)| turns[it.1] >= MIN_TURNS;
        let (first, last) = (all.iter().position(recurs)?, all.iter().rposition(recurs)?);
        let epochs = Vec::from_iter(all[first..=last].iter().map(|it| it.0));

        let mut by_gpu = BTreeMap::<_, Vec<_>>::new();
        epochs
            .iter()
            .for_each(|it| by_gpu.entry(it.gpu).or_default().push(kernels(it)));
        let busiest = by_gpu.into_values().rev().max_by_key(Vec::len)?;
        let length = period(&busiest);
        let most_turns = turns.iter().copied().max()?;
        let mut seen = BTreeSet::new();
        Some(Self {
            iterations: Some(busiest.len() / length)
                .filter(|it| *it > 1)
                .unwrap_or(most_turns) as u64,
            kernels: busiest[..length]
                .iter()
                .copied()
                .flatten()
                .copied()
                .filter(|it| seen.insert(*it))
                .collect(),
            set_up_epochs: first,
            view: view.narrowed(epochs),
        })
    }

    /// By then each page has had time to reach its user, so what moves is moving again.
    pub fn second_half(&self) -> RangeInclusive<Nanos> {
        let epochs = &self.view.collections;
        let later = &epochs[epochs.len() / 2..];
        let (starts, ends) = (
            later.iter().map(|it| it.start),
            later.iter().map(|it| it.end),
        );
        starts.min().unwrap_or_default()..=ends.max().unwrap_or_default()
    }
}

/// The length of the shortest start that, repeated, gives the whole: all, less its longest border.
fn period<T: Eq>(items: &[T]) -> usize {
    let mut borders = vec![0; items.len()];
    for end in 1..items.len() {
        let mut length = borders[end - 1];
        while length > 0 && items[length] != items[end] {
            length = borders[length - 1];
        }
        borders[end] = length + usize::from(items[length] == items[end]);
    }
    items.len() - borders.last().unwrap_or(&0)
}
