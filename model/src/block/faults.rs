//! Faults: which accesses raise them, and how a batch is served.

use smallvec::SmallVec;
use uvmprof_trace::Cause;

use super::{Block, Edit};
use crate::observer::Effect;
use crate::policy::{Decision, Duplication, PageFault};
use crate::schedule::{Mode, Visit};
use crate::{BIG_PAGE, BLOCK_PAGES, CPU, Mask, Slot};

/// What an agent does to pages. Atomics are among both reads and writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Needs {
    pub touched: Mask,
    pub writes: Mask,
    pub atomics: Mask,
}

impl Edit<'_> {
    pub fn access(&mut self, by: Slot, visit: &Visit, mode: Mode) {
        let needs = visit.needs(self.block.advice.allocated);
        if self.rules.policy.duplication == Duplication::Ideal {
            return self.access_ideally(by, visit.reads & needs.touched, needs.writes, mode);
        }
        let mut placed = Mask::EMPTY;
        let regions = visit
            .order()
            .iter()
            .map(|it| Mask::around(usize::from(*it) * BIG_PAGE, BIG_PAGE));
        let mut left = if mode == Mode::RemoteOnly {
            Mask::EMPTY
        } else {
            needs.touched
        };
        for part in regions.chain([Mask::FULL]) {
            let mut ahead = left & part;
            left &= !part;
            while let batch = (ahead & self.faulting(by, &needs)).take(visit.window.into())
                && let Some(last) = batch.last()
            {
                self.serve(by, batch, &needs, Some(&mut placed));
                ahead &= Mask::of(last + 1..BLOCK_PAGES);
            }
        }
        if mode != Mode::FaultsOnly {
            self.access_remotely(by, visit, needs.touched, placed);
        }
    }

    /// Copies only what is read after another agent wrote it. A holder has the latest contents.
    fn access_ideally(&mut self, by: Slot, reads: Mask, writes: Mask, mode: Mode) {
        if mode == Mode::FaultsOnly {
            return;
        }
        self.make_resident(reads & self.block.populated(), by, Cause::Unknown);
        self.block.collapse(writes, by);
        let own = &mut self.block.agents[by];
        own.resident |= writes;
        own.mapped = own.resident;
    }

    pub(super) fn faulting(&self, by: Slot, needs: &Needs) -> Mask {
        let block = &self.block;
        // A duplicated page is mapped read-only.
        let mut faulting =
            (needs.touched & !block.agents[by].mapped) | (needs.writes & block.duplicated());
        let mut unpermitted = self.emulated(by, needs.atomics);
        for &(owner, pages) in &block.exclusive {
            match owner == by {
                true => unpermitted &= !pages,
                false => faulting |= needs.writes & pages,
            }
        }
        faulting | unpermitted
    }

    /// Those of the pages on which the agent's atomics are not native.
    fn emulated(&self, by: Slot, pages: Mask) -> Mask {
        if pages.is_empty() {
            return pages;
        }
        let far = self
            .block
            .agents
            .iter()
            .enumerate()
            .filter(|(holder, _)| !self.rules.has_native_atomics(by, *holder));
        pages & far.map(|(_, it)| it.resident).collect() & !self.block.agents[by].resident
    }

    /// With `placed`, the prefetcher runs. It leaves those pages alone, and all that moves joins them.
    pub(super) fn serve(
        &mut self,
        by: Slot,
        mut batch: Mask,
        needs: &Needs,
        mut placed: Option<&mut Mask>,
    ) {
        // The driver splits a block wherever the advice changes.
        while let Some(page) = batch.first() {
            let eligible = self.block.with_same_advice(page);
            self.serve_part(by, batch & eligible, eligible, needs, placed.as_deref_mut());
            batch &= !eligible;
        }
    }

    fn serve_part(
        &mut self,
        by: Slot,
        batch: Mask,
        eligible: Mask,
        needs: &Needs,
        placed: Option<&mut Mask>,
    ) {
        let written = batch & needs.writes;
        for (pages, is_write) in [(batch & !written, false), (written, true)] {
            self.effects
                .extend((!pages.is_empty()).then_some(Effect::Fault {
                    by,
                    pages,
                    is_write,
                }));
        }
        let (moves, stays) = self.place_all(by, batch, written);
        let page = batch.first().unwrap_or_default();
        // It has one destination for a block.
        let may_prefetch = moves.len() == 1 && self.extend_streak(moves[0].0, batch.len());
        let fault = self.describe(by, page, batch, written);
        let (policy, mut along) = (&self.rules.policy, Mask::EMPTY);
        let (to, note) = (moves[0].0, policy.placement.remember(&fault));
        let present = self.block.agents[to].resident;
        if let Some(placed) = placed {
            if may_prefetch && self.rules.settings.prefetch {
                let movable = if stays {
                    Mask::EMPTY
                } else {
                    policy.placement.movable(&fault) & !*placed
                };
                along = policy.prefetch.pages(&fault, to, eligible)
                    & eligible
                    & !batch
                    & (present | movable);
            }
            *placed |= (batch | along) & !present;
        }
        self.block.note = note;
        for (to, pages) in moves {
            if to != CPU && self.block.known >> to & 1 == 0 {
                self.effects.push(Effect::NewBlock { page });
            }
            self.make_resident(pages, to, Cause::Fault);
            self.block.collapse(pages & written, to);
        }
        self.make_resident(along, to, Cause::DriverPrefetch);
        self.block.agents[by].mapped |= batch | along;
        self.block.share(written);
        let emulated = self.emulated(by, batch & needs.atomics);
        if !emulated.is_empty() {
            let exclusive = &mut self.block.exclusive;
            match exclusive.binary_search_by_key(&by, |it| it.0) {
                Ok(index) => exclusive[index].1 |= emulated,
                Err(index) => exclusive.insert(index, (by, emulated)),
            }
        }
    }

    /// Where the pages go, and whether any goes there only because it is there already.
    fn place_all(
        &self,
        by: Slot,
        batch: Mask,
        written: Mask,
    ) -> (SmallVec<[(Slot, Mask); 2]>, bool) {
        let (mut moves, mut any_stays, mut left) =
            (SmallVec::<[(Slot, Mask); 2]>::new(), false, batch);
        while let Some(page) = left.first() {
            let alike = self
                .block
                .agents
                .iter()
                .fold(left & written.like(page), |alike, it| {
                    alike & it.resident.like(page)
                });
            let (to, stays) = self.place(&self.describe(by, page, batch, written));
            match moves.iter_mut().find(|it| it.0 == to) {
                Some((_, pages)) => *pages |= alike,
                None => moves.push((to, alike)),
            }
            (any_stays, left) = (any_stays || stays, left & !alike);
        }
        (moves, any_stays)
    }

    fn place(&self, fault: &PageFault<'_>) -> (Slot, bool) {
        let (by, holder, advice) = (fault.by, fault.holder(), &self.block.advice);
        if holder == Some(by)
            || advice.preferred[by].has(fault.page)
            || advice.read_mostly.has(fault.page)
        {
            return (by, false);
        }
        let chosen = match self.rules.policy.placement.place(fault) {
            Decision::MapInPlace => holder.map(|holder| (holder, true)),
            Decision::MoveTo(to) => Some((to, false)),
        };
        chosen
            .filter(|(to, _)| fault.can_map(*to))
            .unwrap_or((by, false))
    }

    fn describe(&self, by: Slot, page: usize, batch: Mask, written: Mask) -> PageFault<'_> {
        PageFault {
            by,
            page,
            batch,
            is_write: written.has(page),
            block: self.block,
            rules: self.rules,
        }
    }

    /// Whether enough faults in a row have now gone to this agent for a prefetch.
    fn extend_streak(&mut self, to: Slot, faults: u64) -> bool {
        let (enough, (latest, run)) = (self.rules.settings.prefetch_min_faults, self.block.streak);
        let run = if latest == to { run + faults } else { faults };
        // Blocks that differ only in what no longer matters would be replayed apart.
        if enough > 1 {
            self.block.streak = (to, run.min(enough));
        }
        run >= enough
    }
}

impl Block {
    fn with_same_advice(&self, page: usize) -> Mask {
        let advice = &self.advice;
        if advice.is_uniform {
            return Mask::FULL;
        }
        let masks = advice.preferred.iter().chain(&advice.accessed_by);
        masks
            .fold(advice.read_mostly.like(page), |same, it| {
                same & it.like(page)
            })
            .run_around(page)
    }
}
