//! What a trace would be if a small allocation had a 2 MiB block to itself.

use std::collections::HashMap;

use uvmprof_trace::{Agent, Allocation, Nanos, Page, PageSet, PageSize, Trace};

use crate::{Filter, Via, View};

/// Whether one call in the source makes it, and the program gives no hints for its block.
pub fn can_be_separated(trace: &Trace, allocation: &Allocation) -> bool {
    let (site, block) = (
        &trace.sites[&allocation.site],
        PageSize::MiB2.page_at(allocation.address),
    );
    let is_in_block = |address, bytes| PageSize::MiB2.pages_of(address, bytes).contains(&block);
    allocation.bytes <= PageSize::KiB64.bytes()
        && !trace.parents.contains_key(&allocation.id)
        && site
            .expressions
            .as_ref()
            .is_some_and(|it| it.address == it.variable)
        && trace
            .allocations
            .values()
            .any(|it| it.id != allocation.id && is_in_block(it.address, it.bytes))
        && !trace
            .hints
            .iter()
            .any(|it| is_in_block(it.address, it.bytes))
}

/// An access that may have been to it or to a neighbour on its page is then to both.
pub fn separated(trace: &Trace, allocation: &Allocation) -> Option<Trace> {
    let own = trace
        .allocations
        .values()
        .filter(|it| trace.process_at(it.address) == trace.process_at(allocation.address));
    let address = own
        .map(Allocation::last_address)
        .max()?
        .checked_add(1)?
        .checked_next_multiple_of(PageSize::MiB2.bytes())?;
    let first = PageSize::KiB4.page_at(allocation.address);
    let moved = |page: &Page| Page(PageSize::KiB4.page_at(address).0 + (page.0 - first.0));

    // For each epoch or copy, and then for its reads and its writes: the pages to take out, and to add.
    let mut edits = HashMap::<(Agent, Nanos, Nanos), [[PageSet; 2]; 2]>::new();
    let view = View::new(trace, Filter::default()).ok()?;
    for (activity, kind, run) in view
        .runs(&Via::ALL)
        .filter(|it| it.2.credited().contains(&allocation.id))
    {
        let [old, new] = &mut edits
            .entry((activity.agent, activity.start, activity.end))
            .or_default()[kind as usize];
        new.insert_run(moved(run.pages.start())..=moved(run.pages.end()));
        if run.credited().len() == 1 {
            old.insert_run(run.pages);
        }
    }
    let edit = |key, sets: [&mut PageSet; 2]| {
        for ([old, new], set) in edits.get(&key).into_iter().flatten().zip(sets) {
            *set -= old;
            *set |= new;
        }
    };
    trace.faulted_epochs();
    let mut changed = trace.clone();
    changed.allocations.get_mut(&allocation.id)?.address =
        address + allocation.address % PageSize::KiB4.bytes();
    changed.collections.iter_mut().for_each(|it| {
        edit(
            (Agent::Gpu(it.gpu), it.start, it.end),
            [&mut it.reads, &mut it.writes],
        )
    });
    changed.transfers.iter_mut().for_each(|it| {
        edit(
            (Agent::Gpu(it.gpu), it.start, it.end),
            [&mut it.reads, &mut it.writes],
        )
    });
    let faulted = changed
        .faulted
        .get_mut()
        .into_iter()
        .flatten()
        .map(|it| &mut it.epoch);
    changed
        .host_epochs
        .iter_mut()
        .chain(faulted)
        .for_each(|it| {
            edit(
                (Agent::Cpu, it.start, it.end),
                [&mut it.reads, &mut it.writes],
            )
        });
    // They are by page, and no longer tell who was meant.
    changed.slices.clear();
    let (old, new) = (
        allocation.address..=allocation.last_address(),
        changed.allocations[&allocation.id].address,
    );
    for pointer in changed
        .arguments
        .values_mut()
        .flatten()
        .filter(|it| old.contains(it))
    {
        *pointer = new + (*pointer - allocation.address);
    }
    Some(changed)
}
