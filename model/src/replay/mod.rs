//! One replay: the state of every block, and each GPU's memory.

mod blocks;
pub mod floor;
mod kernels;
mod memory;
mod tenants;
mod transitions;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use fixedbitset::FixedBitSet;
use indexmap::IndexSet;
use rangemap::RangeMap;
use uvmprof_trace::{
    Agent, Allocation, AllocationId, FreeMemory, HintKind, Memory, Nanos, Page, PageSize,
};

use self::memory::GpuMemory;
use self::tenants::Tenants;
use self::transitions::{Operation, Transitions};
use crate::policy::Duplication;
use crate::rules::Rules;
use crate::schedule::{Action, Schedule, Step};
use crate::{AddedCalls, Cost, Interleaving, Model, Observer, Owner, Slot};

/// In place of an owner's index, for a block that has several.
const MIXED: u32 = u32::MAX;

pub struct Replay<'r, O> {
    schedule: &'r Schedule<'r>,
    /// The first hold for all that is not one block's matter.
    rules: Vec<Rules<'r>>,
    /// The index of each allocation's rules, unless it has the first.
    choices: &'r HashMap<AllocationId, u8>,
    transitions: Transitions,
    /// These three are by block.
    states: Vec<u32>,
    sole_owners: Vec<u32>,
    /// When it last changed, if the observer follows changes.
    clocks: Vec<Nanos>,
    /// For each slot, the blocks in which it can read, and write, with no effect.
    quiet: Vec<[FixedBitSet; 2]>,
    owners: IndexSet<Owner, foldhash::fast::RandomState>,
    tenants: Tenants,
    /// By slot.
    memories: Vec<GpuMemory>,
    /// Whether the GPUs have the memory that was recorded.
    follows_readings: bool,
    step: usize,
    ticks: u64,
    now: Nanos,
    /// For a step of several epochs: when each block's began.
    starts: RangeMap<u32, Nanos>,
    evictions: u64,
    /// Whether kernels have traded any page.
    pub has_traded: bool,
    /// An owner's index, and what the observer has yet to charge to it.
    unbilled: (u32, Cost),
    observer: O,
}

