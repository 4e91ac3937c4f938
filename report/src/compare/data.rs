//! The comparison for scripts. Keys and columns may be added; none may change or go.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Value;
use uvmprof_analysis::compare::Verdict;

use super::ComparisonReport;
use crate::json::{self, VERSION};
use crate::tables::{Rows, rows};

#[derive(Serialize)]
struct JsonComparison<'c> {
    version: u32,
    page_bytes: u64,
    runs: Vec<JsonRun<'c>>,
    coverage: Vec<String>,
    threshold: Option<JsonThreshold>,
    /// The rows of the table, which declares their keys and types.
    differences: Value,
}

#[derive(Serialize)]
struct JsonRun<'c> {
    run: &'c str,
    command: &'c [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    processes: Option<Vec<json::Process>>,
    r#virtual: bool,
    imported_from: Option<&'c str>,
    summary: Option<Vec<String>>,
}

#[derive(Serialize)]
struct JsonThreshold {
    percent: f64,
    exceeded: bool,
    doubts: Vec<String>,
}

impl ComparisonReport<'_> {
    /// Each figure of each later run, beside the baseline's.
    pub fn rows(&self) -> Rows<'_> {
        let (comparison, names, threshold) = (self.comparison, self.names, self.threshold);
        let is_virtual = |run: usize| comparison.runs[run].view.trace.process.virtual_gpus;
        let pairs = self.pairs().filter(|(run, row)| {
            let cell = row.cells[*run];
            cell.verdict != Verdict::NotCompared && cell.value.or(row.cells[0].value).is_some()
        });
        rows!(for (run, row) in pairs => {
            "run": names[run],
            "topic": row.topic.name(),
            "name": row.name,
            "figure": row.figure.describe().0,
            "baseline": row.cells[0].value,
            "value": row.cells[run].value,
            "change_percent": row.change(run).filter(|it| it.is_finite()),
            "verdict": row.cells[run].verdict.name(),
            "p_value": row.cells[run].p_value,
            "baseline_samples": row.cells[0].samples.map(|it| it.count),
            "samples": row.cells[run].samples.map(|it| it.count),
            "over_threshold": threshold.map(|it| row.regresses(run, it)),
            "source": row.basis.describe().0,
            "virtual": is_virtual(0) || is_virtual(run),
        })
    }

    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        let runs = self.comparison.runs.iter().enumerate().map(|(index, run)| {
            let trace = run.view.trace;
            JsonRun {
                run: &self.names[index],
                command: &trace.process.command,
                processes: json::Process::all(trace),
                r#virtual: trace.process.virtual_gpus,
                imported_from: trace.imported_from.as_deref(),
                summary: (index > 0).then(|| self.story(index)),
            }
        });
        let threshold = self.threshold.map(|percent| JsonThreshold {
            percent,
            exceeded: !self.regressions().is_empty(),
            doubts: self.doubts(),
        });
        let comparison = JsonComparison {
            version: VERSION,
            page_bytes: self.comparison.runs[0].view.filter.page_size.bytes(),
            runs: runs.collect(),
            coverage: self.coverage(),
            threshold,
            differences: self.rows().into_json(),
        };
        json::write(&comparison, out)
    }
}
