//! Pages that keep going back to where they were.
//!
//! ```text
//! cpu → gpu0 → cpu            one return: an ordinary round trip
//! cpu → gpu0 → gpu1 → gpu0 → gpu1     two returns: ping-pong
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeMap;
use uvmprof_trace::{Agent, AllocationId, Memory, Migration, PageSize};

use super::History;
use super::spans::{page_numbers, update};
use crate::View;
use crate::lifetimes::{AddressMap, Lifetimes};

const FEWEST_RETURNS: u64 = 2;
const PAGE_BYTES: u64 = PageSize::KiB4.bytes();

/// Consecutive 4 KiB pages of one allocation that moved alike.
#[derive(Clone, Debug, PartialEq)]
pub struct PingPong {
    pub allocation: Option<AllocationId>,
    pub address: u64,
    pub bytes: u64,
    pub travels: Travels,
}

/// Of one page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Travels {
    pub moves: u64,
    /// Moves to an agent that had held it before.
    pub returns: u64,
    pub agents: BTreeSet<Agent>,
}

impl PingPong {
    pub const fn moved_bytes(&self) -> u64 {
        self.bytes.saturating_mul(self.travels.moves)
    }
}

pub(super) fn ping_pong(view: &View<'_>, history: &History) -> Vec<PingPong> {
    let mut managed = view.allocations.clone();
    managed.retain(|allocation| allocation.memory == Memory::Managed);
    let mut lifetimes = Lifetimes::new(view.trace, &managed);
    let mut by_owner: BTreeMap<_, RangeMap<u64, Travels>> = BTreeMap::new();
    for migration in &history.migrations {
        lifetimes.advance_to(migration.start);
        for (owner, pages) in owners(migration, &lifetimes.live) {
            update(by_owner.entry(owner).or_default(), pages, |_, travels| {
                travels.moves += 1;
                travels.agents.insert(migration.from);
                travels.returns += u64::from(!travels.agents.insert(migration.to));
            });
        }
    }
    let mut runs = Vec::new();
    for (allocation, pages) in by_owner {
        let restless = (pages.into_iter()).filter(|(_, it)| it.returns >= FEWEST_RETURNS);
        runs.extend(restless.map(|(pages, travels)| PingPong {
            allocation,
            address: pages.start * PAGE_BYTES,
            bytes: (pages.end - pages.start).saturating_mul(PAGE_BYTES),
            travels,
        }));
    }
    runs.sort_by_key(|run| Reverse(run.moved_bytes()));
    runs
}

/// A page with several allocations goes to the lowest.
fn owners(migration: &Migration, live: &AddressMap<'_>) -> Vec<(Option<AllocationId>, Range<u64>)> {
    let Range {
        start: mut next,
        end,
    } = page_numbers(migration.address, migration.bytes);
    let mut runs = Vec::new();
    for owner in live.overlapping(next * PAGE_BYTES..=(end - 1) * PAGE_BYTES + (PAGE_BYTES - 1)) {
        let own = page_numbers(owner.address, owner.bytes);
        runs.push((None, next..own.start));
        runs.push((Some(owner.id), own.start.max(next)..own.end.min(end)));
        next = own.end;
    }
    runs.push((None, next..end));
    runs
}
