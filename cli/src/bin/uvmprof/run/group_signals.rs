//! Tells a signal to our process group from one to us alone, which no field of the signal does.
//!
//! The witness is a child in that group with every signal blocked. If a signal is pending there
//! too, it went to the group.

use std::io::{self, Read, Write};
use std::mem::zeroed;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::null_mut;
use std::time::Duration;

use libc::{SIGCONT, SIGKILL, WNOHANG, WUNTRACED, c_char, pid_t, sigset_t, timespec};

/// `timeout` signals its child and then the group, and batch systems one process after another.
const GRACE_NS: i64 = 50_000_000;
/// Asked in place of a signal's number.
const FORGET: i32 = 0;
/// In case it is stopped as we ask.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub struct Witness {
    pid: pid_t,
    line: UnixStream,
}

impl Witness {
    /// It inherits the caller's blocked signals.
    pub fn start() -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        line.set_read_timeout(Some(LONGEST_WAIT))?;
        let command_bytes = std::env::args_os().map(|word| word.len() + 1).sum();
        // SAFETY: the child makes only system calls, and never returns.
        match unsafe { libc::fork() } {
            ..0 => Err(io::Error::last_os_error()),
            // SAFETY: as above.
            0 => unsafe {
                libc::close(line.as_raw_fd());
                rename(command_bytes);
                answer_queries(theirs);
                libc::_exit(0)
            },
            pid => Ok(Self { pid, line }),
        }
    }

    /// Whether it got this signal since we last asked, or gets it in a moment.
    pub fn saw(&self, signal: i32) -> bool {
        // SAFETY: it is our child, and is reaped only on drop.
        unsafe {
            let mut news: libc::siginfo_t = zeroed();
            libc::waitid(libc::P_PID, self.pid as u32, &mut news, WNOHANG | WUNTRACED);
            // The group was stopped, and only we were continued.
            if news.si_pid() != 0 {
                libc::kill(self.pid, SIGCONT);
                ask(&self.line, SIGCONT);
            }
        }
        let saw = ask(&self.line, signal);
        // SAFETY: this changes nothing, but waits until the kernel has signalled all of a group.
        unsafe { libc::setpgid(self.pid, libc::getpgrp()) };
        saw
    }

    /// Gives a call that makes it forget all so far, and that a forked child may make.
    pub fn forgetting(&self) -> io::Result<impl Fn() -> bool + use<>> {
        let line = self.line.try_clone()?;
        Ok(move || ask(&line, FORGET))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: it is our child, and not reaped yet.
        unsafe {
            libc::kill(self.pid, SIGKILL);
            libc::waitpid(self.pid, null_mut(), 0);
        }
    }
}

fn ask(mut line: &UnixStream, signal: i32) -> bool {
    let mut answer = [0];
    let asked = line.write_all(&[signal as u8]);
    asked.and_then(|()| line.read_exact(&mut answer)).is_ok() && answer == [1]
}

/// Until `run` is gone.
fn answer_queries(mut line: UnixStream) {
    let mut asked = [0];
    while line.read_exact(&mut asked).is_ok() {
        let saw = match asked[0].into() {
            FORGET => {
                (1..=libc::SIGRTMAX()).for_each(|signal| while take(&set_of(signal), 0) {});
                false
            }
            signal => take(&set_of(signal), GRACE_NS),
        };
        let _ = line.write_all(&[saw.into()]);
    }
}

pub fn set_of(signal: i32) -> sigset_t {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut set = zeroed();
        libc::sigaddset(&mut set, signal);
        set
    }
}

/// Takes one of these blocked signals, if one is pending or comes in time.
pub fn take(signals: &sigset_t, nanoseconds: i64) -> bool {
    let wait = timespec {
        tv_sec: 0,
        tv_nsec: nanoseconds,
    };
    // SAFETY: both live through the call.
    unsafe { libc::sigtimedwait(signals, null_mut(), &wait) > 0 }
}

/// `pkill uvmprof` must not find the witness, or its signal would pass for the group's.
unsafe fn rename(command_bytes: usize) {
    unsafe extern "C" {
        static program_invocation_name: *mut c_char;
    }
    let name = c"witness";
    // SAFETY: the arguments lie end to end from the first, and this process has no use for them.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        libc::strncpy(program_invocation_name, name.as_ptr(), command_bytes - 1);
    }
}
