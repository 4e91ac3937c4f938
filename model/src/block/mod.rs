//! One 2 MiB block: who holds and maps each page. The other files have what changes that.

mod contention;
mod faults;
mod hints;
mod remote;

use std::hash::{BuildHasher, Hash, Hasher};
use std::rc::Rc;

use uvmprof_trace::Cause;

pub use self::faults::Needs;
use crate::observer::Effect;
use crate::policy::Duplication;
use crate::rules::Rules;
use crate::{CPU, Mask, Slot};

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct AgentPages {
    pub resident: Mask,
    /// What it can read without a fault, locally or not.
    mapped: Mask,
}

/// What only the program's calls change.
#[derive(Clone, PartialEq, Eq)]
pub struct Advice {
    /// The pages of live managed allocations. The others are padding, which the prefetcher moves too.
    allocated: Mask,
    read_mostly: Mask,
    /// These two are by slot.
    pub preferred: Vec<Mask>,
    pub accessed_by: Vec<Mask>,
    /// Whether all pages have the same advice.
    is_uniform: bool,
    digest: u64,
}

impl Hash for Advice {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.digest);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Block {
    /// Which of the replay's rules it follows.
    pub rules: u8,
    pub advice: Rc<Advice>,
    /// By slot.
    pub agents: Box<[AgentPages]>,
    /// A bit for each GPU that has set the block up.
    known: u128,
    /// Pages on which an agent makes atomics that are not native. No other may write them.
    exclusive: Vec<(Slot, Mask)>,
    /// Remote accesses, in the order of agent and region.
    counters: Vec<((Slot, usize), u64)>,
    /// Where the latest faults placed their pages, and how many did so in a row.
    streak: (Slot, u64),
    /// What the placement remembers.
    pub note: u32,
}

/// A block while one thing happens to it.
pub struct Edit<'e> {
    pub block: &'e mut Block,
    pub rules: &'e Rules<'e>,
    pub effects: &'e mut Vec<Effect>,
}

/// What the driver needs to know of a block at a glance, with a bit for each agent.
#[derive(Clone, Copy, Default)]
pub struct Summary {
    pub holders: u128,
    /// Those whose reads, and whose writes, change and cost nothing.
    pub quiet: [u128; 2],
    /// Whether all its pages are alike. Many blocks come back to such a state.
    pub is_simple: bool,
}

impl Block {
    pub fn empty(agents: usize) -> Self {
        let advice = Advice {
            allocated: Mask::EMPTY,
            read_mostly: Mask::EMPTY,
            preferred: vec![Mask::EMPTY; agents],
            accessed_by: vec![Mask::EMPTY; agents],
            is_uniform: true,
            digest: 0,
        };
        Self {
            rules: 0,
            advice: advice.into(),
            agents: vec![AgentPages::default(); agents].into(),
            known: 0,
            exclusive: Vec::new(),
            counters: Vec::new(),
            streak: (CPU, 0),
            note: 0,
        }
    }

    pub fn is_unused(&self) -> bool {
        self.advice.allocated.is_empty()
    }

    pub fn summary(&self) -> Summary {
        let (mut summary, allocated) = (Summary::default(), self.advice.allocated);
        let is_writable = self.exclusive.is_empty() && (self.duplicated() & allocated).is_empty();
        summary.is_simple = self.exclusive.is_empty() && self.counters.is_empty();
        for (slot, agent) in self.agents.iter().enumerate() {
            let holds = !agent.resident.is_empty();
            summary.is_simple = summary.is_simple
                && (!holds || (!agent.resident).is_empty())
                && (agent.mapped.is_empty() || (!agent.mapped).is_empty());
            let is_own = (allocated & !(agent.resident & agent.mapped)).is_empty();
            summary.holders |= u128::from(holds) << slot;
            summary.quiet[0] |= u128::from(is_own) << slot;
            summary.quiet[1] |= u128::from(is_own && is_writable) << slot;
        }
        summary
    }

    /// The pages that have a holder.
    pub fn populated(&self) -> Mask {
        self.agents.iter().map(|it| it.resident).collect()
    }

