//! A comparison of runs, as text, JSON, HTML or a table.

mod data;
mod html;
mod notes;
mod story;
mod text;

use uvmprof_analysis::compare::{Basis, Comparison, Row, Topic, Unit, Verdict};
use uvmprof_analysis::statistics::Category;

use self::notes::origin;
use crate::document::{Chapter, Document, Section};
use crate::statistics::{amount, brief};

const LEGEND: &str = "Counts and sizes are exact. A median's change is significant if a Mann-Whitney \
    test, corrected for the number of tests, gives p < 0.05; the test needs 4 samples in each run.";

pub struct ComparisonReport<'c> {
    comparison: &'c Comparison<'c>,
    /// Of the runs, in their order.
    names: &'c [String],
    /// In percent.
    threshold: Option<f64>,
}

impl<'c> ComparisonReport<'c> {
    pub fn new(
        comparison: &'c Comparison<'c>,
        names: &'c [String],
        threshold: Option<f64>,
    ) -> Self {
        Self {
            comparison,
            names,
            threshold,
        }
    }

    /// Opens with the runs, and with what changed in each under the title that it is given.
    fn document(
        &self,
        title_of: impl Fn(usize) -> String,
        chapters: impl IntoIterator<Item = Chapter>,
    ) -> Document {
        let runs = (self.comparison.runs.iter().zip(self.names).enumerate()).map(
            |(index, (run, name))| {
                let label = if index == 0 { "Baseline" } else { "Compared" };
                (label, format!("{name}: {}", origin(run)))
            },
        );
        let heading = Section::default().fields(runs.chain([("Showing", self.showing())]));
        let story = |run| {
            Section::new(title_of(run))
                .style("wide story")
                .list(&self.story(run))
        };
        let ruling = (self.ruling())
            .map(|(title, details)| Section::new(title).style("wide").list(&details));
        let coverage = Some(self.coverage()).filter(|lines| !lines.is_empty());
        let coverage =
            coverage.map(|lines| Section::new("Coverage").style("wide warning").list(&lines));
        let summary = self.later_runs().map(story).chain(ruling).chain(coverage);
        let opening = [
            Chapter::plain([heading]),
            Chapter::new("summary", "Summary", summary.collect()),
        ];
        Document {
            title: format!("{} against {}", self.names[1..].join(", "), self.names[0]).into(),
            chapters: opening.into_iter().chain(chapters).collect(),
        }
    }

    fn later_runs(&self) -> std::ops::Range<usize> {
        1..self.names.len()
    }

    /// Each later run with each row.
    fn pairs(&self) -> impl Iterator<Item = (usize, &'c Row)> {
        let rows = &self.comparison.rows;
        self.later_runs()
            .flat_map(|run| rows.iter().map(move |row| (run, row)))
    }

    fn topics(&self) -> impl Iterator<Item = &'c [Row]> {
        self.comparison.rows.chunk_by(|a, b| a.topic == b.topic)
    }
}

/// A table's title, and that of its first column.
const fn titles(topic: Topic) -> (&'static str, &'static str) {
    match topic {
        Topic::Hint => ("Hints", "allocation"),
        Topic::Migration => ("Migrations", "which"),
        Topic::Sharing => ("Sharing", "GPUs"),
        Topic::Allocation => ("Allocations", "allocation"),
        Topic::Timed(Category::Kernel) => ("Kernels", "kernel"),
        Topic::Timed(Category::Transfer) => ("Transfers", "transfer"),
        Topic::Timed(Category::Call) => ("CUDA calls", "call"),
        Topic::Timed(Category::Range) => ("NVTX ranges", "range"),
    }
}

