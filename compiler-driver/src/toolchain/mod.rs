//! What driving nvcc and driving clang have in common.

mod cache;
mod error;
mod link;
mod registers;

use std::path::Path;

use uvmprof_instrument::ptx;

pub use self::error::Error;
pub use self::link::{Link, LinkAdditions};
pub use self::registers::{Assembler, Rewriter, assemble};

pub const LTO_IS_OFF: &str =
    "device link-time optimisation is turned off, because it would bypass the probes";

/// What a build records besides the pages that kernels touch.
#[derive(Clone, Copy, Default)]
pub struct Extras {
    /// The CPU's accesses.
    pub host: bool,
    /// Counts, source lines and time slices.
    pub detail: bool,
}

/// Where our own files are.
pub struct Installation<'a> {
    /// The executable that calls [`crate::nvcc::run_shim`] when it is run under the shim's name.
    pub wrapper: &'a Path,
    pub runtime_library: &'a Path,
    /// The object file made from `hooks.c`.
    pub host_hooks: &'a [u8],
    pub cache: &'a Path,
}

impl Installation<'_> {
    pub(crate) fn runtime_folder(&self) -> &Path {
        self.runtime_library.parent().unwrap_or(self.cache)
    }
}

pub fn scratch() -> Result<tempfile::TempDir, Error> {
    let folder = tempfile::Builder::new().prefix("uvmprof-cc-").tempdir();
    folder.map_err(Error::write(std::env::temp_dir()))
}

/// Gives the text, after naming what its probes miss.
pub fn warn_of_unprobed<T>(
    instrumented: ptx::Instrumented<T>,
    source: &str,
    warn: &dyn Fn(&str),
) -> T {
    for (kernel, kinds) in instrumented.unprobed {
        let kinds = kinds.join(" and ");
        warn(&format!(
            "{source}: the {kinds} of kernel {kernel} are not recorded"
        ));
    }
    instrumented.text
}
