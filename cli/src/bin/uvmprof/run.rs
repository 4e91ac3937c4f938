use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use uvmprof::{exit_code, libraries};
use uvmprof_report::counted;
use uvmprof_trace::{Channel, Trace, Work};

pub const OWN_FAILURE: u8 = 125;
const CANNOT_EXECUTE: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a program and record its accesses
///
/// The program's output is left alone, and its exit status becomes ours (128 + N after signal N).
/// Statuses 125 to 127 mean that it could not be recorded or run.
///
/// Examples:
///
///     uvmprof run -o app.uvmprof -- ./app --size 4096
///     uvmprof run --virtual-gpus 4 -- ./app
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// Where the trace goes; %p is the process id [default: PROGRAM.%p.uvmprof]
    #[arg(short, long, value_name = "TRACE", env = "UVMPROF_OUTPUT")]
    output: Option<PathBuf>,
    /// Replace the trace if it exists
    #[arg(short, long)]
    force: bool,
    /// Run on this many GPUs simulated on the CPU, instead of real ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=16))]
    virtual_gpus: Option<u32>,
    /// Give the virtual GPUs another property, named as in cudaDeviceProp; may be repeated
    #[arg(long, value_name = "NAME=VALUE", requires = "virtual_gpus")]
    virtual_property: Vec<String>,

    /// Run each GPU's launches one at a time, so that every epoch has one launch
    ///
    /// Kernels that wait for one another on one GPU then never finish.
    #[arg(long, alias = "serialize-streams")]
    serialise_streams: bool,

    /// Give each node of a graph its own epoch, by running the nodes one at a time
    #[arg(long)]
    split_graphs: bool,

    /// Also count every access, by page, word and source line; far slower
    ///
    /// Build with `uvmprof-cc --uvmprof-detail`.
    #[arg(long)]
    detail: bool,

    /// Also record pages in time slices of about this many microseconds within each launch
    ///
    /// Build with `uvmprof-cc --uvmprof-detail`.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    slice_us: Option<u32>,

    /// Record only what the driver measures, undisturbed: migrations, faults and times
    ///
    /// No kernel's accesses are recorded, so the program need not be built with uvmprof-cc.
    #[arg(long, conflicts_with_all = ["serialise_streams", "split_graphs", "detail", "slice_us"])]
    no_probes: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]);
        let mut preloaded = vec![libraries::RUNTIME.unpack()?];
        if let Some(count) = self.virtual_gpus {
            command.env("UVMPROF_VIRTUAL_GPUS", count.to_string());
            for library in &libraries::VIRTUAL_GPUS {
                preloaded.push(library.unpack()?);
            }
        } else {
            require_driver()?;
        }
        libraries::preload(&mut command, &preloaded);
        if !self.virtual_property.is_empty() {
            command.env(
                "UVMPROF_VIRTUAL_PROPERTIES",
                self.virtual_property.join(","),
            );
        }
        command.envs(
            self.serialise_streams
                .then_some(("UVMPROF_SERIALISE_STREAMS", "1")),
        );
        command.envs(self.detail.then_some(("UVMPROF_DETAIL", "1")));
        command.envs(
            self.slice_us
                .map(|micros| ("UVMPROF_SLICE_US", micros.to_string())),
        );
        command.envs(self.split_graphs.then_some(("UVMPROF_SPLIT_GRAPHS", "1")));
        command.envs(self.no_probes.then_some(("UVMPROF_NO_PROBES", "1")));
        let trace_list = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        command.env("_UVMPROF_TRACE_LIST", trace_list.path());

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
        // Before --force removes a trace for the sake of a mistyped name.
        if which::which(program).is_err() {
            let is_path = program.components().count() > 1 && program.exists();
            let kind = if is_path {
                io::ErrorKind::PermissionDenied
            } else {
                io::ErrorKind::NotFound
            };
            return Ok(cannot_run(kind.into()));
        }
        match &self.output {
            Some(output) => drop(command.env("UVMPROF_OUTPUT", make_room(output, self.force)?)),
            None => require_writable(Path::new("."))?,
        }
        let status = match command.spawn() {
            Ok(child) => wait_passing_on_signals(child)?,
            Err(error) => return Ok(cannot_run(error)),
        };
        summarise(&fs::read(trace_list.path()).unwrap_or_default(), status);
        Ok(exit_code(status))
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

