//! Which allocations are live, as time moves forward.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use crate::{Allocation, AllocationId, Memory, Nanos, Page, PageSize, Trace};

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

/// Allocations that do not overlap, by address.
#[derive(Default)]
struct Layer<'t>(BTreeMap<u64, &'t Allocation>);

impl<'t> Layer<'t> {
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

    fn overlapping(&self, addresses: RangeInclusive<u64>) -> impl Iterator<Item = &'t Allocation> {
        let below = self.0.range(..addresses.start()).next_back();
        let reaching =
            below.filter(|(_, allocation)| allocation.last_address() >= *addresses.start());
        reaching
            .into_iter()
            .chain(self.0.range(addresses))
            .map(|(_, allocation)| *allocation)
    }
}

/// Allocations by address.
#[derive(Default)]
pub struct AddressMap<'t> {
    upper: Layer<'t>,
    pools: Layer<'t>,
}

impl<'t> AddressMap<'t> {
    fn layer(&mut self, is_pool: bool) -> &mut Layer<'t> {
        if is_pool {
            &mut self.pools
        } else {
            &mut self.upper
        }
    }

    /// Lowest first. Pools come only if nothing else is among these addresses.
    pub fn overlapping(
        &self,
        addresses: RangeInclusive<u64>,
    ) -> impl Iterator<Item = &'t Allocation> {
        let has_upper =
            self.pools.0.is_empty() || self.upper.overlapping(addresses.clone()).next().is_some();
        if has_upper { &self.upper } else { &self.pools }.overlapping(addresses)
    }
}

pub struct Lifetimes<'t> {
    /// When each allocation was made (`true`) or freed, in order.
    changes: Vec<(Nanos, bool, &'t Allocation)>,
    applied: usize,
    /// Those that lie under others here.
    pools: BTreeSet<AllocationId>,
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
        let has_inner = allocations
            .iter()
            .any(|it| it.memory == Memory::Pageable || trace.parents.contains_key(&it.id));
        Self {
            pools: if has_inner {
                trace.pools.clone()
            } else {
                BTreeSet::new()
            },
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
            let layer = self.live.layer(self.pools.contains(&allocation.id));
            if made {
                layer.insert(allocation)
            } else {
                layer.remove(allocation)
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
        changes.for_each(|(_, _, allocation)| {
            map.layer(self.pools.contains(&allocation.id))
                .insert(allocation)
        });
        map
    }
}
