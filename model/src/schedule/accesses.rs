//! All that a trace says was touched, by kernels, copies and the CPU.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AddressMap, Agent, Allocation, AllocationId, Collection, Detail, HostEpoch, Lifetimes, Memory,
    Nanos, Page, PageSet, PageSize, Trace,
};

use super::{Action, Step};

/// An epoch of a GPU or the CPU, or a copy.
#[derive(Clone)]
pub struct Accesses<'t> {
    pub(super) issued: Nanos,
    pub span: (Nanos, Nanos),
    pub by: Agent,
    pub reads: Cow<'t, PageSet>,
    pub writes: Cow<'t, PageSet>,
    pub(super) origin: Origin<'t>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin<'t> {
    Kernel(&'t Collection),
    LateAllocation(&'t Collection),
    Copy,
    Cpu(&'t HostEpoch),
}

impl<'t> Accesses<'t> {
    pub(super) fn kernel(&self) -> Option<&'t Collection> {
        match self.origin {
            Origin::Kernel(epoch) => Some(epoch),
            _ => None,
        }
    }

    pub(crate) fn detail(&self, trace: &'t Trace) -> Option<&'t Detail> {
        let (Origin::Kernel(epoch) | Origin::LateAllocation(epoch)) = self.origin else {
            return None;
        };
        trace
            .details
            .get(&(epoch.gpu, epoch.epoch))
            .map(AsRef::as_ref)
    }
}

/// In the order in which they were asked for.
pub fn all(trace: &Trace) -> Vec<Accesses<'_>> {
    macro_rules! accesses {
        ($it:ident, $issued:expr, $by:expr, $origin:expr) => {
            Accesses {
                issued: $issued,
                span: ($it.start, $it.end),
                by: $by,
                reads: Cow::Borrowed(&$it.reads),
                writes: Cow::Borrowed(&$it.writes),
                origin: $origin,
            }
        };
    }
    let submitted = |it: &Collection| trace.launches[&it.launch].submitted;
    let kernels = trace
        .collections
        .iter()
        .map(|it| accesses!(it, submitted(it), Agent::Gpu(it.gpu), Origin::Kernel(it)));
    let copies = trace
        .transfers
        .iter()
        .map(|it| accesses!(it, it.start, Agent::Gpu(it.gpu), Origin::Copy));
    let host = trace
        .host_epochs
        .iter()
        .map(|it| accesses!(it, it.start, Agent::Cpu, Origin::Cpu(it)));
    // Taking a write for a read would make read-mostly advice look far better than it is.
    let faulted = trace.faulted_epochs().iter().map(|faulted| {
        let (it, mut writes) = (&faulted.epoch, faulted.maybe_written.clone());
        writes |= &it.writes;
        Accesses {
            writes: Cow::Owned(writes),
            ..accesses!(it, it.start, Agent::Cpu, Origin::Cpu(it))
        }
    });
    let mut all: Vec<_> = kernels.chain(copies).chain(host).chain(faulted).collect();
    all.extend(late_allocations(trace));
    all.sort_unstable_by_key(|it| (it.issued, it.span.0, it.by));
    all
}

/// What epochs touched of managed memory that did not exist when their last launch was submitted.
/// It is replayed as late as can be: before the free, and before the CPU can have seen the results.
fn late_allocations(trace: &Trace) -> Vec<Accesses<'_>> {
    let managed = trace
        .driver_allocations()
        .filter(|it| it.memory == Memory::Managed);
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
                origin: Origin::LateAllocation(epoch),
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
    for allocation in map.overlapping(PageSize::KiB4.addresses_of(&pages)) {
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

/// An allocation that a new one overlaps has been freed, though perhaps unseen.
pub fn free_times(trace: &Trace) -> BTreeMap<AllocationId, Nanos> {
    let mut allocations: Vec<_> = trace.driver_allocations().collect();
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
pub fn presumed_fills<'t>(
    trace: &Trace,
    ends: &BTreeMap<AllocationId, Nanos>,
    accesses: &[Accesses<'_>],
) -> Vec<Step<'t>> {
    let mut managed: Vec<_> = trace
        .driver_allocations()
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
            for (_, owner) in latest
                .range(..=*PageSize::KiB4.addresses_of(&run).end())
                .rev()
            {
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
