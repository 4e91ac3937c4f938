//! A trace as the steps that the driver sees, in the order of the host's clock.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    Agent, Allocation, AllocationId, Detail, EventKind, Hint, Memory, Nanos, Page, PageSet,
    PageSize, PeerAccess, Trace,
};

use super::touches::{Touch, touches, with_counts};
use crate::attribution::{pages_of, split};
use crate::lifetimes::Lifetimes;
use crate::{Activity, Kind, PackedPages};

pub enum Action<'t> {
    Allocate(&'t Allocation),
    /// Stands for the CPU's first writes, where they were not recorded.
    Fill(RangeInclusive<Page>),
    Peer(PeerAccess),
    Hint(Hint),
    Access(Accesses<'t>),
    Free(&'t Allocation),
}

pub struct Step<'t> {
    /// When the program asked for it.
    pub issued: Nanos,
    /// When it began to happen.
    pub start: Nanos,
    pub action: Action<'t>,
}

impl<'t> Step<'t> {
    pub fn at(time: Nanos, action: Action<'t>) -> Self {
        Self {
            issued: time,
            start: time,
            action,
        }
    }

    pub fn order(&self) -> (Nanos, u8, Nanos) {
        let rank = match self.action {
            Action::Allocate(_) => 0,
            Action::Fill(_) => 1,
            Action::Peer(_) => 2,
            Action::Hint(_) => 3,
            Action::Access(_) => 4,
            Action::Free(_) => 5,
        };
        (self.issued, rank, self.start)
    }
}

/// An epoch of a GPU or the CPU, or a copy.
#[derive(Clone)]
pub struct Accesses<'t> {
    issued: Nanos,
    span: (Nanos, Nanos),
    pub by: Agent,
    reads: Cow<'t, PageSet>,
    writes: Cow<'t, PageSet>,
    detail: Option<&'t Detail>,
}

impl Accesses<'_> {
    /// Worked out for each replay: stored, they would take many times the trace's size.
    pub fn touches(&self) -> Vec<Touch> {
        with_counts(touches(self.reads.runs(), self.writes.runs()), self.detail)
    }
}

pub struct Script<'t> {
    pub trace: &'t Trace,
    pub packed: PackedPages,
    pub steps: Vec<Step<'t>>,
    /// The latest time in the trace.
    pub end: Nanos,
}

impl<'t> Script<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let accesses = accesses(trace);
        let ends = ends_of_life(trace);
        let mut steps = Vec::new();
        for allocation in trace.allocations.values() {
            steps.push(Step::at(allocation.start, Action::Allocate(allocation)));
            let freed = ends.get(&allocation.id);
            steps.extend(freed.map(|time| Step::at(*time, Action::Free(allocation))));
        }
        steps.extend((trace.hints.iter()).map(|it| Step::at(it.time, Action::Hint(*it))));
        steps.extend((trace.peer_accesses.iter()).map(|it| Step::at(it.time, Action::Peer(*it))));
        steps.extend(accesses.iter().map(|it| Step {
            issued: it.issued,
            start: it.span.0,
            action: Action::Access(it.clone()),
        }));
        if !Self::has_first_touches(trace) {
            steps.extend(presumed_fills(trace, &ends, &accesses));
        }
        steps.sort_by_key(Step::order);
        let times = steps.iter().map(|step| step.start);
        let end = times
            .chain(accesses.iter().map(|it| it.span.1))
            .max()
            .unwrap_or_default();
        Self {
            trace,
            packed: PackedPages::unused(trace),
            steps,
            end,
        }
    }

    /// Whether the CPU's first touch of a page shows, which moves nothing.
    pub fn has_first_touches(trace: &Trace) -> bool {
        trace.has(EventKind::HostAccesses)
            || trace.has(EventKind::CpuFaults)
                && trace.faults.iter().any(|it| it.agent == Agent::Cpu)
    }
}

fn accesses(trace: &Trace) -> Vec<Accesses<'_>> {
    macro_rules! accesses {
        ($it:ident, $issued:expr, $by:expr, $detail:expr) => {
            Accesses {
                issued: $issued,
                span: ($it.start, $it.end),
                by: $by,
                reads: Cow::Borrowed(&$it.reads),
                writes: Cow::Borrowed(&$it.writes),
                detail: $detail,
            }
        };
    }
    let kernels = trace.collections.iter().map(|it| {
        let submitted = trace.launches[&it.launch].submitted;
        accesses!(
            it,
            submitted,
            Agent::Gpu(it.gpu),
            trace.details.get(&(it.gpu, it.epoch))
        )
    });
    let copies =
        (trace.transfers.iter()).map(|it| accesses!(it, it.start, Agent::Gpu(it.gpu), None));
    let host = (trace.host_epochs.iter()).map(|it| accesses!(it, it.start, Agent::Cpu, None));
    // Taking a write for a read would make read-mostly advice look far better than it is.
    let faulted = trace.faulted_epochs.iter().map(|faulted| {
        let (it, mut writes) = (&faulted.epoch, faulted.maybe_written.clone());
        writes |= &it.writes;
        Accesses {
            writes: Cow::Owned(writes),
            ..accesses!(it, it.start, Agent::Cpu, None)
        }
    });
    let mut all: Vec<_> = kernels.chain(copies).chain(host).chain(faulted).collect();
    all.extend(out_of_turn(trace));
    all.sort_by_key(|it| (it.issued, it.span.0));
    all
}

