//! The checks of measured events.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use uvmprof_trace::{Agent, EventKind, GpuId, Timing, Trace, Work};

use super::trial::{Gpus, Job, Trial, skip};
use crate::{check_sweep, model_error_table};

const NOT_MEASURED: &str = "virtual GPUs have nothing to measure";
const CUPTI: &str = "lib/12/libcupti.so.12";
/// How far CUPTI's times may lie from ours.
const SLACK_NS: u64 = 1_000_000;

/// Judges a recording of the case `timed`.
pub(super) fn timed(
    trial: &Trial,
    program: &str,
    judge: fn(&Trace) -> Result<()>,
) -> Result<String> {
    trial.require_hardware(NOT_MEASURED)?;
    let job = Job {
        program: program.into(),
        cupti: true,
        ..Job::case(trial, "timed")
    };
    let trace = trial.record(&job)?.1;
    if let Some(Err(why)) = trace.recordings.get(&EventKind::Times) {
        bail!("{why}");
    }
    judge(&trace)?;
    Ok(format!("{} times", trace.timings.len()))
}

/// The program's, as it queued them, each with its place in a round.
fn programs_work(trace: &Trace) -> Vec<(usize, Timing)> {
    let place = |timing: &Timing| match timing.work {
        Work::Memset { bytes: 1000 } => Some(0),
        Work::Kernel { symbol, .. } if trace.name(symbol).contains("copy_every") => Some(1),
        Work::Kernel { symbol, .. } if trace.name(symbol).contains("meet") => Some(2),
        Work::Copy {
            from: Agent::Gpu(GpuId(0)),
            to: Agent::Cpu,
            bytes: 200,
        } => Some(3),
        _ => None,
    };
    let mut work = Vec::from_iter(
        trace
            .timings
            .iter()
            .filter_map(|it| Some((place(&it)?, it))),
    );
    work.sort_by_key(|it| it.1.start);
    work
}

fn places(trace: &Trace) -> Vec<usize> {
    programs_work(trace).iter().map(|it| it.0).collect()
}

/// Each kind is read with its size, its name and a time on the trace's clock.
pub fn check_records(trace: &Trace) -> Result<()> {
    let places = places(trace);
    ensure!(
        places.starts_with(&[0, 1, 2, 3]),
        "a memset, two kernels and a copy were read as {:?}",
        trace.timings
    );
    let first = trace
        .launches
        .values()
        .next()
        .context("no launch was recorded")?
        .submitted;
    let during = first.0.saturating_sub(SLACK_NS)..trace.end.context("the trace has no end")?.0;
    for (_, kernel) in programs_work(trace).iter().filter(|it| it.0 == 1) {
        ensure!(
            during.contains(&kernel.start.0)
                && during.contains(&kernel.end.0)
                && kernel.start < kernel.end,
            "{kernel:?} is not within {during:?}"
        );
    }
    Ok(())
}

/// The last records before a reset, and before the exit, arrive.
pub fn check_flushes(trace: &Trace) -> Result<()> {
    let places = places(trace);
    ensure!(
        places == [0, 1, 2, 3, 0, 1, 2, 3],
        "of two rounds of four, these arrived: {places:?}"
    );
    ensure!(trace.gaps.is_empty(), "{}", trace.gaps.join("\n"));
    Ok(())
}

pub fn check_launches(trace: &Trace) -> Result<()> {
    let work = programs_work(trace);
    let matched = Vec::from_iter(work.iter().filter_map(|(_, timing)| match timing.work {
        Work::Kernel { launch, .. } => Some((launch, timing.call)),
        _ => None,
    }));
    let launches = Vec::from_iter(trace.launches.values().map(|it| (Some(it.id), it.call)));
    ensure!(
        matched == launches && matched.len() == 4,
        "the kernels' launches and calls are {matched:?}, not {launches:?}"
    );
    Ok(())
}

pub fn check_own_work(trace: &Trace) -> Result<()> {
    let work = programs_work(trace);
    ensure!(!work.is_empty(), "none of the program's work was timed");
    let is_ours = |timing: &Timing| !work.iter().any(|it| it.1 == *timing);
    let ours = Vec::from_iter(trace.timings.iter().filter(is_ours));
    ensure!(ours.is_empty(), "these are not the program's: {ours:?}");
    Ok(())
}

fn sweep(trial: &Trial, gpus: Gpus, options: &'static [&'static str]) -> Result<Trace> {
    let job = Job {
        arguments: Vec::new(),
        options,
        gpus,
        cupti: true,
        ..Job::example("sweep")
    };
    let trace = trial.record(&job)?.1;
    let probes = options.is_empty();
    ensure!(
        trace.has(EventKind::KernelAccesses) == probes,
        "the probes were not as asked"
    );
    ensure!(
        !probes || !trace.host_epochs.is_empty(),
        "the CPU's accesses are missing"
    );
    trial.require_hardware(NOT_MEASURED)?;
    check_sweep(&trace)?;
    Ok(trace)
}

pub(super) fn migrations(trial: &Trial) -> Result<String> {
    migrations_on(trial, Gpus::First)
}

/// The last GPU alone is ordinal 0, which shows whether CUPTI numbers GPUs as the process does.
pub(super) fn migrations_of_several(trial: &Trial, gpus: Gpus) -> Result<String> {
    match trial.gpus()?.len() {
        0 | 1 => skip("it needs two GPUs"),
        _ => migrations_on(trial, gpus),
    }
}

fn migrations_on(trial: &Trial, gpus: Gpus) -> Result<String> {
    trial.require_hardware(NOT_MEASURED)?;
    let trace = sweep(trial, gpus, &["--no-probes"])?;
    Ok(format!(
        "{} migrations, {} faults",
        trace.migrations.len(),
        trace.faults.len()
    ))
}

/// The size of the model's error fails nothing.
pub(super) fn model(trial: &Trial) -> Result<String> {
    sweep(trial, Gpus::First, &[])?;
    let mut report = trial.uvmprof("report", &Job::example(""))?;
    report.arg("--format=json").arg(trial.last_trace_file());
    model_error_table(&trial.success(trial.run(&mut report)?)?.stdout)
}

pub(super) fn refusal(trial: &Trial) -> Result<String> {
    trial.require_hardware(NOT_MEASURED)?;
    let mut job = Job::case(trial, "take-cupti-twice");
    job.arguments.push(trial.kit.join(CUPTI).into());
    trial.plain(&job).map(|_| String::new())
}

/// The program takes CUPTI after its first kernel.
pub(super) fn seat(trial: &Trial, has_own_copy: bool) -> Result<String> {
    trial.require_hardware(NOT_MEASURED)?;
    let mut library = trial.kit.join(CUPTI);
    if has_own_copy {
        let copy = trial.work.join("own-cupti.so");
        fs::copy(library, &copy)?;
        library = copy;
    }
    let mut job = Job {
        cupti: true,
        ..Job::case(trial, "take-cupti")
    };
    job.arguments.push(library.into());
    let (pages, _, trace) = trial.exact(&job)?;
    ensure!(
        !trace.timings.is_empty(),
        "uvmprof did not have CUPTI before the program"
    );
    ensure!(
        !trace.has(EventKind::Times),
        "the trace does not say that measuring stopped"
    );
    Ok(format!("{pages} page accesses"))
}
