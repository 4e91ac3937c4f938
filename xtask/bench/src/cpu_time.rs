//! Times commands by the CPU, which other work on the machine disturbs less than the clock.

use std::process::Stdio;
use std::time::Instant;

use uvmprof_check::Bench;

/// Of a command and its children.
pub struct Usage {
    /// User and system.
    pub cpu_seconds: f64,
    pub clock_seconds: f64,
    pub peak_bytes: f64,
}

pub fn cpu_seconds(bench: &Bench, line: &str) -> f64 {
    usage(bench, line).cpu_seconds
}

pub fn usage(bench: &Bench, line: &str) -> Usage {
    // A child's peak starts from ours.
    // SAFETY: it only gives free memory back.
    unsafe { libc::malloc_trim(0) };
    std::fs::write("/proc/self/clear_refs", "5").expect("Linux resets a process's peak");

    let start = Instant::now();
    let child = bench
        .command(line)
        .stdout(Stdio::null())
        .spawn()
        .map(|child| child.id());
    let pid = child.unwrap_or_else(|error| panic!("{line}: {error}"));
    let mut status = -1;
    // SAFETY: all zeros is a valid `rusage`, and the call only writes to it and to `status`.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid.cast_signed(), &mut status, 0, &mut usage);
        usage
    };
    assert_eq!(status, 0, "{line} failed");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Usage {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        clock_seconds: start.elapsed().as_secs_f64(),
        peak_bytes: usage.ru_maxrss as f64 * 1024.0,
    }
}
