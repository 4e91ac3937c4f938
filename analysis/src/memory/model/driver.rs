//! The whole address space, and each GPU's room.
//!
//! Neighbouring blocks that have had the same past form one span, which is replayed once and
//! counted many times. A span splits where a step ends, or where an eviction does.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use uvmprof_trace::{Agent, Allocation, AllocationId, Memory, Nanos, PageSize};

use super::Cost;
use super::block::{Block, Effect};
use super::journal::{Journal, Stay};
use super::mask::Mask;
use super::rules::Rules;
use super::script::{Action, Script, Step};
use super::touches::{ACCESS_BYTES, pieces};
use crate::attribution::pages_of;
use crate::memory::{History, Policy};

#[derive(Clone)]
struct Span {
    /// The block after its last.
    end: u64,
    block: Block,
    /// The pages of each live allocation, by its address. A page counts for the lowest.
    tenants: BTreeMap<(u64, AllocationId), Mask>,
    /// For each agent that holds pages here, when it last received one.
    ages: Vec<Option<u64>>,
    /// When it last changed. Its rows never go back in time, though kernels start out of order.
    clock: Nanos,
    stays: Vec<Stay>,
}

/// One agent's memory.
#[derive(Default)]
struct Room {
    /// `None` if there is no known limit.
    bytes: Option<u64>,
    device_bytes: u128,
    used_blocks: u64,
    /// The age and first block of each span that has pages here.
    spans: BTreeSet<(u64, u64)>,
}

impl Room {
    fn blocks(&self) -> u64 {
        self.bytes.map_or(u64::MAX, |bytes| {
            let left = u128::from(bytes).saturating_sub(self.device_bytes) as u64;
            (left / PageSize::MiB2.bytes()).max(1)
        })
    }
}

pub struct Driver {
    rules: Rules,
    /// By first block.
    spans: BTreeMap<u64, Box<Span>>,
    rooms: Vec<Room>,
    arrivals: u64,
    now: Nanos,
    pub costs: BTreeMap<AllocationId, Cost>,
    journal: Option<Journal>,
}

impl Driver {
    pub fn new(script: &Script<'_>, policy: Policy) -> Self {
        let rules = Rules::new(script.trace, policy);
        let room = |agent: &Agent| {
            let gpu = match agent {
                Agent::Gpu(gpu) if policy != Policy::Ideal => script.trace.gpus.get(gpu),
                _ => None,
            };
            let bytes = gpu.map(|gpu| gpu.memory_bytes).filter(|bytes| *bytes > 0);
            Room {
                bytes,
                ..Room::default()
            }
        };
        Self {
            rooms: rules.agents.iter().map(room).collect(),
            rules,
            spans: BTreeMap::new(),
            arrivals: 0,
            now: Nanos(0),
            costs: BTreeMap::new(),
            journal: None,
        }
    }

    pub fn history(script: &Script<'_>) -> History {
        let mut driver = Self::new(script, Policy::AsRecorded);
        driver.journal = Some(Journal::new(driver.rules.agents.clone()));
        script.steps.iter().for_each(|step| driver.take(step));
        let mut journal = driver.journal.expect("it was just set");
        let changes = driver.spans.values().filter(|span| !span.stays.is_empty());
        let end = changes
            .map(|span| after(span.clock))
            .fold(script.end, Nanos::max);
        for (first, span) in driver.spans {
            (span.stays.iter()).for_each(|stay| journal.close(first..span.end, stay, end));
        }
        journal.finish()
    }

