//! Lets nvcc drive the build, with a shim in place of `cicc`, the stage that emits PTX.
//!
//! nvcc is asked for its plan with `--dryrun`, and then run for real without its profile, so that
//! our `CICC_PATH` holds. Response files, dependency files and errors all stay nvcc's business.

mod arguments;
mod link;
mod plan;
mod shim;

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fs, io};

use self::arguments::Arguments;
use self::plan::Plan;
pub use self::shim::{SHIM_NAME, run_shim};

/// The newest architecture that virtual GPUs run.
const VIRTUAL_SM: u32 = 80;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot run {}: {source}", .program.display())]
    Spawn { program: PathBuf, source: io::Error },
    #[error("cannot write to {}: {source}; set UVMPROF_HOME to a folder that you can write", .path.display())]
    Cache { path: PathBuf, source: io::Error },
    #[error("cannot write {}: {source}", .path.display())]
    Write { path: PathBuf, source: io::Error },
    #[error("nvcc --dryrun does not print {0}; uvmprof-cc needs the nvcc of CUDA 12 or 13")]
    Unrecognised(&'static str),
    #[error(
        "this toolkit has no shared runtime (libcudart.so); install it, or pass `-cudart static`"
    )]
    NoSharedRuntime,
    #[error("uvmprof-cc was run as `cicc`, but not by its own nvcc")]
    StrayShim,
}

/// Where our own files are.
pub struct Installation<'a> {
    /// The executable that calls [`run_shim`] when it is run as [`SHIM_NAME`].
    pub wrapper: &'a Path,
    pub runtime_library: &'a Path,
    pub cache: &'a Path,
}

/// The command that does what `nvcc words` would, with probes. `warn` is told what it changes.
pub fn command(
    nvcc: &Path,
    words: Vec<OsString>,
    ours: &Installation<'_>,
    warn: impl Fn(&str),
) -> Result<Command, Error> {
    let mut arguments = Arguments::new(words);
    if arguments.remove_link_time_optimisation() {
        warn("device link-time optimisation is turned off, because it would bypass the probes");
    }
    let mut command = Command::new(nvcc);
    let dry_run = Command::new(nvcc)
        .arg("--dryrun")
        .args(arguments.words())
        .stdin(Stdio::null())
        .output();
    let dry_run = dry_run.map_err(|source| Error::Spawn {
        program: nvcc.into(),
        source,
    })?;
    // If nvcc objects, it says so again in its own words.
    let plan = Plan::parse(if dry_run.status.success() {
        &dry_run.stderr
    } else {
        &[]
    });

    if plan.emits_ptx() {
        shim::install(&plan, ours, &mut command)?;
        if arguments.has(&["-v", "--verbose", "-dryrun", "--dryrun"]) {
            // Without its profile nvcc leaves these out, and CMake reads them.
            eprint!("{}", plan.variable_lines());
        }
        if plan.uses_link_time_optimisation() {
            warn(
                "code built for device link-time optimisation has no probes; take -dlto and lto_NN out of the options file",
            );
        }
        if let Some(sm) = plan.ptx_to_embed(VIRTUAL_SM) {
            command.arg(format!("-gencode=arch=compute_{sm},code=compute_{sm}"));
        }
    }
    if plan.compiles_host_code_without_line_tables() {
        // They give each allocation its source line, and change no instruction.
        command.arg("-Xcompiler=-g1");
    }
    if let Some(step) = plan.host_link() {
        link::add_libraries(&plan, step, &arguments, ours, &mut command)?;
    }
    command.args(arguments.words());
    Ok(command)
}

/// A folder in the cache that holds just `name`, a link to `target`.
fn folder_with_link(cache: &Path, name: &str, target: &Path) -> Result<PathBuf, Error> {
    let folder = cache.join(format!(
        "links/{:08x}",
        crc32fast::hash(target.as_os_str().as_bytes())
    ));
    let link = folder.join(name);
    match fs::create_dir_all(&folder).and_then(|()| std::os::unix::fs::symlink(target, &link)) {
        Err(source) if !fs::read_link(&link).is_ok_and(|found| found == target) => {
            Err(Error::Cache { path: link, source })
        }
        _ => Ok(folder),
    }
}
