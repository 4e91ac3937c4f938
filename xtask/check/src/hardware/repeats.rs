//! Launches that twins run, against the same launches with probes.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use uvmprof_trace::{LaunchId, PageSet, Trace, Work};

use super::trial::{Gpus, Job, Trial};

/// Of a case of `testdata/harness/repeats.cu`. With `cupti`, twins must be timed as their kernels.
pub fn match_probed(trial: &Trial, case: &str, cupti: bool) -> Result<String> {
    if cupti {
        trial.require_hardware("virtual GPUs have nothing to measure")?;
    }
    let job = Job {
        arguments: vec![case.into()],
        gpus: Gpus::First,
        cupti,
        ..Job::example("repeats")
    };
    let (plain, (_, probed)) = (trial.plain(&job)?, trial.record(&job)?);
    let (finished, trace) = trial.record(&Job {
        uses_twins: true,
        ..job
    })?;
    ensure!(
        finished.stdout == plain.stdout,
        "the result differs from that without probes"
    );
    ensure!(trace.gaps.is_empty(), "{}", trace.gaps.join("\n"));
    let repeats = Vec::from_iter(trace.launches.values().filter(|it| it.repeats.is_some()));
    ensure!(!repeats.is_empty(), "no twin ran");
    ensure!(
        offsets(&trace) == offsets(&probed),
        "the pages differ from those of probed launches"
    );
    for launch in repeats.iter().filter(|_| cupti) {
        let is_its = |work| {
            matches!(work, Work::Kernel { symbol, launch: Some(id) }
                if id == launch.id && trace.name(symbol) == trace.kernels[&launch.kernels[0]].symbol)
        };
        ensure!(
            trace.timings.iter().any(|it| is_its(it.work)),
            "launch {} has no time",
            launch.id
        );
    }
    Ok(format!(
        "{} of {} launches repeated",
        repeats.len(),
        trace.launches.len()
    ))
}

/// For each launch in order, the pages that it read and wrote, as offsets into each allocation.
fn offsets(trace: &Trace) -> Vec<[Vec<(usize, u64, u64)>; 2]> {
    let relative = |pages: &PageSet| {
        let each = trace
            .allocations
            .values()
            .enumerate()
            .flat_map(|(index, it)| {
                let span = uvmprof_trace::PageSize::KiB4.pages_of(it.address, it.bytes);
                let (first, within) = (span.start().0, pages.within(span));
                Vec::from_iter(
                    within
                        .runs()
                        .map(|run| (index, run.start().0 - first, run.end().0 - first)),
                )
            });
        each.collect()
    };
    let epochs = trace
        .collections
        .iter()
        .map(|it| (it.launch, [&it.reads, &it.writes].map(relative)));
    BTreeMap::<LaunchId, _>::from_iter(epochs)
        .into_values()
        .collect()
}
