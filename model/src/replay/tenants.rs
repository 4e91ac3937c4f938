//! Whose the pages of each block are, as allocations come and go.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_trace::{Allocation, AllocationId};

use crate::schedule::Schedule;
use crate::{BLOCK_PAGES, Mask, Owner};

const PAGES: u64 = BLOCK_PAGES as u64;

#[derive(Default)]
pub struct Tenants {
    /// The parts of the live allocations but for pools, by their first pages: each one's end and owner.
    parts: BTreeMap<(u64, AllocationId), (u64, Owner)>,
    /// Likewise. A pool has the pages that none of its arrays has.
    pools: BTreeMap<u64, (u64, Owner)>,
}

impl Tenants {
    /// Gives the pages that the driver has been given, or has been given back.
    pub fn set_live(
        &mut self,
        schedule: &Schedule<'_>,
        allocation: &Allocation,
        is_live: bool,
    ) -> Vec<Range<u64>> {
        let (trace, parts) = (schedule.trace, schedule.owners.parts_of(allocation));
        let is_pool = trace.pools.contains(&allocation.id);
        let parts = parts.filter(|(owner, pages)| {
            if is_pool {
                self.pools.remove(&pages.start);
                self.pools
                    .extend(is_live.then_some((pages.start, (pages.end, *owner))));
                return true;
            }
            let key = (pages.start, allocation.id);
            self.parts.remove(&key);
            let is_alone = self
                .starting_in(pages.start..pages.start + 1)
                .next()
                .is_none();
            self.parts
                .extend(is_live.then_some((key, (pages.end, *owner))));
            (is_alone || is_live) && !trace.parents.contains_key(&allocation.id)
        });
        parts.map(|(_, pages)| pages).collect()
    }

    /// The highest that is on any of these pages.
    fn pool_in(&self, pages: Range<u64>) -> Option<(Range<u64>, Owner)> {
        let (start, (end, owner)) = self.pools.range(..pages.end).next_back()?;
        (*end > pages.start).then_some((*start..*end, *owner))
    }

    fn starting_in(
        &self,
        pages: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (Range<u64>, Owner)> {
        let parts = self
            .parts
            .range((pages.start, AllocationId(0))..(pages.end, AllocationId(0)));
        parts.map(|((start, _), (end, owner))| (*start..*end, *owner))
    }

    /// Lowest first. A packed page comes once for each of its allocations.
    pub fn within(&self, pages: Range<u64>) -> impl Iterator<Item = (Range<u64>, Owner)> {
        let reaching = self
            .starting_in(0..pages.start)
            .next_back()
            .filter(|(own, _)| own.end > pages.start);
        reaching.into_iter().chain(self.starting_in(pages))
    }

    /// Of the block with this number, unless it has several or none.
    pub fn sole_owner(&self, block: u64) -> Option<Owner> {
        let pages = block * PAGES..(block + 1) * PAGES;
        let mut all = self.within(pages.clone());
        let covers = |own: &Range<u64>| own.start <= pages.start && pages.end <= own.end;
        match (all.next(), all.next(), self.pool_in(pages.clone())) {
            (Some((own, owner)), None, pool) if pool.is_none() || covers(&own) => Some(owner),
            (None, _, Some((own, owner))) if own.start <= pages.start => Some(owner),
            _ => None,
        }
    }

    /// Divides some pages of a block among their owners. Padding goes with what lies below it.
    pub fn divide(&self, block: u64, mut pages: Mask, mut accept: impl FnMut(Owner, u64)) {
        let (base, end) = (block * PAGES, (block + 1) * PAGES);
        while let Some(first) = pages.first() {
            let page = base + first as u64;
            let below = self
                .starting_in(0..page + 1)
                .next_back()
                .filter(|(own, _)| own.end > base);
            let above = self.starting_in(page + 1..end).next();
            let mut limit = above.as_ref().map_or(end, |it| it.0.start);
            let next_pool = self
                .pools
                .range(page + 1..end)
                .next()
                .map(|(start, (end, owner))| (*start..*end, *owner));
            limit = limit.min(next_pool.as_ref().map_or(end, |it| it.0.start));
            let owner = match (below, self.pool_in(base..page + 1)) {
                (Some(below), Some(_)) if below.0.end > page => {
                    limit = limit.min(below.0.end);
                    Some(below)
                }
                (below, Some(pool)) if below.as_ref().is_none_or(|it| it.0.start < pool.0.end) => {
                    Some(pool)
                }
                (below, _) => below.or(above).or(next_pool),
            };
            let own = pages & Mask::of(0..(limit - base) as usize);
            if let Some((_, owner)) = owner {
                accept(owner, own.len());
            }
            pages &= !own;
        }
    }
}
