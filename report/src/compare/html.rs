//! The comparison for a web page: all runs side by side, with figures.

use std::io::{self, Write};

use uvmprof_analysis::compare::{Figure, Row, Topic, Unit, Verdict};
use uvmprof_analysis::statistics::{Category, Metric, Violin, matched};

use super::{ComparisonReport, LEGEND, ranked, sources, subject, titles, value, verdict};
use crate::document::{Block, Cell, Chapter, IN_JSON, Section, Table, Tone};
use crate::figure::{self, Drawing, Groups};
use crate::statistics::title;

/// In each of a topic's two tables.
const MAX_ROWS: usize = 300;

impl ComparisonReport<'_> {
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        let topics = self.topics().map(|rows| {
            let topic = rows[0].topic;
            Chapter::new(topic.name(), titles(topic).0, self.topic_sections(rows))
        });
        let legend = Chapter::plain([Section::default().note(LEGEND)]);
        let title_of = |run: usize| format!("What changed in {}", self.names[run]);
        self.document(title_of, topics.chain([legend]))
            .write_html(None, out)
    }

    fn topic_sections(&self, rows: &[Row]) -> Vec<Section> {
        let rows = ranked(&Vec::from_iter(rows), self.later_runs());
        let is_same = |row: &&Row| {
            (row.cells.iter()).all(|it| matches!(it.verdict, Verdict::Same | Verdict::NotCompared))
        };
        let (same, different): (Vec<_>, Vec<_>) = rows.iter().copied().partition(is_same);
        let (mut tables, figures) = match different[..] {
            [] => (Section::new("No change"), Vec::new()),
            _ => {
                let section =
                    Section::new("What differs").with([Block::Table(self.table(&different))]);
                (
                    section.omitted(different.len(), MAX_ROWS, IN_JSON),
                    self.figures(&rows),
                )
            }
        };
        if !same.is_empty() {
            let summary = format!("The same in all runs: {}", same.len());
            tables = tables.with([Block::Folded(summary.into(), self.table(&same))]);
            tables = tables.omitted(same.len(), MAX_ROWS, IN_JSON);
        }
        let is_narrow = self.names.len() == 2 && figures.len() % 2 == 1;
        let tables = tables.style(if is_narrow { "" } else { "wide" });
        let figures = figures
            .into_iter()
            .map(|it| Section::default().with([Block::Figure(it)]));
        figures
            .chain([sources(&rows).into_iter().fold(tables, Section::source)])
            .collect()
    }

    fn table(&self, rows: &[&Row]) -> Table {
        let is_tested = |row: &&Row| self.later_runs().any(|run| !verdict(row, run).1.is_empty());
        let later_columns = 2 + usize::from(rows.iter().any(is_tested));
        let mut header = vec![titles(rows[0].topic).1, "figure", &self.names[0]];
        for name in &self.names[1..] {
            header.extend(&[name, "change", "significant"][..later_columns]);
        }
        let cells = rows.iter().take(MAX_ROWS).map(|row| {
            let first = [
                subject(row).into(),
                row.figure.describe().1.into(),
                value(row, 0),
            ];
            let later = self.later_runs().flat_map(|run| {
                let (change, sureness) = verdict(row, run);
                let cells = [
                    value(row, run).into(),
                    Cell(change.into(), tone(row, run)),
                    Cell(sureness.into(), Tone::Faint),
                ];
                cells.into_iter().take(later_columns)
            });
            Vec::from_iter(first.into_iter().map(Cell::from).chain(later))
        });
        Table::new(&header, 2, cells)
    }

    fn figures(&self, rows: &[&Row]) -> Vec<Drawing> {
        let named = |figure| move |row: &Row| row.figure == figure && row.name.is_some();
        let bars = |title, wanted: &dyn Fn(&Row) -> bool| self.bars(title, rows, wanted);
        let figures = match rows[0].topic {
            Topic::Hint => vec![],
            Topic::Migration => vec![
                bars("Bytes migrated", &|row| {
                    row.figure == Figure::Migrated && !subject(row).starts_with("route")
                }),
                bars("Faults", &|row| {
                    matches!(row.figure, Figure::GpuFaults | Figure::CpuFaults)
                }),
            ],
            Topic::Sharing => vec![bars("Shared pages", &|row| row.figure == Figure::Shared)],
            Topic::Allocation => vec![bars("Bytes migrated", &named(Figure::Migrated))],
            Topic::Timed(category) => {
                let counts = match category {
                    Category::Kernel => bars("Launches", &named(Figure::Count)),
                    Category::Transfer => bars("Bytes copied or set", &named(Figure::Bytes)),
                    Category::Call | Category::Range => None,
                };
                let violins = Metric::ALL.map(|metric| self.violins(rows, category, metric));
                Vec::from_iter(violins.into_iter().chain([self.total_times(rows), counts]))
            }
        };
        figures.into_iter().flatten().collect()
    }

    fn bars(&self, title: &str, rows: &[&Row], wanted: &dyn Fn(&Row) -> bool) -> Option<Drawing> {
        let rows = Vec::from_iter(rows.iter().copied().filter(|row| wanted(row)));
        let unit = rows.first()?.figure.describe().2;
        let has_any = rows
            .iter()
            .flat_map(|row| &row.cells)
            .any(|it| it.value > Some(0.0));
        let groups = self.groups(title, unit, &rows, |row, run| row.cells[run].value);
        has_any.then(|| groups.bars())
    }

    fn total_times(&self, rows: &[&Row]) -> Option<Drawing> {
        let rows = medians(rows, Metric::Duration)?;
        let total = |row: &Row, run: usize| row.cells[run].samples.map(|it| it.total as f64);
        Some(
            self.groups("Total time", Unit::Of(Metric::Duration), &rows, total)
                .bars(),
        )
    }

    fn violins(&self, rows: &[&Row], category: Category, metric: Metric) -> Option<Drawing> {
        let rows = medians(rows, metric)?;
        let runs = Vec::from_iter(self.comparison.runs.iter().map(|run| &run.statistics));
        let items = std::collections::BTreeMap::from_iter(matched(&runs, category));
        // A cell has no samples where its run's are not like the baseline's.
        let violin = |row: &Row, run: usize| {
            let item = row.cells[run]
                .samples
                .and(items[row.name.as_deref()?][run])?;
            Violin::of(&item.samples(metric))
        };
        Some(
            self.groups(title(category, metric), Unit::Of(metric), &rows, violin)
                .violins(),
        )
    }

    fn groups<T>(
        &self,
        title: &str,
        unit: Unit,
        rows: &[&Row],
        cell: impl Fn(&Row, usize) -> Option<T>,
    ) -> Groups<T> {
        let runs = &self.comparison.runs;
        let is_virtual = runs.iter().any(|run| run.view.trace.process.virtual_gpus);
        let place = if is_virtual {
            ", from virtual GPUs"
        } else {
            ""
        };
        let name = |row: &Row| match row.figure {
            Figure::GpuFaults | Figure::CpuFaults => row.figure.describe().1.to_owned(),
            _ => subject(row).to_owned(),
        };
        Groups {
            title: title.into(),
            note: format!("Figures are {}{place}.", rows[0].basis.describe().1),
            unit: match unit {
                Unit::Number => figure::Unit::Count,
                Unit::Of(metric) => figure::unit(metric),
            },
            series: self.names.to_vec(),
            rows: (rows.iter().map(|row| {
                (
                    name(row),
                    (0..runs.len()).map(|run| cell(row, run)).collect(),
                )
            }))
            .collect(),
        }
    }
}

/// The longest in total first.
fn medians<'r>(rows: &[&'r Row], metric: Metric) -> Option<Vec<&'r Row>> {
    let mut rows = Vec::from_iter(
        rows.iter()
            .copied()
            .filter(|row| row.figure == Figure::Median(metric)),
    );
    rows.sort_by_key(|row| {
        std::cmp::Reverse(
            row.cells
                .iter()
                .map(|it| it.samples.map(|it| it.total))
                .max(),
        )
    });
    (!rows.is_empty()).then_some(rows)
}

/// Only a known change in a cost is good or bad.
fn tone(row: &Row, run: usize) -> Tone {
    match row
        .change(run)
        .filter(|_| row.is_cost() && row.cells[run].verdict.is_change())
    {
        Some(change) if change > 0.0 => Tone::Bad,
        Some(change) if change < 0.0 => Tone::Good,
        _ => Tone::Plain,
    }
}