/// Fails now rather than after a long run. The path is absolute, as the program may change folder.
fn make_room(output: &Path, force: bool) -> Result<PathBuf> {
    let path = std::path::absolute(output)?;
    ensure!(
        !path.is_dir(),
        "{} is a folder; give -o the name of a file",
        output.display()
    );
    require_writable(path.parent().unwrap_or(&path))?;
    if path.symlink_metadata().is_ok() {
        ensure!(
            path.is_file(),
            "{} is not a plain file; give -o another name",
            output.display()
        );
        ensure!(
            force,
            "{} exists; give -o another name, or add --force to replace it",
            output.display()
        );
        fs::remove_file(&path).with_context(|| format!("cannot replace {}", output.display()))?;
    }
    Ok(path)
}

fn require_writable(folder: &Path) -> Result<()> {
    let probe = tempfile::tempfile_in(folder)
        .map_err(|error| error.kind())
        .map_err(io::Error::from);
    probe.map(drop).with_context(|| {
        format!(
            "cannot write a trace in {}; choose another place with -o",
            folder.display()
        )
    })
}

/// Listens only once the child is running, so that it inherits our signals as we got them.
fn wait_passing_on_signals(mut child: Child) -> Result<ExitStatus> {
    let mut signals = SignalsInfo::<WithOrigin>::new([
        SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
    ])?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // What the terminal sends has no sender, and has reached the child already.
        for sent in signals
            .wait()
            .filter(|origin| origin.signal != SIGCHLD && origin.process.is_some())
        {
            if let Some(signal) = Signal::from_named_raw(sent.signal) {
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

fn summarise(trace_list: &[u8], status: ExitStatus) {
    if trace_list.is_empty() {
        let how = if status.success() {
            "never made"
        } else {
            "failed before it made"
        };
        eprintln!("warning: nothing was recorded: the program {how} a CUDA context");
    }
    let here = env::current_dir().unwrap_or_default();
    for path in trace_list
        .split(|&byte| byte == 0)
        .filter(|path| !path.is_empty())
    {
        let path = Path::new(OsStr::from_bytes(path));
        let name = path.strip_prefix(&here).unwrap_or(path).display();
        match File::open(path)
            .map_err(Into::into)
            .and_then(|file| Trace::read(BufReader::new(file)))
        {
            Ok(trace) if trace.has(Channel::KernelAccesses) && trace.launches.is_empty() => {
                eprintln!("warning: no kernel's access was recorded in {name}: no launch was seen");
            }
            Ok(trace) => eprintln!(
                "uvmprof: recorded {} on {} in {name}{}{}",
                contents(&trace),
                counted(
                    trace.gpus.len() as u64,
                    if trace.process.virtual_gpus {
                        "virtual GPU"
                    } else {
                        "GPU"
                    }
                ),
                if trace.damage.is_some() {
                    ", which is incomplete"
                } else {
                    ""
                },
                why_no_migrations(&trace).map_or(String::new(), |why| format!(
                    "\nwarning: migrations were not measured: {why}"
                )),
            ),
            Err(error) => eprintln!("warning: cannot read {name}: {error}"),
        }
    }
}

/// Counts only what was recorded, so that a kind that was off never reads as zero.
fn contents(trace: &Trace) -> String {
    let probed = trace.has(Channel::KernelAccesses);
    let timed = (trace.timings.iter()).filter(|timing| matches!(timing.work, Work::Kernel { .. }));
    let counts = [
        (probed, trace.launches.len(), "launch"),
        (!probed, trace.allocations.len(), "allocation"),
        (
            !probed && trace.has(Channel::Times),
            timed.count(),
            "kernel time",
        ),
        (
            trace.has(Channel::Migrations),
            trace.migrations.len(),
            "migration",
        ),
    ];
    let recorded = counts.into_iter().filter(|(on, ..)| *on);
    let mut phrases = Vec::from_iter(recorded.map(|(_, count, noun)| counted(count as u64, noun)));
    let last = phrases.pop().unwrap_or_default();
    match phrases.is_empty() {
        true => last,
        false => format!("{} and {last}", phrases.join(", ")),
    }
}

/// With probes on virtual GPUs, nobody expects any.
fn why_no_migrations(trace: &Trace) -> Option<&String> {
    let expected = !trace.process.virtual_gpus || !trace.has(Channel::KernelAccesses);
    let state = trace
        .channels
        .get(&Channel::Migrations)
        .filter(|_| expected);
    state?.as_ref().err()
}
