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
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs, io};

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
    #[error("the output has no probes, because nvcc --dryrun fails with these arguments: {0}")]
    NoPlan(String),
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

/// Does what `nvcc words` would, with probes, and may not return. `warn` is told what it changes.
pub fn run(
    nvcc: &Path,
    words: Vec<OsString>,
    ours: &Installation<'_>,
    warn: impl Fn(&str),
) -> Result<ExitStatus, Error> {
    let mut arguments = Arguments::new(words);
    if arguments.remove_link_time_optimisation() {
        warn("device link-time optimisation is turned off, because it would bypass the probes");
    }
    let mut command = Command::new(nvcc);
    let spawn_error = |source| Error::Spawn {
        program: nvcc.into(),
        source,
    };
    // The dry run of nvcc 12.6 fails with several threads. This variable has the last word.
    let appended = env::var("NVCC_APPEND_FLAGS").unwrap_or_default() + " --threads=1";
    let dry_run = Command::new(nvcc)
        .arg("--dryrun")
        .args(arguments.words())
        .env("NVCC_APPEND_FLAGS", appended.trim_start())
        .stdin(Stdio::null())
        .output()
        .map_err(spawn_error)?;
    if !dry_run.status.success() {
        // If nvcc objects, it says so again in its own words.
        let status = command
            .args(arguments.words())
            .status()
            .map_err(spawn_error)?;
        let complaint = String::from_utf8_lossy(&dry_run.stderr);
        let complaint = complaint.lines().last().unwrap_or_default().into();
        return if status.success() {
            Err(Error::NoPlan(complaint))
        } else {
            Ok(status)
        };
    }
    let plan = Plan::parse(&dry_run.stderr);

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
    // In our place, so that signals reach it.
    Err(spawn_error(command.args(arguments.words()).exec()))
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
