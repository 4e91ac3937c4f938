//! A trace's events as bars, each with its track.

use std::collections::{HashMap, HashSet};

use uvmprof_trace::{EventKind, Launch, Nanos, Work};

use super::{Bar, Subject, Track};
use crate::View;
use crate::memory::{Repeated, Row};

pub(super) type Placed<'v> = Vec<(Track, Bar<'v>)>;

impl<'v> Bar<'v> {
    pub(super) fn new(start: Nanos, end: Nanos, subject: Subject<'v>, amount: u64) -> Self {
        Self {
            start,
            end: end.max(start),
            subject,
            call: None,
            epoch: None,
            count: 1,
            amount,
        }
    }

    pub(super) fn take_in(&mut self, later: &Self) {
        if self.subject != later.subject {
            self.subject = Subject::Various;
        }
        (self.end, self.call, self.epoch) = (self.end.max(later.end), None, None);
        self.count += later.count;
        self.amount = self.amount.saturating_add(later.amount);
    }
}

/// Kernels, copies and memsets, with the driver's times where there are any.
pub(super) fn of_gpus<'v>(view: &'v View<'_>) -> Placed<'v> {
    let trace = view.trace;
    let epochs = (view.collections.iter())
        .flat_map(|it| (trace.launches_ending_in(it)).map(|launch| (launch.id, it.epoch)));
    let epochs: HashMap<_, _> = epochs.collect();
    let (mut bars, mut timed) = (Vec::new(), HashSet::new());
    for it in view.timed_kernels() {
        let Work::Kernel { symbol, launch } = it.work else {
            continue;
        };
        timed.extend(launch);
        let known = launch.and_then(|id| trace.launches.get(&id));
        let subject = Subject::Kernel(&view.timed_names[&symbol]);
        let bar = Bar {
            call: it.call.or(known.and_then(|launch| launch.call)),
            epoch: launch.and_then(|id| epochs.get(&id).copied()),
            ..Bar::new(it.start, it.end, subject, 0)
        };
        bars.push((Track::Stream(it.gpu, it.stream), bar));
    }
    let subject = |launch: &Launch| match &launch.kernels[..] {
        [only] => Subject::Kernel(&view.kernel_names[only]),
        all => Subject::Graph(all.len()),
    };
    for it in &view.collections {
        let untimed = (trace.launches_ending_in(it))
            .filter(|launch| !timed.contains(&launch.id) && view.includes_launch(launch));
        let each = untimed.map(|launch| Bar {
            call: launch.call,
            ..Bar::new(it.launch_start, it.end, subject(launch), 0)
        });
        // Merged launches were timed together, so they make one bar.
        let together = each.reduce(|mut all, bar| {
            all.take_in(&bar);
            all
        });
        let track = Track::Stream(it.gpu, trace.launches[&it.launch].stream);
        let epoch = Some(it.epoch);
        bars.extend(together.map(|bar| (track, Bar { epoch, ..bar })));
    }
    bars.extend(copies(view));
    bars
}

/// Without the driver's times, a copy has those of its call.
fn copies<'v>(view: &View<'_>) -> Placed<'v> {
    let bar = |start, end, call, work| {
        let (subject, bytes) = match work {
            Some(Work::Copy { from, to, bytes }) => (Subject::Copy(Some((from, to))), bytes),
            Some(Work::Memset { bytes }) => (Subject::Memset, bytes),
            _ => (Subject::Copy(None), 0),
        };
        Bar {
            call,
            ..Bar::new(start, end, subject, bytes)
        }
    };
    if view.trace.has(EventKind::Times) {
        let timed = view.timed_copies();
        return Vec::from_iter(timed.map(|it| {
            let bar = bar(it.start, it.end, it.call, Some(it.work));
            (Track::Stream(it.gpu, it.stream), bar)
        }));
    }
    Vec::from_iter(view.transfers().map(|it| {
        let bar = bar(it.start, it.end, it.call, it.work);
        (Track::Stream(it.gpu, it.stream), bar)
    }))
}

/// All of them, whatever is selected: they say where in the program the selection lies.
pub(super) fn of_threads<'v>(view: &'v View<'_>) -> Placed<'v> {
    let trace = view.trace;
    let named = |start, end, domain, name| Bar::new(start, end, Subject::Named(domain, name), 0);
    let calls = trace.calls.iter().map(|it| {
        let bar = Bar {
            call: Some(it.id),
            ..named(it.start, it.end, None, trace.name(it.name))
        };
        (Track::Calls(it.thread), bar)
    });
    let ends = (trace.calls.iter().map(|it| it.end))
        .chain(trace.collections.iter().map(|it| it.end))
        .chain(trace.timings.iter().map(|it| it.end));
    let last = trace.end.or_else(|| ends.max()).unwrap_or_default();
    let ranges = trace.ranges.iter().map(|it| {
        let (domain, name) = (it.domain.map(|id| trace.name(id)), trace.name(it.name));
        let bar = named(it.start, it.end.unwrap_or(last), domain, name);
        (Track::Ranges(it.thread), bar)
    });
    let phases = trace.ranges.is_empty().then(|| view.phases());
    let phases = phases.filter(|all| all.len() > 1).into_iter().flatten();
    let phases = phases.flat_map(|phase| {
        let bar = move |&(start, end): &(_, Option<_>)| {
            named(start, end.unwrap_or(last), None, &phase.name)
        };
        phase
            .spans
            .iter()
            .map(move |span| (Track::Phases, bar(span)))
    });
    calls.chain(ranges).chain(phases).collect()
}

pub(super) fn each_of_memory<'v>(view: &View<'_>, mut accept: impl FnMut(Track, Bar<'v>)) {
    let bar = |start, end, each: u64, count| Bar {
        count,
        ..Bar::new(start, end, Subject::Various, each.saturating_mul(count))
    };
    view.each_row(|_, row| match row {
        Row::Migration(Repeated { first: it, times }) => {
            accept(
                Track::Migrations(it.cause),
                bar(it.start, it.end, it.bytes, times),
            );
        }
        Row::Fault(Repeated { first: it, times }) => {
            accept(
                Track::Faults(it.agent),
                bar(it.start, it.end, it.count, times),
            );
        }
        Row::Move(_) | Row::Batches(_) => {}
    });
}
