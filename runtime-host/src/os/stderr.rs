//! Messages to the user.

use std::fmt::Display;
use std::io::{self, Write};

use super::threads;

/// Unlike `eprintln!`, this survives a closed stderr.
pub fn warn(message: impl Display) {
    let line = format!("uvmprof: {message}\n");
    let _ = threads::write_harmlessly(|| io::stderr().write_all(line.as_bytes()));
}
