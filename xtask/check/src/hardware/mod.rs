//! The hardware check: runs each check in a process group of its own, and packs the evidence.
//!
//! ```text
//! hardware-check ─► hardware-check --step NAME ─► uvmprof run ─► program
//!   supervise, archive        checks, trial
//! ```

mod archive;
mod backtrace;
mod checks;
pub mod cupti;
mod hazards;
mod patterns;
mod processes;
mod repeats;
mod speed;
mod supervise;
mod system;
mod trial;

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant, UNIX_EPOCH};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::checks::{CHECKS, Check};
use self::supervise::{Deadline, Ending};
use self::trial::{SKIPPED, Skipped, Trial};

/// The exit status if none failed, but some were not run.
const INCOMPLETE_STATUS: u8 = 3;

/// Checks on real GPUs what uvmprof assumes of them, and leaves an archive to send with a bug report.
///
/// The most telling checks come first. One that fails, crashes or hangs does not stop the rest.
/// The exit status is 1 if any did, and else 3 if some were not run in time.
#[derive(clap::Parser)]
pub struct Options {
    /// Run only these checks; `cupti` stands for all that start with `cupti-`
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Stop checking after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 450)]
    deadline: u32,
    /// Take a check to hang after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 40, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// Print the checks' names, in their order
    #[arg(long)]
    list: bool,
    /// Where the archive goes [default: uvmprof-check-TIME.tar.gz]
    #[arg(short, long, value_name = "FILE.tar.gz")]
    output: Option<PathBuf>,
    /// Test the kit itself, on this many GPUs simulated on the CPU
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    virtual_gpus: Option<u32>,
    /// How large the checks in device memory are [default: 64, or 1 on virtual GPUs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..1024))]
    scale: Option<u32>,
    /// Take the fastest of this many timings [default: 3, or 1 on virtual GPUs]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    runs: Option<u32>,
    /// In the other process: the check to run, and the folder to work in
    #[arg(long, hide = true, num_args = 2)]
    step: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Passed,
    Failed,
    Crashed,
    Hung,
    Skipped,
    NotRun,
}

impl Outcome {
    const ALL: [(Self, &str); 6] = [
        (Self::Passed, "passed"),
        (Self::Failed, "FAILED"),
        (Self::Crashed, "CRASHED"),
        (Self::Hung, "HUNG"),
        (Self::Skipped, "skipped"),
        (Self::NotRun, "not run"),
    ];

    fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Crashed | Self::Hung)
    }
}

