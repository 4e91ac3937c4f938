//! What `uvmprof` and `uvmprof-cc` have in common. This is not a public interface.

#![forbid(unsafe_code)]

pub mod libraries;

use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

/// A child's status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    ExitCode::from(code.unwrap_or(1) as u8)
}
