//! The whole address space, and each GPU's memory.
//!
//! Neighbouring blocks that have had the same past form one span, which is replayed once and
//! counted many times. A span splits where a step ends, or where an eviction does, and joins
//! its neighbour when they are alike again.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use uvmprof_trace::{Agent, Allocation, Memory, Nanos, Page, PageSize};

use crate::block::Block;
use crate::memory::{AgentMemory, FullyMapped};
use crate::observer::{Change, Effect};
use crate::policy::{BlockUse, Duplication};
use crate::rules::Rules;
use crate::span::Span;
use crate::steps::{Action, Schedule, Step};
use crate::touches::{ACCESS_BYTES, ACCESSES_PER_PAGE, Touch, pieces};
use crate::{Cost, Observer, Owner, Owners, Policy, Slot};

pub struct Driver<'r, O: Observer> {
    rules: Rules<'r>,
    owners: &'r Owners,
    /// By first block.
    spans: BTreeMap<u64, Box<Span<O::State>>>,
    /// By slot.
    memories: Vec<AgentMemory>,
    steps_taken: u64,
    now: Nanos,
    observer: O,
}

impl<'r, O: Observer> Driver<'r, O> {
    pub fn new(schedule: &'r Schedule<'_>, policy: Policy<'r>, observer: O) -> Self {
        let rules = Rules::new(schedule.trace, policy);
        let is_limited = policy.duplication != Duplication::Ideal;
        let memory = |agent: &Agent| {
            let gpu = match agent {
                Agent::Gpu(gpu) if is_limited => schedule.trace.gpus.get(gpu),
                _ => None,
            };
            AgentMemory {
                bytes: gpu.map(|gpu| gpu.memory_bytes).filter(|bytes| *bytes > 0),
                ..AgentMemory::default()
            }
        };
        Self {
            memories: rules.agents.iter().map(memory).collect(),
            rules,
            owners: &schedule.owners,
            spans: BTreeMap::new(),
            steps_taken: 0,
            now: Nanos(0),
            observer,
        }
    }

    pub fn finish(mut self, end: Nanos) -> O {
        let states = (self.spans.into_iter()).map(|(first, span)| (first..span.end, span.state));
        self.observer.on_end(end, states.collect());
        self.observer
    }

    pub fn apply(&mut self, step: &Step<'_>) {
        self.steps_taken += 1;
        self.now = step.start;
        match &step.action {
            Action::Allocate(allocation) => self.set_live(allocation, true),
            Action::Free(allocation) => self.set_live(allocation, false),
            Action::Fill(pages) => {
                for (blocks, pages) in pieces(pages.clone()) {
                    self.visit(blocks, |span, _| span.block.fill_on_cpu(pages));
                }
            }
            Action::Access(accesses) => {
                let by = self.rules.slot(accesses.by);
                (accesses.touches().iter()).for_each(|touch| self.access(by, touch));
            }
            Action::Hint(_) | Action::Peer(_) if !self.rules.policy.follows_hints => {}
            Action::Hint(hint) => {
                for (blocks, pages) in pieces(PageSize::KiB4.pages_of(hint.address, hint.bytes)) {
                    self.visit(blocks, |span, rules| {
                        span.block.hint(rules, pages, hint.kind)
                    });
                }
            }
            Action::Peer(peer) => {
                let pair = (Agent::Gpu(peer.from), Agent::Gpu(peer.to));
                if peer.enabled {
                    self.rules.peers.insert(pair);
                } else {
                    self.rules.peers.remove(&pair);
                }
                self.visit(0..u64::MAX, |span, rules| span.block.remap(rules));
            }
        }
    }

