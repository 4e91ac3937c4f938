//! From a view's events to each item's samples. No event costs a string or an allocation.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use foldhash::fast::RandomState;
use uvmprof_trace::{
    Agent, Call, CallId, EventKind, KernelId, NameId, Nanos, RangeKind, Trace, Work,
};

use super::{Category, Clock, Item, Metric, Samples, Statistics, is_timed};
use crate::memory::{Repeated, Row, Source};
use crate::{Coverage, SymbolName, View};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Timed(NameId),
    Launched(KernelId),
    /// The recorder times only the whole of it.
    Graph,
    Copy(Direction),
    Migration(Direction),
    Memset,
    Call(NameId),
    /// With its domain.
    Range(Option<NameId>, NameId, RangeKind),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Direction {
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    PeerToPeer,
    HostToHost,
}

impl Direction {
    fn of(from: Agent, to: Agent) -> Self {
        match (from, to) {
            (Agent::Cpu, Agent::Cpu) => Self::HostToHost,
            (Agent::Cpu, _) => Self::HostToDevice,
            (_, Agent::Cpu) => Self::DeviceToHost,
            _ if from == to => Self::DeviceToDevice,
            _ => Self::PeerToPeer,
        }
    }

    const fn name(self) -> &'static str {
        match self {
            Self::HostToDevice => "Host-to-Device",
            Self::DeviceToHost => "Device-to-Host",
            Self::DeviceToDevice => "Device-to-Device",
            Self::PeerToPeer => "Peer-to-Peer",
            Self::HostToHost => "Host-to-Host",
        }
    }
}

#[derive(Default)]
struct Tally {
    count: u64,
    samples: Samples,
}

impl Tally {
    #[inline(always)]
    fn push(&mut self, metric: Metric, value: u64) {
        self.samples[metric as usize].push(value);
    }

    #[inline(always)]
    fn add(&mut self, start: Nanos, end: Nanos) {
        self.count += 1;
        self.push(Metric::Duration, end.0.saturating_sub(start.0));
    }

    #[inline(always)]
    fn add_launch_call(&mut self, trace: &Trace, call: Option<CallId>, start: Nanos) {
        if let Some(call) = call.and_then(|id| trace.call(id)) {
            self.push(Metric::Overhead, own_time(trace, call));
            if let Some(slack) = start.0.checked_sub(call.end.0) {
                self.push(Metric::Slack, slack);
            }
        }
    }

    fn add_transfer(&mut self, bytes: u64, start: Nanos, end: Nanos) {
        self.add(start, end);
        self.push(Metric::Size, bytes);
        if let Some(rate) = bandwidth(bytes, end.0.saturating_sub(start.0)) {
            self.push(Metric::Bandwidth, rate);
        }
    }
}

/// What the call would have taken without uvmprof.
#[inline(always)]
fn own_time(trace: &Trace, call: Call) -> u64 {
    (call.end.0.saturating_sub(call.start.0)).saturating_sub(trace.overhead(call.id).0)
}

pub(super) fn bandwidth(bytes: u64, nanos: u64) -> Option<u64> {
    (nanos > 0).then(|| (bytes as f64 * 1e9 / nanos as f64).round() as u64)
}

struct Collector<'v> {
    view: &'v View<'v>,
    places: HashMap<Subject, usize, RandomState>,
    /// The latest subject with each name, by its id modulo the length, and its place.
    recent: [(Subject, usize); 256],
    tallies: Vec<(Subject, Tally)>,
}

impl Statistics {
    /// The categories of which the driver reported only some.
    pub fn incomplete_in(view: &View<'_>) -> Vec<Category> {
        let is_partial = |kind| view.completeness(kind).is_partial();
        let lacks_times = is_timed(view.trace) && is_partial(EventKind::Times);
        let lacks_migrations =
            is_partial(EventKind::Migrations) && view.filter.source != Some(Source::Modelled);
        let incomplete = [
            lacks_times.then_some(Category::Kernel),
            (lacks_times || lacks_migrations).then_some(Category::Transfer),
            is_partial(EventKind::Calls).then_some(Category::Call),
        ];
        incomplete.into_iter().flatten().collect()
    }

