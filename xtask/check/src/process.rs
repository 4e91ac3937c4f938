//! Runs programs that might hang.

use std::fs::File;
use std::io::{Read, Seek};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use uvmprof::libraries::VIRTUAL_GPUS;
use wait_timeout::ChildExt;

const TIME_LIMIT: Duration = Duration::from_secs(180);

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn success(self) -> Result<Self> {
        ensure!(
            self.status.success(),
            "{}: {}",
            self.status,
            self.stderr.trim()
        );
        Ok(self)
    }
}

pub fn run(command: &mut Command) -> Result<Finished> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = command
        .spawn()
        .with_context(|| format!("cannot run {command:?}"))?;
    let Some(status) = child.wait_timeout(TIME_LIMIT)? else {
        // `uvmprof run` passes this signal on to its program, which it could not do with SIGKILL.
        rustix::process::kill_process(
            rustix::process::Pid::from_child(&child),
            rustix::process::Signal::TERM,
        )?;
        child.wait()?;
        bail!("still running after {TIME_LIMIT:?}: {}", contents(stderr)?);
    };
    Ok(Finished {
        status,
        stdout: contents(stdout)?,
        stderr: contents(stderr)?,
    })
}

fn contents(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// Gives a program virtual GPUs, and no profiler.
pub fn on_virtual_gpus(command: &mut Command, gpus: u32) -> Result<&mut Command> {
    let libraries = VIRTUAL_GPUS
        .iter()
        .map(|library| library.unpack())
        .collect::<Result<Vec<_>>>()?;
    uvmprof::libraries::preload(command, &libraries);
    Ok(command.env("UVMPROF_VIRTUAL_GPUS", gpus.to_string()))
}
