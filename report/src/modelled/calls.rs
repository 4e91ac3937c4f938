//! Advice as CUDA source, and words for where it goes.

use std::collections::BTreeSet;
use std::ops::Range;

use uvmprof_analysis::memory::{Advice, Launches, Place, Remedy};
use uvmprof_analysis::{SymbolName, variable_name};
use uvmprof_trace::{Agent, HintKind, Site, Trace};

use crate::words::{counted, ordinal_ranges, process_of};

/// CUDA 13 kept the functions' names, but gave them other parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Toolkit {
    Cuda12,
    Cuda13,
}

pub fn site<'t>(trace: &'t Trace, advice: &Advice) -> &'t Site {
    &trace.sites[&trace.allocations[&advice.allocations[0]].site]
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

fn is_variable(site: &Site) -> bool {
    (site.frames.first()).is_some_and(|frame| frame.function == "__managed__")
}

/// A name for scripts, and what it does.
pub fn describe(remedy: Remedy) -> (&'static str, &'static str) {
    use Remedy::*;
    match remedy {
        ReadMostly => ("read-mostly", "give each reader a copy"),
        KeepOnGpus => ("prefer-gpu", "keep each part on one GPU"),
        KeepOnCpu => ("prefer-cpu", "keep it on the CPU"),
        PrefetchOnce | PrefetchToAll | PrefetchEachTime => ("prefetch", "prefetch it"),
        FetchBackOnce | FetchBackEachTime => ("prefetch-back", "prefetch it to the CPU"),
    }
}

pub fn place(trace: &Trace, advice: &Advice) -> String {
    let beside = |side, (symbol, nth): &Launches| {
        let which = nth.map_or("each launch".into(), |nth| format!("launch {nth}"));
        format!("{side} {which} of {}", SymbolName::new(symbol).short)
    };
    match &advice.plan.place {
        Place::AfterAllocation if is_variable(site(trace, advice)) => "at the start of main".into(),
        Place::AfterAllocation => "after the allocation".into(),
        Place::Before(launches) => beside("before", launches),
        Place::After(launches) => beside("after", launches),
    }
}

pub fn source(trace: &Trace, advice: &Advice, toolkit: Toolkit) -> Vec<String> {
    // A name that the program chose is no variable, and may be any text.
    let id = trace.allocations[&advice.allocations[0]].site;
    let site = &trace.sites[trace.renamed_from.get(&id).unwrap_or(&id)];
    let name = variable_name(site).unwrap_or_else(|| "pointer".into());
    let pointer = if is_variable(site) {
        format!("&{name}")
    } else {
        name
    };
    let calls =
        (advice.plan.calls.iter()).map(|(bytes, kind)| call(&pointer, bytes, *kind, toolkit));
    let peers = advice.peers_below.into_iter().flat_map(|gpus| {
        [
            "{ int current; cudaGetDevice(&current);  // once in the program".into(),
            format!("  for (int a = 0; a < {gpus}; a++) for (int b = 0; b < {gpus}; b++)"),
            "    if (a != b) { cudaSetDevice(a); cudaDeviceEnablePeerAccess(b, 0); }".into(),
            "  cudaSetDevice(current); }".into(),
        ]
    });
    peers.chain(calls).collect()
}

fn call(pointer: &str, bytes: &Range<u64>, kind: HintKind, toolkit: Toolkit) -> String {
    let range = match (bytes.start, bytes.end - bytes.start) {
        (0, length) => format!("{pointer}, {length}"),
        (offset, length) => format!("(char *){pointer} + {offset}, {length}"),
    };
    let location = |agent| match (toolkit, agent) {
        (Toolkit::Cuda12, Agent::Cpu) => "cudaCpuDeviceId".into(),
        (Toolkit::Cuda12, Agent::Gpu(gpu)) => gpu.0.to_string(),
        (Toolkit::Cuda13, Agent::Cpu) => "{cudaMemLocationTypeHost, 0}".into(),
        (Toolkit::Cuda13, Agent::Gpu(gpu)) => format!("{{cudaMemLocationTypeDevice, {}}}", gpu.0),
    };
    let ignored = Agent::Gpu(Default::default());
    let (advice, on, agent) = match kind {
        HintKind::Prefetch(agent) => {
            let flags = if toolkit == Toolkit::Cuda13 {
                ", 0"
            } else {
                ""
            };
            return format!("cudaMemPrefetchAsync({range}, {}{flags});", location(agent));
        }
        HintKind::ReadMostly(on) => ("ReadMostly", on, ignored),
        HintKind::PreferredLocation(agent) => (
            "PreferredLocation",
            agent.is_some(),
            agent.unwrap_or(ignored),
        ),
        HintKind::AccessedBy(agent, on) => ("AccessedBy", on, agent),
    };
    let verb = if on { "Set" } else { "Unset" };
    format!(
        "cudaMemAdvise({range}, cudaMemAdvise{verb}{advice}, {});",
        location(agent)
    )
}