    /// It has nothing from the model of the driver.
    pub fn of(view: &View<'_>) -> Self {
        let mut collector = Collector {
            view,
            places: HashMap::default(),
            recent: [(Subject::Graph, 0); 256],
            tallies: Vec::new(),
        };
        let is_timed = is_timed(view.trace);
        if is_timed {
            collector.timed_kernels();
            collector.timed_copies();
        } else {
            collector.estimated_kernels();
            collector.untimed_copies();
        }
        collector.migrations();
        collector.calls();
        collector.ranges();
        Self {
            incomplete: Self::incomplete_in(view),
            clock: Clock::of(view.trace),
            is_timed,
            items: collector.into_items(),
        }
    }
}

impl Collector<'_> {
    #[inline(always)]
    fn tally(&mut self, subject: Subject) -> &mut Tally {
        let place = match subject {
            // These come in millions, and hashing them would be a tenth of the time.
            Subject::Timed(name) | Subject::Call(name) => {
                let slot = name.0 as usize % self.recent.len();
                if self.recent[slot].0 != subject {
                    self.recent[slot] = (subject, self.place_of(subject));
                }
                self.recent[slot].1
            }
            _ => self.place_of(subject),
        };
        &mut self.tallies[place].1
    }

    fn place_of(&mut self, subject: Subject) -> usize {
        *self.places.entry(subject).or_insert_with(|| {
            self.tallies.push((subject, Tally::default()));
            self.tallies.len() - 1
        })
    }

    fn timed_kernels(&mut self) {
        let (view, trace) = (self.view, self.view.trace);
        for timing in view.timed_kernels() {
            if let Work::Kernel { symbol, launch } = timing.work {
                let call = (timing.call).or_else(|| trace.launches.get(&launch?)?.call);
                let tally = self.tally(Subject::Timed(symbol));
                tally.add(timing.start, timing.end);
                tally.add_launch_call(trace, call, timing.start);
            }
        }
    }

    fn estimated_kernels(&mut self) {
        let view = self.view;
        for epoch in &view.collections {
            let launch = &view.trace.launches[&epoch.launch];
            let subject = match launch.kernels[..] {
                _ if !view.includes_launch(launch) => continue,
                // The recorder timed only the whole of a merged epoch.
                _ if view.trace.launches_ending_in(epoch).count() > 1 => continue,
                [kernel] => Subject::Launched(kernel),
                _ => Subject::Graph,
            };
            let tally = self.tally(subject);
            tally.add(epoch.launch_start, epoch.end);
            tally.add_launch_call(view.trace, launch.call, epoch.launch_start);
        }
        // Kernels are counted as the driver would: a graph's one by one, and lost ones too.
        self.tallies
            .iter_mut()
            .for_each(|(_, tally)| tally.count = 0);
        for kernel in Coverage::of(view).kernels {
            let name = &view.kernel_names[&kernel.id];
            if (view.filter.kernel.as_ref()).is_none_or(|wanted| name.matches(wanted)) {
                self.tally(Subject::Launched(kernel.id)).count = kernel.launches;
            }
        }
    }

    fn timed_copies(&mut self) {
        for timing in self.view.timed_copies() {
            if let Some((subject, bytes)) = transfer(timing.work) {
                (self.tally(subject)).add_transfer(bytes, timing.start, timing.end);
            }
        }
    }

    /// The recorder knows when a copy was asked for, but not when it ran.
    fn untimed_copies(&mut self) {
        for (subject, bytes) in self.view.transfers().filter_map(|it| transfer(it.work?)) {
            let tally = self.tally(subject);
            tally.count += 1;
            tally.push(Metric::Size, bytes);
        }
    }

    fn migrations(&mut self) {
        let Some(history) = self
            .view
            .histories()
            .find(|it| it.source == Source::Measured)
        else {
            return;
        };
        history.each_row(|row| {
            let Row::Migration(Repeated { first: it, .. }) = row else {
                return;
            };
            let direction = match Direction::of(it.from, it.to) {
                Direction::PeerToPeer => Direction::DeviceToDevice,
                other => other,
            };
            (self.tally(Subject::Migration(direction))).add_transfer(it.bytes, it.start, it.end);
        });
    }

    fn calls(&mut self) {
        for call in self.view.calls() {
            let time = Nanos(own_time(self.view.trace, call));
            self.tally(Subject::Call(call.name)).add(Nanos(0), time);
        }
    }

    fn ranges(&mut self) {
        let trace = self.view.trace;
        // nsys ends an open range with the last NVTX event; we know when the program ended.
        let last = trace.ranges.iter().map(|it| it.end.unwrap_or(it.start));
        let exit = trace.end.filter(|_| trace.imported_from.is_none());
        let last = last.chain(exit).max().unwrap_or_default();
        for range in self.view.ranges().filter(|it| it.kind != RangeKind::Mark) {
            let subject = Subject::Range(range.domain, range.name, range.kind);
            (self.tally(subject)).add(range.start, range.end.unwrap_or(last));
        }
    }

    /// Subjects with one name become one item: a static kernel has a symbol in each file.
    fn into_items(self) -> Vec<Item> {
        let names: HashMap<_, _> = (self.places.keys().map(|it| (*it, self.names(*it)))).collect();
        let mut by_name = BTreeMap::new();
        for (subject, tally) in self.tallies {
            let (category, name, short_name) = &names[&subject];
            let item = by_name.entry((category, name)).or_insert_with(|| Item {
                category: *category,
                name: name.clone(),
                short_name: short_name.clone(),
                count: 0,
                is_migration: matches!(subject, Subject::Migration(_)),
                samples: Samples::default(),
            });
            item.count += tally.count;
            for (all, mut more) in item.samples.iter_mut().zip(tally.samples) {
                more.extend(all.iter());
                *all = more;
            }
        }
        let mut items = Vec::from_iter(by_name.into_values());
        items.sort_by_cached_key(|it| (it.category, Reverse(it.total(Metric::Duration))));
        items
    }

    /// The full name, then the short one.
    fn names(&self, subject: Subject) -> (Category, String, String) {
        let (view, trace) = (self.view, self.view.trace);
        let kernel = |name: &SymbolName| (Category::Kernel, name.full.clone(), name.short.clone());
        let (category, name) = match subject {
            Subject::Timed(symbol) => return kernel(&view.timed_names[&symbol]),
            Subject::Launched(id) => return kernel(&view.kernel_names[&id]),
            Subject::Graph => (Category::Kernel, "[CUDA graph]".into()),
            Subject::Copy(way) => (Category::Transfer, format!("[CUDA memcpy {}]", way.name())),
            Subject::Migration(way) => (
                Category::Transfer,
                format!("[CUDA memcpy Unified {}]", way.name()),
            ),
            Subject::Memset => (Category::Transfer, "[CUDA memset]".into()),
            Subject::Call(name) => (Category::Call, trace.name(name).into()),
            Subject::Range(domain, name, kind) => {
                let prefix = domain.map_or(String::new(), |it| format!("{}:", trace.name(it)));
                let pushed = Subject::Range(domain, name, RangeKind::PushPop);
                let has_twin = kind == RangeKind::StartEnd && self.places.contains_key(&pushed);
                let suffix = if has_twin { " (start/end)" } else { "" };
                (Category::Range, prefix + trace.name(name) + suffix)
            }
        };
        (category, name.clone(), name)
    }
}

fn transfer(work: Work) -> Option<(Subject, u64)> {
    match work {
        Work::Kernel { .. } => None,
        Work::Copy { from, to, bytes } => Some((Subject::Copy(Direction::of(from, to)), bytes)),
        Work::Memset { bytes } => Some((Subject::Memset, bytes)),
    }
}
