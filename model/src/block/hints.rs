//! What prefetches, advice and eviction do to a block.

use uvmprof_trace::{Cause, HintKind};

use super::{Block, Edit};
use crate::{CPU, Mask, Slot};

impl Edit<'_> {
    pub fn hint(&mut self, pages: Mask, kind: HintKind) {
        let (rules, pages) = (self.rules, pages & self.block.advice.allocated);
        let set = |mask: &mut Mask, on| *mask = if on { *mask | pages } else { *mask & !pages };
        let block = &mut self.block;
        match kind {
            HintKind::Prefetch(agent) => {
                self.make_resident(pages, rules.slot(agent), Cause::UserPrefetch);
                self.block.agents[rules.slot(agent)].mapped |= pages;
            }
            HintKind::ReadMostly(true) => {
                block.advise(|it| it.read_mostly |= pages);
                block
                    .agents
                    .iter_mut()
                    .for_each(|it| it.mapped &= it.resident | !pages);
            }
            HintKind::ReadMostly(false) => {
                block.advise(|it| it.read_mostly &= !pages);
                for preferred_only in [true, false] {
                    for slot in 0..block.agents.len() {
                        let wanted = if preferred_only {
                            block.advice.preferred[slot]
                        } else {
                            Mask::FULL
                        };
                        block.collapse(pages & block.agents[slot].resident & wanted, slot);
                    }
                }
            }
            HintKind::PreferredLocation(agent) => {
                block.advise(|it| {
                    it.preferred
                        .iter_mut()
                        .zip(rules.agents)
                        .for_each(|(own, other)| set(own, agent == Some(*other)))
                });
                for (own, preferred) in block.agents.iter_mut().zip(&block.advice.preferred) {
                    own.mapped &= own.resident | !*preferred;
                }
            }
            HintKind::AccessedBy(agent, on) => {
                block.advise(|it| set(&mut it.accessed_by[rules.slot(agent)], on))
            }
        }
        self.remap();
    }

    /// A page that has another copy needs no new one.
    pub fn evict(&mut self, gpu: Slot) {
        let pages = self.block.agents[gpu].resident;
        self.make_resident(pages & !self.block.duplicated(), CPU, Cause::Eviction);
        let (block, settings) = (&mut self.block, &self.rules.settings);
        block.known &= !(1 << gpu);
        let agent = &mut block.agents[gpu];
        agent.resident = Mask::EMPTY;
        agent.mapped &= !pages;
        if settings.counters && settings.map_on_eviction {
            agent.mapped |= pages & !block.advice.preferred[gpu] & !block.advice.read_mostly;
        }
        self.remap();
    }

    /// Ends the mappings that can no longer be, and makes those that accessed-by asks for.
    pub fn remap(&mut self) {
        let Block { agents, advice, .. } = &mut *self.block;
        for user in 0..agents.len() {
            let mut wanted = agents[user].mapped;
            if !advice.accessed_by[user].is_empty() {
                wanted |= advice.accessed_by[user] & !advice.preferred[user] & !advice.read_mostly;
            }
            // Among many GPUs, most map nothing but their own pages.
            if wanted != agents[user].resident && !wanted.is_empty() {
                let near = (0..agents.len()).filter(|holder| self.rules.can_map(user, *holder));
                wanted &= near.map(|holder| agents[holder].resident).collect();
            }
            agents[user].mapped = wanted;
        }
    }
}
