//! Makes one allocation of memory that is mapped several times, in one process or in several.
//!
//! The first mapping by the process that made the memory is its *home*. Accesses through any other
//! mapping are moved there, and the home lives for as long as any of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use rangemap::{RangeMap, RangeSet};

use crate::job::{ADDRESS_SPACE_BYTES, address_in_process};
use crate::relocation::{Move, Relocation};
use crate::{Allocation, AllocationId, Mapping, MemoryId, Nanos, PageSize, Trace};

const NEVER: Nanos = Nanos(u64::MAX);
/// No program's memory is in the upper half of its address space.
const SPARE_ADDRESSES: u64 = ADDRESS_SPACE_BYTES / 2;

/// A part of a mapping that shows the same memory as a part of a home.
struct Alias {
    allocation: AllocationId,
    addresses: Range<u64>,
    home: AllocationId,
    offset_in_home: u64,
}

pub(crate) fn fold_mappings(trace: &mut Trace) {
    let made = BTreeSet::from_iter(trace.driver_allocations().map(|it| it.id));
    trace.mappings.retain(|it| made.contains(&it.allocation));
    name_each_memory_once(trace);
    let (mut aliases, folded) = find_aliases(trace);
    if aliases.is_empty() {
        return;
    }
    let mut vacancies = vacancies(trace);
    let mut lives = BTreeMap::new();
    for alias in &aliases {
        let (own, all) = (life(trace, alias.allocation), lives.entry(alias.home));
        let all = all.or_insert_with(|| life(trace, alias.home));
        *all = all.start.min(own.start)..all.end.max(own.end);
    }
    // From when nothing else was at each mapping's addresses, until it is unmapped.
    let mut valid = HashMap::new();
    for id in (aliases.iter().map(|it| it.allocation)).chain(lives.keys().copied()) {
        valid.insert(id, vacancies[&id].start..life(trace, id).end);
    }
    for (id, life) in lives {
        let vacant = vacancies.remove(&id).unwrap_or(life.clone());
        let mut home = trace.allocations[&id].clone();
        if life.start < vacant.start || vacant.end < life.end {
            // Its addresses were reused while another mapping kept the memory alive.
            let mut own = RangeSet::from([addresses(&home)]);
            (aliases.iter().filter(|it| it.allocation == id))
                .for_each(|it| own.remove(it.addresses.clone()));
            aliases.extend(own.into_iter().map(|addresses| Alias {
                allocation: id,
                offset_in_home: addresses.start - home.address,
                addresses,
                home: id,
            }));
            home.address = spare_address(trace, &home).unwrap_or(home.address);
        }
        home.start = life.start;
        trace.allocations.insert(id, home);
        match life.end {
            NEVER => trace.frees.remove(&id),
            end => trace.frees.insert(id, end),
        };
    }

    let mut moves = BTreeMap::<u64, Vec<(Range<Nanos>, Move)>>::new();
    let longest = aliases
        .iter()
        .map(|it| it.addresses.end - it.addresses.start)
        .max();
    for alias in aliases {
        let to = trace.allocations[&alias.home].address + alias.offset_in_home;
        let here = moves.entry(alias.addresses.start).or_default();
        here.push((valid[&alias.allocation].clone(), (alias.addresses, to)));
    }
    (moves.values_mut()).for_each(|here| here.sort_by_key(|(time, _)| time.end));
    Relocation(|bytes: Range<u64>, now| {
        let near = moves.range(bytes.start.saturating_sub(longest.unwrap_or(0))..bytes.end);
        let live = near
            .filter_map(|(_, here)| here.get(here.partition_point(|(time, _)| time.end <= now)));
        let live = live.filter(|(time, (from, _))| time.start <= now && bytes.start < from.end);
        live.map(|(_, it)| it.clone()).collect()
    })
    .apply(trace);

    for id in folded {
        trace.allocations.remove(&id);
        trace.frees.remove(&id);
        trace.pools.remove(&id);
    }
    (trace.mappings).retain(|it| trace.allocations.contains_key(&it.allocation));
}

