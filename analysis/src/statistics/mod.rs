//! How long kernels, transfers, calls and ranges took, and how much was moved.
//!
//! Where `nsys stats` has a convention, this follows it, so that the two can be compared.

mod clusters;
mod collect;
mod shapes;
mod summary;

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_trace::{EventKind, Table, Trace};

pub use self::clusters::Clustered;
pub use self::shapes::{Histogram, Violin};
pub use self::summary::Summary;
use self::summary::{Census, Search, sum, to_tenths};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Category {
    Kernel,
    /// Copies, memsets and measured migrations.
    Transfer,
    Call,
    Range,
}

impl Category {
    pub const ALL: [Self; 4] = [Self::Kernel, Self::Transfer, Self::Call, Self::Range];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Transfer => "transfer",
            Self::Call => "call",
            Self::Range => "range",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Metric {
    Duration,
    /// The duration of the call that launched a kernel.
    Overhead,
    /// From the end of that call to the kernel's start, if it came first.
    Slack,
    Size,
    /// Of each transfer that took any time.
    Bandwidth,
}

impl Metric {
    pub const ALL: [Self; 5] = [
        Self::Duration,
        Self::Overhead,
        Self::Slack,
        Self::Size,
        Self::Bandwidth,
    ];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Duration => "duration_ns",
            Self::Overhead => "overhead_ns",
            Self::Slack => "slack_ns",
            Self::Size => "bytes",
            Self::Bandwidth => "bytes_per_s",
        }
    }
}

/// Where the times of a trace's kernels come from. Those of two clocks cannot be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clock {
    Driver,
    /// From a launch's submission, or the end of its stream's last, to its collector.
    Recorder,
    Virtual,
}

impl Clock {
    pub fn of(trace: &Trace) -> Self {
        match (trace.process.virtual_gpus, is_timed(trace)) {
            (true, _) => Self::Virtual,
            (false, true) => Self::Driver,
            (false, false) => Self::Recorder,
        }
    }

    pub const fn label(self) -> &'static str {
        match self {
            Self::Driver => "measured",
            Self::Recorder => "estimated by the recorder",
            Self::Virtual => "on a virtual clock, not GPU time",
        }
    }
}

/// Where the driver stopped timing, the recorder's estimates at least have every launch.
fn is_timed(trace: &Trace) -> bool {
    let has_stopped = trace
        .recordings
        .get(&EventKind::Times)
        .is_some_and(Result::is_err);
    let prefers_estimates = has_stopped && trace.has(EventKind::KernelAccesses);
    trace.has(EventKind::Times) || !(trace.timings.is_empty() || prefers_estimates)
}

/// One kernel, direction of transfer, function or range.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub category: Category,
    pub name: String,
    /// Without a kernel's parameters.
    pub short_name: String,
    /// How often it happened, timed or not.
    pub count: u64,
    /// Whether it is a direction of unified memory's migrations.
    pub is_migration: bool,
    samples: Samples,
}

type Samples = [Table<u64>; Metric::ALL.len()];

impl Item {
    pub fn samples(&self, metric: Metric) -> Vec<u64> {
        self.packed(metric).to_vec()
    }

    fn packed(&self, metric: Metric) -> &Table<u64> {
        &self.samples[metric as usize]
    }

    fn total(&self, metric: Metric) -> u128 {
        let mut total = 0;
        self.packed(metric)
            .each_block(|values| total += sum(values));
        total
    }
}

#[derive(Debug, PartialEq)]
pub struct Statistics {
    pub clock: Clock,
    /// Whether the driver timed kernels and copies, on GPUs of either kind.
    pub is_timed: bool,
    /// Those of which the driver reported only some.
    pub incomplete: Vec<Category>,
    /// By category, then the longest in total first.
    pub items: Vec<Item>,
}

/// One metric of an item, of a category (no item), or of the run (no category).
#[derive(Debug, PartialEq)]
pub struct Line<'s> {
    pub category: Option<Category>,
    pub item: Option<&'s Item>,
    pub metric: Metric,
    /// In percent, to a tenth: an item's part of its category's total, or a category's of the run's.
    pub share: Option<f64>,
    pub summary: Summary,
}

impl Statistics {
    pub fn items_of(&self, category: Category) -> impl Iterator<Item = &Item> + Clone {
        (self.items.iter()).filter(move |item| item.category == category)
    }

    /// Of all of the category's items.
    pub fn samples(&self, category: Category, metric: Metric) -> Vec<u64> {
        Vec::from_iter(
            self.items_of(category)
                .flat_map(|item| item.packed(metric).iter()),
        )
    }

