//! The distinct states of blocks, and what each operation makes of them. A program repeats itself,
//! and neighbouring blocks are alike, so most transitions are known already. A block whose past is
//! unlike any other's gets a *private* state, which is changed in place and never looked up.

use std::collections::HashMap;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use uvmprof_trace::HintKind;

use crate::block::{Block, Edit, Summary};
use crate::observer::Effect;
use crate::rules::Rules;
use crate::schedule::{Mode, Schedule};
use crate::{CPU, Cost, Mask};

/// Beyond so many shared states or effects, those that no block is in are dropped.
const MAX_STATES: usize = 16_000;
const MAX_EFFECTS: usize = 300_000;
/// Set in the number of a private state.
const PRIVATE: u32 = 1 << 31;

/// Masks, visits and contests are given by their indices.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Operation {
    Allocate { pages: u32, rules: u8 },
    Free(u32),
    Fill(u32),
    Hint(u32, HintKind),
    Access { by: u8, visit: u32, mode: Mode },
    Contend { contest: u32, pins_last: bool },
    Evict(u8),
    Remap,
}

#[derive(Clone, Default)]
pub struct Transition {
    pub to: u32,
    /// Whether it changes and costs nothing.
    pub is_idle: bool,
    /// In one block.
    pub cost: Cost,
    /// A bit for each agent that received pages.
    pub arrivals: u128,
    pub effects: Range<u32>,
    /// The page of its first fault, and how many times faults passed from one agent to another.
    pub first_fault: u16,
    pub turns: u16,
    pub is_throttled: bool,
}

pub struct Transitions {
    shared: IndexSet<Block, RandomState>,
    /// By shared state, each with the number of operations since a simple one.
    summaries: Vec<(Summary, u8)>,
    private: Vec<(Block, Summary)>,
    /// The places among those that no block has.
    vacant: Vec<u32>,
    masks: IndexSet<Mask, RandomState>,
    known: HashMap<(u32, Operation), u32, RandomState>,
    all: Vec<Transition>,
    effects: Vec<Effect>,
    /// How many of those belong to known transitions.
    known_effects: usize,
    kept: usize,
}

impl Operation {
    pub fn is_cpus(self) -> bool {
        matches!(self, Self::Access { by, .. } if usize::from(by) == CPU)
    }
}

impl Transitions {
    /// State 0 is that of a block without allocations.
    pub fn new(agents: usize) -> Self {
        let empty = Block::empty(agents);
        Self {
            summaries: vec![(empty.summary(), 0)],
            shared: IndexSet::from_iter([empty]),
            private: Vec::new(),
            vacant: Vec::new(),
            masks: IndexSet::default(),
            known: HashMap::default(),
            all: Vec::new(),
            effects: Vec::new(),
            known_effects: 0,
            kept: 0,
        }
    }

    pub fn mask(&mut self, pages: Mask) -> u32 {
        self.masks.insert_full(pages).0 as u32
    }

    pub fn block(&self, state: u32) -> &Block {
        match state.checked_sub(PRIVATE) {
            Some(place) => &self.private[place as usize].0,
            None => &self.shared[state as usize],
        }
    }

    #[inline]
    pub fn summary(&self, state: u32) -> &Summary {
        match state.checked_sub(PRIVATE) {
            Some(place) => &self.private[place as usize].1,
            None => &self.summaries[state as usize].0,
        }
    }

    /// Of the latest transition.
    pub fn effects(&self, transition: &Transition) -> &[Effect] {
        &self.effects[transition.effects.start as usize..transition.effects.end as usize]
    }

