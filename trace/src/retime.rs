//! Gives epochs the driver's times, where it timed their kernels.
//!
//! The recorder's own are off by up to a poll of the ring, which is enough to put a short
//! kernel's measured faults outside its epoch.

use std::collections::HashMap;

use crate::{LaunchId, Nanos, Trace, Work};

/// When each launch's first kernel began and its last ended, where the driver timed them.
pub(crate) type Spans = HashMap<LaunchId, (Nanos, Nanos)>;

pub(crate) fn measured_spans(trace: &Trace) -> Spans {
    let mut spans = Spans::new();
    if trace.collections.is_empty() {
        return spans;
    }
    for timing in trace.timings.iter() {
        if let Work::Kernel {
            launch: Some(launch),
            ..
        } = timing.work
        {
            let (start, end) = spans.entry(launch).or_insert((timing.start, timing.end));
            (*start, *end) = (timing.start.min(*start), timing.end.max(*end));
        }
    }
    spans
}

pub(crate) fn retime(trace: &mut Trace, spans: &Spans) {
    if spans.is_empty() {
        return;
    }
    let mut latest_ends = HashMap::new();
    for epoch in &mut trace.collections {
        let estimated = epoch.launch_start;
        if let Some(&(start, end)) = spans.get(&epoch.launch) {
            let starts = epoch.launches().filter_map(|id| Some(spans.get(&id)?.0));
            (epoch.start, epoch.launch_start, epoch.end) =
                (starts.fold(start, Nanos::min), start, end);
        }
        // One GPU's epochs never overlap.
        let latest_end = latest_ends.entry(epoch.gpu).or_default();
        epoch.start = epoch.start.max(*latest_end);
        epoch.end = epoch.end.max(epoch.start);
        *latest_end = epoch.end;

        for slice in trace
            .slices
            .get_mut(&(epoch.gpu, epoch.epoch))
            .into_iter()
            .flatten()
        {
            for time in [&mut slice.start, &mut slice.end] {
                let into_launch = time.0.saturating_sub(estimated.0);
                *time = Nanos(epoch.launch_start.0.saturating_add(into_launch)).min(epoch.end);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Event, GpuId, StreamId, Timing};

    use super::*;

    #[test]
    fn timed_epochs_take_their_kernels_times_and_all_stay_in_order() {
        let mut builder = Builder::new(1);
        for _ in 0..3 {
            builder.launch(GpuId(0), "k", &[1], &[]);
        }
        let spans = |trace: Trace| {
            Vec::from_iter(trace.collections.iter().map(|it| (it.start.0, it.end.0)))
        };
        assert_eq!(
            spans(builder.build()),
            [(4000, 4500), (7000, 7500), (10_000, 10_500)]
        );

        let symbol = builder.name("k");
        for (launch, start, end) in [(0, 3100, 3200), (1, 6500, 8000), (1, 6100, 10_200)] {
            builder.events.push(Event::Timing(Timing {
                gpu: GpuId(0),
                stream: StreamId(1),
                start: Nanos(start),
                end: Nanos(end),
                call: None,
                work: Work::Kernel {
                    symbol,
                    launch: Some(LaunchId(launch)),
                },
            }));
        }
        assert_eq!(
            spans(builder.build()),
            [(3100, 3200), (6100, 10_200), (10_200, 10_500)]
        );
    }
}