    pub fn take(&mut self, step: &Step<'_>) {
        self.now = step.start;
        match &step.action {
            Action::Allocate(allocation) => self.set_live(allocation, true),
            Action::Free(allocation) => self.set_live(allocation, false),
            Action::Fill(touches) => {
                for touch in touches {
                    self.visit(touch.blocks.clone(), |span, _| {
                        span.block.fill_on_cpu(touch.writes)
                    });
                }
            }
            Action::Access { by, touches } => {
                let by = self.rules.slot(*by);
                for touch in touches {
                    self.visit(touch.blocks.clone(), |span, rules| {
                        span.block.access(rules, by, touch);
                    });
                }
            }
            Action::Hint(_) | Action::Peer(_) if self.rules.policy != Policy::AsRecorded => {}
            Action::Hint(hint) => {
                let page = |address| PageSize::KiB4.page_at(address);
                let pages = page(hint.address)..=page(hint.address + (hint.bytes - 1));
                for (blocks, pages) in pieces(pages) {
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
                (self.spans.values_mut()).for_each(|span| span.block.remap(&self.rules));
            }
        }
    }

    fn set_live(&mut self, allocation: &Allocation, live: bool) {
        if let (Memory::Device, Some(gpu)) = (allocation.memory, allocation.gpu)
            && let Ok(slot) = self.rules.agents.binary_search(&Agent::Gpu(gpu))
        {
            let (total, bytes) = (
                &mut self.rooms[slot].device_bytes,
                u128::from(allocation.bytes),
            );
            *total = if live { *total + bytes } else { *total - bytes };
            self.make_room();
        }
        if allocation.memory != Memory::Managed {
            return;
        }
        let key = (allocation.address, allocation.id);
        for (blocks, pages) in pieces(pages_of(allocation, PageSize::KiB4)) {
            self.cover(blocks.clone());
            self.visit(blocks, |span, rules| {
                if live {
                    span.tenants.insert(key, pages);
                    span.block.allocated |= pages;
                } else {
                    span.tenants.remove(&key);
                    // Only its neighbours can have a page in common with it.
                    let (below, above) = (
                        span.tenants.range(..key).next_back(),
                        span.tenants.range(key..).next(),
                    );
                    let others = span.block.allocated & !pages;
                    let kept = below
                        .into_iter()
                        .chain(above)
                        .fold(others, |kept, (_, it)| kept | *it);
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
                tenants: BTreeMap::new(),
                ages: vec![None; self.rooms.len()],
                clock: Nanos(0),
                stays: Vec::new(),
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
        for (room, age) in self.rooms.iter_mut().zip(&upper.ages) {
            room.spans.extend(age.map(|age| (age, block)));
        }
        self.spans.insert(block, upper);
    }

    /// Changes the blocks in ascending order.
    fn visit(&mut self, blocks: Range<u64>, change: impl Fn(&mut Span, &Rules)) {
        self.split_at(blocks.start);
        self.split_at(blocks.end);
        let most = self
            .rooms
            .iter()
            .map(Room::blocks)
            .min()
            .unwrap_or(u64::MAX);
        let mut next = blocks.start;
        while let Some((&first, span)) = self.spans.range(next..blocks.end).next() {
            // A span must not have to evict a part of itself.
            if !span.tenants.is_empty() {
                self.split_at(span.end.min(first.saturating_add(most)));
            }
            next = self.change(first, &change);
            self.make_room();
        }
    }

    /// Evicts the blocks that received a page longest ago. Hits do not keep a block young.
    fn make_room(&mut self) {
        for gpu in 0..self.rooms.len() {
            while let room = &self.rooms[gpu]
                && let excess @ 1.. = room.used_blocks.saturating_sub(room.blocks())
                && let Some(&(_, oldest)) = room.spans.first()
            {
                self.split_at(self.spans[&oldest].end.min(oldest + excess));
                self.change(oldest, |span, rules| span.block.evict(rules, gpu));
            }
        }
    }

    /// Changes one span and accounts for the effects. Returns its end.
    fn change(&mut self, first: u64, change: impl Fn(&mut Span, &Rules)) -> u64 {
        let span = self.spans.get_mut(&first).expect("the caller found it");
        change(span, &self.rules);
        let count = span.end - first;
        for (slot, (room, age)) in self.rooms.iter_mut().zip(&mut span.ages).enumerate() {
            let arrived = (span.block.effects.iter())
                .any(|it| matches!(it, Effect::Arrival(to) if *to == slot));
            let holds = !span.block.holdings[slot].resident.is_empty();
            if let Some(old) = age.take_if(|_| arrived || !holds) {
                room.spans.remove(&(old, first));
                room.used_blocks -= count;
            }
            if holds && arrived && room.bytes.is_some() {
                self.arrivals += 1;
                *age = Some(self.arrivals);
                room.spans.insert((self.arrivals, first));
                room.used_blocks += count;
            }
        }
        if let Some(journal) = &mut self.journal {
            span.clock = self.now.max(after(span.clock));
            journal.record(first..span.end, &span.block, &mut span.stays, span.clock);
        }
        for effect in span.block.effects.drain(..) {
            charge(&mut self.costs, &span.tenants, effect, count);
        }
        span.end
    }
}

fn after(time: Nanos) -> Nanos {
    Nanos(time.0.saturating_add(1))
}

fn charge(
    costs: &mut BTreeMap<AllocationId, Cost>,
    tenants: &BTreeMap<(u64, AllocationId), Mask>,
    effect: Effect,
    blocks: u64,
) {
    let bytes = PageSize::KiB4.bytes();
    let (mut pages, each, figure): (_, _, fn(&mut Cost) -> &mut u64) = match effect {
        Effect::Fault { page, .. } => (Mask::around(page, 1), 1, |it| &mut it.faults),
        Effect::Copy { pages, .. } => (pages, bytes, |it| &mut it.migrated_bytes),
        Effect::RemoteAccess { pages, each } => {
            (pages, each * ACCESS_BYTES, |it| &mut it.remote_bytes)
        }
        Effect::Arrival(_) => return,
    };
    for ((_, id), own) in tenants {
        let count = (pages & *own).len();
        if count > 0 {
            *figure(costs.entry(*id).or_default()) += count * each * blocks;
            pages &= !*own;
        }
        if pages.is_empty() {
            break;
        }
    }
}