    fn access(&mut self, by: Slot, touch: &Touch) {
        let mut next = touch.blocks.start;
        while next < touch.blocks.end {
            let ahead = self.memories[by]
                .mapped
                .overlapping(next..touch.blocks.end)
                .next();
            let ahead = ahead.map(|(blocks, mapped)| (blocks.clone(), *mapped));
            let (end, mapped) = match ahead {
                Some((blocks, mapped)) if blocks.start <= next => {
                    (blocks.end.min(touch.blocks.end), Some(mapped))
                }
                Some((blocks, _)) => (blocks.start, None),
                None => (touch.blocks.end, None),
            };
            match mapped
                .filter(|it| touch.lanes.is_empty() && (it.is_writable || touch.writes.is_empty()))
            {
                Some(FullyMapped { owner, remote, .. }) => {
                    let pages = (remote & (touch.reads | touch.writes)).len() * (end - next);
                    if pages > 0 {
                        let cost = Cost {
                            remote_bytes: pages * ACCESSES_PER_PAGE * ACCESS_BYTES,
                            ..Cost::default()
                        };
                        self.observer.on_cost(self.now, owner, cost);
                    }
                }
                None => self.visit(next..end, |span, rules| span.block.access(rules, by, touch)),
            }
            next = end;
        }
    }

    fn set_live(&mut self, allocation: &Allocation, live: bool) {
        if let (Memory::Device, Some(gpu)) = (allocation.memory, allocation.gpu)
            && let Ok(slot) = self.rules.agents.binary_search(&Agent::Gpu(gpu))
        {
            let (total, bytes) = (
                &mut self.memories[slot].device_bytes,
                u128::from(allocation.bytes),
            );
            *total = if live { *total + bytes } else { *total - bytes };
            self.evict_excess();
        }
        if allocation.memory != Memory::Managed {
            return;
        }
        for (owner, pages) in self.owners.parts_of(allocation) {
            self.set_part_live(allocation, owner, pages, live);
        }
    }

    fn set_part_live(
        &mut self,
        allocation: &Allocation,
        owner: Owner,
        pages: Range<u64>,
        live: bool,
    ) {
        let key = (Page(pages.start), allocation.id);
        for (blocks, pages) in pieces(key.0..=Page(pages.end - 1)) {
            self.cover(blocks.clone());
            self.visit(blocks, |span, rules| {
                if live {
                    Rc::make_mut(&mut span.parts).insert(key, (owner, pages));
                    span.block.allocated |= pages;
                } else {
                    Rc::make_mut(&mut span.parts).remove(&key);
                    // Only its neighbours can have a page in common with it.
                    let (below, above) = (
                        span.parts.range(..key).next_back(),
                        span.parts.range(key..).next(),
                    );
                    let others = span.block.allocated & !pages;
                    let kept = below
                        .into_iter()
                        .chain(above)
                        .fold(others, |kept, (_, (_, it))| kept | *it);
                    span.block.retain(rules, kept);
                }
            });
        }
    }

    /// Makes spans for those of the blocks that have none.
    fn cover(&mut self, blocks: Range<u64>) {
        self.split_at(blocks.start);
        let mut next = blocks.start;
        while next < blocks.end {
            let following = self.spans.range(next..blocks.end).next();
            let end = following.map_or(blocks.end, |(first, _)| *first);
            let new = || Span {
                end,
                block: Block::new(&self.rules),
                parts: Rc::default(),
                ranks: vec![None; self.memories.len()],
                state: O::State::default(),
            };
            next = self
                .spans
                .entry(next)
                .or_insert_with(|| Box::new(new()))
                .end;
        }
    }

    fn split_at(&mut self, block: u64) {
        let Some((_, span)) =
            (self.spans.range_mut(..block).next_back()).filter(|(_, span)| span.end > block)
        else {
            return;
        };
        let upper = span.clone();
        span.end = block;
        for (memory, rank) in self.memories.iter_mut().zip(&upper.ranks) {
            memory.eviction_queue.extend(rank.map(|rank| (rank, block)));
        }
        self.spans.insert(block, upper);
    }

