//! The order in which a step reaches its blocks, and the batches that its faults come in.

use std::ops::Range;

use smallvec::SmallVec;
use uvmprof_trace::{Fault, Page, PageSize};

use super::blocks::Faulted;
use super::transitions::Operation;
use super::{MIXED, Replay};
use crate::schedule::{Lane, Mode, Pattern, Touch, Work};
use crate::{CPU, Cost, Interleaving, Mask, Observer, Slot};

/// A kernel that evicts is replayed in up to so many parts, unless its parts would not fit.
const MAX_WAVEFRONTS: u64 = 64;

type ByLane = SmallVec<[Faulted; 4]>;

impl<O: Observer> Replay<'_, O> {
    pub(super) fn access(&mut self, work: &Work) {
        let schedule = self.schedule;
        if O::FOLLOWS_CHANGES && work.members.len() > 1 {
            for member in schedule.members(work).rev() {
                let runs = member
                    .reads
                    .runs()
                    .chain(member.writes.runs())
                    .map(|it| PageSize::MiB2.holding(&it));
                let blocks =
                    runs.flat_map(|it| schedule.layout.indices(it.start().0..it.end().0 + 1));
                self.starts.extend(blocks.map(|it| (it, member.span.0)));
            }
        }
        for (pattern, mode) in schedule.patterns.phases(work) {
            let mut faulted = ByLane::from_elem(Faulted::default(), pattern.lanes.len());
            match self
                .wavefronts(work.by, pattern)
                .filter(|_| mode != Mode::RemoteOnly)
            {
                Some(count) => self.side_by_side(work.by, pattern, mode, count, &mut faulted),
                None => {
                    for (lane, faulted) in pattern.lanes.iter().zip(&mut faulted) {
                        pattern.touches_of(lane).iter().for_each(|it| {
                            faulted.add(self.touch(work.by, it.blocks(), it.visit, mode))
                        });
                    }
                }
            }
            if work.by != CPU {
                self.count_batches(work.by, &pattern.lanes, &faulted);
            }
            self.ticks += 1;
        }
        if !self.starts.is_empty() {
            self.starts.clear();
        }
    }

    fn touch(&mut self, by: Slot, blocks: Range<u32>, visit: u32, mode: Mode) -> Faulted {
        if self.rules[0].policy.eviction.sees_hits() && self.memories[by].bytes.is_some() {
            // Hits and misses go apart, or a block that it has yet to reach would look used already.
            let (mut faulted, mut next) = (Faulted::default(), blocks.start);
            while next < blocks.end {
                let ranks = &self.memories[by].ranks[next as usize..blocks.end as usize];
                let is_alike = |rank: &&u64| (**rank > 0) == (ranks[0] > 0);
                let length = (self.memories[by].capacity() / 8).max(1) as usize;
                let part =
                    next..next + ranks.iter().take(length).take_while(is_alike).count() as u32;
                (self.ticks, next) = (self.ticks + 1, part.end);
                self.rank(by, part.clone(), false);
                faulted.add(self.touch_blocks(by, part, visit, mode));
            }
            return faulted;
        }
        self.touch_blocks(by, blocks, visit, mode)
    }

    #[inline]
    fn touch_blocks(&mut self, by: Slot, blocks: Range<u32>, visit: u32, mode: Mode) -> Faulted {
        let kind = usize::from(
            !self.schedule.patterns.visits[visit as usize]
                .writes
                .is_empty(),
        );
        self.visit(
            blocks,
            Operation::Access {
                by: by as u8,
                visit,
                mode,
            },
            Some((by, kind)),
        )
    }

    /// In how many parts to replay a kernel whose order matters: one with several lanes that may evict.
    fn wavefronts(&self, by: Slot, pattern: &Pattern) -> Option<u64> {
        let (memory, lanes) = (&self.memories[by], || {
            pattern.lanes.iter().map(|it| u64::from(it.blocks))
        });
        let (capacity, all) = (memory.capacity(), lanes().sum::<u64>());
        let absent = |it: &Touch| {
            memory.ranks[it.start as usize..it.end as usize]
                .iter()
                .filter(|it| **it == 0)
                .count() as u64
        };
        let is_loud =
            |it: &&Touch| super::blocks::first_clear(&self.quiet[by][0], it.blocks()) < it.end;
        let may_evict = pattern.lanes.len() > 1
            && memory.used_blocks + all > capacity
            && memory.used_blocks
                + pattern
                    .touches
                    .iter()
                    .filter(is_loud)
                    .map(absent)
                    .sum::<u64>()
                > capacity;
        let longest = lanes().max().filter(|_| may_evict)?;
        Some(
            MAX_WAVEFRONTS
                .max((2 * all).div_ceil(capacity))
                .min(longest),
        )
    }

    fn side_by_side(
        &mut self,
        by: Slot,
        pattern: &Pattern,
        mode: Mode,
        count: u64,
        faulted: &mut ByLane,
    ) {
        let mut order = Vec::from_iter(0..pattern.lanes.len());
        order.sort_by_key(|index| pattern.lanes[*index].only_writes);
        let mut left = Vec::from_iter(pattern.lanes.iter().map(|it| (pattern.touches_of(it), 0)));
        for part in 0..count {
            let mut front = Vec::new();
            for &index in &order {
                let until = |part: u64| {
                    (u64::from(pattern.lanes[index].blocks) * part).div_ceil(count) as u32
                };
                let ((touches, done), mut wanted) =
                    (&mut left[index], until(part + 1) - until(part));
                while let Some(touch) = touches.first().filter(|_| wanted > 0) {
                    let blocks = touch.start + *done..touch.end.min(touch.start + *done + wanted);
                    (wanted, *done) = (wanted - blocks.len() as u32, *done + blocks.len() as u32);
                    if blocks.end == touch.end {
                        (*touches, *done) = (&touches[1..], 0);
                    }
                    front.push((index, blocks, touch.visit));
                }
            }
            // The driver sees no hits, so it may evict a block that is in use, which then faults again.
            let fits = front.iter().map(|it| it.1.len() as u64).sum::<u64>()
                <= self.memories[by].capacity();
            let passes = if fits && !self.rules[0].policy.eviction.sees_hits() {
                order.len()
            } else {
                0
            };
            for mode in std::iter::once(mode).chain(std::iter::repeat_n(Mode::FaultsOnly, passes)) {
                let before = self.evictions;
                for (index, blocks, visit) in &front {
                    self.ticks += 1;
                    faulted[*index].add(self.touch(by, blocks.clone(), *visit, mode));
                }
                if self.evictions == before {
                    break;
                }
            }
        }
    }

    /// Lanes fault side by side, so the slowest that reads counts, and then the slowest that only writes.
    fn count_batches(&mut self, by: Slot, lanes: &[Lane], faulted: &[Faulted]) {
        let all = || lanes.iter().zip(faulted).filter(|(_, it)| it.faults > 0);
        // The first fault of a wide kernel wakes the driver, and is a batch of its own.
        let mut first = u64::from(all().any(|(lane, it)| lane.window > 1 && it.faults > 1));
        for only_writes in [false, true] {
            let batches = all().filter(|(lane, _)| lane.only_writes == only_writes);
            let batches =
                batches.map(|(lane, it)| (it.faults.div_ceil(lane.window.into()), it.place));
            if let Some((count, place)) = batches.max() {
                let count = count + std::mem::take(&mut first);
                self.charge_batches(place, count, 0);
                if O::FOLLOWS_CHANGES {
                    self.tell_batches(by, place, count);
                }
            }
        }
    }

    /// The contests of the wave that ends with this step, if one does.
    pub(super) fn contend(&mut self, step: usize) {
        let (contests, mut faulted) = (self.schedule.contests(), Faulted::default());
        let pins_last = self.rules[0].interleaving == Interleaving::Pinned && contests.recurs(step);
        for touch in contests.after(step) {
            let operation = Operation::Contend {
                contest: touch.visit,
                pins_last,
            };
            faulted.add(self.visit(touch.blocks(), operation, None));
        }
        if faulted.faults > 0 {
            self.has_traded = true;
            let settings = self.rules[0].settings;
            let throttled =
                u64::from(faulted.is_throttled) * settings.pin_threshold * settings.throttle_ns;
            self.charge_batches(
                faulted.place,
                faulted
                    .trades
                    .max(faulted.faults.div_ceil(settings.batch_faults)),
                throttled,
            );
        }
        self.bill();
    }

    fn charge_batches(&mut self, (block, page): (u32, usize), batches: u64, waited_ns: u64) {
        let stall_ns = waited_ns + (batches as f64 * self.rules[0].machine.batch_us * 1e3) as u64;
        let cost = Cost {
            batches,
            stall_ns,
            ..Cost::default()
        };
        match self.sole_owners[block as usize] {
            MIXED => {
                let page = Mask::around(page, 1);
                self.tenants
                    .divide(self.schedule.layout.number(block), page, |owner, _| {
                        self.observer.on_cost(self.now, owner, cost)
                    });
            }
            owner => self.charge(owner, cost),
        }
    }

    fn tell_batches(&mut self, by: Slot, (block, page): (u32, usize), count: u64) {
        let start = self.starts.get(&block).copied().unwrap_or(self.now);
        let address = PageSize::MiB2.address_of(Page(self.schedule.layout.number(block)))
            + page as u64 * PageSize::KiB4.bytes();
        self.observer.on_batches(Fault {
            start,
            end: start,
            agent: self.schedule.agents[by],
            address,
            count,
            access_type: 0,
        });
    }
}
