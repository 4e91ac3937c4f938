//! The history that the driver reported, and the residency that follows from it.
//!
//! The driver reports moves, not places, so residency is inferred:
//!
//! ```text
//! events   allocate     cpu → gpu0       gpu0 → cpu     free
//! cpu      ├──────────────────────┤               ├───────┤
//! gpu0                            ├───────────────┤
//! ```
//!
//! What that cannot know:
//! - A page that neither moved nor faulted has no holder here, though it may have been touched.
//! - When a page's first holder got it: that is taken from its fault, else the allocation's start,
//!   else the end of the last call that may have allocated it, else the moment that it left.
//! - That a copy stayed behind, unless the trace has the read-mostly advice; nor that a write
//!   removed the other copies, unless the trace has that write's fault.

use std::ops::Range;

use rangemap::RangeMap;
use uvmprof_trace::{
    Agent, Allocation, Cause, Fault, HintKind, Lifetimes, Memory, Migration, Nanos, Page, Trace,
};

use super::audit::managed_allocation_calls;
use super::spans::{page_numbers, update};
use super::{Repeated, Residence, Row};

pub(super) fn each_row(trace: &Trace, accept: &mut dyn FnMut(Row)) {
    for fault in trace.faults.iter() {
        accept(Row::Fault(Repeated::once(fault)));
        if fault.agent != Agent::Cpu {
            accept(Row::Batches(Fault { count: 1, ..fault }));
        }
    }
    for migration in trace.migrations.iter() {
        accept(Row::Migration(Repeated::once(migration)));
        accept(Row::Move(migration));
    }
}

enum Step<'t> {
    Allocate(&'t Allocation),
    ReadMostly(Range<u64>, bool),
    Fault(Fault),
    Migrate(Migration),
    Free(&'t Allocation),
}

pub(super) fn each_residence(trace: &Trace, accept: &mut dyn FnMut(Residence)) {
    let managed = trace
        .driver_allocations()
        .filter(|it| it.memory == Memory::Managed);
    let managed: Vec<_> = managed.collect();
    let mut steps = Vec::new();
    steps.extend(managed.iter().map(|it| (it.start, Step::Allocate(it))));
    steps.extend(trace.hints.iter().filter_map(|hint| match hint.kind {
        HintKind::ReadMostly(on) => {
            let pages = page_numbers(hint.address, hint.bytes);
            Some((hint.time, Step::ReadMostly(pages, on)))
        }
        _ => None,
    }));
    steps.extend(trace.faults.iter().map(|it| (it.start, Step::Fault(it))));
    steps.extend(
        trace
            .migrations
            .iter()
            .map(|it| (it.start, Step::Migrate(it))),
    );
    let frees = managed.iter().map(|it| (trace.frees.get(&it.id), it));
    steps.extend(frees.filter_map(|(time, it)| Some((*time?, Step::Free(it)))));
    steps.sort_by_key(|(time, _)| *time);

    let mut allocating = Vec::from_iter(managed_allocation_calls(trace));
    allocating.sort_unstable();
    let mut lifetimes = Lifetimes::new(trace, &managed);
    let mut tracker = HolderTracker {
        pages: RangeMap::new(),
        accept,
    };
    for (now, step) in steps {
        match step {
            Step::Allocate(new) => {
                let pages = page_numbers(new.address, new.bytes);
                tracker.change(pages, |page, ended| page.allocate(now, ended));
            }
            Step::ReadMostly(pages, on) => {
                tracker.change(pages, |page, ended| page.advise(on, now, ended));
            }
            Step::Fault(fault) => {
                let pages = page_numbers(fault.address, 1);
                tracker.change(pages, |page, ended| page.fault(&fault, ended));
            }
            Step::Migrate(migration) => {
                let pages = page_numbers(migration.address, migration.bytes);
                let earlier = &allocating[..allocating.partition_point(|end| *end <= now)];
                let existing = *earlier.last().unwrap_or(&now);
                tracker.change(pages, |page, ended| {
                    page.migrate(&migration, existing, ended)
                });
            }
            Step::Free(old) => {
                lifetimes.advance_to(now);
                // A neighbour keeps the first or last page alive.
                let in_use = |page: u64| {
                    let addresses = page << 12..=(page << 12 | 0xfff);
                    u64::from(lifetimes.live.overlapping(addresses).next().is_some())
                };
                let Range { start, end } = page_numbers(old.address, old.bytes);
                let pages = start + in_use(start)..end - in_use(end - 1);
                tracker.change(pages, |page, ended| page.free(now, ended));
            }
        }
    }
    let end = last_moment(trace);
    tracker.change(0..u64::MAX, |page, ended| page.free(end, ended));
}

fn last_moment(trace: &Trace) -> Nanos {
    let ends = [
        trace.end,
        trace.migrations.iter().map(|it| it.end).max(),
        trace.faults.iter().map(|it| it.end).max(),
        trace.timings.iter().map(|it| it.end).max(),
        trace.collections.iter().map(|it| it.end).max(),
        trace.host_epochs.iter().map(|it| it.end).max(),
        trace.transfers.iter().map(|it| it.end).max(),
        trace.frees.values().copied().max(),
    ];
    ends.into_iter().flatten().max().unwrap_or_default()
}

struct HolderTracker<'a> {
    pages: RangeMap<u64, PageState>,
    accept: &'a mut dyn FnMut(Residence),
}

