//! Which allocations are live, as time moves forward.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use crate::{Allocation, Nanos, Page, PageSize, Trace};

impl Allocation {
    /// The 4 KiB pages that it has only a part of.
    pub fn partial_pages(&self) -> impl Iterator<Item = Page> + use<> {
        const SIZE: PageSize = PageSize::KiB4;
        let (first, last) = SIZE.pages_of(self.address, self.bytes).into_inner();
        let own = self.address..=self.last_address();
        let edges = std::iter::once(first).chain((last != first).then_some(last));
        edges.filter(move |page| {
            let start = SIZE.address_of(*page);
            !own.contains(&start) || !own.contains(&(start + (SIZE.bytes() - 1)))
        })
    }
}

/// Allocations by address. They do not overlap.
#[derive(Default)]
pub struct AddressMap<'t>(BTreeMap<u64, &'t Allocation>);

impl<'t> AddressMap<'t> {
    /// Those that overlap it must have been freed, though perhaps unseen.
    fn insert(&mut self, allocation: &'t Allocation) {
        let stale: Vec<_> = self
            .overlapping(allocation.address..=allocation.last_address())
            .collect();
        stale.into_iter().for_each(|stale| self.remove(stale));
        self.0.insert(allocation.address, allocation);
    }

    fn remove(&mut self, allocation: &Allocation) {
        if self
            .0
            .get(&allocation.address)
            .is_some_and(|live| live.id == allocation.id)
        {
            self.0.remove(&allocation.address);
        }
    }

    /// Lowest first.
    pub fn overlapping(
        &self,
        addresses: RangeInclusive<u64>,
    ) -> impl Iterator<Item = &'t Allocation> {
        let below = self.0.range(..addresses.start()).next_back();
        let reaching =
            below.filter(|(_, allocation)| allocation.last_address() >= *addresses.start());
        reaching
            .into_iter()
            .chain(self.0.range(addresses))
            .map(|(_, allocation)| *allocation)
    }
}

pub struct Lifetimes<'t> {
    /// When each allocation was made (`true`) or freed, in order.
    changes: Vec<(Nanos, bool, &'t Allocation)>,
    applied: usize,
    pub live: AddressMap<'t>,
}

impl<'t> Lifetimes<'t> {
    pub fn new(trace: &Trace, allocations: &[&'t Allocation]) -> Self {
        let made = allocations
            .iter()
            .map(|allocation| (allocation.start, true, *allocation));
        let freed = allocations
            .iter()
            .filter_map(|allocation| Some((*trace.frees.get(&allocation.id)?, false, *allocation)));
        let mut changes: Vec<_> = made.chain(freed).collect();
        changes.sort_by_key(|(time, ..)| *time);
        Self {
            changes,
            applied: 0,
            live: AddressMap::default(),
        }
    }

    pub fn advance_to(&mut self, now: Nanos) {
        for &(_, made, allocation) in self.changes[self.applied..]
            .iter()
            .take_while(|(time, ..)| *time <= now)
        {
            if made {
                self.live.insert(allocation)
            } else {
                self.live.remove(allocation)
            }
            self.applied += 1;
        }
    }

    fn changes_within(&self, span: &RangeInclusive<Nanos>) -> &[(Nanos, bool, &'t Allocation)] {
        let first = (self.changes).partition_point(|(time, ..)| time < span.start());
        let end = (self.changes).partition_point(|(time, ..)| time <= span.end());
        &self.changes[first..end.max(first)]
    }

    pub fn has_changes_within(&self, span: &RangeInclusive<Nanos>) -> bool {
        !self.changes_within(span).is_empty()
    }

    /// Those made or freed within `span`. Where they overlap, the earliest wins.
    pub fn changing_within(&self, span: RangeInclusive<Nanos>) -> AddressMap<'t> {
        let mut map = AddressMap::default();
        let changes = self.changes_within(&span).iter().rev();
        changes.for_each(|(_, _, allocation)| map.insert(allocation));
        map
    }
}