    /// The blocks must then be given its state. `is_alone` says that it is for one block. Effects take
    /// much memory, so they are remembered only if they are needed.
    #[inline]
    pub fn apply(
        &mut self,
        (state, operation): (u32, Operation),
        is_alone: bool,
        needs_effects: bool,
        rules: &[Rules<'_>],
        schedule: &Schedule<'_>,
    ) -> Transition {
        let known = (state < PRIVATE)
            .then(|| self.known.get(&(state, operation)))
            .flatten();
        match known.map(|index| &self.all[*index as usize]) {
            Some(known)
                if !needs_effects || !known.effects.is_empty() || known.cost == Cost::default() =>
            {
                known.clone()
            }
            _ => self.work_out((state, operation), is_alone, needs_effects, rules, schedule),
        }
    }

    fn work_out(
        &mut self,
        (state, operation): (u32, Operation),
        is_alone: bool,
        needs_effects: bool,
        rules: &[Rules<'_>],
        schedule: &Schedule<'_>,
    ) -> Transition {
        self.effects.truncate(self.known_effects);
        let place = state.checked_sub(PRIVATE).unwrap_or_else(|| {
            let copy = (self.shared[state as usize].clone(), Summary::default());
            let place = self.vacant.pop().unwrap_or(self.private.len() as u32);
            match self.private.get_mut(place as usize) {
                Some(vacant) => *vacant = copy,
                None => self.private.push(copy),
            }
            place
        });
        let (block, summary) = &mut self.private[place as usize];
        if let Operation::Allocate { rules, .. } = operation
            && block.is_unused()
        {
            block.rules = rules;
        }
        let (rules, mask) = (&rules[usize::from(block.rules)], |index: u32| {
            self.masks[index as usize]
        });
        let mut edit = Edit {
            block,
            rules,
            effects: &mut self.effects,
        };
        match operation {
            Operation::Allocate { pages, .. } => edit.allocate(mask(pages)),
            _ if edit.block.is_unused() => {}
            Operation::Free(pages) => edit.free(mask(pages)),
            Operation::Fill(pages) => edit.fill_on_cpu(mask(pages)),
            Operation::Hint(pages, kind) => edit.hint(mask(pages), kind),
            Operation::Access { by, visit, mode } => {
                edit.access(by.into(), &schedule.patterns.visits[visit as usize], mode)
            }
            Operation::Contend { contest, pins_last } => {
                edit.contend(&schedule.contests().distinct[contest as usize], pins_last)
            }
            Operation::Evict(gpu) => edit.evict(gpu.into()),
            Operation::Remap => edit.remap(),
        }
        *summary = block.summary();
        let mut transition = Transition::of(
            &self.effects,
            self.known_effects,
            rules,
            operation.is_cpus(),
        );

        // A contest follows the visit that it is about, and takes long to work out.
        let max_depth = if let Operation::Contend { .. } = operation {
            2
        } else {
            1
        };
        let depth = self
            .summaries
            .get(state as usize)
            .map_or(u8::MAX, |it| it.1.saturating_add(1));
        let is_unchanged = || state < PRIVATE && *block == self.shared[state as usize];
        if !summary.is_simple && is_alone && depth > max_depth && !is_unchanged() {
            transition.to = PRIVATE + place;
            return transition;
        }
        transition.to = self.shared.get_index_of(block).unwrap_or_else(|| {
            self.summaries
                .push((*summary, if summary.is_simple { 0 } else { depth }));
            self.shared.insert_full(block.clone()).0
        }) as u32;
        self.vacant.push(place);
        if state < PRIVATE {
            transition.is_idle = transition.to == state && transition.effects.is_empty();
            self.known.insert((state, operation), self.all.len() as u32);
            let effects = if needs_effects {
                transition.effects.clone()
            } else {
                0..0
            };
            self.known_effects += effects.len();
            self.all.push(Transition {
                effects,
                ..transition.clone()
            });
        }
        transition
    }

    /// For when the rules have changed.
    pub fn forget(&mut self) {
        self.known.clear();
        self.all.clear();
        self.known_effects = 0;
    }

    /// Renumbers the shared states that are in use, if there are too many others.
    #[inline]
    pub fn tidy(&mut self, in_use: &mut [u32]) {
        if self.shared.len() < MAX_STATES + 2 * self.kept
            && self.known_effects.max(4 * self.all.len()) < MAX_EFFECTS + 16 * self.kept
        {
            return;
        }
        let mut is_used = vec![false; self.shared.len()];
        in_use
            .iter()
            .chain([&0])
            .filter(|it| **it < PRIVATE)
            .for_each(|state| is_used[*state as usize] = true);
        let mut next = 0;
        let numbers = Vec::from_iter(is_used.iter().map(|is_used| {
            next += u32::from(*is_used);
            next - 1
        }));
        in_use
            .iter_mut()
            .for_each(|state| *state = *numbers.get(*state as usize).unwrap_or(state));
        let [mut states, mut summaries] = [is_used.iter(), is_used.iter()];
        self.shared.retain(|_| states.next() == Some(&true));
        self.summaries.retain(|_| summaries.next() == Some(&true));
        self.kept = self.shared.len();
        self.forget();
    }
}

impl Transition {
    /// Of the effects from `first` on.
    fn of(effects: &[Effect], first: usize, rules: &Rules<'_>, is_cpus: bool) -> Self {
        let (mut transition, mut faulter) = (
            Self {
                effects: first as u32..effects.len() as u32,
                ..Self::default()
            },
            None,
        );
        for effect in &effects[first..] {
            match *effect {
                Effect::Arrival(slot) => {
                    transition.arrivals |= 1 << slot;
                    continue;
                }
                Effect::Throttle => transition.is_throttled = true,
                Effect::Fault { by, pages, .. } if faulter != Some(by) => {
                    if faulter.replace(by).is_none() {
                        transition.first_fault = pages.first().unwrap_or_default() as u16;
                    }
                    transition.turns += 1;
                }
                _ => {}
            }
            transition.cost += Cost::of(effect, effect.pages().len(), rules, is_cpus);
        }
        transition
    }
}
