//! A trace as the steps that the driver sees, in the order of the host's clock.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AddressMap, Agent, Allocation, AllocationId, Detail, EventKind, Hint, Lifetimes, Memory, Nanos,
    Page, PageSet, PageSize, PeerAccess, Trace,
};

use crate::Owners;
use crate::touches::{Touch, touches, with_counts};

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

pub struct Schedule<'t> {
    pub trace: &'t Trace,
    pub owners: Owners,
    pub steps: Vec<Step<'t>>,
    /// The latest time in the trace.
    pub end: Nanos,
}

impl<'t> Schedule<'t> {
    pub fn of(trace: &'t Trace) -> Self {
        let accesses = accesses(trace);
        let ends = free_times(trace);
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
            owners: Owners::of(trace),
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
            trace.details.get(&(it.gpu, it.epoch)).map(AsRef::as_ref)
        )
    });
    let copies =
        (trace.transfers.iter()).map(|it| accesses!(it, it.start, Agent::Gpu(it.gpu), None));
    let host = (trace.host_epochs.iter()).map(|it| accesses!(it, it.start, Agent::Cpu, None));
    // Taking a write for a read would make read-mostly advice look far better than it is.
    let faulted = trace.faulted_epochs().iter().map(|faulted| {
        let (it, mut writes) = (&faulted.epoch, faulted.maybe_written.clone());
        writes |= &it.writes;
        Accesses {
            writes: Cow::Owned(writes),
            ..accesses!(it, it.start, Agent::Cpu, None)
        }
    });
    let mut all: Vec<_> = kernels.chain(copies).chain(host).chain(faulted).collect();
    all.extend(late_allocations(trace));
    all.sort_by_key(|it| (it.issued, it.span.0));
    all
}

/// What epochs touched of managed memory that did not exist when their last launch was submitted.
/// It is replayed as late as can be: before the free, and before the CPU can have seen the results.
fn late_allocations(trace: &Trace) -> Vec<Accesses<'_>> {
    let managed = (trace.allocations.values()).filter(|it| it.memory == Memory::Managed);
    let mut lifetimes = Lifetimes::new(trace, &Vec::from_iter(managed));
    let submitted = |id| trace.launches[&id].submitted;
    let mut epochs = Vec::from_iter(&trace.collections);
    epochs.sort_by_key(|it| submitted(it.launch));
    let mut all = Vec::new();
    for epoch in epochs {
        lifetimes.advance_to(submitted(epoch.launch));
        let first_submitted = epoch.launches().map(submitted).min();
        let span = first_submitted.unwrap_or(epoch.start)..=epoch.end;
        if !lifetimes.has_changes_within(&span) {
            continue;
        }
        let short_lived = LazyCell::new(|| lifetimes.changing_within(span));
        let mut touched = BTreeMap::<_, [PageSet; 2]>::new();
        for (index, pages) in [&epoch.reads, &epoch.writes].into_iter().enumerate() {
            let runs = pages
                .runs()
                .flat_map(|it| by_allocation(it, &lifetimes.live));
            let unowned = runs.filter(|(id, _)| id.is_none());
            for (id, run) in unowned.flat_map(|(_, run)| by_allocation(run, &short_lived)) {
                if let Some(id) = id {
                    touched.entry(id).or_default()[index].insert_run(run);
                }
            }
        }
        let next_on_cpu =
            (trace.host_epochs).get(trace.host_epochs.partition_point(|it| it.end <= epoch.end));
        let last = next_on_cpu.map_or(epoch.end, |it| it.start.min(epoch.end));
        all.extend(touched.into_iter().map(|(id, [reads, writes])| {
            let last = trace.frees.get(&id).map_or(last, |freed| last.min(*freed));
            let issued = Nanos(last.0.saturating_sub(1)).max(trace.allocations[&id].start);
            Accesses {
                issued,
                span: (issued.max(epoch.start), epoch.end),
                by: Agent::Gpu(epoch.gpu),
                reads: Cow::Owned(reads),
                writes: Cow::Owned(writes),
                detail: trace
                    .details
                    .get(&(epoch.gpu, epoch.epoch))
                    .map(AsRef::as_ref),
            }
        }));
    }
    all
}

/// Cuts a run where its allocation changes. A page that has several goes to the lowest.
fn by_allocation(
    pages: RangeInclusive<Page>,
    map: &AddressMap<'_>,
) -> Vec<(Option<AllocationId>, RangeInclusive<Page>)> {
    let (mut next, last) = (*pages.start(), *pages.end());
    let mut runs = Vec::new();
    for allocation in map.overlapping(PageSize::KiB4.address_of(next)..=last_address(last)) {
        let (own_first, own_last) = pages_of(allocation).into_inner();
        if own_first > next {
            runs.push((None, next..=Page(own_first.0 - 1)));
        }
        if own_last >= next {
            runs.push((
                Some(allocation.id),
                own_first.max(next)..=own_last.min(last),
            ));
            next = Page(own_last.0 + 1);
        }
    }
    runs.extend((next <= last).then_some((None, next..=last)));
    runs
}

fn pages_of(allocation: &Allocation) -> RangeInclusive<Page> {
    PageSize::KiB4.pages_of(allocation.address, allocation.bytes)
}

fn last_address(page: Page) -> u64 {
    PageSize::KiB4.address_of(page) + (PageSize::KiB4.bytes() - 1)
}

/// An allocation that a new one overlaps has been freed, though perhaps unseen.
fn free_times(trace: &Trace) -> BTreeMap<AllocationId, Nanos> {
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
            untouched.insert_run(pages_of(new));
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
            for (_, owner) in latest.range(..=last_address(last)).rev() {
                let (own_first, own_last) = pages_of(owner).into_inner();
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
