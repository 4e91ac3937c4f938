//! NVTX: ranges, marks, and the names of threads.
//!
//! NVTX is only headers. At its first call it loads the library that a variable names, and lets
//! that fill in its table of functions. So a program needs nothing of ours to link.

mod ranges;
pub mod text;

use std::env;
use std::ffi::OsString;

use std::path::{self, Path};

pub use self::ranges::Ranges;
use crate::os::loader;
use crate::os::stderr::warn;

const VARIABLE: &str = "NVTX_INJECTION64_PATH";

/// Has NVTX load this library. To be called as the library is loaded. `uvmprof run` sets the
/// variable too, for libraries that are initialised before this one.
pub fn offer_this_library() {
    if let Ok(ours) = path::absolute(loader::own_path())
        && other_tool().is_none()
        && env::var_os(VARIABLE).is_none_or(|set| set != ours)
    {
        // SAFETY: a library that the program links is loaded before it has threads.
        unsafe { env::set_var(VARIABLE, ours) };
    }
}

/// Another copy of this library, inherited from a parent, is no other tool.
fn other_tool() -> Option<OsString> {
    let is_ours = |set: &OsString| Path::new(set).file_name() == Some("libuvmprof.so".as_ref());
    env::var_os(VARIABLE).filter(|set| !set.is_empty() && !is_ours(set))
}

/// Whether ranges are recorded. If not, the user is told now too.
pub fn state() -> Result<(), String> {
    let Some(tool) = other_tool() else {
        return Ok(());
    };
    let why = format!(
        "{VARIABLE} gives them to {}; unset it to record them",
        tool.display()
    );
    warn(format_args!("NVTX ranges are not recorded: {why}"));
    Err(why)
}
