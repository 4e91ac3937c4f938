//! A page leaves only where it is. If a migration says otherwise, an earlier one is missing.

use std::ops::Range;

use rangemap::{RangeMap, RangeSet};
use uvmprof_trace::{Agent, HintKind, Memory, Migration, PageSize, Trace};

use super::audit::calls_named;
use super::spans::{common, page_numbers, update};

const ALL: Range<u64> = 0..u64::MAX;
const BLOCK_PAGES: u64 = PageSize::MiB2.bytes() / PageSize::KiB4.bytes();

enum Step {
    /// From now on their moves are checked.
    Allocate(Range<u64>),
    /// From now on a move may leave a copy behind.
    Duplicate(Range<u64>),
    Move(Migration),
    /// They may turn up anywhere.
    Forget(Range<u64>),
}

/// In words for the user, with the number of such migrations.
pub(super) fn first_violation(trace: &Trace) -> Option<String> {
    trace.migrations.iter().next()?;
    let managed = || {
        trace
            .driver_allocations()
            .filter(|it| it.memory == Memory::Managed)
    };
    let (mut checked, mut duplicated) = (RangeSet::new(), RangeSet::new());
    let mut steps = Vec::new();
    for it in managed() {
        let pages = page_numbers(it.address, it.bytes);
        steps.push((it.start, Step::Allocate(pages.clone())));
        // The driver also moves the padding after an allocation.
        let blocks =
            pages.start - pages.start % BLOCK_PAGES..pages.end.next_multiple_of(BLOCK_PAGES);
        steps.extend(
            trace
                .frees
                .get(&it.id)
                .map(|time| (*time, Step::Forget(blocks))),
        );
    }
    let advice = (trace.hints.iter()).filter(|it| it.kind == HintKind::ReadMostly(true));
    steps.extend(advice.map(|it| (it.time, Step::Duplicate(page_numbers(it.address, it.bytes)))));

    // A call whose arguments are not known may have been for any page.
    let mut losses = vec!["Discard"];
    if trace.imported_from.is_some() {
        steps.extend(calls_named(trace, &["MemAdvise"]).map(|time| (time, Step::Duplicate(ALL))));
        if managed().next().is_none() {
            checked.insert(ALL);
            losses.extend(["Free", "Reset", "CtxDestroy", "CtxRelease", "Unload"]);
        }
    }
    steps.extend(calls_named(trace, &losses).map(|time| (time, Step::Forget(ALL))));
    steps.sort_by_key(|(time, _)| *time);
    let moves = trace.migrations.iter().map(|it| (it.start, Step::Move(it)));
    let steps = itertools::Itertools::merge_by(steps.into_iter(), moves, |a, b| a.0 <= b.0);

    // A bit for each agent that may hold the page.
    let mut holders = RangeMap::<u64, u128>::new();
    let bit = |agent| match agent {
        Agent::Cpu => 1_u128,
        Agent::Gpu(gpu) => 2 << gpu.0,
    };
    let (mut first, mut breaches) = (None, 0_u64);
    for (_, step) in steps {
        match step {
            Step::Allocate(pages) => checked.insert(pages),
            Step::Duplicate(pages) => duplicated.insert(pages),
            Step::Forget(pages) => holders.remove(pages),
            Step::Move(it) => {
                let (pages, mut breach) = (page_numbers(it.address, it.bytes), None);
                let keeps_copies = duplicated.overlaps(&pages);
                for run in checked.overlapping(&pages) {
                    update(&mut holders, common(run, &pages), |run, held| {
                        if *held != 0 && *held & bit(it.from) == 0 {
                            breach.get_or_insert(run.start);
                        }
                        *held = bit(it.to)
                            | if keeps_copies {
                                *held | bit(it.from)
                            } else {
                                0
                            };
                    });
                }
                breaches += u64::from(breach.is_some());
                first = first.or(breach.map(|page| (page * PageSize::KiB4.bytes(), it)));
            }
        }
    }
    let (address, Migration { from, start, .. }) = first?;
    let count = match breaches {
        1 => "1 migration takes".into(),
        _ => format!("{breaches} migrations take"),
    };
    let address = uvmprof_trace::job::address_in_process(address);
    Some(format!(
        "{count} pages from where no earlier one left them, so some are missing; the first is of \
         {address:#x} from {from} at {start} ns"
    ))
}