impl<'r, O: Observer> Replay<'r, O> {
    pub fn new(
        model: &'r Model<'_>,
        rules: Vec<Rules<'r>>,
        choices: &'r HashMap<AllocationId, u8>,
        observer: O,
    ) -> Self {
        let (schedule, policy): (&Schedule<'r>, _) = (&model.schedule, rules[0].policy);
        let blocks = schedule.layout.length;
        let memory = |agent: &Agent| {
            let bytes = match agent {
                Agent::Gpu(gpu) if policy.duplication != Duplication::Ideal => (model
                    .scenario
                    .gpu_memory)
                    .or(schedule.trace.gpus.get(gpu).map(|it| it.memory_bytes)),
                _ => None,
            };
            GpuMemory::new(
                bytes.filter(|it| *it > 0),
                blocks,
                policy.eviction.foresees(),
            )
        };
        let mut all = FixedBitSet::with_capacity(blocks);
        all.insert_range(..);
        Self {
            schedule,
            rules,
            choices,
            transitions: Transitions::new(schedule.agents.len()),
            states: vec![0; blocks],
            sole_owners: vec![MIXED; blocks],
            clocks: vec![Nanos(0); if O::FOLLOWS_CHANGES { blocks } else { 0 }],
            quiet: vec![[all.clone(), all]; schedule.agents.len()],
            owners: IndexSet::default(),
            tenants: Tenants::default(),
            memories: schedule.agents.iter().map(memory).collect(),
            follows_readings: model.scenario.gpu_memory.is_none(),
            step: 0,
            ticks: 0,
            now: Nanos(0),
            starts: RangeMap::new(),
            evictions: 0,
            has_traded: false,
            unbilled: (MIXED, Cost::default()),
            observer,
        }
    }

    pub fn run(&mut self, added: &AddedCalls) {
        let hints = added
            .hints
            .iter()
            .map(|it| Step::at(it.time, Action::Hint(*it)));
        let peers = added
            .peers
            .iter()
            .map(|it| Step::at(it.time, Action::Peer(*it)));
        let mut added = Vec::from_iter(hints.chain(peers));
        added.sort_by_key(Step::order);
        let (mut added, schedule) = (added.iter().peekable(), self.schedule);
        for (index, step) in schedule.steps.iter().enumerate() {
            self.step = index;
            while let Some(earlier) = added.next_if(|it| it.order() < step.order()) {
                self.apply(earlier);
            }
            self.apply(step);
            if self.rules[0].interleaving != Interleaving::InTurn {
                self.contend(index);
            }
        }
        added.for_each(|step| self.apply(step));
    }

    pub fn finish(mut self) -> O {
        let held = self
            .states
            .iter()
            .zip(&self.clocks)
            .filter(|(state, _)| self.transitions.summary(**state).holders != 0);
        let end = held.fold(self.schedule.end, |end, (_, clock)| {
            end.max(Nanos(clock.0.saturating_add(1)))
        });
        self.observer.on_end(end);
        self.observer
    }

    /// For each slot, the fewest blocks of managed memory that fit it in any of its steps.
    pub fn least_capacities(mut self) -> Vec<u64> {
        let mut least = vec![u64::MAX; self.memories.len()];
        for step in &self.schedule.steps {
            match &step.action {
                Action::Access(work) => {
                    self.memories[work.by].has_been_used |=
                        !self.schedule.patterns.whole(work).touches.is_empty();
                    least[work.by] = least[work.by].min(self.memories[work.by].capacity());
                }
                Action::Allocate(it) | Action::Free(it) if it.memory == Memory::Device => {
                    self.apply(step)
                }
                Action::FreeMemory(_) => self.apply(step),
                _ => {}
            }
        }
        least
    }

    fn apply(&mut self, step: &Step<'_>) {
        (self.ticks, self.now) = (self.ticks + 1, step.start);
        match &step.action {
            Action::Allocate(allocation) => self.set_live(allocation, true),
            Action::Free(allocation) => self.set_live(allocation, false),
            Action::Fill(pages) => self.on_pages(pages.clone(), None, Operation::Fill),
            Action::FreeMemory(reading) => self.note_free_memory(reading),
            Action::Access(work) => self.access(work),
            Action::Hint(_) | Action::Peer(_) if !self.rules[0].policy.follows_hints => {}
            Action::Hint(hint) => {
                let target = match hint.kind {
                    HintKind::Prefetch(agent) => Some(self.rules[0].slot(agent)),
                    _ => None,
                };
                let pages = PageSize::KiB4.pages_of(hint.address, hint.bytes);
                self.on_pages(pages, target, |pages| Operation::Hint(pages, hint.kind));
            }
            Action::Peer(access) => {
                self.rules
                    .iter_mut()
                    .for_each(|it| it.set_peer_access(access));
                self.transitions.forget();
                self.visit(0..self.states.len() as u32, Operation::Remap, None);
            }
        }
        self.bill();
    }

    /// Passes over the blocks that `target` has whole.
    fn on_pages(
        &mut self,
        pages: RangeInclusive<Page>,
        target: Option<Slot>,
        operation: impl Fn(u32) -> Operation,
    ) {
        for (blocks, pages) in self.schedule.layout.pieces(pages) {
            let operation = operation(self.transitions.mask(pages));
            self.visit(blocks, operation, target.map(|slot| (slot, 0)));
        }
    }

    fn memory_of(&mut self, gpu: uvmprof_trace::GpuId) -> Option<&mut GpuMemory> {
        self.memories
            .get_mut(self.schedule.agents.binary_search(&Agent::Gpu(gpu)).ok()?)
    }

    fn note_free_memory(&mut self, reading: &FreeMemory) {
        let follows = self.follows_readings;
        if let Some(memory) = self
            .memory_of(reading.gpu)
            .filter(|it| follows && !it.has_been_used)
        {
            let taken = memory.bytes.unwrap_or(0).saturating_sub(reading.bytes);
            memory.reserved_bytes = u128::from(taken).saturating_sub(memory.device_bytes) as u64;
        }
    }

    fn set_live(&mut self, allocation: &Allocation, is_live: bool) {
        if let (Memory::Device, Some(gpu)) = (allocation.memory, allocation.gpu)
            && !self.schedule.trace.parents.contains_key(&allocation.id)
            && let Some(memory) = self.memory_of(gpu)
        {
            let (total, bytes) = (memory.device_bytes, u128::from(allocation.bytes));
            memory.device_bytes = if is_live {
                total + bytes
            } else {
                total.saturating_sub(bytes)
            };
            self.evict_excess(u128::MAX);
        }
        if allocation.memory != Memory::Managed {
            return;
        }
        let (layout, rules) = (
            &self.schedule.layout,
            self.choices.get(&allocation.id).copied().unwrap_or(0),
        );
        for pages in self.tenants.set_live(self.schedule, allocation, is_live) {
            let operation = |pages| {
                if is_live {
                    Operation::Allocate { pages, rules }
                } else {
                    Operation::Free(pages)
                }
            };
            self.on_pages(Page(pages.start)..=Page(pages.end - 1), None, operation);
        }
        let (first, last) = PageSize::MiB2
            .pages_of(allocation.address, allocation.bytes)
            .into_inner();
        let inner = first.0 + 1..last.0.max(first.0 + 1);
        for numbers in [inner, first.0..first.0 + 1, last.0..last.0 + 1] {
            let owner = self
                .tenants
                .sole_owner(numbers.start)
                .map_or(MIXED, |it| self.owners.insert_full(it).0 as u32);
            layout
                .indices(numbers)
                .for_each(|it| self.sole_owners[it.start as usize..it.end as usize].fill(owner));
        }
    }

    fn charge(&mut self, owner: u32, cost: Cost) {
        if owner != self.unbilled.0 {
            self.bill();
            self.unbilled.0 = owner;
        }
        self.unbilled.1 += cost;
    }

    fn bill(&mut self) {
        let (owner, cost) = std::mem::replace(&mut self.unbilled, (MIXED, Cost::default()));
        if owner != MIXED && cost != Cost::default() {
            self.observer
                .on_cost(self.now, self.owners[owner as usize], cost);
        }
    }
}

/// How many equal values the slice starts with. Whole chunks are compared at once.
fn run_length<T: Copy + Eq>(values: &[T]) -> usize {
    let first = values[0];
    if values.get(1) != Some(&first) {
        return 1;
    }
    let is_alike = |chunk: &&[T; 16]| chunk.iter().fold(true, |all, it| all & (*it == first));
    let whole = 16 * values.as_chunks().0.iter().take_while(is_alike).count();
    whole
        + values[whole..]
            .iter()
            .take_while(|it| **it == first)
            .count()
}