/// Where the figures of these rows come from, if they are more than counts of what was recorded.
fn sources(rows: &[&Row]) -> Option<String> {
    if rows[0].topic == Topic::Hint {
        return Some("calls over the whole run".into());
    }
    let mut bases = Vec::from_iter(rows.iter().map(|row| row.basis));
    bases.retain(|basis| !matches!(basis, Basis::Recorded | Basis::Imported));
    bases.sort();
    bases.dedup();
    let words = bases.iter().map(|basis| basis.describe().1.to_owned());
    let words = words.reduce(|all, next| format!("{all}; {next}"))?;
    Some(match rows[0].topic {
        Topic::Allocation => format!("migrations {words}"),
        Topic::Timed(_) => format!("times {words}"),
        _ => words,
    })
}

fn subject(row: &Row) -> &str {
    match (row.topic, row.name.as_deref()) {
        (Topic::Timed(Category::Transfer), None) => "all copies",
        (_, None) => "all",
        (Topic::Timed(category), Some(name)) => brief(category, name),
        (_, Some(name)) => name,
    }
}

fn value(row: &Row, run: usize) -> String {
    match (row.cells[run].value, row.figure.describe().2) {
        (None, _) => "-".into(),
        (Some(value), Unit::Number) => value.to_string(),
        (Some(value), Unit::Of(metric)) => amount(metric, value),
    }
}

/// A change never rounds to none, nor to all.
fn percent(change: f64) -> String {
    match change.abs() {
        f64::INFINITY => "from none".into(),
        size if size > 0.0 && size < 0.05 => {
            format!("{change:+.*}%", (-size.log10()).ceil() as usize)
        }
        _ if change > -100.0 && change < -99.9 => "-99.9%".into(),
        1000.0.. => format!("×{:.0}", change / 100.0 + 1.0),
        _ => format!("{change:+.1}%"),
    }
}

/// The change, and how sure it is.
fn verdict(row: &Row, run: usize) -> (String, String) {
    let cell = row.cells[run];
    let change = row.change(run).map(percent).unwrap_or_default();
    match (cell.verdict, cell.p_value.unwrap_or(1.0)) {
        (Verdict::Same, _) => (String::new(), String::new()),
        (Verdict::Changed, _) => (change, String::new()),
        (Verdict::Significant, ..0.001) => (change, "yes, p < 0.001".into()),
        (Verdict::Significant, p_value) => (change, format!("yes, p = {p_value:.3}")),
        (Verdict::Insignificant, _) => (change, "no".into()),
        (Verdict::TooFewSamples, _) => (change, "too few".into()),
        (Verdict::Added | Verdict::Removed, _) => (cell.verdict.name().into(), String::new()),
        (Verdict::NotCompared, _) => ("not compared".into(), String::new()),
    }
}

/// Sums first, then the things with the largest known change, then those that took longest.
fn ranked<'r>(rows: &[&'r Row], runs: std::ops::Range<usize>) -> Vec<&'r Row> {
    let size = |row: &&Row| {
        let known = runs
            .clone()
            .filter(|run| row.cells[*run].verdict.is_change());
        let amount = |run: usize| {
            let cell = row.cells[run];
            (cell.samples.map(|it| it.total)).unwrap_or(cell.value.unwrap_or(0.0) as u64)
        };
        known.map(|run| amount(run).abs_diff(amount(0))).max()
    };
    let mut things = Vec::from_iter(rows.chunk_by(|a, b| a.name == b.name));
    things.sort_by_cached_key(|rows| {
        // The names of migrations' parts are in the order of their detail.
        let largest = rows
            .iter()
            .filter(|it| it.topic != Topic::Migration)
            .map(size)
            .max();
        let longest = rows
            .iter()
            .find_map(|it| it.cells[0].samples)
            .map(|it| it.total);
        (
            rows[0].name.is_some(),
            std::cmp::Reverse((largest, longest)),
        )
    });
    things.concat()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_change_keeps_its_size_at_either_extreme() {
        assert_eq!(
            [0.0, 0.003, -12.34, -99.99, -100.0, 1900.0, f64::INFINITY].map(super::percent),
            [
                "+0.0%",
                "+0.003%",
                "-12.3%",
                "-99.9%",
                "-100.0%",
                "×20",
                "from none"
            ]
        );
    }
}
