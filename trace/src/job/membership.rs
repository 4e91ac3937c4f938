//! Which traces are of one job.

use std::collections::HashSet;

use super::{Named, clocks, numbering};
use crate::{MAX_GPUS, MemoryId, Trace};

/// Ranks that do not wait for each other need not overlap, and hosts' clocks differ.
const MAX_GAP_BETWEEN_RANKS_NS: u64 = 10_000_000_000;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum JobError {
    #[error("{0} and {1} are the same trace; give each once")]
    Twice(String, String),
    #[error("{0} and {1} are from different jobs: {2}; give the traces of one job")]
    DifferentJobs(String, String, &'static str),
    #[error("the job has {0} GPUs, and at most {MAX_GPUS} are shown together; give fewer ranks")]
    TooManyGpus(usize),
    #[error("the job has {0} processes, and at most 65536 are shown together; give fewer")]
    TooManyProcesses(usize),
    #[error("the traces contradict each other ({0}); record them again")]
    Inconsistent(String),
}

/// Whether [`super::merge`] takes these traces.
pub fn check(traces: &[Named]) -> Result<(), JobError> {
    if traces.len() > 1 << 16 {
        return Err(JobError::TooManyProcesses(traces.len()));
    }
    let pairs = || {
        (traces.iter().enumerate())
            .flat_map(|(at, one)| traces[at + 1..].iter().map(move |other| (one, other)))
    };
    if let Some((one, other)) = pairs().find(|(one, other)| is_same(&one.1, &other.1)) {
        return Err(JobError::Twice(one.0.clone(), other.0.clone()));
    }
    let differ = |one: &Named, other: &Named, why| {
        Err(JobError::DifferentJobs(one.0.clone(), other.0.clone(), why))
    };
    for (one, other) in pairs() {
        if let Some(why) = conflict(&one.1, &other.1) {
            return differ(one, other, why);
        }
    }
    // Each must be tied to the first, directly or through others.
    let mut rest = Vec::from_iter(traces.iter().skip(1));
    let mut reached = Vec::from_iter(traces.first());
    while let Some(one) = reached.pop() {
        reached.extend(rest.extract_if(.., |other| are_tied(&one.1, &other.1)));
    }
    if let Some(stranger) = rest.first() {
        let why = match (&traces[0].1.process.job, &stranger.1.process.job) {
            (None, None) => "they did not run at the same time",
            _ => "they were started separately, and share no memory",
        };
        return differ(&traces[0], stranger, why);
    }
    match numbering::distinct_gpus(traces.iter().map(|it| &it.1)) {
        gpus if gpus > MAX_GPUS as usize => Err(JobError::TooManyGpus(gpus)),
        _ => Ok(()),
    }
}

/// Sorts traces into the runs to compare: a run for each job, in the order given. If all are of one
/// job, its processes are compared with each other.
pub fn into_runs(traces: Vec<Named>) -> Vec<Vec<Named>> {
    let mut runs: Vec<Vec<Named>> = Vec::new();
    for new in traces {
        let process = &new.1.process;
        // Two lone programs may well run at the same time.
        let is_in_job = process.rank.is_some() || process.job.is_some();
        let fits = |run: &&mut Vec<Named>| {
            let clashes =
                |old: &Named| is_same(&old.1, &new.1) || conflict(&old.1, &new.1).is_some();
            is_in_job && !run.iter().any(clashes) && run.iter().any(|old| are_tied(&old.1, &new.1))
        };
        match runs.iter_mut().rfind(fits) {
            Some(run) => run.push(new),
            None => runs.push(vec![new]),
        }
    }
    match runs.len() {
        1 => runs
            .into_iter()
            .flatten()
            .map(|trace| vec![trace])
            .collect(),
        _ => runs,
    }
}

/// One may be a copy of the other that was cut short.
fn is_same(one: &Trace, other: &Trace) -> bool {
    one.process == other.process && (one.process.started_unix_ns != 0 || one == other)
}

/// Why two traces cannot be of one job.
fn conflict(one: &Trace, other: &Trace) -> Option<&'static str> {
    let (ours, theirs) = (&one.process, &other.process);
    let are_ranks = ours.rank.is_some() && theirs.rank.is_some();
    let is_rerun = || {
        // A rank's script may run several programs, and a user may give two jobs one name.
        (ours.job.is_none() || ours.command == theirs.command) && clocks::gap([one, other]) > 0
    };
    if ours.virtual_gpus != theirs.virtual_gpus {
        Some("only one ran on virtual GPUs")
    } else if one.imported_from.is_some() != other.imported_from.is_some() {
        Some("only one was imported")
    } else if are_ranks && ours.ranks != theirs.ranks {
        Some("their jobs have different numbers of ranks")
    } else if are_ranks && ours.job != theirs.job {
        Some("the launcher gave them different job ids")
    } else if are_ranks && ours.rank == theirs.rank && is_rerun() {
        Some("they have the same rank, and ran at different times")
    } else {
        None
    }
}

fn are_tied(one: &Trace, other: &Trace) -> bool {
    let (ours, theirs) = (&one.process, &other.process);
    let were_started_together = match (&ours.job, &theirs.job, ours.rank.and(theirs.rank)) {
        (None, None, Some(_)) => clocks::gap([one, other]) <= MAX_GAP_BETWEEN_RANKS_NS,
        (None, None, None) => clocks::gap([one, other]) == 0,
        (job, other_job, _) => job == other_job,
    };
    were_started_together || !memories(one).is_disjoint(&memories(other))
}

fn memories(trace: &Trace) -> HashSet<MemoryId> {
    let mapped = trace.mappings.iter().map(|it| it.memory);
    mapped.chain(trace.exports.keys().copied()).collect()
}
