//! Ending a run that virtual GPUs cannot carry on.

use std::fmt::Display;
use std::io::Write;

/// The status with which uvmprof reports its own failures.
const EXIT_STATUS: i32 = 125;

/// Prints `reason` and ends the process.
///
/// Exit handlers do not run: they could call back into CUDA, or wait for a kernel that is stuck.
pub fn stop(reason: impl Display) -> ! {
    let _ = std::io::stderr().write_all(format!("uvmprof: {reason}\n").as_bytes());
    // SAFETY: a null stream asks for every stream to be flushed, and `_exit` has no preconditions.
    unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::_exit(EXIT_STATUS)
    }
}

/// Ends the process because the program used `feature`.
pub fn stop_unsupported(feature: impl Display) -> ! {
    stop(format_args!(
        "virtual GPUs do not support {feature}; run this program on real GPUs"
    ))
}
