//! Runs what may crash or hang, in a process of its own.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::{Context, Result};

const MAX_LINES: usize = 6;
const CALLING: &str = "calling ";

/// A scratch folder, and how long to wait.
pub struct Runner {
    folder: tempfile::TempDir,
    timeout: Duration,
}

pub struct Outcome {
    pub stdout: String,
    /// What went wrong, in words.
    pub failure: Option<String>,
}

impl Runner {
    pub fn new(timeout: Duration) -> Result<Self> {
        let folder = tempfile::tempdir_in(uvmprof::temporary_folder()?);
        let folder = folder.context("cannot make a temporary folder; set TMPDIR")?;
        Ok(Self { folder, timeout })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn run(&self, command: &mut Command) -> Outcome {
        self.try_run(command).unwrap_or_else(|error| Outcome {
            stdout: String::new(),
            failure: Some(format!(
                "cannot run {}: {error}",
                command.get_program().display()
            )),
        })
    }

    fn try_run(&self, command: &mut Command) -> io::Result<Outcome> {
        // Not pipes, which a process that cannot be killed would hold open.
        let [stdout, stderr] = ["stdout", "stderr"].map(|name| self.path(name));
        command
            .stdout(File::create(&stdout)?)
            .stderr(File::create(&stderr)?);
        let mut child = command.stdin(Stdio::null()).spawn()?;
        let began = Instant::now();
        while child.try_wait()?.is_none() && began.elapsed() < self.timeout {
            thread::sleep(Duration::from_millis(10));
        }
        let status = child.try_wait()?;
        // One that is stuck in the kernel's driver never ends, so it is not waited for.
        child.kill()?;

        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let (stdout, stderr) = (read(stdout)?, read(stderr)?);
        let call = stdout
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(CALLING));
        let call = call.map_or(String::new(), |call| format!(" in {call}"));
        // `uvmprof run` gives a signal as a shell would.
        let signal = status.and_then(|it| it.signal().or(it.code().map(|code| code - 128)));
        let failure = match (status, signal) {
            (Some(status), _) if status.success() => None,
            (None, _) => Some(format!(
                "no answer after {} s{call}",
                self.timeout.as_secs()
            )),
            (_, Some(signal @ 1..=64)) => Some(format!("crashed with signal {signal}{call}")),
            (Some(status), _) => Some(complaint(&stderr).unwrap_or(format!("{status}{call}"))),
        };
        Ok(Outcome { stdout, failure })
    }
}

/// Without what `uvmprof run` says of the trace.
fn complaint(stderr: &str) -> Option<String> {
    let is_summary =
        |line: &&str| line.starts_with("warning: ") || line.starts_with("uvmprof: recorded");
    let lines = stderr
        .lines()
        .filter(|line| !line.is_empty() && !is_summary(line));
    Some(Vec::from_iter(lines.take(MAX_LINES)).join("\n")).filter(|text| !text.is_empty())
}

/// In the other process: leaves word of where it is, in case it gets no further.
pub fn announce(call: &str) {
    println!("{CALLING}{call}");
}

/// In the other process.
pub fn take_step(step: fn() -> Result<()>) -> ExitCode {
    let outcome = step().inspect_err(|error| eprintln!("{error:#}"));
    ExitCode::from(u8::from(outcome.is_err()))
}
