use std::io;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use uvmprof_analysis::View;
use uvmprof_analysis::compare::{Comparison, common_source};
use uvmprof_report::{ComparisonReport, TableFormat, printable};

use crate::output::{self, extension};
use crate::query::{Filters, read_runs};

/// 1 is an error, and 2 a wrong argument.
const OVER_THRESHOLD: u8 = 3;

/// Show how runs differ from the first: in kernels, transfers, ranges, sharing and migrations
///
/// Examples:
///
///     uvmprof compare before.uvmprof after.uvmprof
///     uvmprof compare a.uvmprof b.uvmprof c.uvmprof -o runs.html
///     uvmprof compare before.rank*.uvmprof after.rank*.uvmprof
///     uvmprof compare main.uvmprof branch.uvmprof --range solve --threshold 5
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// The trace that the others are compared with
    baseline: PathBuf,
    /// One or more other traces. Those of one job count as one run
    #[arg(required = true, value_name = "TRACE")]
    others: Vec<PathBuf>,
    /// The last three give only the table of figures [default: by the extension of -o, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Exit with status 3 if a cost rose by more than this
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent, allow_negative_numbers = true)]
    threshold: Option<f64>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
    Html,
    Csv,
    Markdown,
    Latex,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let output = self.output.as_deref();
        let format = extension::choose(Format::value_variants(), self.format, output)?;
        let paths = [vec![self.baseline], self.others].concat();
        let (paths, traces): (Vec<_>, Vec<_>) = read_runs(&paths)?.into_iter().unzip();
        let mut filter = self.filters.filter()?;
        filter.source = filter.source.or_else(|| common_source(&traces));
        let views = traces.iter().zip(&paths).map(|(trace, path)| {
            View::new(trace, filter.clone())
                .map(View::keeping_model)
                .with_context(|| format!("in {path}"))
        });
        let views = Result::<Vec<_>>::from_iter(views)?;
        let (comparison, names) = (Comparison::of(&views), names(&paths));
        let report = ComparisonReport::new(&comparison, &names, self.threshold);

        let table = |format, out: &mut dyn io::Write| {
            report
                .coverage()
                .iter()
                .for_each(|line| eprintln!("warning: {}", printable(line)));
            report.rows().write(format, out)
        };
        let written = output::write(output, |out| match format {
            Format::Text => report.write_text(out),
            Format::Json => report.write_json(out),
            Format::Html => report.write_html(out),
            Format::Csv => table(TableFormat::Csv, out),
            Format::Markdown => table(TableFormat::Markdown, out),
            Format::Latex => table(TableFormat::Latex, out),
        });
        // A reader that stops early must not turn a failure into a pass.
        written.or_else(|error| match error.downcast_ref::<io::Error>() {
            Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            _ => Err(error),
        })?;
        status(&report)
    }
}

fn status(report: &ComparisonReport<'_>) -> Result<ExitCode> {
    for line in report.untested_rises() {
        eprintln!("warning: {}", printable(&line));
    }
    let (regressions, doubts) = (report.regressions(), report.doubts());
    for line in &regressions {
        eprintln!("uvmprof: over the threshold: {}", printable(line));
    }
    if !regressions.is_empty() {
        return Ok(ExitCode::from(OVER_THRESHOLD));
    }
    let doubts = printable(&doubts.join("; "));
    ensure!(
        doubts.is_empty(),
        "the threshold cannot be judged: {doubts}; record the runs alike"
    );
    Ok(ExitCode::SUCCESS)
}

/// The shortest that tell the traces apart.
fn names(paths: &[String]) -> Vec<String> {
    let stem = |path: &String| path.strip_suffix(".uvmprof").unwrap_or(path).to_owned();
    let stems = Vec::from_iter(paths.iter().map(stem));
    let tails = |parts: usize| {
        Vec::from_iter(
            stems
                .iter()
                .map(|stem| match stem.rmatch_indices('/').nth(parts) {
                    Some((slash, _)) => stem[slash + 1..].to_owned(),
                    None => stem.clone(),
                }),
        )
    };
    let are_distinct =
        |names: &Vec<String>| (1..names.len()).all(|at| !names[..at].contains(&names[at]));
    let deepest = stems.iter().map(|stem| stem.matches('/').count()).max();
    let numbered = || {
        (tails(0)
            .iter()
            .zip(1..)
            .map(|(name, number)| format!("{name} #{number}")))
        .collect()
    };
    (0..=deepest.unwrap_or(0))
        .map(tails)
        .find(are_distinct)
        .unwrap_or_else(numbered)
}

fn parse_percent(text: &str) -> Result<f64> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse::<f64>().ok();
    (percent.filter(|it| it.is_finite() && *it >= 0.0))
        .context("give a percentage of 0 or more, such as 5 or 2.5")
}
