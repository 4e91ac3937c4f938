//! The accesses that raise no fault, which a profiler of driver events cannot see.

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, AllocationId, Memory, Nanos, Page, PageSet};

use super::History;
use crate::{Via, View};

/// A touch is one agent's use of one managed page in one epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Touches {
    pub all: u64,
    /// The agent did not fault on the page during the epoch.
    pub unfaulted: u64,
}

pub(super) fn touches(
    view: &View<'_>,
    history: &History,
    has_faults: impl Fn(Agent) -> bool,
) -> BTreeMap<Agent, Touches> {
    let is_managed = |id: AllocationId| view.trace.allocations[&id].memory == Memory::Managed;
    let mut epochs: BTreeMap<_, PageSet> = BTreeMap::new();
    for (epoch, _, run) in view.runs(&[Via::Kernel, Via::Host]) {
        let agent = epoch.agent;
        if has_faults(agent) && run.allocation.is_some_and(is_managed) {
            let pages = epochs.entry((agent, epoch.epoch, epoch.start, epoch.end));
            pages.or_default().insert_run(run.pages);
        }
    }
    let mut faults: BTreeMap<Agent, Vec<(Nanos, Page)>> = BTreeMap::new();
    for fault in &history.faults {
        let page = view.filter.page_size.page_at(fault.address);
        (faults.entry(fault.agent).or_default()).push((fault.start, page));
    }
    let mut totals: BTreeMap<_, Touches> = BTreeMap::new();
    for ((agent, _, start, end), touched) in epochs {
        let own = faults.get(&agent).map_or(&[][..], Vec::as_slice);
        let during = own[own.partition_point(|(time, _)| *time < start)..].iter();
        let during = during.take_while(|(time, _)| *time < end || *time == start);
        let faulted: PageSet = during.map(|(_, page)| *page).collect();
        let total = totals.entry(agent).or_default();
        total.all += touched.len();
        total.unfaulted += touched.len() - touched.overlap(&faulted);
    }
    totals
}
