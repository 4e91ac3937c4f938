//! Turns on each kind of record that CUPTI will give, and says why not of the rest.

use std::ptr;

use uvmprof_trace::EventKind;

use super::abi::{self, CounterConfig};

use super::library::{CuptiError, Library, OnCall, Subscriber};
use super::queue;

/// CUPTI's number, the kind of event that it feeds, and its name for the user.
type Kind = (u32, EventKind, &'static str);

const COUNTERS: [Kind; 8] = [
    (
        abi::BYTES_TRANSFER_HTOD,
        EventKind::Migrations,
        "migrations to a GPU",
    ),
    (
        abi::BYTES_TRANSFER_DTOH,
        EventKind::Migrations,
        "migrations to the CPU",
    ),
    (
        abi::BYTES_TRANSFER_DTOD,
        EventKind::Migrations,
        "migrations between GPUs",
    ),
    (
        abi::CPU_PAGE_FAULT_COUNT,
        EventKind::CpuFaults,
        "CPU faults",
    ),
    (abi::GPU_PAGE_FAULT, EventKind::GpuFaults, "GPU faults"),
    (abi::THRASHING, EventKind::Contention, "thrashing pages"),
    (abi::THROTTLING, EventKind::Contention, "throttled pages"),
    (abi::REMOTE_MAP, EventKind::Contention, "remote maps"),
];
const TIMES: [Kind; 4] = [
    (abi::CONCURRENT_KERNEL, EventKind::Times, "kernel times"),
    (abi::MEMCPY, EventKind::Times, "copy times"),
    (abi::MEMCPY2, EventKind::Times, "peer copy times"),
    (abi::MEMSET, EventKind::Times, "memset times"),
];
pub const EVENT_KINDS: [EventKind; 5] = [
    EventKind::Migrations,
    EventKind::CpuFaults,
    EventKind::GpuFaults,
    EventKind::Contention,
    EventKind::Times,
];

#[derive(Default)]
pub struct Enabled {
    pub subscriber: Subscriber,
    pub recordings: Vec<(EventKind, Result<(), String>)>,
    /// What is missing from kinds of event that are on.
    pub gaps: Vec<String>,
    /// Whether each of the program's launches is announced before its kernels' records.
    pub follows_launches: bool,
}

/// The driver must be initialised.
pub fn enable(cupti: &Library, on_call: OnCall, follow_launches: bool) -> Result<Enabled, String> {
    // First, because merely registering for buffers would take them from a tool that holds CUPTI.
    let mut subscriber = 0;
    (cupti.subscribe(&mut subscriber, on_call, ptr::null_mut()))
        .and_then(|()| {
            let registered = cupti.register(queue::on_request, queue::on_complete);
            registered.inspect_err(|_| _ = cupti.unsubscribe(subscriber))
        })
        .map_err(|error| cupti.explain(error))?;

    let mut outcomes = enable_counters(cupti);
    outcomes.extend(TIMES.map(|kind| (kind, cupti.enable(kind.0))));
    let mut enabled = Enabled {
        subscriber,
        ..Enabled::default()
    };
    for events in EVENT_KINDS {
        let own = outcomes.iter().filter(|(kind, _)| kind.1 == events);
        let refused = own
            .clone()
            .filter_map(|(kind, outcome)| Some((kind.2, cupti.explain(outcome.err()?))));
        let mut refused = Vec::from_iter(refused);
        if refused.len() == own.count() {
            enabled
                .recordings
                .push((events, Err(refused.swap_remove(0).1)));
        } else {
            enabled.recordings.push((events, Ok(())));
            let gap = |(name, why)| format!("{name} are not measured: {why}");
            enabled.gaps.extend(refused.into_iter().map(gap));
        }
    }

    let follow = |domain| {
        cupti
            .enable_domain(1, subscriber, domain)
            .map_err(|it| cupti.explain(it))
    };
    match follow(abi::DRIVER_API) {
        Ok(()) => enabled.follows_launches = follow_launches,
        Err(why) => (enabled.gaps).push(format!("kernel times are not matched to launches: {why}")),
    }
    if let Err(why) = follow(abi::RUNTIME_API) {
        (enabled.gaps).push(format!(
            "calls have the driver's names, not the runtime's: {why}"
        ));
    }
    Ok(enabled)
}

pub fn disable(cupti: &Library) {
    for kind in TIMES
        .map(|kind| kind.0)
        .into_iter()
        .chain([abi::UNIFIED_MEMORY_COUNTER])
    {
        let _ = cupti.disable(kind);
    }
}

fn enable_counters(cupti: &Library) -> Vec<(Kind, Result<(), CuptiError>)> {
    // The scope and device are deprecated. These are the values that NVIDIA's sample passes.
    let configure = |kinds: &[Kind]| {
        let mut configs = Vec::from_iter(kinds.iter().map(|kind| CounterConfig {
            scope: abi::PROCESS_SINGLE_DEVICE,
            kind: kind.0,
            device: 0,
            enable: 1,
        }));
        cupti.configure(configs.as_mut_ptr(), configs.len() as u32)
    };
    let mut outcomes = COUNTERS.map(|kind| (kind, Ok(())));
    let mut together = configure(&COUNTERS);
    if together.is_err() {
        outcomes = COUNTERS.map(|kind| (kind, configure(&[kind])));
        // The headers do not say whether a configuration adds to the last or replaces it.
        let accepted = Vec::from_iter(outcomes.iter().filter(|it| it.1.is_ok()).map(|it| it.0));
        if !accepted.is_empty() {
            together = configure(&accepted);
        }
    }
    let on = together.and_then(|()| cupti.enable(abi::UNIFIED_MEMORY_COUNTER));
    outcomes
        .map(|(kind, outcome)| (kind, outcome.and(on)))
        .into()
}
