//! Applies an operation to a range of blocks, a run of equal ones at a time, and makes room.

use std::ops::Range;

use fixedbitset::FixedBitSet;
use uvmprof_trace::Nanos;

use super::transitions::Operation;
use super::{MIXED, Replay, run_length};
use crate::block::Summary;
use crate::observer::Change;
use crate::policy::BlockUse;
use crate::{Cost, Observer, Slot};

/// What the faults of some blocks came to.
#[derive(Clone, Copy, Default)]
pub struct Faulted {
    pub faults: u64,
    /// The block and the page of the first.
    pub place: (u32, usize),
    /// The most batches of a contest, and whether any ended in throttling.
    pub trades: u64,
    pub is_throttled: bool,
}

impl Faulted {
    pub fn add(&mut self, other: Self) {
        self.place = if self.faults == 0 {
            other.place
        } else {
            self.place
        };
        self.faults += other.faults;
        self.trades = self.trades.max(other.trades);
        self.is_throttled |= other.is_throttled;
    }
}

impl<O: Observer> Replay<'_, O> {
    /// In ascending order. It passes over the blocks in which a slot's reads (0) or writes (1) are quiet.
    pub(super) fn visit(
        &mut self,
        blocks: Range<u32>,
        operation: Operation,
        quiet: Option<(Slot, usize)>,
    ) -> Faulted {
        let (mut next, mut faulted) = (blocks.start, Faulted::default());
        loop {
            if let Some((slot, kind)) = quiet {
                next = first_clear(&self.quiet[slot][kind], next..blocks.end);
            }
            if next >= blocks.end {
                return faulted;
            }
            let (end, arrivals) = self.change(next..blocks.end, operation, &mut faulted);
            self.make_room(arrivals, end - 1);
            next = end;
        }
    }

    /// The block that is in use stays, even if it is the one that is needed last.
    #[inline]
    fn make_room(&mut self, slots: u128, in_use: u32) {
        let (eviction, step) = (self.rules[0].policy.eviction, self.ticks);
        if slots == 0 || !eviction.foresees() {
            return self.evict_excess(slots);
        }
        let next_use = Some(self.step as u64);
        for slot in Vec::from_iter(bits(slots).filter(|it| self.memories[*it].bytes.is_some())) {
            let now = |rank| {
                eviction.rank(BlockUse {
                    step,
                    rank: Some(rank),
                    next_use,
                })
            };
            self.memories[slot].rank(in_use..in_use + 1, |rank| rank.map(now));
            self.evict_excess(1 << slot);
            self.rank(slot, in_use..in_use + 1, false);
        }
    }

    /// Evicts blocks, the lowest rank first, until those of the slots with these bits fit.
    pub(super) fn evict_excess(&mut self, slots: u128) {
        for gpu in bits(slots).take_while({
            let count = self.memories.len();
            move |slot| *slot < count
        }) {
            while let Some(mut victims) = self.memories[gpu].victims() {
                self.evictions += 1;
                while !victims.is_empty() {
                    victims.start = self
                        .change(
                            victims.clone(),
                            Operation::Evict(gpu as u8),
                            &mut Faulted::default(),
                        )
                        .0;
                }
            }
        }
    }

    /// Changes the first run of the blocks. Gives its end, and a bit for each slot that received pages.
    fn change(
        &mut self,
        blocks: Range<u32>,
        operation: Operation,
        faulted: &mut Faulted,
    ) -> (u32, u128) {
        self.transitions.tidy(&mut self.states);
        let (start, from) = (blocks.start as usize, self.states[blocks.start as usize]);
        let (owner, old) = (self.sole_owners[start], *self.transitions.summary(from));
        let mut count = run_length(&self.states[start..blocks.end as usize]);
        let needs_effects = O::FOLLOWS_CHANGES || owner == MIXED;
        let transition = self.transitions.apply(
            (from, operation),
            count == 1,
            needs_effects,
            &self.rules,
            self.schedule,
        );
        if transition.is_idle {
            return (blocks.start + count as u32, 0);
        }
        count = if owner == MIXED && transition.cost != Cost::default() {
            1
        } else {
            run_length(&self.sole_owners[start..start + count])
        };
        // A run must not have to evict a part of itself.
        count = bits(transition.arrivals).fold(count, |count, slot| match count {
            1 => 1,
            _ => self.memories[slot].capacity().min(count as u64) as usize,
        });
        let mut time = self.now;
        if let Some((own, began)) = self.starts.get_key_value(&blocks.start) {
            (count, time) = (count.min((own.end - blocks.start) as usize), *began);
        }
        let run = blocks.start..blocks.start + count as u32;
        self.set_state(run.clone(), old, transition.to, transition.arrivals);

        let (faults, place) = (
            transition.cost.faults * count as u64,
            (run.start, transition.first_fault.into()),
        );
        faulted.add(Faulted {
            faults,
            place,
            trades: transition.turns.into(),
            is_throttled: transition.is_throttled,
        });
        if !needs_effects {
            self.charge(owner, transition.cost.times(count as u64));
            return (run.end, transition.arrivals);
        }
        let (effects, block) = (
            self.transitions.effects(&transition),
            self.transitions.block(transition.to),
        );
        let rules = &self.rules[usize::from(block.rules)];
        if O::FOLLOWS_CHANGES {
            let (clocks, first) = (
                &mut self.clocks[start..start + count],
                self.schedule.layout.number(run.start),
            );
            let time = clocks
                .iter()
                .fold(time, |time, it| time.max(Nanos(it.0.saturating_add(1))));
            clocks.fill(time);
            self.observer.on_change(&Change {
                time,
                blocks: first..first + count as u64,
                effects,
                rules,
                block,
            });
        }
        if owner == MIXED {
            for effect in effects {
                self.tenants.divide(
                    self.schedule.layout.number(run.start),
                    effect.pages(),
                    |owner, pages| {
                        self.observer.on_cost(
                            self.now,
                            owner,
                            Cost::of(effect, pages, rules, operation.is_cpus()),
                        );
                    },
                );
            }
        } else {
            self.charge(owner, transition.cost.times(count as u64));
        }
        (run.end, transition.arrivals)
    }

    fn set_state(&mut self, blocks: Range<u32>, old: Summary, to: u32, arrivals: u128) {
        let places = blocks.start as usize..blocks.end as usize;
        self.states[places.clone()].fill(to);
        let new = *self.transitions.summary(to);
        for kind in 0..2 {
            for slot in bits(old.quiet[kind] ^ new.quiet[kind]) {
                match (
                    &mut self.quiet[slot][kind],
                    new.quiet[kind] >> slot & 1 == 1,
                ) {
                    (set, is_quiet) if places.len() == 1 => set.set(places.start, is_quiet),
                    (set, is_quiet) => set.set_range(places.clone(), is_quiet),
                }
            }
        }
        for slot in bits(arrivals | (old.holders & !new.holders)) {
            match new.holders >> slot & 1 == 1 {
                _ if self.memories[slot].bytes.is_none() => {}
                true => self.rank(slot, blocks.clone(), true),
                false => self.memories[slot].rank(blocks.clone(), |_| None),
            }
        }
    }

    /// Notes that a GPU has used the blocks: all if they `have_arrived`, else those that it holds.
    pub(super) fn rank(&mut self, slot: Slot, blocks: Range<u32>, have_arrived: bool) {
        let (eviction, step, memory) = (
            self.rules[0].policy.eviction,
            self.ticks,
            &mut self.memories[slot],
        );
        memory.has_been_used = true;
        let mut rank = |blocks, next_use| {
            memory.rank(blocks, |rank| {
                (have_arrived || rank.is_some()).then(|| {
                    eviction.rank(BlockUse {
                        step,
                        rank,
                        next_use,
                    })
                })
            });
        };
        if !eviction.foresees() {
            return rank(blocks, None);
        }
        // What a call brings is taken to be for the next step.
        let is_own = matches!(&self.schedule.steps[self.step].action, crate::schedule::Action::Access(work) if work.by == slot);
        if !is_own {
            return rank(blocks, Some(self.step as u64));
        }
        let (uses, mut next) = (&self.schedule.next_uses()[self.step], blocks.start);
        for (own, used) in uses[uses.partition_point(|it| it.0.end <= blocks.start)..]
            .iter()
            .take_while(|it| it.0.start < blocks.end)
        {
            rank(next..own.start, None);
            rank(
                own.start.max(next)..own.end.min(blocks.end),
                Some((*used).into()),
            );
            next = own.end;
        }
        rank(next..blocks.end, None);
    }
}

fn bits(mut all: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = all.trailing_zeros() as usize;
        all &= all.checked_sub(1)?;
        Some(lowest)
    })
}

/// The range's end, or beyond, if it has none.
pub fn first_clear(set: &FixedBitSet, within: Range<u32>) -> u32 {
    let (words, mut next) = (set.as_slice(), within.start);
    while next < within.end {
        let clear = !words[(next / usize::BITS) as usize] >> (next % usize::BITS);
        if clear != 0 {
            return next + clear.trailing_zeros();
        }
        next = (next + 1).next_multiple_of(usize::BITS);
    }
    next
}
