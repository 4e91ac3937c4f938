//! What each allocation, and each page with several, costs in all and in the program's loop.

use std::ops::RangeInclusive;

use uvmprof_model::{AddedCalls, Cost, Costs, Interleaving, Model, Observer, Owner};
use uvmprof_trace::{Cause, EventKind, Lifetimes, Memory, Nanos, PageSize};

use crate::View;
use crate::memory::{Row, Source, owners};

pub struct Ledger {
    /// Of the migrations. The stall and the faults are always modelled.
    pub source: Source,
    pub whole: Costs,
    /// In the second half of the steady state, and only if something faulted or was evicted there.
    pub recurring: Costs,
}

/// Sums the costs that arise within each of two spans.
struct Within([(RangeInclusive<Nanos>, Costs); 2]);

impl Observer for Within {
    fn on_cost(&mut self, time: Nanos, owner: Owner, cost: Cost) {
        for (_, costs) in self.0.iter_mut().filter(|it| it.0.contains(&time)) {
            *costs.entry(owner).or_default() += cost;
        }
    }
}

impl Ledger {
    pub fn of(view: &View<'_>, model: &Model<'_>, later: RangeInclusive<Nanos>) -> Self {
        let epochs = || view.collections.iter().filter(|_| view.selects_times());
        let all = epochs().map(|it| it.start).min().unwrap_or(Nanos(0))
            ..=epochs().map(|it| it.end).max().unwrap_or(Nanos(u64::MAX));
        let empty = || Within([all.clone(), later.clone()].map(|it| (it, Costs::new())));
        let modelled = model.replay(
            model.scenario().policy(),
            &AddedCalls::default(),
            Interleaving::InTurn,
            empty(),
        );
        let [(_, mut whole), (_, mut recurring)] = modelled.0;

        let is_whole = view.completeness(EventKind::Migrations).is_whole();
        let measured = view
            .histories()
            .next()
            .filter(|it| it.source == Source::Measured && is_whole);
        if let Some(history) = &measured {
            let managed = view
                .allocations
                .iter()
                .copied()
                .filter(|it| it.memory == Memory::Managed);
            let (mut lifetimes, mut sums) = (
                Lifetimes::new(view.trace, &Vec::from_iter(managed)),
                empty(),
            );
            history.each_row(|row| {
                let Row::Migration(it) = row else { return };
                let it = it.first;
                lifetimes.advance_to(it.start);
                for (owner, pages) in owners(&it, &lifetimes.live, view.packed_pages()) {
                    let bytes = pages.count() as u64 * PageSize::KiB4.bytes();
                    let cost = Cost {
                        faults: u64::from(it.cause == Cause::Fault),
                        migrated_bytes: bytes,
                        evicted_bytes: bytes * u64::from(it.cause == Cause::Eviction),
                        ..Cost::default()
                    };
                    owner
                        .into_iter()
                        .for_each(|owner| sums.on_cost(it.start, owner, cost));
                }
            });
            let [(_, moved), (_, again)] = sums.0;
            recurring = again;
            whole
                .values_mut()
                .for_each(|it| (it.migrated_bytes, it.evicted_bytes) = (0, 0));
            for (owner, cost) in moved {
                *whole.entry(owner).or_default() += Cost { faults: 0, ..cost };
            }
        }
        recurring.retain(|_, it| it.faults > 0 || it.evicted_bytes > 0);
        Self {
            source: measured.map_or(Source::Modelled, |it| it.source),
            whole,
            recurring,
        }
    }
}