#[derive(Serialize)]
struct Verdict {
    check: &'static str,
    outcome: Outcome,
    seconds: f64,
    details: String,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let kit = env::current_exe()?.with_file_name("");
        if let [name, work] = &self.step[..] {
            let check = CHECKS.iter().find(|it| name.as_os_str() == it.0);
            return self.take_step(check.context("there is no such check")?, kit, work);
        }
        let chosen = self.choose()?;
        if self.list {
            let names = chosen.iter().map(|check| format!("{}\n", check.0));
            io::stdout().write_all(String::from_iter(names).as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        let stamped = format!("uvmprof-check-{}.tar.gz", UNIX_EPOCH.elapsed()?.as_secs());
        let output = self.output.clone().unwrap_or(stamped.into());
        archive::require_place(&output)?;
        // uvmprof's libraries are unpacked here, and `/tmp` may forbid programs.
        let work = tempfile::tempdir_in(&kit)
            .or_else(|_| tempfile::tempdir_in(uvmprof::temporary_folder()?))?;
        let evidence = work.path().join("evidence");
        fs::create_dir(&evidence)?;

        let verdicts = self.check_all(&chosen, &kit, work.path())?;
        fs::write(
            evidence.join("verdicts.json"),
            serde_json::to_vec_pretty(&verdicts)?,
        )?;
        let failed = verdicts.iter().filter(|it| it.outcome.is_bad());
        let failed = Vec::from_iter(failed.map(|it| it.check));
        let bytes = archive::pack(&evidence, &failed, &output)?;
        let kibibytes = bytes.div_ceil(1 << 10);
        let _ = writeln!(
            io::stdout(),
            "The evidence is in {} ({kibibytes} KiB).",
            output.display()
        );
        Ok(
            match verdicts.iter().any(|it| it.outcome == Outcome::NotRun) {
                _ if !failed.is_empty() => ExitCode::FAILURE,
                true => ExitCode::from(INCOMPLETE_STATUS),
                false => ExitCode::SUCCESS,
            },
        )
    }

    fn choose(&self) -> Result<Vec<Check>> {
        let fits = |check: &Check, name: &str| match CHECKS.iter().any(|it| it.0 == name) {
            true => check.0 == name,
            false => check.0.starts_with(&format!("{name}-")),
        };
        for name in &self.only {
            let is_known = CHECKS.iter().any(|check| fits(check, name));
            ensure!(is_known, "there is no check {name:?}; see --list");
        }
        let is_chosen =
            |it: &Check| self.only.is_empty() || self.only.iter().any(|name| fits(it, name));
        Ok(CHECKS.iter().copied().filter(is_chosen).collect())
    }

    fn check_all(&self, checks: &[Check], kit: &Path, work: &Path) -> Result<Vec<Verdict>> {
        let deadline = Deadline {
            time: Instant::now() + Duration::from_secs(self.deadline.into()),
            is_interrupted: Arc::new(AtomicBool::new(false)),
        };
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, deadline.is_interrupted.clone())?;
        }
        let mut summary = File::create(work.join("evidence/summary.txt"))?;
        // A terminal that has gone must not cost the archive.
        let mut say = |text: &str| {
            let _ = writeln!(io::stdout(), "{text}");
            writeln!(summary, "{text}")
        };
        say(&system::describe(
            &self.trial(kit.into(), work, "system")?,
            &deadline,
        )?)?;
        if self.virtual_gpus.is_some() {
            say("These GPUs are virtual: this tests the kit, and says nothing of hardware.\n")?;
        }
        let mut verdicts = Vec::new();
        for &(check, _) in checks {
            let began = Instant::now();
            let judged = self.supervise(check, work, &deadline);
            let (outcome, details) =
                judged.unwrap_or_else(|error| (Outcome::Failed, format!("{error:#}")));
            let (word, seconds) = (
                Outcome::ALL[outcome as usize].1,
                began.elapsed().as_secs_f64(),
            );
            let indented = details.replace('\n', &format!("\n{:41}", ""));
            say(format!("{word:8}{check:24}{seconds:5.1} s  {indented}").trim_end())?;
            verdicts.push(Verdict {
                check,
                outcome,
                seconds,
                details,
            });
        }
        speed::means(&work.join("evidence")).map_or(Ok(()), |means| say(&means))?;
        let counts = Outcome::ALL.into_iter().filter_map(|(outcome, word)| {
            let count = verdicts.iter().filter(|it| it.outcome == outcome).count();
            (count > 0).then(|| format!("{count} {word}"))
        });
        say(&format!("\n{}", Vec::from_iter(counts).join(", ")))?;
        Ok(verdicts)
    }

    fn supervise(&self, name: &str, work: &Path, deadline: &Deadline) -> Result<(Outcome, String)> {
        if deadline.has_passed() {
            return Ok((Outcome::NotRun, String::new()));
        }
        let folder = work.join("evidence").join(name);
        fs::create_dir(&folder)?;
        let mut step = Command::new(env::current_exe()?);
        step.args(env::args_os().skip(1))
            .args(["--step", name])
            .arg(work);
        let (said, timeout) = (
            folder.join("verdict.txt"),
            Duration::from_secs(self.timeout.into()),
        );
        let ending = supervise::run(
            step.env("RUST_BACKTRACE", "1")
                .env("RUST_LIB_BACKTRACE", "0"),
            &said,
            timeout,
            deadline,
        )?;
        let has_backtrace = backtrace::gather(&folder)?;
        let said = String::from_utf8_lossy(&fs::read(said)?)
            .trim_end()
            .to_owned();
        Ok(match ending {
            Ending::Deadline => (Outcome::NotRun, "it was stopped before its end".into()),
            Ending::Timeout => (Outcome::Hung, format!("no end after {timeout:?}")),
            Ending::Exit(status) => match status.code() {
                Some(0) => (Outcome::Passed, said),
                Some(SKIPPED) => (Outcome::Skipped, said),
                Some(1) if !has_backtrace => (Outcome::Failed, said),
                Some(1) => (Outcome::Crashed, said),
                _ => (
                    Outcome::Crashed,
                    format!("the check itself: {status}\n{said}"),
                ),
            },
        })
    }

    fn take_step(&self, check: &Check, kit: PathBuf, work: &Path) -> Result<ExitCode> {
        thread::spawn(supervise::end_with_supervisor);
        let (status, said) = match (check.1)(&self.trial(kit, work, check.0)?) {
            Ok(notes) => (0, notes),
            Err(error) => match error.downcast() {
                Ok(Skipped(why)) => (SKIPPED as u8, why),
                Err(error) => (1, format!("{error:#}")),
            },
        };
        println!("{said}");
        Ok(ExitCode::from(status))
    }

    fn trial(&self, kit: PathBuf, work: &Path, name: &str) -> Result<Trial> {
        let (scale, runs) = self.virtual_gpus.map_or((64, 3), |_| (1, 1));
        let folder = work.join("evidence").join(name);
        fs::create_dir_all(&folder)?;
        Ok(Trial {
            kit,
            work: work.into(),
            folder,
            virtual_gpus: self.virtual_gpus,
            scale: self.scale.unwrap_or(scale),
            runs: self.runs.unwrap_or(runs),
            count: 0.into(),
        })
    }
}
