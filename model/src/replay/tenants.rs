//! Whose the pages of each block are, as allocations come and go.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_trace::{Allocation, AllocationId};

use crate::{BLOCK_PAGES, Mask, Owner, Owners};

const PAGES: u64 = BLOCK_PAGES as u64;

/// The parts of the live allocations, by their first pages: each one's end and owner.
#[derive(Default)]
pub struct Tenants(BTreeMap<(u64, AllocationId), (u64, Owner)>);

impl Tenants {
    /// Gives the pages that have gained or lost their only allocation.
    pub fn set_live(
        &mut self,
        owners: &Owners,
        allocation: &Allocation,
        is_live: bool,
    ) -> Vec<Range<u64>> {
        let parts = owners.parts_of(allocation).filter(|(owner, pages)| {
            let key = (pages.start, allocation.id);
            self.0.remove(&key);
            let is_alone = self
                .starting_in(pages.start..pages.start + 1)
                .next()
                .is_none();
            self.0.extend(is_live.then_some((key, (pages.end, *owner))));
            is_alone || is_live
        });
        parts.map(|(_, pages)| pages).collect()
    }

    fn starting_in(
        &self,
        pages: Range<u64>,
    ) -> impl DoubleEndedIterator<Item = (Range<u64>, Owner)> {
        let parts = self
            .0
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
        let mut all = self
            .within(block * PAGES..(block + 1) * PAGES)
            .map(|it| it.1);
        all.next().filter(|_| all.next().is_none())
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
            let own = pages
                & Mask::of(
                    0..above
                        .as_ref()
                        .map_or(BLOCK_PAGES, |(next, _)| (next.start - base) as usize),
                );
            if let Some((_, owner)) = below.or(above) {
                accept(owner, own.len());
            }
            pages &= !own;
        }
    }
}
