//! Each step's accesses, cut into blocks. Steps that are alike share them.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use uvmprof_trace::{Agent, Allocation, HostEpoch, Memory, PageSet, PageSize, Trace, WORD_BYTES};

use super::accesses::Origin;
use super::visit::{self, Extra};
use super::{Accesses, Action, Layout, Mode, Step, Visit, Work, pieces};
use crate::{BIG_PAGE, BLOCK_PAGES, Mask, PAGE_BYTES};

const THREADS_PER_SM: f64 = 2048.0;
/// Two SMs share a TLB, which has room for 56 faults.
const FAULTS_PER_SM: f64 = 28.0;
/// A virtual GPU has few SMs only to run faster, and stands for an A100.
const VIRTUAL_SMS: u32 = 108;

/// The same visit in each of some blocks.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Touch {
    pub start: u32,
    pub end: u32,
    pub visit: u32,
}

/// A step's part in one allocation. A kernel goes through all its lanes side by side.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Lane {
    /// Among the pattern's.
    pub touches: Range<u32>,
    pub blocks: u32,
    pub window: u16,
    /// A thread's stores wait for its loads.
    pub only_writes: bool,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Pattern {
    /// In ascending order.
    pub touches: Box<[Touch]>,
    pub lanes: Box<[Lane]>,
}

#[derive(Default)]
pub struct Patterns {
    pub visits: IndexSet<Visit, RandomState>,
    distinct: IndexSet<Pattern, RandomState>,
    /// What [`Work::patterns`] ranges over.
    used: Vec<u32>,
}

/// A launch's size.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Width {
    blocks: u64,
    threads: u64,
    sms: u32,
}

/// The blocks with equal reads and writes, by their numbers.
type Stretch = (Range<u64>, Mask, Mask);

impl Width {
    /// Threads that are fewer than a lane's pages must loop, and are taken to go a word each at a time.
    fn pages_in_reach(self, pages: u64) -> f64 {
        match self.threads < pages {
            true => (self.threads * WORD_BYTES) as f64 / PAGE_BYTES as f64,
            false => pages as f64,
        }
    }
}

impl Touch {
    pub const fn blocks(&self) -> Range<u32> {
        self.start..self.end
    }
}

impl Pattern {
    pub fn touches_of(&self, lane: &Lane) -> &[Touch] {
        &self.touches[lane.touches.start as usize..lane.touches.end as usize]
    }
}

impl Patterns {
    /// Gives each step its [`Work::patterns`].
    pub fn of(
        trace: &Trace,
        layout: &Layout,
        accesses: &[Accesses<'_>],
        steps: &mut [Step<'_>],
        batch_faults: u64,
    ) -> Self {
        let mut cutter = Cutter {
            layout,
            batch_faults,
            starts: BTreeMap::new(),
            all: Self::default(),
        };
        // Counts take long to go through, and repeated launches share them.
        let mut counted = HashMap::new();
        for step in steps {
            let work = match &mut step.action {
                Action::Access(work) => work,
                Action::Allocate(it) | Action::Free(it) => {
                    let it = *it;
                    cutter.note(it, matches!(step.action, Action::Allocate(_)));
                    counted.clear();
                    continue;
                }
                _ => continue,
            };
            let members = || work.members.iter().map(|index| &accesses[*index as usize]);
            let (first, width) = (
                cutter.all.used.len() as u32,
                members()
                    .filter_map(|it| width_of(trace, it))
                    .max_by_key(|it| it.threads),
            );
            let slices = members()
                .filter_map(Accesses::kernel)
                .filter_map(|it| trace.slices.get(&(it.gpu, it.epoch)));
            let mut slices = Vec::from_iter(slices.flatten());
            slices.sort_by_key(|it| it.start);
            for slice in slices {
                let pattern =
                    cutter.cut(&slice.reads, &slice.writes, width, false, BTreeMap::new());
                cutter.all.used.push(pattern);
            }
            let details = || members().filter_map(|it| it.detail(trace));
            let mut whole = || {
                let [reads, writes] = [
                    union(members().map(|it| &*it.reads)),
                    union(members().map(|it| &*it.writes)),
                ];
                let origin = accesses[work.members[0] as usize].origin;
                let extras = match origin {
                    Origin::Cpu(epoch) => orders(epoch),
                    _ => visit::from_counts(details()),
                };
                cutter.cut(
                    &reads,
                    &writes,
                    width,
                    matches!(origin, Origin::Copy),
                    extras,
                )
            };
            let pattern =
                match members().all(|it| it.kernel().is_some() && it.detail(trace).is_some()) {
                    true => *counted
                        .entry(Vec::from_iter(details().map(std::ptr::from_ref)))
                        .or_insert_with(whole),
                    false => whole(),
                };
            cutter.all.used.push(pattern);
            work.patterns = first..cutter.all.used.len() as u32;
        }
        cutter.all
    }

    pub fn phases(&self, work: &Work) -> impl Iterator<Item = (&Pattern, Mode)> {
        let Range { start, end } = work.patterns;
        (start..end).map(move |index| {
            let mode = match index + 1 == end {
                true if index == start => Mode::Whole,
                true => Mode::RemoteOnly,
                false => Mode::FaultsOnly,
            };
            (&self.distinct[self.used[index as usize] as usize], mode)
        })
    }

    /// Equal for steps that are alike.
    pub fn id(&self, work: &Work) -> u32 {
        self.used[work.patterns.end as usize - 1]
    }

    pub fn whole(&self, work: &Work) -> &Pattern {
        &self.distinct[self.id(work) as usize]
    }
}

struct Cutter<'c> {
    layout: &'c Layout,
    batch_faults: u64,
    /// How many live allocations start in each block, by its index. A lane starts there.
    starts: BTreeMap<u32, u32>,
    all: Patterns,
}

impl Cutter<'_> {
    fn note(&mut self, allocation: &Allocation, is_live: bool) {
        let number = PageSize::MiB2.page_at(allocation.address).0;
        for blocks in self
            .layout
            .indices(number..number + 1)
            .filter(|_| allocation.memory == Memory::Managed)
        {
            let count = self.starts.entry(blocks.start).or_default();
            *count = if is_live {
                *count + 1
            } else {
                count.saturating_sub(1)
            };
            if *count == 0 {
                self.starts.remove(&blocks.start);
            }
        }
    }

