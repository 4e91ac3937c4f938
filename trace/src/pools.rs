//! Puts arrays into their pools.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Array, Nanos, Site, SiteId, Trace};

pub(crate) fn add_arrays(trace: &mut Trace, arrays: &[Array]) {
    trace.pools.retain(|id| trace.allocations.contains_key(id));
    let is_known = |it: &&Array| {
        trace.pools.contains(&it.pool)
            && !trace.pools.contains(&it.allocation)
            && trace.allocations.contains_key(&it.allocation)
    };
    let arrays = Vec::from_iter(arrays.iter().filter(is_known));
    for Array {
        allocation, pool, ..
    } in &arrays
    {
        trace.parents.insert(*allocation, *pool);
        if let Some(&end) = trace.frees.get(pool) {
            let end = end.max(trace.allocations[allocation].start);
            let own = trace.frees.entry(*allocation).or_insert(end);
            *own = end.min(*own);
        }
    }
    end_at_neighbours(trace, &arrays);
    rename_pools(trace);
}

fn end_at_neighbours(trace: &mut Trace, arrays: &[&Array]) {
    let life = |id| trace.allocations[id].start..*trace.frees.get(id).unwrap_or(&Nanos(u64::MAX));
    let mut all = Vec::from_iter(arrays.iter().map(|it| {
        (
            it.pool,
            trace.allocations[&it.allocation].address,
            life(&it.allocation),
            it,
        )
    }));
    all.sort_by_key(|it| (it.0, it.1));
    for (pool, address, own, array) in all.iter().filter(|it| !it.3.has_size) {
        let above = all[all.partition_point(|it| (it.0, it.1) <= (*pool, *address))..].iter();
        let next = above
            .take_while(|it| it.0 == *pool)
            .find(|it| it.2.start < own.end && own.start < it.2.end);
        if let Some((allocation, next)) = trace.allocations.get_mut(&array.allocation).zip(next) {
            allocation.bytes = allocation.bytes.min(next.1 - address);
        }
    }
}

/// A pool that grew for an array has that array's line, but is not its variable.
fn rename_pools(trace: &mut Trace) {
    let site_of = |id| trace.allocations[id].site;
    let pairs = BTreeSet::from_iter(
        trace
            .parents
            .iter()
            .map(|(array, pool)| (*pool, site_of(pool), site_of(array))),
    );
    let mut renamed = BTreeMap::new();
    for (pool, own, arrays) in pairs {
        let unused = trace
            .sites
            .keys()
            .next_back()
            .and_then(|last| last.0.checked_add(1));
        let (site, arrays) = (trace.sites[&own].clone(), &trace.sites[&arrays]);
        if let Some((pool, unused)) = trace.allocations.get_mut(&pool).zip(unused)
            && site.frames.first() == arrays.frames.first()
        {
            pool.site = *renamed.entry(own).or_insert_with(|| {
                trace.sites.insert(
                    SiteId(unused),
                    Site {
                        variable: Some("pool".into()),
                        expressions: None,
                        ..site
                    },
                );
                SiteId(unused)
            });
        }
    }
}
