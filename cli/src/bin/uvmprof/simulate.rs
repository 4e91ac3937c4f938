use std::path::PathBuf;

use anyhow::Result;
use clap::ValueEnum;
use uvmprof_analysis::memory::Policy;
use uvmprof_analysis::{Filter, View};
use uvmprof_report::{Simulation, Table, printable};

use crate::export::format::Format as Exported;
use crate::output::{self, extension};
use crate::query::{merge, read_all};
use crate::what_if::WhatIf;

/// Replay a trace under other policies, memory sizes and driver settings
///
/// Each option takes a list, and each combination gives a row. Without --policy, or an option that
/// replaces a part of one, all policies are tried.
///
/// Examples:
///
///     uvmprof simulate app.uvmprof
///     uvmprof simulate app.uvmprof --policy as-recorded,belady --gpu-memory 8GiB,16GiB,32GiB -o sweep.svg
///     uvmprof simulate app.uvmprof --policy on-touch --set prefetch_threshold=25,51,75 --format csv
///     uvmprof simulate app.uvmprof --eviction driver,lru --prefetch tree,none --topology nvlink
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// The files that `uvmprof run` wrote: one, or those of a job
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Give the costs of only the allocations with this id, name or FILE:LINE
    #[arg(long, value_name = "WHICH")]
    allocation: Option<String>,
    /// A table or a figure [default: by the extension of -o, else text]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    what_if: WhatIf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Csv,
    Json,
    Markdown,
    Latex,
    Parquet,
    Svg,
    Png,
    Pdf,
}

impl Format {
    /// `None` for text, which `export` does not write.
    const fn exported(self) -> Option<Exported> {
        Some(match self {
            Self::Text => return None,
            Self::Csv => Exported::Csv,
            Self::Json => Exported::Json,
            Self::Markdown => Exported::Markdown,
            Self::Latex => Exported::Latex,
            Self::Parquet => Exported::Parquet,
            Self::Svg => Exported::Svg,
            Self::Png => Exported::Png,
            Self::Pdf => Exported::Pdf,
        })
    }
}

impl Options {
    pub fn run(mut self) -> Result<()> {
        let output = self.output.as_deref();
        let format = extension::choose(Format::value_variants(), self.format, output)?.exported();
        format.map_or(Ok(()), |it| it.check_output(output))?;
        if self.what_if.policy.is_empty() {
            let count = if self.what_if.changes_a_part() {
                1
            } else {
                Policy::NAMED.len()
            };
            self.what_if
                .policy
                .extend(Policy::NAMED.iter().take(count).map(|it| it.name));
        }
        let (scenarios, (_, trace)) = (self.what_if.scenarios()?, merge(read_all(&self.traces)?)?);
        let view = View::new(
            &trace,
            Filter {
                allocation: self.allocation,
                ..Filter::default()
            },
        )?;
        let simulation = Simulation::of(&view, scenarios)?;
        Table::Launches
            .warnings(&view)
            .iter()
            .for_each(|line| eprintln!("warning: {}", printable(line)));
        output::write(output, |out| match format {
            None => simulation.write_text(out),
            Some(format) => match format.of_table() {
                Some(table) => simulation.rows().write(table, out),
                None => format.write_figure(&simulation.figure(), out),
            },
        })
    }
}
