//! Stands in for the program: what is done to this process is done to that one, once.
//!
//! The program stays in our process group, so the terminal and the shell treat it as they would
//! without us.

use std::io;
use std::mem::zeroed;
use std::os::unix::process::{CommandExt, parent_id};
use std::process::{Command, ExitStatus};
use std::ptr::null_mut;

use libc::{
    SIG_BLOCK, SIG_DFL, SIG_SETMASK, SIG_UNBLOCK, SIGCHLD, SIGCONT, SIGKILL, pid_t, siginfo_t,
    sigset_t, timespec,
};

use super::group_signals::{Witness, set_of, take};

const STOPS: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// In case loading the driver started a thread, which could take the news of the program's end.
const LONGEST_WAIT: timespec = timespec {
    tv_sec: 1,
    tv_nsec: 0,
};

/// Runs the program to its end.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let us = std::process::id();
    // SAFETY: zeros are an empty set, and each call gets sets that live through it. The closure
    // runs between `fork` and `exec`, and makes only system calls.
    unsafe {
        // Blocked before the program exists, so that none is missed.
        let (mut all, mut inherited): (sigset_t, sigset_t) = (zeroed(), zeroed());
        libc::sigfillset(&mut all);
        libc::sigprocmask(SIG_BLOCK, &all, &mut inherited);
        // If it were ignored, the program's status would be thrown away.
        let on_child = libc::signal(SIGCHLD, SIG_DFL);
        let witness = Witness::start()?;
        let forget = witness.forgetting()?;
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, SIGKILL as libc::c_ulong);
            if parent_id() != us {
                libc::raise(SIGKILL);
            }
            // What the group got before this process was in it must still be passed on.
            forget();
            libc::signal(SIGCHLD, on_child);
            libc::sigprocmask(SIG_SETMASK, &inherited, null_mut());
            Ok(())
        });

        let mut program = command.spawn()?;
        let mut sent = zeroed::<siginfo_t>();
        let status = loop {
            if let Some(status) = program.try_wait()? {
                break status;
            }
            let signal = libc::sigtimedwait(&all, &mut sent, &LONGEST_WAIT);
            if signal > 0 && signal != SIGCHLD {
                pass_on(&sent, program.id() as pid_t, &witness);
            }
        };
        drop(witness);
        // Those still pending were meant for the program.
        while libc::sigtimedwait(&all, &mut sent, &zeroed()) > 0 {}
        libc::sigprocmask(SIG_SETMASK, &inherited, null_mut());
        Ok(status)
    }
}

/// Unless the program has it already.
fn pass_on(sent: &siginfo_t, program: pid_t, witness: &Witness) {
    let signal = sent.si_signo;
    let stops = STOPS.contains(&signal);
    // SAFETY: these calls take only numbers, and sets that live through them.
    unsafe {
        // A shell must see us stop. Raised now and taken last, so that a SIGCONT cancels it.
        if stops {
            libc::raise(signal);
        }
        let went_to_group = witness.saw(signal);
        // Two of a kind this close together are one, as the kernel has it.
        while went_to_group && !stops && signal < libc::SIGRTMIN() && take(&set_of(signal), 0) {
            witness.saw(signal);
        }
        let has_it = went_to_group && libc::getpgid(program) == libc::getpgrp();
        let is_its_own = sent.si_code <= 0 && sent.si_pid() == program;
        let is_overtaken = match signal {
            SIGCONT => STOPS.into_iter().any(is_pending),
            _ => stops && is_pending(SIGCONT),
        };
        if !has_it && !is_its_own && !is_overtaken {
            libc::kill(program, signal);
        }
        if stops {
            libc::sigprocmask(SIG_UNBLOCK, &set_of(signal), null_mut());
            libc::sigprocmask(SIG_BLOCK, &set_of(signal), null_mut());
        }
    }
}

fn is_pending(signal: i32) -> bool {
    // SAFETY: zeros are an empty set.
    unsafe {
        let mut pending = zeroed();
        libc::sigpending(&mut pending);
        libc::sigismember(&pending, signal) == 1
    }
}
