//! Whom costs are charged to. The driver moves a 4 KiB page as one, so what a page with several
//! allocations costs belongs to all of them together.

use std::collections::HashMap;
use std::ops::Range;

use uvmprof_trace::{Allocation, AllocationId, Nanos, Page, PageSize, Trace};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Owner {
    Allocation(AllocationId),
    /// An index of [`Owners::packed_pages`].
    Packed(usize),
}

#[derive(Debug, Default)]
pub struct Owners {
    /// Each page that holds several allocations, for as long as it is never without one. They are
    /// listed oldest first.
    pub packed_pages: Vec<(Page, Vec<AllocationId>)>,
    indices: HashMap<(AllocationId, Page), usize, foldhash::fast::RandomState>,
}

impl Owners {
    pub fn of(trace: &Trace) -> Self {
        let uses = (trace.allocations.values())
            .filter(|it| !trace.pools.contains(&it.id))
            .flat_map(|it| it.partial_pages().map(|page| (page, it.start, it.id)));
        let mut uses = Vec::from_iter(uses);
        uses.sort_unstable();
        let end = |id| *trace.frees.get(&id).unwrap_or(&Nanos(u64::MAX));
        let (mut uses, mut owners) = (uses.into_iter().peekable(), Self::default());
        while let Some((page, _, first)) = uses.next() {
            let (mut ids, mut until) = (vec![first], end(first));
            while let Some((.., id)) = uses.next_if(|it| it.0 == page && it.1 < until) {
                ids.push(id);
                until = until.max(end(id));
            }
            if ids.len() > 1 {
                let index = owners.packed_pages.len();
                (owners.indices).extend(ids.iter().map(|id| ((*id, page), index)));
                owners.packed_pages.push((page, ids));
            }
        }
        owners
    }

    /// In [`Self::packed_pages`], if the allocation shares this page.
    pub fn packed_index(&self, allocation: AllocationId, page: Page) -> Option<usize> {
        self.indices.get(&(allocation, page)).copied()
    }

    /// An allocation's 4 KiB pages, in up to three parts.
    pub fn parts_of(
        &self,
        allocation: &Allocation,
    ) -> impl Iterator<Item = (Owner, Range<u64>)> + use<> {
        let pages = PageSize::KiB4.pages_of(allocation.address, allocation.bytes);
        let (first, last) = pages.into_inner();
        let packed = |page: Page| {
            let index = self.packed_index(allocation.id, page)?;
            Some((Owner::Packed(index), page.0..page.0 + 1))
        };
        let (low, high) = (packed(first), packed(last).filter(|_| last != first));
        let own = first.0 + u64::from(low.is_some())..last.0 + 1 - u64::from(high.is_some());
        let own = (!own.is_empty()).then_some((Owner::Allocation(allocation.id), own));
        [low, own, high].into_iter().flatten()
    }
}
