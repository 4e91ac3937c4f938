mod flags;
mod group_signals;
mod summary;
mod supervise;
mod trace_files;

use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::UNIX_EPOCH;
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use uvmprof::{exit_code, libraries};
use uvmprof_settings::{LOAD_MIB, NO_PROBES, OUTPUT, VIRTUAL_GPUS, VIRTUAL_PROPERTIES, internal};

use self::flags::Flags;
use self::summary::summarise;
use self::trace_files::TraceFiles;

pub const OWN_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;
/// The usual ones hold cubins whose PTX we never saw.
const CACHES: [(&str, &str); 3] = [
    ("CUPY_CACHE_DIR", "cupy"),
    ("TRITON_CACHE_DIR", "triton"),
    ("TORCHINDUCTOR_CACHE_DIR", "inductor"),
];

/// Run a program and record its accesses
///
/// The program's output is left alone, and its exit status becomes ours (128 + N after signal N).
/// Statuses 125 to 127 mean that it could not be recorded or run.
///
/// Examples:
///
///     uvmprof run -o app.uvmprof -- ./app --size 4096
///     uvmprof run --virtual-gpus 4 -- ./app
///     mpirun -n 8 uvmprof run -o app.%r.uvmprof -- ./app
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    #[command(flatten)]
    settings: Flags,
    /// Replace the trace, or an earlier job's traces, of that name
    #[arg(short, long, display_order = 1)]
    force: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let mut preloaded = vec![libraries::RUNTIME.unpack()?];
        if self.settings.get(&VIRTUAL_GPUS).is_some() {
            for library in &libraries::VIRTUAL_GPUS {
                preloaded.push(library.unpack()?);
            }
        } else {
            require_driver()?;
        }
        if self.may_reach_heap() {
            preloaded.push(libraries::HEAP.unpack()?);
        }
        libraries::preload(&mut command, &preloaded);
        // If it names another tool, the runtime says so.
        if env::var_os("NVTX_INJECTION64_PATH").is_none() {
            command.env("NVTX_INJECTION64_PATH", &preloaded[0]);
        }
        self.settings.pass_to(&mut command);
        let adds_probes = self.settings.get(&NO_PROBES).is_none()
            && self
                .settings
                .get(&LOAD_MIB)
                .is_none_or(|mebibytes| mebibytes != "0");
        for (variable, folder) in CACHES {
            if adds_probes && env::var_os(variable).is_none() {
                command.env(variable, libraries::cache()?.join(folder));
            }
        }
        let started = UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        command.env(
            internal::JOB,
            format!("run-{}-{started}", std::process::id()),
        );
        let trace_list = NamedTempFile::new_in(uvmprof::temporary_folder()?);
        let trace_list = trace_list.context("cannot make a temporary file")?;
        command.env(internal::TRACE_LIST, trace_list.path());

        let program = Path::new(&self.command[0]);
        let cannot_run = |error: io::Error| {
            let (status, reason) = match error.kind() {
                io::ErrorKind::NotFound => (
                    NOT_FOUND,
                    "there is no such program (one in this folder needs ./ before its name)".into(),
                ),
                _ => (CANNOT_EXECUTE, error.to_string()),
            };
            eprintln!("error: cannot run {}: {reason}", program.display());
            ExitCode::from(status)
        };
        let files = TraceFiles::prepare(self.settings.get(&OUTPUT).map(Path::new), self.force)?;
        files.pass_to(&mut command);
        let status = match supervise::run(&mut command) {
            Ok(status) => status,
            Err(error) => return Ok(cannot_run(error)),
        };
        let traces = files.collect(&fs::read(trace_list.path()).unwrap_or_default());
        summarise(&traces, &files.kept(), status);
        Ok(exit_code(status))
    }

    /// Whether kernels may be able to use `malloc`'s memory. Only the driver knows, and it is slow to start.
    fn may_reach_heap(&self) -> bool {
        if self.settings.get(&VIRTUAL_GPUS).is_some() {
            let properties = self.settings.get(&VIRTUAL_PROPERTIES);
            return properties
                .is_some_and(|it| it.to_string_lossy().contains("pageableMemoryAccess"));
        }
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let release = read("/proc/sys/kernel/osrelease");
        // HMM needs Linux 6.1.
        release
            .split('.')
            .next()
            .and_then(|major| major.parse().ok())
            >= Some(6_u32)
            && read("/sys/module/nvidia_uvm/parameters/uvm_disable_hmm").trim() != "Y"
            && self.settings.get(&NO_PROBES).is_none()
    }
}

fn require_driver() -> Result<()> {
    // SAFETY: loading NVIDIA's driver runs only its own initialisers, and we call nothing in it.
    match unsafe { libloading::Library::new("libcuda.so.1") } {
        Ok(driver) => std::mem::forget(driver),
        Err(_) => bail!(
            "NVIDIA's driver (libcuda.so.1) is not installed or does not load; \
             install it, or add `--virtual-gpus N` to simulate N GPUs on the CPU"
        ),
    }
    Ok(())
}
