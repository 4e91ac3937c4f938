//! Puts the processes of a job on one clock.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use crate::{Process, Trace};

/// When each process started, in nanoseconds since 1970.
///
/// The wall clock may be set at any moment, so it places only the first process of each host. The
/// others follow by the host's monotonic clock.
pub(super) fn starts<'p>(processes: impl Iterator<Item = &'p Process>) -> Vec<u64> {
    let mut origins = HashMap::new();
    let start = |process: &'p Process| match &process.host_clock {
        Some(clock) => {
            let origin = process.started_unix_ns.wrapping_sub(clock.start_ns);
            clock
                .start_ns
                .wrapping_add(*origins.entry(&clock.boot_id).or_insert(origin))
        }
        None => process.started_unix_ns,
    };
    processes.map(start).collect()
}

/// The nanoseconds from the end of one trace to the start of the other, or 0 if they overlap.
pub(super) fn gap(traces: [&Trace; 2]) -> u64 {
    let starts = starts(traces.iter().map(|it| &it.process));
    let [one, other] = [0, 1].map(|it| life(traces[it], starts[it]));
    (*one.start().max(other.start())).saturating_sub(*one.end().min(other.end()))
}

fn life(trace: &Trace, start: u64) -> RangeInclusive<u64> {
    let last_launch = || trace.launches.values().next_back().map(|it| it.submitted);
    start..=start.saturating_add(trace.end.or_else(last_launch).unwrap_or_default().0)
}
