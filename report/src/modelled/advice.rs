//! Words for a piece of advice: what it is for, what it does, and where it goes.

use std::collections::BTreeSet;

use uvmprof_analysis::memory::{Advice, Launches, Place, Remedy};
use uvmprof_analysis::{SymbolName, variable_name};
use uvmprof_trace::{Frame, Site, Trace};

use crate::words::{counted, ordinal_ranges, process_of};

/// A name that the program chose is no variable, and may be any text, so this is the site without it.
pub fn site<'t>(trace: &'t Trace, advice: &Advice) -> &'t Site {
    let id = trace.allocations[&advice.allocations[0]].site;
    &trace.sites[trace.renamed_from.get(&id).unwrap_or(&id)]
}

/// The program's own name for it, or else the variable that keeps it.
pub fn name(trace: &Trace, advice: &Advice) -> Option<String> {
    variable_name(&trace.sites[&trace.allocations[&advice.allocations[0]].site])
}

/// The line of that variable.
pub fn frame<'t>(trace: &'t Trace, advice: &Advice) -> Option<&'t Frame> {
    site(trace, advice).own_frames().first()
}

/// `rank 1`, or `ranks 0-3`. `None` outside a job.
pub fn processes(trace: &Trace, advice: &Advice) -> Option<String> {
    let members = advice.allocations.iter().map(|id| process_of(trace, *id));
    let mut members: Vec<_> = members.collect::<Option<_>>()?;
    members.dedup_by_key(|it| &it.label);
    let ranks: Option<BTreeSet<_>> = members.iter().map(|it| it.process.rank).collect();
    Some(match (&members[..], ranks) {
        ([only], _) => only.label.clone(),
        (_, Some(ranks)) if ranks.len() == members.len() => {
            format!("ranks {}", ordinal_ranges(&Vec::from_iter(ranks)))
        }
        _ => counted(members.len() as u64, "process"),
    })
}

pub fn is_variable(site: &Site) -> bool {
    (site.frames.first()).is_some_and(|frame| frame.function == "__managed__")
}

/// A name for scripts, and what it does.
pub fn describe(remedy: Remedy) -> (&'static str, &'static str) {
    use Remedy::*;
    match remedy {
        OwnBlock => ("own-page", "give it pages of its own"),
        ReadMostly => ("read-mostly", "give each reader a copy"),
        KeepOnGpus => ("prefer-gpu", "keep each part on one GPU"),
        KeepOnCpu => ("prefer-cpu", "keep it on the CPU"),
        KeepRestOnCpu => ("prefer-cpu", "keep on the CPU what does not fit"),
        PrefetchOnce | PrefetchToAll | PrefetchEachTime | PrefetchShareEachTime => {
            ("prefetch", "prefetch it")
        }
        FetchBackOnce | FetchBackEachTime | FetchBeforeWrites => {
            ("prefetch-back", "prefetch it to the CPU")
        }
    }
}

pub fn place(trace: &Trace, advice: &Advice) -> String {
    let beside = |side, Launches { symbol, nth, .. }: &Launches| {
        let which = nth.map_or("each launch".into(), |nth| format!("launch {nth}"));
        format!("{side} {which} of {}", SymbolName::new(symbol).short)
    };
    match &advice.plan.place {
        Place::InPlaceOfAllocation => "in place of the allocation".into(),
        Place::AfterAllocation if is_variable(site(trace, advice)) => "at the start of main".into(),
        Place::AfterAllocation => "after the allocation".into(),
        Place::Before(launches) => beside("before", launches),
        Place::After(launches) => beside("after", launches),
        Place::BeforeCpuWrites if !advice.packed_with.is_empty() => {
            "before each time that the CPU writes it or its neighbours".into()
        }
        Place::BeforeCpuWrites => "before each time that the CPU writes it".into(),
    }
}
