//! The statistics of kernels, transfers, calls and ranges, as a table, as JSON and as text.

use bytesize::ByteSize;
use serde_json::Value;
use uvmprof_analysis::View;
use uvmprof_analysis::statistics::{Category, Clock, Line, Metric, Statistics, matched};
use uvmprof_trace::Nanos;

use crate::Report;
use crate::caveats::INCOMPLETE;
use crate::tables::{Rows, rows};
use crate::text::layout::{duration, paragraph, table};

const MAX_ITEMS: usize = 10;

pub(crate) fn rows<'v>(view: &'v View<'v>) -> Rows<'v> {
    let statistics = Statistics::of(view);
    let owned = statistics.lines().into_iter().map(|line| {
        let name = line.item.map(|item| item.name.clone());
        let is_estimated = statistics.is_estimated(&line);
        (
            line.category,
            name,
            line.metric,
            line.share,
            line.summary,
            is_estimated,
        )
    });
    let lines = Vec::from_iter(owned).into_iter();
    rows!(for (category, name, metric, share, summary, is_estimated) in lines => {
        "category": category.map_or("run", Category::name),
        "name": name,
        "metric": metric.name(),
        "share_percent": share,
        "total": (metric != Metric::Bandwidth).then_some(summary.total),
        "count": summary.count,
        "mean": summary.mean,
        "median": summary.median,
        "min": summary.min,
        "max": summary.max,
        "stddev": summary.deviation,
        "source": if is_estimated { "estimated" } else { "measured" },
        "virtual": view.trace.process.virtual_gpus,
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

impl Report<'_> {
    pub(crate) fn statistics_json(&self) -> Value {
        rows(self.view).into_json()
    }

    pub(crate) fn statistics_sections(&self) -> Vec<String> {
        let statistics = Statistics::of(self.view);
        let hides_times = statistics.clock == Clock::Virtual && !statistics.is_timed;
        let mut lines = statistics.lines();
        lines.retain(|line| !hides_times || line.metric == Metric::Size);
        let tables = lines.chunk_by(|a, b| (a.category, a.metric) == (b.category, b.metric));
        let mut sections = Vec::from_iter(tables.filter_map(|it| metric_section(&statistics, it)));
        if hides_times {
            sections.extend(count_section(&statistics));
        } else if lines
            .iter()
            .any(|line| line.category != lines[0].category && line.item.is_some())
        {
            sections.push(run_section(&statistics, &lines));
        }
        sections
    }
}

fn label(statistics: &Statistics, line: &Line<'_>) -> &'static str {
    match statistics.clock {
        Clock::Virtual if line.metric == Metric::Size => "on virtual GPUs",
        Clock::Recorder if !statistics.is_estimated(line) => Clock::Driver.label(),
        clock => clock.label(),
    }
}

/// `lines` are a category's items, and then their sum.
fn metric_section(statistics: &Statistics, lines: &[Line<'_>]) -> Option<String> {
    let (all, items) = lines.split_last()?;
    let category = all.category?;
    let names = matched(&[statistics], category);
    let rows = items.iter().take(MAX_ITEMS).filter_map(|line| {
        let item = line.item?;
        let (name, _) =
            (names.iter()).find(|(_, it)| it[0].is_some_and(|it| it.name == item.name))?;
        Some(row(brief(category, name), line.share, line))
    });
    let sum = (items.len() > 1).then(|| row("all", None, all));
    Some(format!(
        "{} ({}{})\n{}{}",
        title(category, all.metric),
        label(statistics, all),
        if statistics.incomplete.contains(&category) {
            INCOMPLETE
        } else {
            ""
        },
        figures(category.name(), all.metric, rows.chain(sum)),
        more(items.len()),
    ))
}

fn run_section(statistics: &Statistics, lines: &[Line<'_>]) -> String {
    let sums = (lines.iter()).filter(|it| it.item.is_none() && it.metric == Metric::Duration);
    let rows = sums.map(|it| row(it.category.map_or("all", Category::name), it.share, it));
    format!(
        "Time by category ({}{}); they overlap, so the sum is not the run's length\n{}",
        statistics.clock.label(),
        if statistics.incomplete.is_empty() {
            ""
        } else {
            INCOMPLETE
        },
        figures("category", Metric::Duration, rows),
    )
}

/// What is left to say of calls and ranges when their times mean nothing.
fn count_section(statistics: &Statistics) -> Option<String> {
    let counts = |category| {
        let mut items = Vec::from_iter(statistics.items_of(category));
        items.sort_by_key(|item| (std::cmp::Reverse(item.count), &item.name));
        let rows = items.iter().take(MAX_ITEMS);
        let rows = rows.map(|item| vec![item.name.clone(), item.count.to_string()]);
        (!items.is_empty())
            .then(|| table(&[category.name(), "count"], 1, rows) + &more(items.len()))
    };
    let tables = String::from_iter(
        [Category::Range, Category::Call]
            .into_iter()
            .filter_map(counts),
    );
    let why = "Times are left out, because a virtual GPU's say nothing of a real one's. The \
        `statistics` table has them, marked virtual.";
    (!tables.is_empty()).then(|| format!("Ranges and calls\n{tables}{}", paragraph("  ", why)))
}

fn figures(subject: &str, metric: Metric, rows: impl Iterator<Item = Vec<String>>) -> String {
    let header = [
        subject, "share", "total", "count", "mean", "median", "min", "max", "stddev",
    ];
    let mut rows = Vec::from_iter([header.map(String::from).to_vec()].into_iter().chain(rows));
    if metric == Metric::Bandwidth {
        rows.iter_mut().for_each(|row| drop(row.drain(1..3)));
    }
    let header = rows.remove(0);
    table(&header, 1, rows.into_iter())
}

fn row(name: &str, share: Option<f64>, line: &Line<'_>) -> Vec<String> {
    let (it, show) = (line.summary, |value| amount(line.metric, value));
    let share = share.map_or(String::new(), |share| format!("{share:.1}%"));
    let spread = [
        it.mean,
        it.median,
        it.min as f64,
        it.max as f64,
        it.deviation,
    ];
    let first = [
        name.into(),
        share,
        show(it.total as f64),
        it.count.to_string(),
    ];
    first.into_iter().chain(spread.map(show)).collect()
}

fn more(items: usize) -> String {
    match items.saturating_sub(MAX_ITEMS) {
        0 => String::new(),
        more => format!("  … and {more} more; the `statistics` table has them all.\n"),
    }
}
