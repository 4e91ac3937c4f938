//! A trace as the steps that the driver sees, in the order of the host's clock.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use uvmprof_trace::{
    Agent, Allocation, AllocationId, Channel, Hint, Memory, Nanos, Page, PageSet, PageSize,
    PeerAccess, Trace,
};

use super::mask::{BLOCK_PAGES, Mask};
use crate::attribution::pages_of;

/// Eviction goes block by block, so a damaged size must not be taken at its word.
const LARGEST_ALLOCATION: u64 = 4 << 40;

/// The same pages in each of some blocks. A block's number is its address over 2 MiB.
#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    pub blocks: Range<u64>,
    pub reads: Mask,
    pub writes: Mask,
}

pub enum Action<'t> {
    Allocate(&'t Allocation),
    /// Stands for the CPU's first writes, where they were not recorded.
    Fill(Vec<Touch>),
    Peer(PeerAccess),
    Hint(Hint),
    Access {
        by: Agent,
        touches: Vec<Touch>,
    },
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
            Action::Access { .. } => 4,
            Action::Free(_) => 5,
        };
        (self.issued, rank, self.start)
    }
}

/// An epoch of a GPU or the CPU, or a copy.
struct Accesses<'t> {
    issued: Nanos,
    span: (Nanos, Nanos),
    by: Agent,
    reads: &'t PageSet,
    writes: &'t PageSet,
}

pub struct Script<'t> {
    pub trace: &'t Trace,
    pub steps: Vec<Step<'t>>,
    /// The latest time in the trace.
    pub end: Nanos,
}

impl<'t> Script<'t> {
    pub fn of(trace: &'t Trace) -> Option<Self> {
        let accesses = accesses(trace);
        let allocations = || trace.allocations.values();
        let is_absurd =
            |it: &Allocation| it.memory == Memory::Managed && it.bytes > LARGEST_ALLOCATION;
        if !trace.has(Channel::KernelAccesses)
            || accesses.is_empty()
            || allocations().any(is_absurd)
        {
            return None;
        }
        let ends = ends_of_life(trace);
        let mut steps = Vec::new();
        for allocation in allocations() {
            steps.push(Step::at(allocation.start, Action::Allocate(allocation)));
            let freed = ends.get(&allocation.id);
            steps.extend(freed.map(|time| Step::at(*time, Action::Free(allocation))));
        }
        steps.extend((trace.hints.iter()).map(|it| Step::at(it.time, Action::Hint(*it))));
        steps.extend((trace.peer_accesses.iter()).map(|it| Step::at(it.time, Action::Peer(*it))));
        steps.extend(accesses.iter().map(|it| Step {
            issued: it.issued,
            start: it.span.0,
            action: Action::Access {
                by: it.by,
                touches: touches(it.reads.runs(), it.writes.runs()),
            },
        }));
        if !trace.has(Channel::HostAccesses) {
            steps.extend(presumed_fills(trace, &ends, &accesses));
        }
        steps.sort_by_key(Step::order);
        let times = steps.iter().map(|step| step.start);
        let end = times.chain(accesses.iter().map(|it| it.span.1)).max()?;
        Some(Self { trace, steps, end })
    }
}

fn accesses(trace: &Trace) -> Vec<Accesses<'_>> {
    macro_rules! each {
        ($list:ident, |$it:ident| $issued:expr, $by:expr) => {
            trace.$list.iter().map(|$it| Accesses {
                issued: $issued,
                span: ($it.start, $it.end),
                by: $by,
                reads: &$it.reads,
                writes: &$it.writes,
            })
        };
    }
    let mut all: Vec<_> = each!(
        collections,
        |it| trace.launches[&it.launch].submitted,
        Agent::Gpu(it.gpu)
    )
    .chain(each!(transfers, |it| it.start, Agent::Gpu(it.gpu)))
    .chain(each!(host_epochs, |it| it.start, Agent::Cpu))
    .collect();
    all.sort_by_key(|it| (it.issued, it.span.0));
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
        let (read, written) = (&untouched & epoch.reads, &untouched & epoch.writes);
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
                    fills.push(Step::at(owner.start, Action::Fill(touches([], [pages]))));
                }
            }
        }
        (read.runs().chain(written.runs())).for_each(|run| untouched.remove_run(run));
    }
    fills
}

/// At most three pieces: the whole blocks, and the part of a block at each end.
pub fn pieces(pages: RangeInclusive<Page>) -> impl Iterator<Item = (Range<u64>, Mask)> {
    const PAGES: u64 = BLOCK_PAGES as u64;
    let (mut next, end) = (pages.start().0, pages.end().0 + 1);
    std::iter::from_fn(move || {
        let (block, offset) = (next / PAGES, next % PAGES);
        let left = end.checked_sub(next).filter(|left| *left > 0)?;
        if offset == 0 && left >= PAGES {
            next += left - left % PAGES;
            return Some((block..next / PAGES, Mask::FULL));
        }
        let length = left.min(PAGES - offset);
        next += length;
        Some((
            block..block + 1,
            Mask::of(offset as usize..(offset + length) as usize),
        ))
    })
}

fn touches(
    reads: impl IntoIterator<Item = RangeInclusive<Page>>,
    writes: impl IntoIterator<Item = RangeInclusive<Page>>,
) -> Vec<Touch> {
    let mut kinds = [by_block(reads), by_block(writes)].map(|kind| kind.into_iter().peekable());
    let (mut touches, mut next) = (Vec::<Touch>::new(), 0);
    loop {
        let heads = kinds.each_mut().map(|kind| {
            kind.next_if(|(blocks, _)| blocks.end <= next);
            kind.peek().cloned()
        });
        let ranges = || heads.iter().flatten().map(|(blocks, _)| blocks);
        let Some(start) = ranges().map(|blocks| blocks.start.max(next)).min() else {
            return touches;
        };
        let edges = ranges().flat_map(|blocks| [blocks.start, blocks.end]);
        next = edges.filter(|edge| *edge > start).min().unwrap_or(u64::MAX);
        let [reads, writes] = heads.map(|head| {
            head.filter(|(blocks, _)| blocks.contains(&start))
                .map_or(Mask::EMPTY, |(_, mask)| mask)
        });
        match touches.last_mut() {
            Some(last) if (last.blocks.end, last.reads, last.writes) == (start, reads, writes) => {
                last.blocks.end = next;
            }
            _ => touches.push(Touch {
                blocks: start..next,
                reads,
                writes,
            }),
        }
    }
}

fn by_block(runs: impl IntoIterator<Item = RangeInclusive<Page>>) -> Vec<(Range<u64>, Mask)> {
    let mut merged: Vec<(Range<u64>, Mask)> = Vec::new();
    for (blocks, mask) in runs.into_iter().flat_map(pieces) {
        match merged.last_mut() {
            Some((same, pages)) if *same == blocks => *pages |= mask,
            _ => merged.push((blocks, mask)),
        }
    }
    merged
}
