//! Runs what may hang, in a process group of its own.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, kill_current_process_group, kill_process_group, waitid,
};
use wait_timeout::ChildExt;

const POLL: Duration = Duration::from_millis(5);
const TIME_FOR_BACKTRACES: Duration = Duration::from_secs(1);
/// A process that is stuck in the kernel's driver never ends.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Deadline {
    pub time: Instant,
    pub is_interrupted: Arc<AtomicBool>,
}

impl Deadline {
    pub fn has_passed(&self) -> bool {
        Instant::now() >= self.time || self.is_interrupted.load(Ordering::Relaxed)
    }
}

pub enum Ending {
    Exit(ExitStatus),
    Timeout,
    Deadline,
}

/// What it prints goes to `log`. Nothing that it started is left running.
pub fn run(
    command: &mut Command,
    log: &Path,
    timeout: Duration,
    deadline: &Deadline,
) -> Result<Ending> {
    let file = File::create(log)?;
    command
        .stdin(Stdio::piped())
        .stdout(file.try_clone()?)
        .stderr(file);
    let mut child = command.process_group(0).spawn()?;
    let (group, began) = (Pid::from_child(&child), Instant::now());
    // It is not reaped yet, so the group's id stays its own.
    let has_ended = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let cut = loop {
        if waitid(WaitId::Pid(group), has_ended)?.is_some() {
            break None;
        } else if began.elapsed() >= timeout {
            break Some(Ending::Timeout);
        } else if deadline.has_passed() {
            break Some(Ending::Deadline);
        }
        thread::sleep(POLL);
    };
    if cut.is_some() {
        let _ = fs::write(log.with_extension("threads.txt"), threads_of(group));
        let _ = kill_process_group(group, Signal::URG);
        thread::sleep(TIME_FOR_BACKTRACES);
    }
    let _ = kill_process_group(group, Signal::KILL);
    let status = child.wait_timeout(KILL_TIMEOUT)?;
    Ok(cut.or(status.map(Ending::Exit)).unwrap_or(Ending::Timeout))
}

/// In the other process: no kernel spins on after the supervisor is killed.
pub fn end_with_supervisor() {
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
    let _ = kill_current_process_group(Signal::KILL);
}

/// Where each waits. One that is stuck in the kernel gives no backtrace.
fn threads_of(group: Pid) -> String {
    let entries = |folder: &Path| {
        fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|it| it.path())
    };
    let group_of = |folder: &Path| {
        let stat = fs::read_to_string(folder.join("stat")).ok()?;
        // After the name: the state, the parent and the group.
        stat.rsplit_once(") ")?.1.split(' ').nth(2)?.parse().ok()
    };
    let processes =
        entries("/proc".as_ref()).filter(|it| group_of(it) == Some(group.as_raw_nonzero().get()));
    let threads = processes.flat_map(|process| entries(&process.join("task")));
    String::from_iter(threads.map(|thread| {
        let facts = ["comm", "wchan", "syscall"]
            .map(|name| fs::read_to_string(thread.join(name)).unwrap_or_default());
        format!(
            "{} {}\n",
            thread.display(),
            facts.join(" ").replace('\n', "")
        )
    }))
}