    /// The pages that have several.
    fn duplicated(&self) -> Mask {
        if self.advice.read_mostly.is_empty() {
            return Mask::EMPTY;
        }
        let add = |(once, twice): (Mask, Mask), it: &AgentPages| {
            (once | it.resident, twice | once & it.resident)
        };
        self.agents.iter().fold(Default::default(), add).1
    }

    fn advise(&mut self, change: impl FnOnce(&mut Advice)) {
        let advice = Rc::make_mut(&mut self.advice);
        change(advice);
        let mut masks = advice
            .preferred
            .iter()
            .chain(&advice.accessed_by)
            .chain([&advice.read_mostly]);
        advice.is_uniform = masks.all(|it| it.is_empty() || *it == Mask::FULL);
        let all = (
            advice.allocated,
            advice.read_mostly,
            &advice.preferred,
            &advice.accessed_by,
        );
        advice.digest = foldhash::fast::FixedState::default().hash_one(all);
    }

    /// Drops every copy but the keeper's.
    fn collapse(&mut self, pages: Mask, keeper: Slot) {
        for (_, agent) in self
            .agents
            .iter_mut()
            .enumerate()
            .filter(|(slot, _)| *slot != keeper)
        {
            agent.mapped &= !(pages & agent.resident);
            agent.resident &= !pages;
        }
    }

    /// Ends all exclusive rights to the pages.
    fn share(&mut self, pages: Mask) {
        self.exclusive.retain_mut(|(_, own)| {
            *own &= !pages;
            !own.is_empty()
        });
    }
}

impl Edit<'_> {
    pub fn allocate(&mut self, pages: Mask) {
        let duplicates = self.rules.policy.duplication != Duplication::IfReadMostly;
        self.block.advise(|advice| {
            advice.allocated |= pages;
            advice.read_mostly |= if duplicates { Mask::FULL } else { Mask::EMPTY };
        });
    }

    /// Forgets the pages' contents, and the advice on them.
    pub fn free(&mut self, pages: Mask) {
        let (block, kept) = (&mut *self.block, !pages);
        if (block.advice.allocated & kept).is_empty() {
            return *block = Block::empty(block.agents.len());
        }
        block.advise(|advice| {
            advice.allocated &= kept;
            if self.rules.policy.duplication == Duplication::IfReadMostly {
                advice.read_mostly &= kept;
            }
            advice
                .preferred
                .iter_mut()
                .chain(&mut advice.accessed_by)
                .for_each(|it| *it &= kept);
        });
        for agent in &mut block.agents {
            agent.resident &= kept;
            agent.mapped &= kept;
        }
        block.share(pages);
    }

    /// Gives the CPU those of the pages that nobody holds, without a fault.
    pub fn fill_on_cpu(&mut self, pages: Mask) {
        let pages = pages & self.block.advice.allocated & !self.block.populated();
        self.block.agents[CPU].resident |= pages;
        self.block.agents[CPU].mapped |= pages;
    }

    /// Makes the pages resident, from the nearest holder if there is one. Read-mostly pages are
    /// copied, and the rest move.
    fn make_resident(&mut self, pages: Mask, to: Slot, cause: Cause) {
        let Self {
            block,
            rules,
            effects,
        } = self;
        let arriving = pages & !block.agents[to].resident;
        if arriving.is_empty() {
            return;
        }
        let gpus = 1..block.agents.len();
        let peers = gpus.clone().filter(|gpu| rules.can_map(to, *gpu));
        let mut missing = arriving;
        for from in peers.chain([CPU]).chain(gpus) {
            let pages = missing & block.agents[from].resident;
            if !pages.is_empty() {
                effects.push(Effect::Copy {
                    pages,
                    from,
                    to,
                    cause,
                });
                missing &= !pages;
            }
        }
        effects.push(Effect::Arrival(to));
        block.known |= 1 << to;
        block.agents[to].resident |= arriving;
        let moving = arriving & !block.advice.read_mostly;
        for (user, agent) in block.agents.iter_mut().enumerate() {
            agent.mapped &= !moving;
            if user != to {
                agent.resident &= !moving;
            }
            if rules.can_map(user, to) {
                agent.mapped |=
                    moving & block.advice.accessed_by[user] & !block.advice.preferred[user];
            }
        }
        block.share(moving);
    }
}
