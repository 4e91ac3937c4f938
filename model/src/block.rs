//! One 2 MiB block: who holds and maps each page, and what accesses and hints do to that.

use std::collections::BTreeMap;
use std::rc::Rc;

use uvmprof_trace::{Cause, HintKind};

use crate::memory::FullyMapped;
use crate::observer::Effect;
use crate::policy::{Decision, Duplication, PageFault};
use crate::rules::Rules;
use crate::touches::{ACCESSES_PER_PAGE, Touch};
use crate::{BLOCK_PAGES, CPU, Mask, Owner, Slot};

/// One agent's part in a block.
#[derive(Clone, Default, PartialEq)]
pub struct AgentPages {
    pub resident: Mask,
    /// What it can access without a fault, locally or not.
    mapped: Mask,
    /// Shared with the blocks that it was split from, as it rarely changes.
    pub advice: Rc<Advice>,
    /// Remote accesses, by the number of the counter's region.
    counters: BTreeMap<usize, u64>,
}

#[derive(Clone, Default, PartialEq, Eq)]
pub struct Advice {
    pub preferred: Mask,
    pub accessed_by: Mask,
}

#[derive(Clone, PartialEq)]
pub struct Block {
    /// The pages of live managed allocations.
    pub allocated: Mask,
    read_mostly: Mask,
    pub agents: Vec<AgentPages>,
    /// Where the latest faults placed their pages, and how many did so in a row.
    streak: (Slot, u64),
    /// What happened since the driver last took them.
    pub effects: Vec<Effect>,
}

impl Block {
    pub fn new(rules: &Rules) -> Self {
        let duplicates = rules.policy.duplication != Duplication::IfReadMostly;
        Self {
            allocated: Mask::EMPTY,
            read_mostly: if duplicates { Mask::FULL } else { Mask::EMPTY },
            agents: vec![AgentPages::default(); rules.agents.len()],
            streak: (CPU, 0),
            effects: Vec::new(),
        }
    }

    /// Forgets the contents of all other pages, and the advice on them.
    pub fn retain(&mut self, rules: &Rules, allocated: Mask) {
        if allocated.is_empty() {
            return *self = Self::new(rules);
        }
        self.allocated = allocated;
        if rules.policy.duplication == Duplication::IfReadMostly {
            self.read_mostly &= allocated;
        }
        for agent in &mut self.agents {
            agent.resident &= allocated;
            agent.mapped &= allocated;
            let advice = Rc::make_mut(&mut agent.advice);
            advice.preferred &= allocated;
            advice.accessed_by &= allocated;
        }
    }

    /// Gives the CPU those of the pages that nobody holds, without a fault.
    pub fn fill_on_cpu(&mut self, pages: Mask) {
        let pages = pages & self.allocated & !self.populated();
        self.agents[CPU].resident |= pages;
        self.agents[CPU].mapped |= pages;
    }

    pub fn access(&mut self, rules: &Rules, by: Slot, touch: &Touch) {
        let (reads, writes) = (touch.reads & self.allocated, touch.writes & self.allocated);
        if rules.policy.duplication == Duplication::Ideal {
            return self.access_ideally(rules, by, reads, writes);
        }
        let touched = reads | writes;
        let (mut ahead, mut placed) = (touched, Mask::EMPTY);
        // A duplicated page is mapped read-only.
        while let Some(page) =
            (ahead & (!self.agents[by].mapped | writes & self.duplicated())).first()
        {
            placed |= self.fault(rules, by, page, writes.has(page), placed);
            ahead &= Mask::of(page + 1..BLOCK_PAGES);
        }
        if rules.policy.eviction.sees_hits() && !(touched & self.agents[by].resident).is_empty() {
            self.effects.push(Effect::Hit(by));
        }
        let mut remote = touched & !self.agents[by].resident;
        if rules.settings.counters && !remote.is_empty() {
            remote = self.count_accesses(rules, by, touch, remote, placed);
        }
        for &page in touch.lanes.keys() {
            if remote.has(page) {
                let (pages, each) = (Mask::around(page, 1), touch.accesses(page));
                self.effects.push(Effect::RemoteAccess { pages, each });
                remote &= !pages;
            }
        }
        if !remote.is_empty() {
            let (pages, each) = (remote, ACCESSES_PER_PAGE);
            self.effects.push(Effect::RemoteAccess { pages, each });
        }
    }

    /// `None` if a read by this agent could change anything.
    pub fn fully_mapped(&self, rules: &Rules, by: Slot, owner: Owner) -> Option<FullyMapped> {
        let own = &self.agents[by];
        let absent = self.allocated & !own.resident;
        let (is_readable, remote) = match rules.policy.duplication {
            Duplication::Ideal => ((absent & self.populated()).is_empty(), Mask::EMPTY),
            _ if rules.policy.eviction.sees_hits() => return None,
            _ if rules.settings.counters && !absent.is_empty() => return None,
            _ => ((self.allocated & !own.mapped).is_empty(), absent),
        };
        is_readable.then(|| FullyMapped {
            owner,
            is_writable: absent == remote && self.duplicated().is_empty(),
            remote,
        })
    }

