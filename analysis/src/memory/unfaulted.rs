//! The accesses that raise no fault, which a profiler of driver events cannot see.

use std::collections::BTreeMap;

use itertools::Itertools;
use uvmprof_trace::{Agent, AllocationId, Fault, Memory, PageSize};

use super::Repeated;
use crate::{Activity, Via, View};

/// A touch is one agent's use of one managed page in one epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Touches {
    pub all: u64,
    /// The agent did not fault on the page during the epoch.
    pub unfaulted: u64,
}

/// Takes the pages that faulted away from those that were touched.
pub(super) struct TouchCounter<'t> {
    size: PageSize,
    agents: BTreeMap<Agent, Epochs<'t>>,
}

#[derive(Default)]
struct Epochs<'t> {
    /// By their starts.
    all: Vec<Activity<'t>>,
    touches: Touches,
    /// The epoch of the latest fault.
    current: usize,
    /// Its runs of pages that faulted, each with the number of blocks in which that is so.
    faulted: Vec<(u64, u64, u64)>,
}

impl<'t> TouchCounter<'t> {
    pub fn new(view: &View<'t>) -> Self {
        let is_managed = |id: AllocationId| view.trace.allocations[&id].memory == Memory::Managed;
        let mut agents: BTreeMap<_, Epochs<'t>> = BTreeMap::new();
        for (epoch, kinds) in view.runs_by_activity(&[Via::Kernel, Via::Host]) {
            let runs = kinds.into_iter().flatten();
            let mut runs =
                Vec::from_iter(runs.filter(|run| run.allocation.is_some_and(is_managed)));
            // Touches that are known only from faults cannot say how many raised none.
            if runs.is_empty() || epoch.is_drivers {
                continue;
            }
            runs.sort_by_key(|run| *run.pages.start());
            let epochs = agents.entry(epoch.agent).or_default();
            epochs.all.push(epoch);
            let mut counted_below = 0;
            for run in runs {
                let end = run.pages.end().0 + 1;
                epochs.touches.all += end.saturating_sub(run.pages.start().0.max(counted_below));
                counted_below = end.max(counted_below);
            }
        }
        for epochs in agents.values_mut() {
            epochs.all.sort_by_key(|epoch| (epoch.start, epoch.end));
            epochs.touches.unfaulted = epochs.touches.all;
        }
        let size = view.filter.page_size;
        Self { size, agents }
    }

    pub fn add(
        &mut self,
        Repeated {
            first: fault,
            times,
        }: Repeated<Fault>,
        pages: u64,
    ) {
        let Some(epochs) = self.agents.get_mut(&fault.agent) else {
            return;
        };
        let has_begun = |epoch: &Activity<'_>| epoch.start <= fault.start;
        // Most often it is in the same epoch as the last.
        let begun = match &epochs.all[epochs.current..] {
            [own, rest @ ..] if has_begun(own) && !rest.first().is_some_and(has_begun) => {
                epochs.current + 1
            }
            _ => epochs.all.partition_point(has_begun),
        };
        let during = begun.checked_sub(1).filter(|index| {
            let epoch = &epochs.all[*index];
            fault.start < epoch.end || fault.start == epoch.start
        });
        if let Some(index) = during {
            if index != epochs.current {
                epochs.settle(self.size);
                epochs.current = index;
            }
            let (first, last) = self
                .size
                .pages_of(
                    fault.address,
                    pages * PageSize::KiB4.bytes() - fault.address % PageSize::KiB4.bytes(),
                )
                .into_inner();
            epochs.faulted.push((first.0, last.0 + 1, times));
        }
    }

    pub fn finish(self) -> impl Iterator<Item = (Agent, Touches)> {
        self.agents.into_iter().map(move |(agent, mut epochs)| {
            epochs.settle(self.size);
            (agent, epochs.touches)
        })
    }
}

impl Epochs<'_> {
    /// A fault on a page that the epoch did not touch is a copy's, or unprobed code's.
    fn settle(&mut self, size: PageSize) {
        let epoch = &self.all[self.current];
        let touched = epoch
            .reads
            .runs()
            .merge_by(epoch.writes.runs(), |one, other| {
                one.start() <= other.start()
            });
        let mut touched = touched
            .map(|run| size.holding(&run))
            .map(|run| run.start().0..run.end().0 + 1)
            .peekable();
        self.faulted.sort_unstable();
        let mut next = 0;
        for (first, end, times) in self.faulted.drain(..) {
            next = first.max(next);
            while let Some(run) = touched.peek().filter(|run| next < end && run.start < end) {
                let common = run.end.min(end).saturating_sub(run.start.max(next));
                self.touches.unfaulted = self.touches.unfaulted.saturating_sub(common * times);
                next = next.max(run.end.min(end));
                touched.next_if(|run| run.end <= end);
            }
        }
    }
}
