//! The comparison as one page that needs no script.

use std::io::{self, Write};

use uvmprof_analysis::compare::{Figure, Row, Topic, Unit, Verdict};
use uvmprof_analysis::statistics::{Category, Metric, Violin, matched};

use super::notes::origin;
use super::{ComparisonReport, LEGEND, ranked, sources, subject, titles, value, verdict};
use crate::figure::{self, Groups};
use crate::html::shell::{Shell, escape};
use crate::statistics::title;

/// In each of a topic's two tables.
const MAX_ROWS: usize = 300;

/// `content` is markup.
fn element(tag: &str, class: &str, content: &str) -> String {
    match class {
        "" => format!("<{tag}>{content}</{tag}>\n"),
        _ => format!("<{tag} class=\"{class}\">{content}</{tag}>\n"),
    }
}

fn list(title: &str, class: &str, lines: &[String]) -> String {
    let items = String::from_iter(lines.iter().map(|line| element("li", "", &escape(line))));
    element(
        "div",
        class,
        &(element("h3", "", &escape(title)) + &element("ul", "", &items)),
    )
}

impl ComparisonReport<'_> {
    pub fn write_html(&self, out: &mut impl Write) -> io::Result<()> {
        let mut sections = vec![("summary", "Summary", self.summary_cards())];
        for rows in self.topics() {
            let topic = rows[0].topic;
            sections.push((topic.name(), titles(topic).0, self.topic_cards(rows)));
        }
        let link = |(id, title, _): &(&str, &str, _)| format!("<a href=\"#{id}\">{title}</a>");
        let section = |(id, title, cards): &(&str, &str, String)| {
            let cards = element("div", "cards", cards);
            format!("<section id=\"{id}\"><h2>{title}</h2>\n{cards}</section>\n")
        };
        let runs = (self.comparison.runs.iter().zip(self.names)).map(|(run, name)| {
            element(
                "p",
                "note",
                &(element("strong", "", &escape(name)) + &escape(&origin(run))),
            )
        });
        let showing = element(
            "p",
            "note",
            &escape(&format!("Showing {}.", self.showing())),
        );
        let body = runs.chain([showing]).chain(sections.iter().map(section));
        Shell {
            title: &format!("{} against {}", self.names[1..].join(", "), self.names[0]),
            styles: include_str!("../../web/compare.css"),
            navigation: &String::from_iter(sections.iter().map(link)),
            body: &(String::from_iter(body) + &element("p", "note", &escape(LEGEND))),
        }
        .write(out)
    }

    fn summary_cards(&self) -> String {
        let story = |run: usize| {
            list(
                &format!("What changed in {}", self.names[run]),
                "card wide story",
                &self.story(run),
            )
        };
        let ruling = self
            .ruling()
            .map(|(title, details)| list(&title, "card wide", &details));
        let coverage = Some(self.coverage()).filter(|lines| !lines.is_empty());
        let coverage = coverage.map(|lines| list("Coverage", "card wide warning", &lines));
        self.later_runs()
            .map(story)
            .chain(ruling)
            .chain(coverage)
            .collect()
    }

    fn topic_cards(&self, rows: &[Row]) -> String {
        let rows = ranked(&Vec::from_iter(rows), self.later_runs());
        let is_same = |row: &&Row| {
            (row.cells.iter()).all(|it| matches!(it.verdict, Verdict::Same | Verdict::NotCompared))
        };
        let (same, different): (Vec<_>, Vec<_>) = rows.iter().copied().partition(is_same);
        let badge = sources(&rows).map(|it| element("span", "badge", &escape(&it)));
        let mut tables = match different[..] {
            [] => element("h3", "", &format!("No change{}", badge.unwrap_or_default())),
            _ => {
                element(
                    "h3",
                    "",
                    &format!("What differs{}", badge.unwrap_or_default()),
                ) + &self.table(&different)
            }
        };
        if !same.is_empty() {
            let summary = element(
                "summary",
                "",
                &format!("The same in all runs: {}", same.len()),
            );
            tables += &element("details", "", &(summary + &self.table(&same)));
        }
        let figures = if different.is_empty() {
            Vec::new()
        } else {
            self.figures(&rows)
        };
        let is_narrow = self.names.len() == 2 && figures.len() % 2 == 1;
        let cards = figures.iter().map(|svg| element("div", "card", svg));
        String::from_iter(cards)
            + &element("div", if is_narrow { "card" } else { "card wide" }, &tables)
    }

    fn table(&self, rows: &[&Row]) -> String {
        let is_tested = rows
            .iter()
            .any(|row| self.later_runs().any(|run| !verdict(row, run).1.is_empty()));
        let line = |tag,
                    names: [&str; 2],
                    figures: &dyn Fn(usize) -> [(String, &'static str); 3]| {
            let columns = |run| {
                if run == 0 {
                    1
                } else {
                    2 + usize::from(is_tested)
                }
            };
            let figures =
                (0..self.names.len()).flat_map(|run| figures(run).into_iter().take(columns(run)));
            let cells = names
                .map(|name| (name.into(), ""))
                .into_iter()
                .chain(figures);
            element(
                "tr",
                "",
                &String::from_iter(cells.map(|(text, class)| element(tag, class, &escape(&text)))),
            )
        };
        let header = line("th", [titles(rows[0].topic).1, "figure"], &|run| {
            [&self.names[run], "change", "significant"].map(|text| (text.into(), "number"))
        });
        let lines = rows.iter().take(MAX_ROWS).map(|row| {
            line("td", [subject(row), row.figure.describe().1], &|run| {
                let (change, sureness) = verdict(row, run);
                [
                    (value(row, run), "number"),
                    (change, tone(row, run)),
                    (sureness, "number note"),
                ]
            })
        });
        let more = match rows.len().saturating_sub(MAX_ROWS) {
            0 => String::new(),
            more => element(
                "p",
                "note",
                &format!("… and {more} more; --format json has them all."),
            ),
        };
        element("table", "", &(header + &String::from_iter(lines))) + &more
    }

    fn figures(&self, rows: &[&Row]) -> Vec<String> {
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

    fn bars(&self, title: &str, rows: &[&Row], wanted: &dyn Fn(&Row) -> bool) -> Option<String> {
        let rows = Vec::from_iter(rows.iter().copied().filter(|row| wanted(row)));
        let unit = rows.first()?.figure.describe().2;
        let has_any = rows
            .iter()
            .flat_map(|row| &row.cells)
            .any(|it| it.value > Some(0.0));
        let groups = self.groups(title, unit, &rows, |row, run| row.cells[run].value);
        has_any.then(|| groups.bars().inline_svg())
    }

    fn total_times(&self, rows: &[&Row]) -> Option<String> {
        let rows = medians(rows, Metric::Duration)?;
        let total = |row: &Row, run: usize| row.cells[run].samples.map(|it| it.total as f64);
        Some(
            self.groups("Total time", Unit::Of(Metric::Duration), &rows, total)
                .bars()
                .inline_svg(),
        )
    }

    fn violins(&self, rows: &[&Row], category: Category, metric: Metric) -> Option<String> {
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
                .violins()
                .inline_svg(),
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
fn tone(row: &Row, run: usize) -> &'static str {
    match row
        .change(run)
        .filter(|_| row.is_cost() && row.cells[run].verdict.is_change())
    {
        Some(change) if change > 0.0 => "number bad",
        Some(change) if change < 0.0 => "number good",
        _ => "number",
    }
}
