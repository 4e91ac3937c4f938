//! Kernels that run at once on the same pages: they trade them, are throttled, and share a pinned copy.

use uvmprof_trace::Cause;

use super::{Edit, Needs};
use crate::observer::Effect;
use crate::schedule::Contest;
use crate::{CPU, Mask, PAGE_BYTES, Slot};

impl Edit<'_> {
    /// What follows after each party has had the pages once.
    pub fn contend(&mut self, contest: &Contest, pins_last: bool) {
        let (rules, allocated) = (self.rules, self.block.advice.allocated);
        let slots = || contest.parties.iter().map(|it| it.0);
        let is_fast =
            slots().all(|user| slots().all(|holder| rules.has_native_atomics(user, holder)));
        let throttles = if is_fast {
            0
        } else {
            rules.settings.pin_threshold
        };
        let until_pinned = rules.settings.thrashing_threshold + throttles;
        let (mut traded, mut trades, mut idle) = (Mask::EMPTY, 0, 0);
        for (by, needs, _) in contest.parties.iter().cycle() {
            if idle == contest.parties.len() || trades == until_pinned.min(contest.max_trades) {
                break;
            }
            let needs = Needs {
                touched: needs.touched & allocated,
                writes: needs.writes & allocated,
                atomics: needs.atomics & allocated,
            };
            let batch = self.faulting(*by, &needs);
            // The prefetcher leaves thrashing pages alone.
            self.serve(*by, batch, &needs, None);
            traded |= batch;
            (trades, idle) = if batch.is_empty() {
                (trades, idle + 1)
            } else {
                (trades + 1, 0)
            };
        }
        if trades < until_pinned || !rules.settings.detects_thrashing {
            return;
        }
        self.effects
            .extend((throttles > 0).then_some(Effect::Throttle));
        let page = traded.first().unwrap_or_default();
        let preferred = self
            .block
            .advice
            .preferred
            .iter()
            .position(|it| it.has(page));
        let holder = self
            .block
            .agents
            .iter()
            .position(|it| it.resident.has(page));
        let is_common = |place: &Slot| slots().all(|user| rules.can_map(user, *place));
        let to = preferred
            .into_iter()
            .chain(holder)
            .find(is_common)
            .unwrap_or(CPU);
        self.make_resident(traded, to, Cause::Fault);
        self.block.collapse(traded, to);
        self.remap();
        for (by, needs, bytes) in contest.parties.iter().filter(|it| it.0 != to) {
            self.charge_remote(
                *by,
                needs.touched & traded,
                bytes.unwrap_or(PAGE_BYTES),
                bytes.is_some(),
            );
            if pins_last {
                self.block.agents[*by].mapped |= traded;
            }
        }
    }
}