    fn cut(
        &mut self,
        reads: &PageSet,
        writes: &PageSet,
        width: Option<Width>,
        is_copy: bool,
        extras: BTreeMap<u64, Extra>,
    ) -> u32 {
        // Each lane with its pages, and each touch with what its visit will be.
        let (mut lanes, mut parts, mut lane_end) = (Vec::<(Lane, u64)>::new(), Vec::new(), 0);
        for (numbers, reads, writes) in stretches(reads, writes) {
            let mut next = numbers.start;
            while next < numbers.end {
                let extra = extras.get(&next);
                let following = extras
                    .range(next..numbers.end)
                    .next()
                    .map_or(numbers.end, |it| *it.0);
                let end = if extra.is_some() { next + 1 } else { following };
                for mut blocks in self.layout.indices(std::mem::replace(&mut next, end)..end) {
                    while !blocks.is_empty() {
                        let count = parts.len() as u32;
                        if blocks.start >= lane_end {
                            lane_end = self
                                .starts
                                .range(blocks.start + 1..)
                                .next()
                                .map_or(u32::MAX, |it| *it.0);
                            lanes.push((
                                Lane {
                                    touches: count..count,
                                    blocks: 0,
                                    window: 1,
                                    only_writes: true,
                                },
                                0,
                            ));
                        }
                        let (start, end) = (blocks.start, blocks.end.min(lane_end));
                        if let Some((lane, pages)) = lanes.last_mut() {
                            (lane.touches.end, lane.blocks) =
                                (count + 1, lane.blocks + (end - start));
                            lane.only_writes &= reads.is_empty();
                            *pages += (reads | writes).len() * u64::from(end - start);
                        }
                        parts.push((start, end, reads, writes, extra));
                        blocks.start = end;
                    }
                }
            }
        }
        let share = width.map_or(0.0, |it| self.share_in_flight(it, &lanes));
        let (mut touches, mut parts) = (Vec::with_capacity(parts.len()), parts.into_iter());
        for (lane, pages) in &mut lanes {
            let limit = width.map_or(0.0, |it| it.pages_in_reach(*pages));
            lane.window = ((share * *pages as f64).min(limit) as u16).max(1);
            for (start, end, reads, writes, extra) in parts.by_ref().take(lane.touches.len()) {
                let visit = Visit {
                    reads,
                    writes,
                    window: lane.window,
                    is_copy,
                    extra: extra.cloned().map(Box::new),
                };
                touches.push(Touch {
                    start,
                    end,
                    visit: self.all.visits.insert_full(visit).0 as u32,
                });
            }
        }
        let pattern = Pattern {
            touches: touches.into(),
            lanes: lanes.into_iter().map(|it| it.0).collect(),
        };
        self.all.distinct.insert_full(pattern).0 as u32
    }