    /// Copies only what is read after another agent wrote it. A holder has the latest contents.
    fn access_ideally(&mut self, rules: &Rules, by: Slot, reads: Mask, writes: Mask) {
        self.make_resident(rules, reads & self.populated(), by, Cause::Unknown);
        for agent in &mut self.agents {
            agent.resident &= !writes;
        }
        self.agents[by].resident |= writes;
    }

    /// Returns the pages that it brought somewhere. The prefetcher leaves alone those `placed`.
    fn fault(&mut self, rules: &Rules, by: Slot, page: usize, write: bool, placed: Mask) -> Mask {
        self.effects.push(Effect::Fault { by, page, write });
        let (to, stays) = self.place(&self.describe(rules, by, page, write));
        let may_prefetch = self.extend_streak(rules, to) && rules.settings.prefetch;
        let (faulted, present) = (Mask::around(page, 1), self.agents[to].resident);
        let mut along = Mask::EMPTY;
        if may_prefetch {
            let fault = self.describe(rules, by, page, write);
            let eligible = self.with_same_advice(page);
            let movable = match stays {
                true => Mask::EMPTY,
                false => rules.policy.placement.movable(&fault) & !placed,
            };
            along = rules.policy.prefetch.pages(&fault, to, eligible);
            along &= eligible & !faulted & (present | movable);
        }
        self.make_resident(rules, faulted, to, Cause::Fault);
        self.make_resident(rules, along, to, Cause::DriverPrefetch);
        if write {
            self.collapse(faulted, to);
        }
        self.agents[by].mapped |= faulted | along;
        (faulted | along) & !present
    }

