//! The checks, most telling first. `docs/internals/hardware.md` says what each assumes.

use std::collections::BTreeMap;
use std::env;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use uvmprof_trace::{Counts, Page};

use super::trial::{Gpus, Job, Trial, skip};
use super::{cupti, hazards, patterns, processes, repeats, speed};
use crate::{ExampleOutput, Finished, SCRIPTS, SKIPPED, Verdict, check_operands};

/// Its name, and what to run. On a pass, that gives what is worth saying.
pub type Check = (&'static str, fn(&Trial) -> Result<String>);

#[rustfmt::skip]
pub const CHECKS: &[Check] = &[
    ("pages", |it| exact(it, Job { gpus: Gpus::All, ..Job::case(it, "pages") })),
    ("static-runtime", static_runtime),
    ("cupti-records", |it| cupti::timed(it, "cases", cupti::check_records)),
    ("cupti-migrations", cupti::migrations),
    ("no-waits", |it| case(it, "waits")),
    ("fork", |it| hazards::has_an_epoch_each(it, "fork")),
    ("queue-behind-kernel", |it| hazards::ends(it, "queue")),
    ("ordered", |it| hazards::has_an_epoch_each(it, "ordered")),
    ("repeats", |it| repeats::match_probed(it, "keys", false)),
    ("cuda-13", |it| exact(it, Job::case(it, "pages").built("13"))),
    ("load-time", |it| exact(it, Job::case(it, "pages").built("plain"))),
    ("sm-order", |it| exact(it, Job { is_logged: false, ..Job::case(it, "sm-order") })),
    ("host-order", |it| exact(it, Job { is_logged: false, ..Job::case(it, "host-order") })),
    ("speed-launch", speed::launches),
    ("capture", |it| case(it, "capture")),
    ("graphs", |it| example(it, "graphs")),
    ("repeats-graphs", |it| repeats::match_probed(it, "graphs", false)),
    ("repeats-attributes", |it| repeats::match_probed(it, "attributes", false)),
    ("grid-ids", |it| example(it, "replays")),
    ("late-allocation", |it| hazards::has_an_epoch_each(it, "late")),
    ("many-streams", |it| hazards::ends(it, "streams")),
    ("many-threads", |it| hazards::ends(it, "threads")),
    ("running-ahead", |it| hazards::has_an_epoch_each(it, "ahead")),
    ("programmatic", hazards::programmatic),
    ("by-function", |it| case(it, "function")),
    ("by-kernel", |it| case(it, "kernel")),
    ("by-unseen-kernel", |it| case(it, "unseen-kernel")),
    ("rdc", |it| exact(it, Job::case(it, "pages").built("rdc"))),
    ("per-thread-streams", per_thread_streams),
    ("variables", |it| case(it, "variables")),
    ("device-heap", |it| case(it, "heap")),
    ("reset", |it| case(it, "reset")),
    ("detail", detail),
    ("time-slices", time_slices),
    ("forms", |it| example(it, "forms")),
    ("tiles", |it| example(it, "wide")),
    ("registers", |it| example(it, "registers")),
    ("load-time-registers", |it| exact(it, Job::example("registers").built("plain"))),
    ("load-time-capture", |it| case(it, "load-in-capture")),
    ("load-time-running", |it| exact(it, Job { may_hang: true, ..Job::case(it, "load-beside-kernel") })),
    ("cooperative", cooperative),
    ("green-context", |it| hazards::has_an_epoch_each(it, "green")),
    ("killed", hazards::killed),
    ("managed", |it| example(it, "stencil")),
    ("spin", |it| example(it, "spin")),
    ("peers", |it| exact(it, Job { gpus: Gpus::All, ..Job::case(it, "peers") })),
    ("shared-memory", processes::shared_memory),
    ("cupti-flush", |it| cupti::timed(it, "cases", cupti::check_flushes)),
    ("cupti-launches", |it| cupti::timed(it, "cases", cupti::check_launches)),
    ("cupti-own-work", |it| cupti::timed(it, "cases", cupti::check_own_work)),
    ("cupti-repeats", |it| repeats::match_probed(it, "keys", true)),
    ("cupti-13", |it| cupti::timed(it, "cases.13", cupti::check_records)),
    ("cupti-model", cupti::model),
    ("cupti-patterns", patterns::calibrate),
    ("cupti-every-gpu", |it| cupti::migrations_of_several(it, Gpus::All)),
    ("cupti-numbering", |it| cupti::migrations_of_several(it, Gpus::Last)),
    ("cupti-refusal", cupti::refusal),
    ("cupti-seat", |it| cupti::seat(it, false)),
    ("cupti-other-copy", |it| cupti::seat(it, true)),
    ("doctor", doctor),
    ("queue-per-thread", |it| hazards::ends(it, "queue-per-thread")),
    ("queue-behind-event", |it| hazards::ends(it, "queue-behind-event")),
    ("queue-behind-word", |it| hazards::ends(it, "queue-behind-word")),
    ("queue-behind-function", |it| hazards::ends(it, "queue-behind-function")),
    ("queue-of-graphs", |it| hazards::ends(it, "queue-of-graphs")),
    ("queue-across-gpus", hazards::queue_across_gpus),
    ("speed-triad", |it| speed::kernel(it, "triad")),
    ("speed-stencil", |it| speed::kernel(it, "stencil")),
    ("speed-jacobi", |it| speed::kernel(it, "jacobi")),
    ("speed-matmul", |it| speed::kernel(it, "matmul")),
    ("speed-spmv", |it| speed::kernel(it, "spmv")),
    ("speed-traversal", |it| speed::kernel(it, "traversal")),
    ("speed-gather", |it| speed::kernel(it, "gather")),
    ("speed-sort", |it| speed::kernel(it, "sort")),
    ("library-cublas", |it| library(it, "cublas")),
    ("library-cusparse", |it| library(it, "cusparse")),
    ("library-cufft", |it| library(it, "cufft")),
    ("library-curand", |it| library(it, "curand")),
    ("library-nccl", |it| library(it, "nccl")),
    ("pageable", pageable),
    ("python-cuda", |it| script(it, "cuda-python")),
    ("python-cupy", |it| script(it, "CuPy")),
    ("python-numba", |it| script(it, "Numba")),
    ("python-torch", |it| script(it, "PyTorch")),
];

fn exact(trial: &Trial, job: Job) -> Result<String> {
    Ok(format!("{} page accesses", trial.exact(&job)?.0))
}

fn case(trial: &Trial, name: &str) -> Result<String> {
    exact(trial, Job::case(trial, name))
}

fn example(trial: &Trial, name: &str) -> Result<String> {
    exact(trial, Job::example(name))
}

/// With CUPTI too, so all is as a user has it by default.
fn static_runtime(trial: &Trial) -> Result<String> {
    let notes = exact(
        trial,
        Job {
            cupti: true,
            uses_twins: true,
            ..Job::case(trial, "pages").built("static")
        },
    )?;
    trial.require_hardware("virtual GPUs bring their own runtime")?;
    Ok(notes)
}

/// The plain build has the legacy stream, on which this case would hang.
fn per_thread_streams(trial: &Trial) -> Result<String> {
    let (finished, trace) = trial.record(&Job::case(trial, "threads").built("per-thread"))?;
    let pages = crate::ExampleOutput::parse(&finished.stdout)?
        .claims
        .check(&trace)?;
    let streams = Vec::from_iter(trace.launches.values().map(|it| it.stream));
    ensure!(
        streams[0] != streams[1],
        "both threads have {:?}",
        streams[0]
    );
    Ok(format!("{pages} page accesses"))
}

/// The program checks its own result. Its barrier is the driver's, so it cannot claim its pages.
fn cooperative(trial: &Trial) -> Result<String> {
    let trace = trial
        .record(&Job {
            gpus: Gpus::First,
            ..Job::example("cooperative")
        })?
        .1;
    ensure!(trace.gaps.is_empty(), "{}", trace.gaps.join("\n"));
    ensure!(
        trace.collections.iter().any(|it| !it.writes.is_empty()),
        "no access was recorded"
    );
    ensure!(
        trace.collections.iter().all(|it| it.stray_pages == 0),
        "some addresses had no bitmap"
    );
    Ok(String::new())
}

fn detail(trial: &Trial) -> Result<String> {
    let job = Job {
        options: &["--detail"],
        ..Job::case(trial, "counts").built("detail")
    };
    let (_, finished, trace) = trial.exact(&job)?;
    let mut claimed = BTreeMap::new();
    for line in finished
        .stdout
        .lines()
        .filter_map(|it| it.strip_prefix("count "))
    {
        let numbers = Result::<Vec<u64>, _>::from_iter(line.split(' ').map(str::parse))?;
        let [address, reads, writes, atomics] = numbers[..] else {
            bail!("bad line: {line}")
        };
        claimed.insert(
            Page(address >> 12),
            Counts {
                reads,
                writes,
                atomics,
            },
        );
    }
    let mut counted: BTreeMap<_, Counts> = BTreeMap::new();
    for (&(page, _), &counts) in trace.details.values().flat_map(|it| &it.counts) {
        *counted.entry(page).or_default() += counts;
    }
    ensure!(
        counted == claimed && !counted.is_empty(),
        "the counts are {counted:?}, not {claimed:?}"
    );
    Ok(format!(
        "{} accesses",
        counted.values().map(|it| it.total()).sum::<u64>()
    ))
}

/// The kernel writes a page every 20 ms, and a slice is 17.
fn time_slices(trial: &Trial) -> Result<String> {
    let job = Job {
        options: &["--slice-us=17000"],
        ..Job::case(trial, "slices").built("detail")
    };
    let trace = trial.exact(&job)?.2;
    let slices = trace.slices.values().flatten();
    let runs = Vec::from_iter(slices.map(|it| Vec::from_iter(it.writes.runs())));
    let first = trace.collections[0]
        .writes
        .runs()
        .next()
        .context("no page was written")?;
    let in_turn = (first.start().0..=first.end().0).map(|page| vec![Page(page)..=Page(page)]);
    ensure!(runs.iter().cloned().eq(in_turn), "the slices have {runs:?}");
    Ok(format!("{} slices", runs.len()))
}

fn doctor(trial: &Trial) -> Result<String> {
    let finished = trial.run(&mut trial.uvmprof("doctor", &Job::example(""))?)?;
    ensure!(finished.status.success(), "{}", finished.stdout);
    Ok(String::new())
}

fn script(trial: &Trial, package: &str) -> Result<String> {
    let script = SCRIPTS
        .iter()
        .find(|it| it.package == package)
        .context("there is no such script")?;
    let finished = python(trial, &[script.file])?;
    match script.judge(finished, || trial.last_trace())? {
        Verdict::Exact(pages) => Ok(format!("{pages} page accesses")),
        Verdict::NoProbes => Ok("lines only: its kernel got no probes".into()),
        Verdict::Skipped(why) => skip(why),
    }
}

fn pageable(trial: &Trial) -> Result<String> {
    let finished = python(trial, &["with_the_heap.py"])?;
    Ok(format!(
        "{} page accesses",
        ExampleOutput::parse(&finished.stdout)?
            .claims
            .check(&trial.last_trace()?)?
    ))
}

fn library(trial: &Trial, name: &str) -> Result<String> {
    let finished = python(trial, &["with_libraries.py", name])?;
    Ok(format!(
        "{} pages",
        check_operands(&finished.stdout, &trial.last_trace()?)?
    ))
}

/// `words` are a script's file and its arguments.
fn python(trial: &Trial, words: &[&str]) -> Result<Finished> {
    if trial.run(Command::new("python3").arg("--version")).is_err() {
        return skip("python3 is not installed");
    }
    let mut command = trial.recorder(&Job::example(""))?;
    command
        .args(["python3", "-B"])
        .arg(trial.kit.join("python").join(words[0]))
        .args(&words[1..]);
    // A library's own PTX would get probes, and hide its arguments.
    command.envs((words.len() > 1).then_some(("UVMPROF_LOAD_MIB", "0")));
    // The packages bring their own CUDA libraries, which the kit's must not hide.
    let inherited = env::var_os("LD_LIBRARY_PATH").into_iter();
    let inherited = inherited.flat_map(|it| Vec::from_iter(env::split_paths(&it)));
    command.env(
        "LD_LIBRARY_PATH",
        env::join_paths(inherited.chain([trial.kit.join("lib")]))?,
    );
    let finished = trial.run(&mut command)?;
    if finished.stderr.contains("works only with NVIDIA's driver") {
        return skip("its static CUDA runtime needs real GPUs");
    }
    if finished.status.code() == Some(SKIPPED) {
        return skip(finished.stdout.lines().last().unwrap_or_default());
    }
    trial.success(finished)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_assumption_in_the_manual_has_its_own_check_and_each_check_its_row() {
        let page =
            std::fs::read_to_string(crate::testdata("../docs/internals/hardware.md")).unwrap();
        let rows = page
            .lines()
            .skip_while(|it| !it.starts_with("| Check | Assumption"));
        let rows = rows.skip(2).take_while(|it| it.starts_with('|'));
        let names = rows.flat_map(|row| {
            let names =
                Vec::from_iter(row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2));
            assert!(!names.is_empty(), "{row}");
            names
        });
        assert_eq!(
            Vec::from_iter(names),
            Vec::from_iter(CHECKS.iter().map(|it| it.0))
        );
    }
}
