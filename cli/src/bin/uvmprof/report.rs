use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use uvmprof_analysis::View;
use uvmprof_analysis::memory::Story;
use uvmprof_report::{Contents, Report, Topic};

use crate::output::{self, extension};
use crate::query::{Filters, merge, one_of, read_all};

/// Say what is wrong, how GPUs share pages, how pages migrate, and what was not seen
///
/// Examples:
///
///     uvmprof report app.uvmprof
///     uvmprof report app.uvmprof --section advice
///     uvmprof report app.uvmprof --all --kernel jacobi_kernel --page-size 64KiB
///     uvmprof report app.uvmprof --range 'solve#3'
///     uvmprof report app.uvmprof --epochs 10-19 --format json
///     uvmprof report job.rank*.uvmprof
///     uvmprof report app.uvmprof -o app.html
///     uvmprof report app.uvmprof --page 0x7f3a00201000
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// The files that `uvmprof run` or `uvmprof import` wrote: one, or those of a job
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// For people or for scripts [default: by the extension of -o, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Show these sections in place of the summary
    #[arg(long, value_name = "NAME", value_delimiter = ',', conflicts_with_all = ["all", "page"], value_parser = one_of(Topic::ALL, Topic::name))]
    section: Vec<Topic>,
    /// Show every section, as all formats but text do by default
    #[arg(long, conflicts_with = "page")]
    all: bool,
    /// Instead, tell all that happened to the page at this address
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address)]
    page: Option<u64>,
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
    /// One page with a timeline and page maps, which works offline
    Html,
    Markdown,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let output = self.output.as_deref();
        let format = extension::choose(Format::value_variants(), self.format, output)?;
        ensure!(
            !matches!((format, self.page), (Format::Html, Some(_))),
            "--page is for text, Markdown and JSON; in the HTML report, click the page"
        );
        let contents = match format {
            _ if !self.section.is_empty() => Contents::Topics(self.section),
            Format::Text if !self.all => Contents::Summary,
            _ => Contents::All,
        };
        ensure!(
            !matches!(
                (format, &contents),
                (Format::Json | Format::Html, Contents::Topics(_))
            ),
            "--section is for text and Markdown; JSON and HTML always have every section"
        );
        let filter = self.filters.filter()?;
        let (name, trace) = merge(read_all(&self.traces)?)?;
        let view = View::new(&trace, filter)?.keeping_model();
        if let Some(damage) = trace.damage {
            eprintln!("warning: the trace is incomplete: {damage}");
        }
        if let Some(missing) = trace.missing_ranks() {
            eprintln!("warning: {missing}");
        }
        let story = self.page.map(|page| Story::of(&view, page)).transpose()?;
        let report = Report::new(&view, &name);
        output::write(output, |out| match (format, story) {
            (Format::Text, None) => report.write_text(&contents, out),
            (Format::Json, None) => report.write_json(out),
            (Format::Html, _) => report.write_html(out),
            (Format::Markdown, None) => report.write_markdown(&contents, out),
            (Format::Text, Some(story)) => report.write_story_text(&story, out),
            (Format::Markdown, Some(story)) => report.write_story_markdown(&story, out),
            (Format::Json, Some(story)) => report.write_story_json(&story, out),
        })
    }
}

pub fn parse_address(text: &str) -> Result<u64> {
    let digits = text.strip_prefix("0x").or(text.strip_prefix("0X"));
    let address = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
    address.context("give an address in hex, as the tables do: 0x7f3a00201000")
}
