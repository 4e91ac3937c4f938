//! Slowdowns: with CUPTI off, with it on, and with it off and every launch probed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};

use super::trial::{Gpus, Job, Trial};
use crate::{WORKLOADS, WorkloadOutput};

const ROUNDS: u32 = 20;
const SLOWDOWNS: &str = "slowdowns.json";

/// Of one workload of `testdata/suite/suite.cu`.
pub fn kernel(trial: &Trial, workload: &str) -> Result<String> {
    let rounds = trial.virtual_gpus.map_or(ROUNDS, |_| 1);
    let sizes = [trial.scale, rounds, trial.runs].map(|it| it.to_string().into());
    let job = Job {
        arguments: [workload.into()].into_iter().chain(sizes).collect(),
        gpus: Gpus::First,
        ..Job::example("suite")
    };
    let [plain, off, on, every] = time(trial, job)?;
    fs::write(
        trial.folder.join(SLOWDOWNS),
        serde_json::to_vec(&[off / plain, on / plain])?,
    )?;
    let milliseconds = plain * 1e3 / f64::from(rounds);
    Ok(format!(
        "{milliseconds:.3} ms a round; {:.2}x with CUPTI off, {:.2}x with it on, {:.2}x with every launch probed",
        off / plain,
        on / plain,
        every / plain
    ))
}

/// If every workload was timed.
pub fn means(evidence: &Path) -> Option<String> {
    let mut means = [1.0; 2];
    for workload in WORKLOADS {
        let file = fs::read(evidence.join(format!("speed-{workload}")).join(SLOWDOWNS)).ok()?;
        for (mean, slowdown) in means
            .iter_mut()
            .zip(serde_json::from_slice::<[f64; 2]>(&file).ok()?)
        {
            *mean *= slowdown.powf(1.0 / WORKLOADS.len() as f64);
        }
    }
    let [off, on] = means;
    Some(format!(
        "\nThe workloads' geometric mean is {off:.2}x with CUPTI off, and {on:.2}x with it on."
    ))
}

/// Of a kernel that does next to nothing.
pub fn launches(trial: &Trial) -> Result<String> {
    let lines = ["queued", "awaited"].map(|how| {
        let mut job = Job::case(trial, how);
        job.arguments.push(trial.runs.to_string().into());
        let [plain, off, on, every] = time(trial, job)?.map(|seconds| seconds * 1e6);
        Ok(format!(
            "{how}: {plain:.1} µs a launch; {off:.1} with CUPTI off, {on:.1} with it on, {every:.1} with every launch probed"
        ))
    });
    Ok(Result::<Vec<_>>::from_iter(lines)?.join("\n"))
}

/// The seconds without uvmprof, with CUPTI off, with it on, and with every launch probed.
fn time(trial: &Trial, job: Job) -> Result<[f64; 4]> {
    let plain = WorkloadOutput::parse(&trial.plain(&job)?.stdout)?;
    let recorded = |cupti, uses_twins| {
        let (finished, trace) = trial.record(&Job {
            cupti,
            uses_twins,
            is_logged: false,
            ..job.clone()
        })?;
        let probed = WorkloadOutput::parse(&finished.stdout)?;
        ensure!(
            probed.result == plain.result,
            "the result differs from that without probes"
        );
        let collected = trace.collections.iter().flat_map(|it| it.launches());
        ensure!(
            trace
                .launches
                .keys()
                .copied()
                .eq(BTreeSet::from_iter(collected))
                && trace.collections.iter().any(|it| !it.writes.is_empty()),
            "a launch was not recorded"
        );
        anyhow::Ok((probed.seconds, trace))
    };
    let (off, _) = recorded(false, true)?;
    trial.require_hardware("virtual GPUs say nothing of speed")?;
    let (every, _) = recorded(false, false)?;
    let ratio = off / plain.seconds;
    let so_far =
        |error: anyhow::Error| error.context(format!("{ratio:.2}x with CUPTI off; with it on"));
    let (on, trace) = recorded(true, true).map_err(so_far)?;
    if trace.timings.is_empty() {
        let why = crate::why_unmeasured(&trace).unwrap_or("no time arrived".into());
        return Err(so_far(anyhow::anyhow!(why)));
    }
    Ok([plain.seconds, off, on, every])
}