    fn describe<'f>(
        &'f self,
        rules: &'f Rules,
        by: Slot,
        page: usize,
        is_write: bool,
    ) -> PageFault<'f> {
        PageFault {
            by,
            page,
            is_write,
            block: self,
            rules,
        }
    }

    /// Where a fault puts its page, and whether that is only because it is there already.
    fn place(&self, fault: &PageFault<'_>) -> (Slot, bool) {
        let (by, holder) = (fault.by, fault.holder());
        let is_own = holder == Some(by) || self.agents[by].advice.preferred.has(fault.page);
        if is_own || self.read_mostly.has(fault.page) {
            return (by, false);
        }
        let chosen = match fault.rules.policy.placement.place(fault) {
            Decision::MapInPlace => holder.map(|holder| (holder, true)),
            Decision::MoveTo(to) => Some((to, false)),
        };
        chosen
            .filter(|(to, _)| fault.can_map(*to))
            .unwrap_or((by, false))
    }

    /// Whether enough faults in a row have now gone to this agent for a prefetch.
    fn extend_streak(&mut self, rules: &Rules, to: Slot) -> bool {
        let (enough, (latest, run)) = (rules.settings.prefetch_min_faults, self.streak);
        let run = if latest == to { run + 1 } else { 1 };
        // Blocks that differ only in what no longer matters would not be joined.
        if enough > 1 {
            self.streak = (to, run.min(enough));
        }
        run >= enough
    }

    /// The driver splits a block wherever the advice changes.
    fn with_same_advice(&self, page: usize) -> Mask {
        (self.agents.iter()).fold(self.allocated & self.read_mostly.like(page), |same, it| {
            same & it.advice.preferred.like(page) & it.advice.accessed_by.like(page)
        })
    }

    /// A counter that reaches its threshold brings what the GPU maps in its region to the GPU.
    /// Returns the pages whose accesses were all remote even so.
    fn count_accesses(
        &mut self,
        rules: &Rules,
        by: Slot,
        touch: &Touch,
        mut remote: Mask,
        placed: Mask,
    ) -> Mask {
        let anchored = (self.agents.iter().enumerate())
            .filter(|(slot, _)| *slot != by)
            .fold(placed, |anchored, (_, it)| anchored | it.advice.preferred);
        let (size, threshold) = (
            rules.settings.counter_pages,
            rules.settings.counter_threshold,
        );
        let mut ahead = remote & !anchored;
        while let Some(page) = ahead.first() {
            ahead &= !Mask::around(page, 1);
            let agent = &mut self.agents[by];
            let count = agent.counters.entry(page / size).or_default();
            let missing = threshold - *count;
            if touch.accesses(page) < missing {
                *count += touch.accesses(page);
                continue;
            }
            *count = 0;
            let moving = Mask::around(page, size) & agent.mapped & !agent.resident & !anchored;
            self.effects.push(Effect::RemoteAccess {
                pages: Mask::around(page, 1),
                each: missing,
            });
            self.make_resident(rules, moving, by, Cause::AccessCounter);
            self.agents[by].mapped |= moving;
            remote &= !(moving & Mask::of(page..BLOCK_PAGES));
            ahead &= !moving;
        }
        remote
    }

    pub fn hint(&mut self, rules: &Rules, pages: Mask, kind: HintKind) {
        let pages = pages & self.allocated;
        let set = |mask: &mut Mask, on| *mask = if on { *mask | pages } else { *mask & !pages };
        match kind {
            HintKind::Prefetch(agent) => {
                let to = rules.slot(agent);
                self.make_resident(rules, pages, to, Cause::UserPrefetch);
                self.agents[to].mapped |= pages;
            }
            HintKind::ReadMostly(true) => {
                self.read_mostly |= pages;
                for agent in &mut self.agents {
                    agent.mapped &= agent.resident | !pages;
                }
            }
            HintKind::ReadMostly(false) => {
                self.read_mostly &= !pages;
                for preferred_only in [true, false] {
                    for slot in 0..self.agents.len() {
                        let agent = &self.agents[slot];
                        let wanted = if preferred_only {
                            agent.advice.preferred
                        } else {
                            Mask::FULL
                        };
                        self.collapse(pages & agent.resident & wanted, slot);
                    }
                }
            }
            HintKind::PreferredLocation(agent) => {
                for (own, other) in self.agents.iter_mut().zip(&rules.agents) {
                    set(
                        &mut Rc::make_mut(&mut own.advice).preferred,
                        agent == Some(*other),
                    );
                    own.mapped &= own.resident | !own.advice.preferred;
                }
            }
            HintKind::AccessedBy(agent, on) => {
                let advice = Rc::make_mut(&mut self.agents[rules.slot(agent)].advice);
                set(&mut advice.accessed_by, on);
            }
        }
        self.remap(rules);
    }

    /// A page that has another copy needs no new one.
    pub fn evict(&mut self, rules: &Rules, gpu: Slot) {
        let pages = self.agents[gpu].resident;
        self.make_resident(rules, pages & !self.duplicated(), CPU, Cause::Eviction);
        let agent = &mut self.agents[gpu];
        agent.resident = Mask::EMPTY;
        agent.mapped &= !pages;
        if rules.settings.counters && rules.settings.map_on_eviction {
            agent.mapped |= pages & !agent.advice.preferred & !self.read_mostly;
        }
        self.remap(rules);
    }

    /// Ends the mappings that can no longer be, and makes those that accessed-by asks for.
    pub fn remap(&mut self, rules: &Rules) {
        for user in 0..self.agents.len() {
            let reachable = (self.agents.iter().enumerate())
                .filter(|(holder, _)| rules.can_map(user, *holder))
                .fold(Mask::EMPTY, |reachable, (_, it)| reachable | it.resident);
            let agent = &mut self.agents[user];
            agent.mapped |= agent.advice.accessed_by & !agent.advice.preferred & !self.read_mostly;
            agent.mapped &= reachable;
        }
    }

    /// Makes the pages resident, from the nearest holder if there is one. Read-mostly pages are
    /// copied, and the rest move.
    fn make_resident(&mut self, rules: &Rules, pages: Mask, to: Slot, cause: Cause) {
        let arriving = pages & !self.agents[to].resident;
        if arriving.is_empty() {
            return;
        }
        let gpus = 1..self.agents.len();
        let peers = gpus.clone().filter(|gpu| rules.can_map(to, *gpu));
        let mut missing = arriving;
        for from in peers.chain([CPU]).chain(gpus) {
            let pages = missing & self.agents[from].resident;
            if !pages.is_empty() {
                self.effects.push(Effect::Copy {
                    pages,
                    from,
                    to,
                    cause,
                });
                missing &= !pages;
            }
        }
        self.effects.push(Effect::Arrival(to));
        self.agents[to].resident |= arriving;
        let moving = arriving & !self.read_mostly;
        for (user, agent) in self.agents.iter_mut().enumerate() {
            agent.mapped &= !moving;
            if user != to {
                agent.resident &= !moving;
            }
            if rules.can_map(user, to) {
                agent.mapped |= moving & agent.advice.accessed_by & !agent.advice.preferred;
            }
        }
    }

    /// Drops every copy but the keeper's.
    fn collapse(&mut self, pages: Mask, keeper: Slot) {
        for (slot, agent) in self.agents.iter_mut().enumerate() {
            if slot != keeper {
                agent.mapped &= !(pages & agent.resident);
                agent.resident &= !pages;
            }
        }
    }

    /// The pages that have a holder.
    pub fn populated(&self) -> Mask {
        (self.agents.iter()).fold(Mask::EMPTY, |all, it| all | it.resident)
    }

    /// The pages that have several.
    fn duplicated(&self) -> Mask {
        let add = |(once, twice): (Mask, Mask), it: &AgentPages| {
            (once | it.resident, twice | once & it.resident)
        };
        self.agents.iter().fold(Default::default(), add).1
    }
}
