//! What changed, in a few plain sentences.

mod memory;

use std::collections::BTreeSet;

use uvmprof_analysis::compare::{Figure, Row, Topic, Verdict};
use uvmprof_analysis::statistics::{Category, Metric};

use super::{ComparisonReport, percent, subject, value};
use crate::counted;
use crate::words::listed;

const MAX_NAMES: usize = 3;
/// With many samples, far smaller changes are significant, and of no interest.
const NOTABLE_PERCENT: f64 = 2.0;

struct Story<'r> {
    report: &'r ComparisonReport<'r>,
    run: usize,
}

impl ComparisonReport<'_> {
    /// Of one run against the baseline.
    pub(super) fn story(&self, run: usize) -> Vec<String> {
        let story = Story { report: self, run };
        let mut sentences = story.hints();
        sentences.extend(story.only_in_one());
        sentences.extend(story.work());
        sentences.extend(story.times());
        let movement = story.movement();
        let has_moved = !movement.is_empty();
        sentences.extend(movement);
        sentences.extend(story.sharing(has_moved));
        if sentences.is_empty() {
            sentences.push(story.nothing_notable().into());
        }
        if !self.comparison.doubts(run).is_empty() || self.coverage_differs(run) {
            sentences.push(
                "The runs were not seen alike, which may hide or explain changes: see Coverage."
                    .into(),
            );
        }
        sentences
    }
}

impl Story<'_> {
    fn rows(&self, topic: Topic) -> impl Iterator<Item = &Row> + Clone {
        (self.report.comparison.rows.iter()).filter(move |row| row.topic == topic)
    }

    fn verdict(&self, row: &Row) -> Verdict {
        row.cells[self.run].verdict
    }

    fn changed(&self, topic: Topic, name: Option<&str>, figure: Figure) -> Option<&Row> {
        let row = self.report.comparison.find(topic, name, figure)?;
        (self.verdict(row) == Verdict::Changed).then_some(row)
    }

    fn rose(&self, row: &Row) -> bool {
        row.change(self.run).is_some_and(|change| change > 0.0)
    }

    /// `fell from 8 to 2 (-75.0%)`
    fn course(&self, row: &Row) -> String {
        let verb = if self.rose(row) { "rose" } else { "fell" };
        let change = row
            .change(self.run)
            .filter(|it| it.is_finite() && *it > -100.0);
        let change = change.map_or(String::new(), |it| format!(" ({})", percent(it)));
        format!(
            "{verb} from {} to {}{change}",
            value(row, 0),
            value(row, self.run)
        )
    }

    fn only_in_one(&self) -> impl Iterator<Item = String> {
        let kinds = [
            (Topic::Timed(Category::Kernel), Figure::Count, "kernel"),
            (Topic::Timed(Category::Transfer), Figure::Count, "transfer"),
            (Topic::Timed(Category::Range), Figure::Count, "range"),
            (Topic::Allocation, Figure::Bytes, "allocation"),
        ];
        [(Verdict::Added, self.run), (Verdict::Removed, 0)]
            .into_iter()
            .filter_map(move |(verdict, owner)| {
                let parts = kinds.into_iter().filter_map(|(topic, figure, noun)| {
                    let rows = self
                        .rows(topic)
                        .filter(|it| it.figure == figure && self.verdict(it) == verdict);
                    let names = Vec::from_iter(rows.map(subject));
                    let plural = if names.len() > 1 { "s" } else { "" };
                    (!names.is_empty()).then(|| format!("the {noun}{plural} {}", some_of(&names)))
                });
                let parts = parts.reduce(|all, next| format!("{all}; {next}"))?;
                Some(format!("Only {} has {parts}.", self.report.names[owner]))
            })
    }

    fn work(&self) -> impl Iterator<Item = String> {
        let sums = [
            (Category::Kernel, Figure::Count, "Kernel launches"),
            (Category::Transfer, Figure::Bytes, "Copies and memsets"),
        ];
        sums.into_iter().filter_map(|(category, figure, words)| {
            let row = self.changed(Topic::Timed(category), None, figure)?;
            Some(format!("{words} {}.", self.course(row)))
        })
    }

    fn times(&self) -> Vec<String> {
        let is_notable = |row: &Row| {
            row.change(self.run)
                .is_some_and(|it| it.abs() >= NOTABLE_PERCENT)
        };
        let mut medians = Vec::from_iter(self.report.comparison.rows.iter().filter(|row| {
            row.is_cost()
                && row.figure == Figure::Median(Metric::Duration)
                && self.verdict(row) == Verdict::Significant
                && is_notable(row)
        }));
        medians.sort_by_key(|row| {
            let [before, after] =
                [0, self.run].map(|it| row.cells[it].samples.map_or(0, |it| it.total));
            std::cmp::Reverse(before.abs_diff(after))
        });
        let mut sentences = Vec::from_iter(medians.iter().take(MAX_NAMES).map(|row| {
            let (noun, name) = (row.topic.name(), subject(row));
            format!(
                "The median time of the {noun} {name} {}, which is significant.",
                self.course(row)
            )
        }));
        if let more @ 1.. = medians.len().saturating_sub(MAX_NAMES) {
            sentences.push(format!(
                "So is the change in {}.",
                counted(more as u64, "other median")
            ));
        }
        let kernels = Topic::Timed(Category::Kernel);
        let total = self
            .report
            .comparison
            .find(kernels, None, Figure::TotalTime);
        sentences.extend(total.filter(|row| is_notable(row)).map(|row| {
            let caveat = match medians.iter().any(|it| it.topic == kernels) {
                true => "",
                false => ", but no kernel is shown to be faster or slower",
            };
            format!("The total time of kernels {}{caveat}.", self.course(row))
        }));
        sentences
    }

    fn nothing_notable(&self) -> &'static str {
        let verdicts = self
            .report
            .comparison
            .rows
            .iter()
            .map(|row| self.verdict(row));
        let verdicts = BTreeSet::from_iter(verdicts.filter(|it| *it != Verdict::NotCompared));
        if verdicts.is_empty() {
            "Nothing could be compared."
        } else if verdicts.iter().any(|it| it.is_change()) {
            "Only details changed."
        } else if verdicts.iter().any(|it| *it != Verdict::Same) {
            "No significant change."
        } else {
            "No change."
        }
    }
}

fn some_of(names: &[&str]) -> String {
    match names.split_at_checked(MAX_NAMES) {
        Some((first, rest @ [_, _, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => listed(names),
    }
}