    /// For each category and metric, its items, the largest first, and then their sum; last, the run.
    pub fn lines(&self) -> Vec<Line<'_>> {
        let groups = Category::ALL
            .into_iter()
            .flat_map(|category| Metric::ALL.map(|metric| (category, metric)));
        let mut run = Census::default();
        let searches = Vec::from_iter(groups.map(|(category, metric)| {
            let mut all = Census::default();
            let items = self
                .items_of(category)
                .filter(|it| !it.packed(metric).is_empty());
            let items = Vec::from_iter(items.filter_map(|item| {
                let own = Census::of(item.packed(metric));
                all.add(&own);
                Some((item, own.into_search()?))
            }));
            if metric == Metric::Duration {
                run.add(&all);
            }
            (category, metric, all.into_search(), items)
        }));
        let run_total = u64::try_from(run.total).unwrap_or(u64::MAX);
        let mut run = run.into_search();
        let share = |part: u64, whole: u64| {
            (whole > 0).then(|| to_tenths(u128::from(part) * 100, whole.into()))
        };
        let mut lines = Vec::new();
        for (category, metric, all, items) in searches {
            let Some(mut all) = all else { continue };
            let mut run = run.as_mut().filter(|_| metric == Metric::Duration);
            let items = Vec::from_iter(items.into_iter().map(|(item, mut own)| {
                item.packed(metric).each_block(|values| {
                    let searches = [&mut own, &mut all].into_iter().chain(run.as_deref_mut());
                    searches.for_each(|it| it.look_through(values));
                });
                (item, own.finish())
            }));
            let all = all.finish();
            let line = |item, summary: Summary, whole: Option<u64>| Line {
                category: Some(category),
                item,
                metric,
                share: whole.and_then(|whole| share(summary.total, whole)),
                summary,
            };
            let (first, adds_up) = (lines.len(), metric != Metric::Bandwidth);
            let whole = adds_up.then_some(all.total);
            lines.extend(
                items
                    .into_iter()
                    .map(|(item, summary)| line(Some(item), summary, whole)),
            );
            if adds_up {
                lines[first..].sort_by_key(|line| std::cmp::Reverse(line.summary.total));
            }
            lines.push(line(None, all, run.map(|_| run_total)));
        }
        lines.extend(run.map(Search::finish).map(|summary| Line {
            category: None,
            item: None,
            metric: Metric::Duration,
            share: share(summary.total, summary.total),
            summary,
        }));
        lines
    }

    /// Whether the line rests on the recorder's estimate of when kernels ran.
    pub fn is_estimated(&self, line: &Line<'_>) -> bool {
        !self.is_timed
            && line.category.is_none_or(|it| it == Category::Kernel)
            && line.metric != Metric::Overhead
    }
}

/// Each item of a category, with its match in each run, in the order of first appearance.
///
/// A kernel is matched without its parameters, which an edit may change, unless it is overloaded.
pub fn matched<'s>(
    runs: &[&'s Statistics],
    category: Category,
) -> Vec<(&'s str, Vec<Option<&'s Item>>)> {
    let mut overloaded = BTreeSet::new();
    for run in runs {
        let mut seen = BTreeSet::new();
        let names = run.items_of(category).map(|item| &item.short_name);
        overloaded.extend(names.filter(|name| !seen.insert(*name)));
    }
    let (mut places, mut matches) = (BTreeMap::new(), Vec::new());
    for (index, run) in runs.iter().enumerate() {
        for item in run.items_of(category) {
            let name = if overloaded.contains(&item.short_name) {
                item.name.as_str()
            } else {
                &item.short_name
            };
            let place = *places.entry(name).or_insert_with(|| {
                matches.push((name, vec![None; runs.len()]));
                matches.len() - 1
            });
            matches[place].1[index] = Some(item);
        }
    }
    matches
}

/// Each item's samples in each run, the largest in total first. A run without the item has none.
pub fn across<'s>(
    runs: &[&'s Statistics],
    category: Category,
    metric: Metric,
) -> Vec<(String, Vec<Vec<u64>>)> {
    let samples = |item: Option<&'s Item>| item.map_or(Vec::new(), |item| item.samples(metric));
    let mut all: Vec<(String, Vec<_>)> = (matched(runs, category).into_iter())
        .map(|(name, items)| (name.into(), items.into_iter().map(samples).collect()))
        .collect();
    all.retain(|(_, runs)| runs.iter().any(|samples| !samples.is_empty()));
    all.sort_by_cached_key(|(_, runs)| std::cmp::Reverse(runs.iter().map(|it| sum(it)).max()));
    all
}
