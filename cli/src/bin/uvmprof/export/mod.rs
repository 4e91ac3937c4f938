pub mod format;
mod partitions;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::ValueEnum;
use uvmprof_analysis::{MAX_OTHER_LAUNCHES, View};
use uvmprof_report::figure::Figure;
use uvmprof_report::{Rows, Table, TableFormat, printable, write_libcachesim, write_perfetto};
use uvmprof_trace::GpuId;
use uvmprof_trace::job::{self, JobError, Named};

use self::format::Format;
use self::partitions::Partitions;
use crate::output::{self, extension};
use crate::query::{Filters, merge, one_of, read_all, read_runs};
use crate::report::parse_address;

/// Write a table, a figure, a timeline for Perfetto, or page touches for a cache simulator
///
/// Examples:
///
///     uvmprof export app.uvmprof --table accesses -o accesses.csv
///     uvmprof export app.uvmprof --table migrations --allocation grid --format markdown
///     uvmprof export app.*.uvmprof --table accesses -o accesses.parquet
///     uvmprof export app.uvmprof --figure map-sharing -o sharing.png
///     uvmprof export before.uvmprof after.uvmprof --figure kernel-violins -o kernels.svg
///     uvmprof export bfs.uvmprof fdtd.uvmprof kmeans.uvmprof --figure degrees -o degrees.pdf
///     uvmprof export app.uvmprof -o app.pftrace
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// The files that `uvmprof run` or `uvmprof import` wrote: one, or those of a job
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<PathBuf>,
    /// Which table
    #[arg(long, value_name = "NAME", value_parser = one_of(Table::ALL, Table::name))]
    table: Option<Table>,
    /// Which figure
    #[arg(long, value_name = "NAME", conflicts_with = "table", value_parser = one_of(Figure::ALL, Figure::name))]
    figure: Option<Figure>,
    /// The address for `--figure page`
    #[arg(long, value_name = "ADDRESS", value_parser = parse_address, required_if_eq("figure", "page"))]
    page: Option<u64>,
    /// Whose touches `--format libcachesim` gives, if there are several GPUs
    #[arg(long, value_name = "NUMBER")]
    gpu: Option<u32>,
    /// How to write it [default: by the extension of -o, else csv or svg]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Write to this file instead of stdout. Parquet of several traces goes to a folder
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    filters: Filters,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let mut seen = HashSet::new();
        for path in &self.traces {
            let is_new = seen.insert(path.canonicalize().unwrap_or(path.clone()));
            ensure!(is_new, "{} is given twice", path.display());
        }
        let format = self.format()?;
        ensure!(
            self.page.is_none() || self.figure.is_some_and(Figure::takes_page),
            "--page goes only with --figure page"
        );
        format.check_output(self.output.as_deref())?;
        ensure!(
            self.gpu.is_none() || format == Format::Libcachesim,
            "--gpu goes only with --format libcachesim"
        );
        match (self.table, self.figure) {
            _ if format == Format::Libcachesim => self.write_touches(),
            (Some(table), _) => self.write_table(table, format),
            (_, Some(figure)) => self.write_figure(figure, format),
            _ => self.with_views(&self.read(true)?, |views| {
                self.warn_of_gaps(views);
                let views = Vec::from_iter(views.iter().map(|(name, view)| (&**name, view)));
                output::write(self.output(), |out| write_perfetto(&views, out))
            }),
        }
    }

    fn format(&self) -> Result<Format> {
        let choose = |possible| extension::choose(possible, self.format, self.output());
        match (self.table, self.figure) {
            (Some(_), _) if self.names_folder() => choose(&[Format::Parquet]),
            (Some(_), _) => choose(&Format::OF_TABLES),
            (_, Some(_)) => choose(&Format::OF_FIGURES),
            _ if let Some(whole @ (Format::Perfetto | Format::Libcachesim)) = self.format => {
                extension::choose(&[whole], self.format, self.output())
            }
            _ => match choose(Format::value_variants()) {
                Ok(Format::Perfetto) => Ok(Format::Perfetto),
                _ => bail!(
                    "say what to export: --table NAME, --figure NAME or --format perfetto or libcachesim"
                ),
            },
        }
    }

    fn write_touches(&self) -> Result<()> {
        ensure!(
            self.table.is_none() && self.figure.is_none(),
            "--format libcachesim goes with no table or figure"
        );
        self.with_views(&[merge(read_all(&self.traces)?)?], |views| {
            let (view, gpus) = (
                &views[0].1,
                Vec::from_iter(views[0].1.trace.gpus.keys().map(|it| it.0)),
            );
            let gpu = self
                .gpu
                .or(gpus.first().copied().filter(|_| gpus.len() == 1))
                .filter(|it| gpus.contains(it));
            let gpu = gpu.with_context(|| {
                format!("a cache is one GPU's; give --gpu with one of {gpus:?}")
            })?;
            ensure!(
                !view.collections.is_empty(),
                "no kernel's accesses were recorded"
            );
            self.warn_of_gaps(views);
            output::write(self.output(), |out| {
                write_libcachesim(view, GpuId(gpu), out)
            })
        })
    }

    fn write_figure(&self, figure: Figure, format: Format) -> Result<()> {
        ensure!(
            Format::OF_FIGURES.contains(&format),
            "a figure's formats are svg, png and pdf"
        );
        let runs = match figure.compares() {
            true => read_runs(&self.traces)?,
            false => self.read(true)?,
        };
        self.with_views(&runs, |views| {
            let runs = Vec::from_iter(
                views
                    .iter()
                    .map(|(name, view)| (name.strip_suffix(".uvmprof").unwrap_or(name), view)),
            );
            let chart = figure.chart(&runs).transpose()?;
            let drawing = chart
                .as_ref()
                .map_or_else(|| figure.draw(&runs, self.page), |it| Ok(it.drawing()))?;
            self.warn_of_gaps(views);
            output::write(self.output(), |out| format.write_figure(&drawing, out))?;
            let is_own_file = |path: &&Path| path.symlink_metadata().is_ok_and(|it| it.is_file());
            if let Some((chart, path)) = chart.zip(self.output().filter(is_own_file)) {
                let beside = path.with_extension("data.csv");
                output::write(Some(&beside), |out| {
                    chart.rows().write(TableFormat::Csv, out)
                })?;
                eprintln!(
                    "uvmprof: the figure's data is in {}",
                    printable(&beside.to_string_lossy())
                );
            }
            Ok(())
        })
    }

    fn write_table(&self, table: Table, format: Format) -> Result<()> {
        let format = (format.of_table())
            .context("a table's formats are csv, json, markdown, latex and parquet")?;
        // Its rows are sums, which would no longer say which process they are from.
        let is_merged = table != Table::Statistics;
        if format == TableFormat::Parquet && (self.traces.len() > 1 || self.names_folder()) {
            return self.write_partitions(table, is_merged);
        }
        self.with_views(&self.read(is_merged)?, |views| {
            (views.iter()).for_each(|(name, view)| self.warn_of_table(table, name, view));
            let rows = match views {
                [(_, view)] => table.rows(view),
                _ => Rows::joined(
                    (views.iter()).map(|(name, it)| (table.rows(it), &**name, &it.trace.process)),
                ),
            };
            output::write(self.output(), |out| rows.write(format, out))
        })
    }

    fn write_partitions(&self, table: Table, is_merged: bool) -> Result<()> {
        let folder = (self.output.as_ref())
            .context("several traces give a folder of Parquet files; name it with -o")?;
        let mut partitions = Partitions::new(folder)?;
        self.with_views(&self.read(is_merged)?, |views| {
            for (name, view) in views {
                self.warn_of_table(table, name, view);
                let Some(job) = &view.trace.job else {
                    let process = &view.trace.process;
                    partitions.add(table.rows(view).partition(name, process), process.rank)?;
                    continue;
                };
                for it in &job.members {
                    partitions.add(table.rows(view).partition_of_job(&it.path), it.process.rank)?;
                }
            }
            partitions.finish()
        })
    }

    /// One trace for a job. Separate runs of a single process each stay apart.
    fn read(&self, is_merged: bool) -> Result<Vec<Named>> {
        let traces = read_all(&self.traces)?;
        let has_ranks = traces.iter().any(|(_, trace)| trace.process.rank.is_some());
        match job::check(&traces) {
            Ok(()) if is_merged => return Ok(vec![merge(traces)?]),
            Ok(()) => {}
            Err(JobError::DifferentJobs(..)) if !has_ranks => {}
            Err(JobError::TooManyGpus(gpus)) => eprintln!(
                "warning: the job's {gpus} GPUs are too many to number together, so each process keeps its own numbers"
            ),
            Err(error) => return Err(error.into()),
        }
        if let Some(missing) = job::missing_ranks(traces.iter().map(|(_, it)| &it.process)) {
            eprintln!("warning: {missing}");
        }
        Ok(traces)
    }

    fn with_views(
        &self,
        traces: &[Named],
        write: impl FnOnce(&[(String, View<'_>)]) -> Result<()>,
    ) -> Result<()> {
        let filter = self.filters.filter()?;
        let views = traces
            .iter()
            .map(|(name, trace)| match View::new(trace, filter.clone()) {
                Ok(view) => Ok((name.clone(), view)),
                Err(error) if traces.len() > 1 => Err(error).context(name.clone()),
                Err(error) => Err(error.into()),
            });
        write(&views.collect::<Result<Vec<_>>>()?)
    }

    fn warn_of_table(&self, table: Table, name: &str, view: &View<'_>) {
        let mut lines = table.warnings(view);
        let crowded = || {
            view.collections
                .iter()
                .filter(|it| view.is_crowded(it))
                .count()
        };
        if let Some(epochs @ 1..) = (table == Table::Launches).then(crowded) {
            lines.push(format!(
                "in {epochs} of the epochs, over {MAX_OTHER_LAUNCHES} other launches were running; those are listed only in --table overlaps"
            ));
        }
        self.warn(name, lines);
    }

    fn warn_of_gaps(&self, views: &[(String, View<'_>)]) {
        (views.iter()).for_each(|(name, view)| self.warn(name, Table::Launches.warnings(view)));
    }

    fn warn(&self, trace: &str, lines: Vec<String>) {
        let prefix = (self.traces.len() > 1).then(|| format!("{trace}: "));
        for line in lines {
            let line = prefix.clone().unwrap_or_default() + &line;
            eprintln!("warning: {}", printable(&line));
        }
    }

    fn names_folder(&self) -> bool {
        let is_folder = |path: &PathBuf| path.is_dir() || path.to_string_lossy().ends_with('/');
        self.output.as_ref().is_some_and(is_folder)
    }

    fn output(&self) -> Option<&Path> {
        self.output.as_deref()
    }
}
