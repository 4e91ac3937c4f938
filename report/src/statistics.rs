//! The table of statistics, and words for its figures.

use bytesize::ByteSize;
use uvmprof_analysis::View;
use uvmprof_analysis::statistics::{Category, Metric, Statistics};
use uvmprof_trace::Nanos;

use crate::json::Statistic;
use crate::tables::{Rows, rows};
use crate::words::duration;

pub(crate) fn rows<'v>(view: &'v View<'v>) -> Rows<'v> {
    rows!(for row in Statistic::all(view, &Statistics::of(view)).into_iter() => {
        "category": row.category,
        "name": row.name,
        "metric": row.metric,
        "share_percent": row.share_percent,
        "total": row.total,
        "count": row.count,
        "mean": row.mean,
        "median": row.median,
        "min": row.min,
        "max": row.max,
        "stddev": row.stddev,
        "source": row.source,
        "virtual": row.r#virtual,
    })
}

/// A figure of the metric, in the unit that suits it.
pub(crate) fn amount(metric: Metric, value: f64) -> String {
    let whole = value.round() as u64;
    match metric {
        Metric::Size => ByteSize(whole).to_string(),
        Metric::Bandwidth => format!("{}/s", ByteSize(whole).display().si()),
        _ => duration(Nanos(whole)),
    }
}

/// nsys's names for transfers, less what they all have.
pub(crate) fn brief(category: Category, name: &str) -> &str {
    let inner = name
        .strip_prefix("[CUDA ")
        .and_then(|it| it.strip_suffix(']'));
    match inner.filter(|_| category == Category::Transfer) {
        Some(inner) => inner.strip_prefix("memcpy ").unwrap_or(inner),
        None => name,
    }
}

pub(crate) const fn title(category: Category, metric: Metric) -> &'static str {
    match (category, metric) {
        (Category::Kernel, Metric::Overhead) => "Launch overhead",
        (Category::Kernel, Metric::Slack) => "Slack between launch and start",
        (Category::Kernel, _) => "Kernel times",
        (Category::Transfer, Metric::Size) => "Transfer sizes",
        (Category::Transfer, Metric::Bandwidth) => "Transfer bandwidth",
        (Category::Transfer, _) => "Transfer times",
        (Category::Call, _) => "CUDA calls",
        (Category::Range, _) => "NVTX ranges",
    }
}
