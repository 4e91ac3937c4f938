//! The recorder lists all of the process's own memory that a GPU could reach. Little of it is used.

use std::collections::BTreeSet;

use crate::{Allocation, AllocationId, Lifetimes, Memory, PageSize, Trace};

const SIZE: PageSize = PageSize::KiB4;

/// Keeps what a kernel touched or was given, and numbers it after all other allocations.
pub(crate) fn keep_used(trace: &mut Trace) {
    if trace
        .allocations
        .values()
        .all(|it| it.memory != Memory::Pageable)
    {
        return;
    }
    let used = used(trace);
    let pageable = Vec::from_iter(
        trace
            .allocations
            .extract_if(.., |_, it| it.memory == Memory::Pageable),
    );
    let taken = Vec::from_iter(
        pageable
            .into_iter()
            .map(|(id, it)| (it, trace.frees.remove(&id), trace.pools.remove(&id))),
    );
    let mut id = trace
        .allocations
        .keys()
        .next_back()
        .copied()
        .unwrap_or(AllocationId(0));
    for (allocation, free, is_pool) in taken.into_iter().filter(|it| used.contains(&it.0.id)) {
        id = AllocationId(id.0.wrapping_add(1));
        trace
            .allocations
            .insert(id, Allocation { id, ..allocation });
        trace.frees.extend(free.map(|time| (id, time)));
        trace.pools.extend(is_pool.then_some(id));
    }
}

fn used(trace: &Trace) -> BTreeSet<AllocationId> {
    let mut lifetimes = Lifetimes::new(trace, &Vec::from_iter(trace.allocations.values()));
    let mut epochs = Vec::from_iter(
        trace
            .collections
            .iter()
            .map(|it| (trace.launches[&it.launch].submitted, it)),
    );
    epochs.sort_by_key(|it| it.0);
    let mut used = BTreeSet::new();
    for (submitted, epoch) in epochs {
        lifetimes.advance_to(submitted);
        let live = &lifetimes.live;
        for run in epoch.reads.runs().chain(epoch.writes.runs()) {
            let (mut next, last) = run.into_inner();
            for it in live.overlapping(SIZE.addresses_of(&(next..=last))) {
                used.insert(it.id);
                let (own_first, own_last) = SIZE.pages_of(it.address, it.bytes).into_inner();
                if next < own_first {
                    used.extend(
                        live.overlapping(SIZE.address_of(next)..=SIZE.address_of(own_first) - 1)
                            .map(|it| it.id),
                    );
                }
                next.0 = next.0.max(own_last.0 + 1);
            }
            if next <= last {
                used.extend(
                    live.overlapping(SIZE.addresses_of(&(next..=last)))
                        .map(|it| it.id),
                );
            }
        }
        let unprobed = trace
            .launches_ending_in(epoch)
            .filter(|it| it.evidence == crate::Evidence::None);
        let pointers = unprobed
            .filter_map(|it| trace.arguments.get(&it.id))
            .flatten();
        used.extend(
            pointers
                .flat_map(|at| live.overlapping(*at..=*at))
                .map(|it| it.id),
        );
    }
    used
}