    fn join_at(&mut self, block: u64) {
        let mut below = self.spans.range_mut(..=block);
        if let (Some((first, upper)), Some((_, lower))) = (below.next_back(), below.next_back())
            && (*first, lower.end) == (block, block)
            && lower.is_like(upper)
        {
            lower.end = upper.end;
            for (memory, rank) in self.memories.iter_mut().zip(&upper.ranks) {
                rank.map(|rank| memory.eviction_queue.remove(&(rank, block)));
            }
            self.spans.remove(&block);
        }
    }

    /// Changes the blocks in ascending order.
    fn visit(&mut self, blocks: Range<u64>, change: impl Fn(&mut Span<O::State>, &Rules)) {
        let max_blocks = self
            .memories
            .iter()
            .map(AgentMemory::capacity)
            .min()
            .unwrap_or(u64::MAX);
        let mut next = blocks.start;
        while next < blocks.end {
            self.split_at(next);
            let Some((&first, span)) = self.spans.range(next..blocks.end).next() else {
                break;
            };
            // A span must not have to evict a part of itself.
            let max_blocks = if span.parts.is_empty() {
                u64::MAX
            } else {
                max_blocks
            };
            next = blocks.end.min(first.saturating_add(max_blocks));
            if next < span.end {
                self.split_at(next);
            }
            next = self.change(first, &change);
            self.join_at(first);
            self.evict_excess();
        }
        self.join_at(next);
    }

    /// Evicts blocks, the lowest rank first, until every GPU's fit.
    fn evict_excess(&mut self) {
        for gpu in 0..self.memories.len() {
            while let memory = &self.memories[gpu]
                && let excess @ 1.. = memory.used_blocks.saturating_sub(memory.capacity())
                && let Some(&(_, victim)) = memory.eviction_queue.first()
            {
                self.split_at(self.spans[&victim].end.min(victim + excess));
                self.change(victim, |span, rules| span.block.evict(rules, gpu));
                self.join_at(victim);
            }
        }
    }

    /// Changes one span and accounts for the effects. Returns its end.
    fn change(&mut self, first: u64, change: impl Fn(&mut Span<O::State>, &Rules)) -> u64 {
        let span = self.spans.get_mut(&first).expect("the caller found it");
        change(span, &self.rules);
        let count = span.end - first;
        let sole_part = span.parts.values().next().filter(|_| span.parts.len() == 1);
        for (slot, (memory, rank)) in self.memories.iter_mut().zip(&mut span.ranks).enumerate() {
            let is_used = (span.block.effects.iter())
                .any(|it| matches!(it, Effect::Arrival(by) | Effect::Hit(by) if *by == slot));
            let holds = !span.block.agents[slot].resident.is_empty();
            let old = rank.take_if(|_| is_used || !holds);
            if let Some(old) = old {
                memory.eviction_queue.remove(&(old, first));
                memory.used_blocks -= count;
            }
            if holds && is_used && memory.bytes.is_some() {
                let used = BlockUse {
                    step: self.steps_taken,
                    rank: old,
                };
                let new = *rank.insert(self.rules.policy.eviction.rank(used));
                memory.eviction_queue.insert((new, first));
                memory.used_blocks += count;
            }
            let mapped = sole_part.and_then(|it| span.block.fully_mapped(&self.rules, slot, it.0));
            if mapped.as_ref() != memory.mapped.get(&first) {
                match mapped {
                    Some(mapped) => memory.mapped.insert(first..span.end, mapped),
                    None => memory.mapped.remove(first..span.end),
                }
            }
        }
        let change = Change {
            time: self.now,
            blocks: first..span.end,
            agents: &self.rules.agents,
            block: &span.block,
        };
        self.observer.on_change(&change, &mut span.state);
        for effect in std::mem::take(&mut span.block.effects) {
            span.charge(effect, count, |owner, cost| {
                self.observer.on_cost(self.now, owner, cost)
            });
        }
        span.end
    }
}