/// Who held a page, from when and until when.
type EndedResidences = Vec<(Agent, Nanos, Nanos)>;

impl HolderTracker<'_> {
    fn change(&mut self, pages: Range<u64>, change: impl Fn(&mut PageState, &mut EndedResidences)) {
        update(&mut self.pages, pages, |run, state| {
            let mut ended = EndedResidences::new();
            change(state, &mut ended);
            for (agent, start, end) in ended {
                (self.accept)(Residence {
                    start,
                    end,
                    pages: Page(run.start)..=Page(run.end - 1),
                    agent,
                });
            }
        });
    }
}

#[derive(Clone, Default, PartialEq, Eq)]
struct PageState {
    /// No holder can have had the page before this.
    earliest: Nanos,
    /// Whether it is a known allocation's.
    is_allocated: bool,
    /// Each with the time since which it has held a copy; the newest last.
    holders: Vec<(Agent, Nanos)>,
    /// The holder is known only from its fault, which a migration may yet answer.
    presumed: bool,
    read_mostly: bool,
    /// Its write fault waits for the page, which it will then hold alone.
    writer: Option<Agent>,
}

impl PageState {
    fn allocate(&mut self, now: Nanos, ended: &mut EndedResidences) {
        // It may have moved as a neighbour's padding.
        if !self.is_allocated || self.holders.is_empty() {
            let (holders, read_mostly) = (self.holders.clone(), self.read_mostly);
            self.free(now, ended);
            let since = self.earliest;
            self.holders
                .extend(holders.into_iter().map(|(agent, _)| (agent, since)));
            (self.is_allocated, self.read_mostly) = (true, read_mostly);
        }
    }

    fn advise(&mut self, read_mostly: bool, now: Nanos, ended: &mut EndedResidences) {
        self.read_mostly = read_mostly;
        if let Some(&(newest, _)) = self.holders.last().filter(|_| !read_mostly) {
            self.release(|agent| agent != newest, now, ended);
        }
    }

    fn fault(&mut self, fault: &Fault, ended: &mut EndedResidences) {
        const WRITE_OR_ATOMIC: [u32; 2] = [2, 3];
        if self.holders.is_empty() {
            let since = fault.start.max(self.earliest);
            self.holders.push((fault.agent, since));
            self.presumed = true;
        }
        if self.read_mostly && WRITE_OR_ATOMIC.contains(&fault.access_type) {
            if self.holds(fault.agent) {
                self.release(|agent| agent != fault.agent, fault.start, ended);
            }
            if self.presumed || !self.holds(fault.agent) {
                self.writer = Some(fault.agent);
            }
        }
    }

    /// By the time `existing`, any page that moves now must have been allocated.
    fn migrate(&mut self, migration: &Migration, existing: Nanos, ended: &mut EndedResidences) {
        let Migration { from, to, .. } = *migration;
        if std::mem::take(&mut self.presumed) && !self.holds(from) {
            self.holders.clear();
        }
        if self.holders.is_empty() {
            let since = if self.is_allocated {
                self.earliest
            } else {
                self.earliest.max(existing)
            };
            self.holders.push((from, since.min(migration.start)));
        } else if !self.holds(from) {
            // It got there unseen, so all that is known is that it was there when it left.
            if !self.read_mostly {
                self.release(|_| true, migration.start, ended);
            }
            self.holders
                .push((from, migration.start.max(self.earliest)));
        }
        let arrival = (self.holders.iter().map(|(_, since)| *since))
            .fold(migration.end.max(migration.start), Nanos::max);
        if self.writer.take_if(|writer| *writer == to).is_some() || !self.read_mostly {
            self.release(|agent| agent != to, arrival, ended);
        } else if migration.cause == Cause::Eviction {
            self.release(|agent| agent == from, arrival, ended);
        }
        if !self.holds(to) {
            self.holders.push((to, arrival));
        }
    }

    fn free(&mut self, now: Nanos, ended: &mut EndedResidences) {
        self.release(|_| true, now, ended);
        *self = Self {
            earliest: self.earliest.max(now),
            ..Self::default()
        };
    }

    fn holds(&self, wanted: Agent) -> bool {
        self.holders.iter().any(|(agent, _)| *agent == wanted)
    }

    fn release(&mut self, leaves: impl Fn(Agent) -> bool, now: Nanos, ended: &mut EndedResidences) {
        for (agent, since) in self.holders.extract_if(.., |(agent, _)| leaves(*agent)) {
            ended.push((agent, since, now.max(since)));
            self.earliest = self.earliest.max(now).max(since);
        }
    }
}