    /// The share of each lane's pages that fault together.
    fn share_in_flight(&self, width: Width, lanes: &[(Lane, u64)]) -> f64 {
        let (blocks, threads, sms) = (
            width.blocks as f64,
            width.threads as f64,
            f64::from(width.sms),
        );
        let (resident, pages) = (
            threads.min(sms * THREADS_PER_SM),
            lanes.iter().map(|it| it.1 as f64).sum::<f64>(),
        );
        // Each thread block raises a fault of its own, also for a page that another waits for.
        let entries: f64 = lanes.iter().map(|it| blocks.max(it.1 as f64)).sum();
        let at_once = resident.min(blocks.min(sms) * FAULTS_PER_SM);
        (resident / threads)
            .min(at_once / pages)
            .min(self.batch_faults as f64 / entries)
    }
}

fn width_of(trace: &Trace, accesses: &Accesses<'_>) -> Option<Width> {
    let epoch = accesses.kernel()?;
    let Agent::Gpu(gpu) = accesses.by else {
        return None;
    };
    let sms = trace
        .gpus
        .get(&gpu)?
        .sm_count
        .max(if trace.process.virtual_gpus {
            VIRTUAL_SMS
        } else {
            1
        });
    let product = |sides: [u32; 3]| {
        sides
            .into_iter()
            .fold(1, |all: u64, it| all.saturating_mul(it.max(1).into()))
    };
    let widths = trace
        .launches_ending_in(epoch)
        .flat_map(|it| &it.shapes)
        .map(|it| Width {
            blocks: product(it.grid),
            threads: product(it.grid).saturating_mul(product(it.block)),
            sms,
        });
    widths.max_by_key(|it| it.threads)
}

fn union<'s>(sets: impl Iterator<Item = &'s PageSet>) -> Cow<'s, PageSet> {
    let join = |mut all: Cow<'s, PageSet>, it: Cow<'s, PageSet>| {
        *all.to_mut() |= &it;
        all
    };
    sets.map(Cow::Borrowed).reduce(join).unwrap_or_default()
}

/// By the number of each block that the CPU did not go through in ascending order.
fn orders(epoch: &HostEpoch) -> BTreeMap<u64, Extra> {
    const PER_BLOCK: u64 = (BLOCK_PAGES / BIG_PAGE) as u64;
    let mut blocks = BTreeMap::<u64, Vec<(u8, u8)>>::new();
    let ranks = epoch.order.iter().flatten();
    for (rank, page) in ranks.zip(std::iter::once_with(|| epoch.big_pages()).flatten()) {
        blocks
            .entry(page.0 / PER_BLOCK)
            .or_default()
            .push((*rank, (page.0 % PER_BLOCK) as u8));
    }
    blocks.retain(|_, pages| !pages.is_sorted());
    BTreeMap::from_iter(blocks.into_iter().map(|(number, mut pages)| {
        pages.sort_unstable();
        (
            number,
            Extra {
                order: pages.into_iter().map(|it| it.1).collect(),
                ..Extra::default()
            },
        )
    }))
}

fn stretches(reads: &PageSet, writes: &PageSet) -> Vec<Stretch> {
    let mut kinds = [reads, writes].map(|kind| by_block(kind).into_iter().peekable());
    let (mut all, mut next) = (Vec::<Stretch>::new(), 0);
    loop {
        let heads = kinds.each_mut().map(|kind| {
            kind.next_if(|(blocks, _)| blocks.end <= next);
            kind.peek().cloned()
        });
        let ranges = || heads.iter().flatten().map(|(blocks, _)| blocks);
        let Some(start) = ranges().map(|blocks| blocks.start.max(next)).min() else {
            return all;
        };
        let edges = ranges().flat_map(|blocks| [blocks.start, blocks.end]);
        next = edges.filter(|edge| *edge > start).min().unwrap_or(u64::MAX);
        let [reads, writes] = heads.map(|head| {
            head.filter(|(blocks, _)| blocks.contains(&start))
                .map_or(Mask::EMPTY, |it| it.1)
        });
        match all.last_mut() {
            Some(last) if (last.0.end, last.1, last.2) == (start, reads, writes) => {
                last.0.end = next
            }
            _ => all.push((start..next, reads, writes)),
        }
    }
}

fn by_block(pages: &PageSet) -> Vec<(Range<u64>, Mask)> {
    let mut merged: Vec<(Range<u64>, Mask)> = Vec::new();
    for (blocks, mask) in pages.runs().flat_map(pieces) {
        match merged.last_mut() {
            Some((same, pages)) if *same == blocks => *pages |= mask,
            _ => merged.push((blocks, mask)),
        }
    }
    merged
}