/// Leaves one mapping for each allocation, with the same id wherever the memory is the same.
fn name_each_memory_once(trace: &mut Trace) {
    let mut firsts = HashMap::new();
    let exports = &mut trace.exports;
    // An allocation that is exported twice may get two handles.
    trace
        .mappings
        .retain(|it| match firsts.get(&it.allocation) {
            None => firsts.insert(it.allocation, it.memory).is_none(),
            Some(first) => {
                exports.entry(it.memory).or_insert(*first);
                false
            }
        });
    for mapping in &mut trace.mappings {
        // Memory may be exported again by a process that imported it.
        let chain = std::iter::successors(Some(mapping.memory), |id| {
            exports.get(id).filter(|it| *it != id).copied()
        });
        mapping.memory = chain.take(64).last().unwrap_or(mapping.memory);
    }
}

/// Also gives the allocations that are nothing but aliases.
fn find_aliases(trace: &Trace) -> (Vec<Alias>, Vec<AllocationId>) {
    let mut mappings = trace.mappings.clone();
    mappings.sort_by_key(|it| {
        let allocation = &trace.allocations[&it.allocation];
        (it.is_imported, Reverse(allocation.bytes), allocation.start)
    });
    let mut homes = HashMap::<MemoryId, RangeMap<u64, Mapping>>::new();
    let (mut aliases, mut folded) = (Vec::new(), Vec::new());
    for mapping in mappings {
        let allocation = &trace.allocations[&mapping.allocation];
        let shown = mapping.offset..mapping.offset + allocation.bytes;
        let homes = homes.entry(mapping.memory).or_default();
        aliases.extend(homes.overlapping(&shown).map(|(held, home)| {
            let (first, end) = (held.start.max(shown.start), held.end.min(shown.end));
            let address = |offset| allocation.address + (offset - shown.start);
            Alias {
                allocation: allocation.id,
                addresses: address(first)..address(end),
                home: home.allocation,
                offset_in_home: first - home.offset,
            }
        }));
        let homeless = Vec::from_iter(homes.gaps(&shown));
        folded.extend(homeless.is_empty().then_some(allocation.id));
        homes.extend(homeless.into_iter().map(|part| (part, mapping)));
    }
    (aliases, folded)
}

/// For each allocation, the time in which its addresses held no other memory.
fn vacancies(trace: &Trace) -> HashMap<AllocationId, Range<Nanos>> {
    let mappings = HashMap::<_, _>::from_iter(trace.mappings.iter().map(|it| (it.allocation, it)));
    let place = |it: &Allocation| {
        let mapping = mappings.get(&it.id)?;
        Some((mapping.memory, it.address.wrapping_sub(mapping.offset)))
    };
    let mut allocations = Vec::from_iter(trace.driver_allocations());
    allocations.sort_by_key(|it| it.start);
    // The latest at each address, and the first that mapped the same memory there.
    let mut tenants = RangeMap::<u64, [AllocationId; 2]>::new();
    let mut vacancies = HashMap::<_, Range<Nanos>>::new();
    for new in allocations {
        let (mut since, mut first) = (Nanos(0), new.id);
        for (_, tenants) in tenants.overlapping(addresses(new)) {
            let [latest, original] = *tenants;
            since = since.max(life(trace, latest).end.min(new.start));
            if place(new).is_some() && place(new) == place(&trace.allocations[&latest]) {
                first = original;
                continue;
            }
            for id in tenants {
                vacancies
                    .entry(*id)
                    .and_modify(|it| it.end = it.end.min(new.start));
            }
        }
        vacancies.insert(new.id, since..NEVER);
        tenants.insert(addresses(new), [new.id, first]);
    }
    vacancies
}

/// In the same process's space, at the same place in a large page, and above all that is there.
fn spare_address(trace: &Trace, home: &Allocation) -> Option<u64> {
    let (space, block) = (
        home.address - address_in_process(home.address),
        PageSize::MiB2.bytes(),
    );
    let spare = space + SPARE_ADDRESSES..=space + (ADDRESS_SPACE_BYTES - 1);
    let taken = trace.allocations.values().map(Allocation::last_address);
    let highest = taken
        .filter(|it| spare.contains(it))
        .max()
        .unwrap_or(*spare.start());
    let address = highest
        .checked_next_multiple_of(block)?
        .checked_add(home.address % block)?;
    spare
        .contains(&address.checked_add(home.bytes)?)
        .then_some(address)
}

fn addresses(allocation: &Allocation) -> Range<u64> {
    allocation.address..allocation.address + allocation.bytes
}

fn life(trace: &Trace, id: AllocationId) -> Range<Nanos> {
    trace.allocations[&id].start..trace.frees.get(&id).copied().unwrap_or(NEVER)
}
