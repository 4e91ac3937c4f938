//! The options that `report`, `export` and `compare` share: which traces, and which part of them.

use std::fs::File;
use std::io::BufReader;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use uvmprof_analysis::Filter;
use uvmprof_analysis::memory::Source;
use uvmprof_trace::job::{self, Named};
use uvmprof_trace::{Epoch, Memory, PageSize, Trace, parse_span};

use crate::what_if::WhatIf;

#[derive(clap::Args)]
pub struct Filters {
    /// Count in pages of 4KiB, 64KiB or 2MiB
    #[arg(long, value_name = "SIZE", default_value = "4KiB")]
    page_size: PageSize,
    /// Only these epochs of each GPU: 3, 3-7, or 3- for all from 3
    #[arg(long, value_name = "RANGE", value_parser = parse_epochs)]
    epochs: Option<RangeInclusive<Epoch>>,
    /// Only epochs in which this kernel ran
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,
    /// Only work submitted in this NVTX range or phase; NAME#3 or NAME#3-7 picks instances
    #[arg(long, value_name = "NAME")]
    range: Option<String>,
    /// Only the allocations with this id, name or FILE:LINE
    #[arg(long, value_name = "WHICH")]
    allocation: Option<String>,
    /// Only this kind of memory
    #[arg(long, value_name = "KIND", value_parser = one_of(&Memory::ALL, Memory::name))]
    memory: Option<Memory>,
    /// Only the pages that probes saw, or only those inferred from library calls' arguments
    #[arg(long, value_parser = one_of(&[false, true], |it| if it { "arguments" } else { "probed" }), action = clap::ArgAction::Set)]
    evidence: Option<bool>,
    /// Only the migrations that the driver reported, or only those of our model of it
    #[arg(long, value_parser = one_of(&Source::ALL, Source::name))]
    source: Option<Source>,
    #[command(flatten)]
    what_if: WhatIf,
}

impl Filters {
    pub fn filter(&self) -> Result<Filter> {
        let scenario = self.what_if.scenario()?;
        ensure!(
            scenario.is_as_recorded() || self.source != Some(Source::Measured),
            "a what-if is modelled, so it cannot go with --source measured"
        );
        Ok(Filter {
            scenario,
            page_size: self.page_size,
            epochs: self.epochs.clone(),
            kernel: self.kernel.clone(),
            range: self.range.clone(),
            allocation: self.allocation.clone(),
            memory: self.memory,
            inferred: self.evidence,
            source: self.source,
        })
    }
}

pub fn read(path: &Path) -> Result<Trace> {
    let read = || Trace::read(BufReader::new(File::open(path)?));
    read().with_context(|| format!("cannot read {}", path.display()))
}

pub fn read_all(paths: &[PathBuf]) -> Result<Vec<Named>> {
    let named = |path: &PathBuf| Ok((path.display().to_string(), read(path)?));
    paths.iter().map(named).collect()
}

/// One trace for all of a job, named by a pattern such as `job.rank*.uvmprof`.
pub fn merge(traces: Vec<Named>) -> Result<Named> {
    let name = pattern(&Vec::from_iter(
        traces.iter().map(|(name, _)| name.as_str()),
    ));
    Ok((name, job::merge(traces)?))
}

/// A trace for each job.
pub fn read_runs(paths: &[PathBuf]) -> Result<Vec<Named>> {
    let runs = job::into_runs(read_all(paths)?);
    runs.into_iter().map(merge).collect()
}

fn pattern(names: &[&str]) -> String {
    let Some((first, others @ [_, ..])) = names.split_first() else {
        return names.concat();
    };
    let mut starts = (0..=first.len()).rev().filter_map(|end| first.get(..end));
    let start = starts.find(|start| others.iter().all(|it| it.starts_with(start)));
    let start = start.unwrap_or_default().trim_end_matches(char::is_numeric);
    let mut ends = (start.len()..=first.len()).filter_map(|at| first.get(at..));
    let end = ends.find(|end| others.iter().all(|it| it[start.len()..].ends_with(end)));
    format!(
        "{start}*{}",
        end.unwrap_or_default().trim_start_matches(char::is_numeric)
    )
}

/// Parses a value of a type that knows nothing of clap, by its name.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |given| {
        all.iter()
            .copied()
            .find(|value| name(*value) == given)
            .ok_or("unknown value")
    })
}

fn parse_epochs(text: &str) -> Result<RangeInclusive<Epoch>> {
    let span = parse_span(text).context("give an epoch (3) or a range (3-7, or 3-)")?;
    let range = Epoch(*span.start())..=Epoch(*span.end());
    ensure!(!range.is_empty(), "the range ends before it starts");
    Ok(range)
}
