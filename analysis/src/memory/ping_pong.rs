//! Pages that keep going back to where they were.
//!
//! ```text
//! cpu → gpu0 → cpu            one return: an ordinary round trip
//! cpu → gpu0 → gpu1 → gpu0 → gpu1     two returns: ping-pong
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use rangemap::RangeMap;
use uvmprof_trace::{AddressMap, Agent, AllocationId, Lifetimes, Memory, Migration, PageSize};

use super::spans::{page_numbers, update};
use crate::{Owner, PackedPages, View};

const MIN_RETURNS: u32 = 2;
const MAX_RUNS: usize = 1000;
const PAGE_BYTES: u64 = PageSize::KiB4.bytes();

/// Consecutive 4 KiB pages of one allocation that moved alike, or one packed page.
#[derive(Clone, Debug, PartialEq)]
pub struct PingPong {
    /// Those that use them. Empty outside every known allocation.
    pub allocations: Vec<AllocationId>,
    pub address: u64,
    pub bytes: u64,
    pub counts: MoveCounts,
}

/// Of one page.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MoveCounts {
    pub moves: u64,
    /// Moves to an agent that had held it before.
    pub returns: u64,
    pub agents: BTreeSet<Agent>,
}

impl PingPong {
    pub const fn moved_bytes(&self) -> u64 {
        self.bytes.saturating_mul(self.counts.moves)
    }
}

pub(super) struct MoveCounter<'t> {
    lifetimes: Lifetimes<'t>,
    packed: &'t PackedPages,
    /// Otherwise a page of none is only padding, which the prefetcher moves too.
    may_lack_allocations: bool,
    /// In the order in which they turned up. No process has so many that bits run out.
    agents: Vec<Agent>,
    by_owner: BTreeMap<Option<Owner>, RangeMap<u64, CompactCounts>>,
}

/// [`MoveCounts`] with a bit for each agent, as there may be a million of them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct CompactCounts {
    moves: u32,
    returns: u32,
    agents: u64,
}

impl<'t> MoveCounter<'t> {
    pub fn new(view: &'t View<'t>) -> Self {
        let mut managed = view.allocations.clone();
        managed.retain(|allocation| allocation.memory == Memory::Managed);
        Self {
            lifetimes: Lifetimes::new(view.trace, &managed),
            packed: view.packed_pages(),
            may_lack_allocations: view.trace.imported_from.is_some() || managed.is_empty(),
            agents: Vec::new(),
            by_owner: BTreeMap::new(),
        }
    }

    pub fn add(&mut self, migration: &Migration) {
        let [from, to] = [migration.from, migration.to].map(|agent| self.bit(agent));
        self.lifetimes.advance_to(migration.start);
        let all = owners(migration, &self.lifetimes.live, self.packed).into_iter();
        for (owner, pages) in all.filter(|it| it.0.is_some() || self.may_lack_allocations) {
            update(self.by_owner.entry(owner).or_default(), pages, |_, it| {
                it.moves = it.moves.saturating_add(1);
                it.returns = it.returns.saturating_add(u32::from(it.agents & to != 0));
                it.agents |= from | to;
            });
        }
    }

    fn bit(&mut self, agent: Agent) -> u64 {
        if self.agents.len() < u64::BITS as usize && !self.agents.contains(&agent) {
            self.agents.push(agent);
        }
        (self.agents.iter().position(|it| *it == agent)).map_or(0, |index| 1 << index)
    }

    /// The worst runs, and how many there are in all.
    pub fn finish(self) -> (Vec<PingPong>, usize) {
        let restless = || {
            let runs = (self.by_owner.iter())
                .flat_map(|(owner, runs)| runs.iter().map(move |run| (*owner, run)));
            runs.filter(|(_, (_, it))| it.returns >= MIN_RETURNS)
        };
        let worst = restless().k_smallest_by_key(MAX_RUNS, |(owner, (pages, it))| {
            (
                Reverse((pages.end - pages.start).saturating_mul(it.moves.into())),
                *owner,
                pages.start,
            )
        });
        let worst = worst.map(|(owner, (pages, it))| {
            let agents = (0..)
                .zip(&self.agents)
                .filter(|(bit, _)| it.agents >> bit & 1 == 1);
            PingPong {
                allocations: owner.map(|it| self.packed.users_of(it)).unwrap_or_default(),
                address: pages.start * PAGE_BYTES,
                bytes: (pages.end - pages.start).saturating_mul(PAGE_BYTES),
                counts: MoveCounts {
                    moves: it.moves.into(),
                    returns: it.returns.into(),
                    agents: agents.map(|(_, agent)| *agent).collect(),
                },
            }
        });
        (worst.collect(), restless().count())
    }
}

/// A migration's 4 KiB pages, in runs that may be empty.
pub(crate) fn owners(
    migration: &Migration,
    live: &AddressMap<'_>,
    packed: &PackedPages,
) -> Vec<(Option<Owner>, Range<u64>)> {
    let Range {
        start: mut next,
        end,
    } = page_numbers(migration.address, migration.bytes);
    let mut runs = Vec::new();
    let last_address = (end - 1) * PAGE_BYTES + (PAGE_BYTES - 1);
    // One allocation of a packed page is enough to find it.
    while next < end
        && let Some(allocation) = live.overlapping(next * PAGE_BYTES..=last_address).next()
    {
        for (owner, own) in packed.parts_of(allocation) {
            if own.end > next {
                runs.push((None, next..own.start.min(end)));
                runs.push((Some(owner), own.start.max(next)..own.end.min(end)));
                next = own.end;
            }
        }
    }
    runs.push((None, next..end));
    runs
}
