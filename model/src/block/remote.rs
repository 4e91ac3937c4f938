//! Accesses to another agent's memory, and the counters that watch them.

use uvmprof_trace::Cause;

use super::Edit;
use crate::observer::Effect;
use crate::schedule::Visit;
use crate::{BLOCK_PAGES, Mask, PAGE_BYTES, Slot};

/// What one access carries, as the counters see it.
const ACCESS_BYTES: u64 = 128;

impl Edit<'_> {
    pub(super) fn access_remotely(&mut self, by: Slot, visit: &Visit, touched: Mask, placed: Mask) {
        let own = &self.block.agents[by];
        let mut remote = touched & own.mapped & !own.resident;
        if self.rules.settings.counters && !remote.is_empty() {
            remote = self.count_accesses(by, visit, remote, placed);
        }
        if remote.is_empty() {
            return;
        }
        for (pages, bytes) in visit.counted() {
            let pages = Mask::of(pages) & remote;
            self.charge_remote(by, pages, bytes, true);
            remote &= !pages;
        }
        let both_ways = remote & visit.reads & visit.writes;
        self.charge_remote(by, remote & !both_ways, PAGE_BYTES, visit.is_copy);
        self.charge_remote(by, both_ways, 2 * PAGE_BYTES, visit.is_copy);
    }

    pub(super) fn charge_remote(
        &mut self,
        by: Slot,
        mut left: Mask,
        bytes_each: u64,
        is_counted: bool,
    ) {
        for (holder, agent) in self.block.agents.iter().enumerate() {
            let pages = left & agent.resident;
            if !pages.is_empty() {
                self.effects.push(Effect::RemoteAccess {
                    by,
                    holder,
                    pages,
                    bytes_each,
                    is_counted,
                });
                left &= !pages;
            }
        }
    }

    /// A counter that reaches its threshold brings what the GPU maps in its region to the GPU. Gives
    /// the pages that are left to charge.
    fn count_accesses(&mut self, by: Slot, visit: &Visit, mut remote: Mask, placed: Mask) -> Mask {
        let others = self
            .block
            .advice
            .preferred
            .iter()
            .enumerate()
            .filter(|(slot, _)| *slot != by);
        let anchored = placed | others.map(|(_, pages)| *pages).collect();
        let (size, threshold) = (
            self.rules.settings.counter_pages,
            self.rules.settings.counter_threshold,
        );
        let mut ahead = remote & !anchored;
        while let Some(page) = ahead.first() {
            ahead &= !Mask::around(page, 1);
            let (counters, key) = (&mut self.block.counters, (by, page / size));
            let index = counters
                .binary_search_by_key(&key, |it| it.0)
                .unwrap_or_else(|index| {
                    counters.insert(index, (key, 0));
                    index
                });
            let (missing, (bytes, is_counted)) =
                (threshold - counters[index].1, visit.bytes_on(page));
            if bytes.div_ceil(ACCESS_BYTES) < missing {
                counters[index].1 += bytes.div_ceil(ACCESS_BYTES);
                continue;
            }
            counters.remove(index);
            let (own, region) = (&self.block.agents[by], Mask::around(page, size));
            let moving = region & own.mapped & !own.resident & !anchored;
            // The pages below were accessed where they were. The threshold bounds what that cost.
            for run in (remote & moving & Mask::of(0..page)).runs() {
                for below in run {
                    self.charge_remote(
                        by,
                        Mask::around(below, 1),
                        visit.bytes_on(below).0,
                        is_counted,
                    );
                }
            }
            self.charge_remote(
                by,
                Mask::around(page, 1),
                missing * ACCESS_BYTES,
                is_counted,
            );
            self.make_resident(moving, by, Cause::AccessCounter);
            self.block.agents[by].mapped |= moving;
            remote &= !moving;
            ahead &= !moving & Mask::of(page..BLOCK_PAGES);
        }
        remote
    }
}
