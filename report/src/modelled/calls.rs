//! Advice as CUDA source, and words for where it goes.

use std::ops::Range;

use uvmprof_analysis::memory::{Advice, Launches, Place, Remedy};
use uvmprof_analysis::{SymbolName, variable_name};
use uvmprof_trace::{Agent, GpuId, HintKind, Site, Trace};

use crate::words::process_of;

/// CUDA 13 kept the functions' names, but gave them other parameters.
#[derive(Clone, Copy, PartialEq)]
pub enum Toolkit {
    Cuda12,
    Cuda13,
}

pub fn site<'t>(trace: &'t Trace, advice: &Advice) -> &'t Site {
    &trace.sites[&trace.allocations[&advice.allocations[0]].site]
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
    // The code goes into one process, which has its own numbers for the job's GPUs.
    let member = process_of(trace, advice.allocations[0]);
    let ordinal = |gpu: GpuId| {
        let mut known = member.into_iter().flat_map(|it| &it.gpus);
        known
            .find(|(_, in_job)| **in_job == gpu)
            .map_or(gpu.0, |(own, _)| own.0)
    };
    let calls = (advice.plan.calls.iter())
        .map(|(bytes, kind)| call(&pointer, bytes, *kind, toolkit, &ordinal));
    let peers_below = advice.peers.iter().map(|gpu| ordinal(*gpu) + 1).max();
    let peers = peers_below.into_iter().flat_map(|gpus| {
        [
            "{ int current; cudaGetDevice(&current);  // once in the program".into(),
            format!("  for (int a = 0; a < {gpus}; a++) for (int b = 0; b < {gpus}; b++)"),
            "    if (a != b) { cudaSetDevice(a); cudaDeviceEnablePeerAccess(b, 0); }".into(),
            "  cudaSetDevice(current); }".into(),
        ]
    });
    peers.chain(calls).collect()
}

fn call(
    pointer: &str,
    bytes: &Range<u64>,
    kind: HintKind,
    toolkit: Toolkit,
    ordinal: &dyn Fn(GpuId) -> u32,
) -> String {
    let range = match (bytes.start, bytes.end - bytes.start) {
        (0, length) => format!("{pointer}, {length}"),
        (offset, length) => format!("(char *){pointer} + {offset}, {length}"),
    };
    let location = |agent| match (toolkit, agent) {
        (Toolkit::Cuda12, Agent::Cpu) => "cudaCpuDeviceId".into(),
        (Toolkit::Cuda12, Agent::Gpu(gpu)) => ordinal(gpu).to_string(),
        (Toolkit::Cuda13, Agent::Cpu) => "{cudaMemLocationTypeHost, 0}".into(),
        (Toolkit::Cuda13, Agent::Gpu(gpu)) => {
            format!("{{cudaMemLocationTypeDevice, {}}}", ordinal(gpu))
        }
    };
    // Some advice ignores its device, which must still exist.
    let ignored = match toolkit {
        Toolkit::Cuda12 => "0".to_owned(),
        Toolkit::Cuda13 => "{cudaMemLocationTypeDevice, 0}".to_owned(),
    };
    let (advice, on, place) = match kind {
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
            agent.map_or(ignored, location),
        ),
        HintKind::AccessedBy(agent, on) => ("AccessedBy", on, location(agent)),
    };
    let verb = if on { "Set" } else { "Unset" };
    format!("cudaMemAdvise({range}, cudaMemAdvise{verb}{advice}, {place});")
}
