//! The sections on the statistics of kernels, transfers, calls and ranges.

use uvmprof_analysis::statistics::{Category, Clock, Line, Metric, Statistics, matched};

use crate::Report;
use crate::caveats::INCOMPLETE;
use crate::document::{Block, Section, Table};
use crate::statistics::{amount, brief, title};

const MAX_ITEMS: usize = 10;
const IN_TABLE: &str = "the `statistics` table has them all";

impl Report<'_> {
    pub(super) fn statistics_sections(&self) -> Vec<Section> {
        let statistics = self.statistics();
        let hides_times = statistics.clock == Clock::Virtual && !statistics.is_timed;
        let mut lines = statistics.lines();
        lines.retain(|line| !hides_times || line.metric == Metric::Size);
        let tables = lines.chunk_by(|a, b| (a.category, a.metric) == (b.category, b.metric));
        let mut sections = Vec::from_iter(tables.filter_map(|it| metric_section(statistics, it)));
        if hides_times {
            sections.extend(count_section(statistics));
        } else if lines
            .iter()
            .any(|line| line.category != lines[0].category && line.item.is_some())
        {
            sections.push(run_section(statistics, &lines));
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
fn metric_section(statistics: &Statistics, lines: &[Line<'_>]) -> Option<Section> {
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
    let is_incomplete = statistics.incomplete.contains(&category);
    let section = Section::new(title(category, all.metric))
        .source(source(label(statistics, all), is_incomplete))
        .with([figures(category.name(), all.metric, rows.chain(sum))]);
    Some(section.omitted(items.len(), MAX_ITEMS, IN_TABLE))
}

fn source(label: &str, is_incomplete: bool) -> String {
    label.to_owned() + if is_incomplete { INCOMPLETE } else { "" }
}

fn run_section(statistics: &Statistics, lines: &[Line<'_>]) -> Section {
    let sums = (lines.iter()).filter(|it| it.item.is_none() && it.metric == Metric::Duration);
    let rows = sums.map(|it| row(it.category.map_or("all", Category::name), it.share, it));
    Section::new("Time by category")
        .source(source(
            statistics.clock.label(),
            !statistics.incomplete.is_empty(),
        ))
        .remark("they overlap, so the sum is not the run's length")
        .with([figures("category", Metric::Duration, rows)])
}

/// What is left to say of calls and ranges when their times mean nothing.
fn count_section(statistics: &Statistics) -> Option<Section> {
    let (mut section, mut is_empty) = (Section::new("Ranges and calls"), true);
    for category in [Category::Range, Category::Call] {
        let mut items = Vec::from_iter(statistics.items_of(category));
        items.sort_by_key(|item| (std::cmp::Reverse(item.count), &item.name));
        let rows = items.iter().take(MAX_ITEMS);
        let rows = rows.map(|item| vec![item.name.clone(), item.count.to_string()]);
        if !items.is_empty() {
            section = section.table(&[category.name(), "count"], 1, rows);
            section = section.omitted(items.len(), MAX_ITEMS, IN_TABLE);
            is_empty = false;
        }
    }
    let why = "Times are left out, because a virtual GPU's say nothing of a real one's. The \
        `statistics` table has them, marked virtual.";
    (!is_empty).then(|| section.note(why))
}

fn figures(subject: &str, metric: Metric, rows: impl Iterator<Item = Vec<String>>) -> Block {
    let header = [
        subject, "share", "total", "count", "mean", "median", "min", "max", "stddev",
    ];
    let mut rows = Vec::from_iter([header.map(String::from).to_vec()].into_iter().chain(rows));
    if metric == Metric::Bandwidth {
        rows.iter_mut().for_each(|row| drop(row.drain(1..3)));
    }
    let header = rows.remove(0);
    Block::Table(Table::new(&header, 1, rows))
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
