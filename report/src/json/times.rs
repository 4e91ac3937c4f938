//! How long things took, and how busy each GPU was.

use uvmprof_analysis::statistics::{Category, Metric, Statistics};
use uvmprof_analysis::{View, timeline};
use uvmprof_trace::EventKind;

use super::json_types;

json_types! {
    /// A row of the `statistics` table too.
    pub(crate) struct Statistic {
        pub category: &'static str,
        pub name: Option<String>,
        pub metric: &'static str,
        pub share_percent: Option<f64>,
        pub total: Option<u64>,
        pub count: u64,
        pub mean: f64,
        pub median: f64,
        pub min: u64,
        pub max: u64,
        pub stddev: f64,
        pub source: &'static str,
        pub r#virtual: bool,
    }

    pub(super) struct Utilisation {
        gpu: u32,
        driver_timed: bool,
        start_ns: u64,
        end_ns: u64,
        compute_ns: u64,
        copy_ns: u64,
        overlap_ns: u64,
        idle_ns: u64,
        gaps: u64,
        longest_gaps: Vec<Gap>,
    }

    struct Gap {
        start_ns: u64,
        end_ns: u64,
    }
}

impl Statistic {
    pub fn all(view: &View<'_>, statistics: &Statistics) -> Vec<Self> {
        Vec::from_iter(statistics.lines().into_iter().map(|line| Self {
            category: line.category.map_or("run", Category::name),
            name: line.item.map(|item| item.name.clone()),
            metric: line.metric.name(),
            share_percent: line.share,
            total: (line.metric != Metric::Bandwidth).then_some(line.summary.total),
            count: line.summary.count,
            mean: line.summary.mean,
            median: line.summary.median,
            min: line.summary.min,
            max: line.summary.max,
            stddev: line.summary.deviation,
            source: if statistics.is_estimated(&line) {
                "estimated"
            } else {
                "measured"
            },
            r#virtual: view.trace.process.virtual_gpus,
        }))
    }
}

impl Utilisation {
    /// `None` if no GPU is known to have done anything.
    pub(super) fn all(view: &View<'_>) -> Option<Vec<Self>> {
        let gpus = timeline::Utilisation::of(view).into_iter().map(|it| Self {
            gpu: it.gpu.0,
            driver_timed: view.trace.has(EventKind::Times),
            start_ns: it.span.start.0,
            end_ns: it.span.end.0,
            compute_ns: it.compute.0,
            copy_ns: it.copy.0,
            overlap_ns: it.overlap.0,
            idle_ns: it.idle.0,
            gaps: it.gaps,
            longest_gaps: (it.longest_gaps.iter())
                .map(|gap| Gap {
                    start_ns: gap.start.0,
                    end_ns: gap.end.0,
                })
                .collect(),
        });
        Some(Vec::from_iter(gpus)).filter(|it| !it.is_empty())
    }
}
