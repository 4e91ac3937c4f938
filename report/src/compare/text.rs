//! The comparison for a terminal: only what differs.

use std::io::{self, Write};

use uvmprof_analysis::compare::{Figure, Row, Verdict};
use uvmprof_analysis::statistics::Metric;

use super::{ComparisonReport, LEGEND, ranked, sources, subject, titles, value, verdict};
use crate::document::{Chapter, MAX_ROWS, Section, printable};
use crate::words::listed;

const MAX_HEADING: usize = 14;

impl ComparisonReport<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let line = |text: &str| Section::default().sentence(text);
        let against = |run: usize| format!("{} against {}", self.names[run], self.names[0]);
        let mut sections = Vec::new();
        for run in self.later_runs() {
            if self.names.len() > 2 {
                sections.push(line(&format!("In detail: {}", against(run))));
            }
            let mut unchanged = Vec::new();
            for rows in self.topics().filter(|rows| {
                rows.iter()
                    .any(|it| it.cells[run].verdict != Verdict::NotCompared)
            }) {
                match self.topic_section(rows, run) {
                    Some(section) => sections.push(section),
                    None => unchanged.push(titles(rows[0].topic).0),
                }
            }
            if !unchanged.is_empty() {
                sections.push(line(&format!(
                    "Unchanged in {}: {}.",
                    self.names[run],
                    listed(&unchanged)
                )));
            }
        }
        let mut cells = self.comparison.rows.iter().flat_map(|row| &row.cells);
        if cells.any(|cell| cell.samples.is_some() && cell.verdict != Verdict::Same) {
            sections.push(line(LEGEND));
        }
        self.document(against, [Chapter::plain(sections)])
            .write_text(out)
    }

    fn topic_section(&self, rows: &[Row], run: usize) -> Option<Section> {
        let differs = |row: &&Row| match (row.cells[run].verdict, row.figure) {
            (Verdict::Same | Verdict::NotCompared, _) => false,
            (Verdict::Significant, _) => true,
            (_, Figure::Median(metric)) => metric == Metric::Duration,
            _ => true,
        };
        let rows = ranked(&Vec::from_iter(rows.iter().filter(differs)), run..run + 1);
        let (title, first_column) = titles(rows.first()?.topic);
        let is_tested = rows.iter().any(|row| !verdict(row, run).1.is_empty());
        let names = [0, run].map(|it| printable(&self.names[it]));
        let [before, after] = match names.iter().all(|it| it.chars().count() <= MAX_HEADING) {
            true => names.each_ref().map(String::as_str),
            false => ["baseline", "compared"],
        };
        let header = [
            first_column,
            "figure",
            before,
            after,
            "change",
            "significant",
        ];
        let header = &header[..5 + usize::from(is_tested)];
        let cells = rows.iter().take(MAX_ROWS).map(|row| {
            let (change, sureness) = verdict(row, run);
            let names = [subject(row), row.figure.describe().1].map(String::from);
            let figures = [value(row, 0), value(row, run), change, sureness];
            names
                .into_iter()
                .chain(figures)
                .take(header.len())
                .collect()
        });
        let section = Section::new(title)
            .table(header, 2, cells)
            .remainder(rows.len());
        Some(sources(&rows).into_iter().fold(section, Section::source))
    }
}