/// What epochs touched of managed memory that did not exist when their last launch was submitted.
/// It is replayed as late as can be: before the free, and before the CPU can have seen the results.
fn out_of_turn(trace: &Trace) -> Vec<Accesses<'_>> {
    let managed = (trace.allocations.values()).filter(|it| it.memory == Memory::Managed);
    let mut lifetimes = Lifetimes::new(trace, &Vec::from_iter(managed));
    let mut epochs = Vec::from_iter(
        trace
            .collections
            .iter()
            .map(|it| Activity::of_epoch(trace, it)),
    );
    epochs.sort_by_key(|it| it.submitted);
    let mut all = Vec::new();
    for epoch in epochs {
        lifetimes.advance_to(epoch.submitted);
        let span = epoch.first_submitted..=epoch.end;
        if !lifetimes.has_changes_within(&span) {
            continue;
        }
        let passing = LazyCell::new(|| lifetimes.changing_within(span));
        let mut touched = BTreeMap::<_, [PageSet; 2]>::new();
        for (index, kind) in Kind::ALL.into_iter().enumerate() {
            let runs = epoch
                .pages(kind)
                .runs()
                .flat_map(|it| split(it, &lifetimes.live));
            let unowned = runs.filter(|run| run.allocation.is_none());
            for run in unowned.flat_map(|run| split(run.pages, &passing)) {
                if let Some(id) = run.allocation {
                    touched.entry(id).or_default()[index].insert_run(run.pages);
                }
            }
        }
        let onlooker =
            (trace.host_epochs).get(trace.host_epochs.partition_point(|it| it.end <= epoch.end));
        let last = onlooker.map_or(epoch.end, |it| it.start.min(epoch.end));
        all.extend(touched.into_iter().map(|(id, [reads, writes])| {
            let last = trace.frees.get(&id).map_or(last, |freed| last.min(*freed));
            let issued = Nanos(last.0.saturating_sub(1)).max(trace.allocations[&id].start);
            Accesses {
                issued,
                span: (issued.max(epoch.start), epoch.end),
                by: epoch.agent,
                reads: Cow::Owned(reads),
                writes: Cow::Owned(writes),
                detail: trace.details.get(&(epoch.gpu(), epoch.epoch)),
            }
        }));
    }
    all
}

/// An allocation that a new one overlaps has been freed, though perhaps unseen.
fn ends_of_life(trace: &Trace) -> BTreeMap<AllocationId, Nanos> {
    let mut allocations: Vec<_> = trace.allocations.values().collect();
    allocations.sort_by_key(|it| it.start);
    let mut ends = trace.frees.clone();
    let mut latest: BTreeMap<u64, &Allocation> = BTreeMap::new();
    for new in allocations {
        while let Some((_, &old)) = (latest.range(..=new.last_address()).next_back())
            .filter(|(_, old)| old.last_address() >= new.address)
        {
            let just_before = Nanos(new.start.0.saturating_sub(1)).max(old.start);
            let end = ends.entry(old.id).or_insert(just_before);
            *end = just_before.min(*end);
            latest.remove(&old.address);
        }
        latest.insert(new.address, new);
    }
    ends
}

/// The CPU must have filled the pages that a GPU read before any GPU wrote them.
fn presumed_fills<'t>(
    trace: &Trace,
    ends: &BTreeMap<AllocationId, Nanos>,
    accesses: &[Accesses<'_>],
) -> Vec<Step<'t>> {
    let mut managed: Vec<_> = (trace.allocations.values())
        .filter(|it| it.memory == Memory::Managed)
        .collect();
    managed.sort_by_key(|it| it.start);
    let mut upcoming = managed.into_iter().peekable();
    let (mut untouched, mut latest) = (PageSet::default(), BTreeMap::<u64, &Allocation>::new());
    let mut fills = Vec::new();
    for epoch in accesses {
        while let Some(new) = upcoming.next_if(|it| it.start <= epoch.issued) {
            untouched.insert_run(pages_of(new, PageSize::KiB4));
            let covered: Vec<_> = latest
                .range(new.address..=new.last_address())
                .map(|(address, _)| *address)
                .collect();
            for address in covered {
                latest.remove(&address);
            }
            latest.insert(new.address, new);
        }
        if untouched.is_empty() {
            continue;
        }
        let (read, written) = (&untouched & &epoch.reads, &untouched & &epoch.writes);
        for run in read.runs() {
            let (first, last) = run.clone().into_inner();
            let top = PageSize::KiB4.address_of(last) + (PageSize::KiB4.bytes() - 1);
            for (_, owner) in latest.range(..=top).rev() {
                let (own_first, own_last) = pages_of(owner, PageSize::KiB4).into_inner();
                if own_last < first {
                    break;
                }
                if ends.get(&owner.id).is_none_or(|end| *end >= epoch.issued) {
                    let pages = own_first.max(first)..=own_last.min(last);
                    fills.push(Step::at(owner.start, Action::Fill(pages)));
                }
            }
        }
        (read.runs().chain(written.runs())).for_each(|run| untouched.remove_run(run));
    }
    fills
}
