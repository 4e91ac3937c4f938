//! Runs one check's programs, and keeps what each printed and recorded.

use std::cell::Cell;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use uvmprof_trace::Trace;
use wait_timeout::ChildExt;

use crate::{ExampleOutput, Finished, on_virtual_gpus};

/// The status with which a program or a check says that it cannot run here.
pub const SKIPPED: i32 = 77;
const MAX_PLAIN_RUN: Duration = Duration::from_secs(10);
/// All others of uvmprof's would change what is checked.
const KEPT_VARIABLES: [&str; 2] = ["UVMPROF_CUPTI", "UVMPROF_VIRTUAL_PROPERTIES"];

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Skipped(pub String);

pub fn skip<T>(why: impl Into<String>) -> Result<T> {
    Err(Skipped(why.into()).into())
}

#[derive(Clone, Copy)]
pub enum Gpus {
    First,
    Last,
    All,
}

#[derive(Clone)]
pub struct Job {
    /// In the kit's `programs`. Its build without probes has the extension `plain`.
    pub program: String,
    pub arguments: Vec<OsString>,
    /// Of `uvmprof run`.
    pub options: &'static [&'static str],
    pub gpus: Gpus,
    /// Off where it is not what is checked, so that a fault of its own hides nothing else.
    pub cupti: bool,
    /// Off where twins are not what is checked, so that every launch tests the probes.
    pub uses_twins: bool,
    /// Off where the log would change the timing that is checked.
    pub is_logged: bool,
    /// Whether it relies on what CUDA does not promise. If it hangs on its own, it is skipped.
    pub may_hang: bool,
}

impl Job {
    /// Of `testdata/programs`, at its smallest.
    pub fn example(program: &str) -> Self {
        Self {
            program: program.into(),
            arguments: vec!["1".into(), "--check".into()],
            options: &[],
            gpus: Gpus::All,
            cupti: false,
            uses_twins: false,
            is_logged: true,
            may_hang: false,
        }
    }

    /// Of `testdata/hardware/cases.cu`.
    pub fn case(trial: &Trial, name: &str) -> Self {
        Self {
            arguments: vec![
                trial.scale.to_string().into(),
                "--check".into(),
                name.into(),
            ],
            gpus: Gpus::First,
            ..Self::example("cases")
        }
    }

    /// Another build of the same program.
    pub fn built(mut self, extension: &str) -> Self {
        self.program = format!("{}.{extension}", self.program);
        self
    }
}

pub struct Trial {
    pub kit: PathBuf,
    pub work: PathBuf,
    /// For this check's evidence. Each run's files start with its number.
    pub folder: PathBuf,
    pub virtual_gpus: Option<u32>,
    pub scale: u32,
    pub runs: u32,
    pub count: Cell<u32>,
}

impl Trial {
    pub fn require_hardware(&self, why: &str) -> Result<()> {
        self.virtual_gpus.map_or(Ok(()), |_| skip(why))
    }

    /// Each GPU's, such as 80 for sm_80.
    pub fn architectures(&self) -> Result<Vec<u32>> {
        let described = fs::read_to_string(self.work.join("evidence/system/gpus.txt"))?;
        let numbers = described.split(", sm_").skip(1);
        Ok(numbers
            .filter_map(|it| it.split(',').next()?.parse().ok())
            .collect())
    }

    /// As `CUDA_VISIBLE_DEVICES` names them.
    pub fn gpus(&self) -> Result<Vec<String>> {
        let count = self.architectures()?.len();
        Ok(match env::var("CUDA_VISIBLE_DEVICES") {
            Ok(listed) => listed.split(',').take(count).map(String::from).collect(),
            Err(_) => (0..count).map(|gpu| gpu.to_string()).collect(),
        })
    }

    /// The trace must have exactly the pages claimed, and the result be that without probes.
    pub fn exact(&self, job: &Job) -> Result<(u64, Finished, Trace)> {
        let plain = ExampleOutput::parse(&self.plain(job)?.stdout)?;
        let (finished, trace) = self.record(job)?;
        let probed = ExampleOutput::parse(&finished.stdout)?;
        ensure!(
            probed.results == plain.results,
            "the result differs from that without probes"
        );
        Ok((probed.claims.check(&trace)?, finished, trace))
    }

    pub fn plain(&self, job: &Job) -> Result<Finished> {
        let limit = job.may_hang.then_some(MAX_PLAIN_RUN);
        let finished = self.run_within(&mut self.plain_command(job)?, limit)?;
        self.success(finished).context("without uvmprof")
    }

    pub fn plain_command(&self, job: &Job) -> Result<Command> {
        let mut command = self.command(self.program(job).with_extension("plain"), job)?;
        if let Some(gpus) = self.virtual_gpus {
            on_virtual_gpus(&mut command, gpus)?;
        }
        command.args(&job.arguments);
        Ok(command)
    }

    pub fn record(&self, job: &Job) -> Result<(Finished, Trace)> {
        let mut command = self.recorder(job)?;
        let finished = self.run(command.arg(self.program(job)).args(&job.arguments))?;
        Ok((self.success(finished)?, self.last_trace()?))
    }

    /// `uvmprof run`, up to the program. It must be what is run next.
    pub fn recorder(&self, job: &Job) -> Result<Command> {
        let next = |extension| self.file(self.count.get() + 1, extension);
        let mut command = self.uvmprof("run", job)?;
        let probes_all = !job.uses_twins && !job.options.contains(&"--no-probes");
        command.args(probes_all.then_some("--probe-every-launch"));
        command
            .args(job.options)
            .arg("-o")
            .arg(next("uvmprof"))
            .arg("--");
        if job.cupti && job.is_logged {
            command.env("_UVMPROF_CUPTI_TAPE", next("cupti"));
        }
        command.envs((!job.cupti).then_some(("UVMPROF_CUPTI", "off")));
        Ok(command)
    }

    pub fn uvmprof(&self, subcommand: &str, job: &Job) -> Result<Command> {
        let mut command = self.command(self.kit.join("uvmprof"), job)?;
        let gpus = self.virtual_gpus.filter(|_| subcommand != "report");
        command
            .arg(subcommand)
            .args(gpus.map(|gpus| format!("--virtual-gpus={gpus}")));
        Ok(command)
    }

    /// With no limit on its time: the supervisor has that.
    pub fn run(&self, command: &mut Command) -> Result<Finished> {
        self.run_within(command, None)
    }

    fn run_within(&self, command: &mut Command, limit: Option<Duration>) -> Result<Finished> {
        self.count.set(self.count.get() + 1);
        let [out, log] = ["out", "log"].map(|it| self.file(self.count.get(), it));
        fs::write(&log, format!("$ {command:?}\n"))?;
        // Appending, as several processes write to it.
        let stderr = File::options().append(true).open(&log)?;
        command
            .stdin(Stdio::null())
            .stdout(File::create(&out)?)
            .stderr(stderr);
        let child = command.spawn();
        let mut child =
            child.with_context(|| format!("cannot run {}", command.get_program().display()))?;
        if let Some(limit) = limit
            && child.wait_timeout(limit)?.is_none()
        {
            return skip("on this GPU, the program hangs without uvmprof too");
        }
        let status = child.wait()?;
        let read = |path| fs::read(path).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Ok(Finished {
            status,
            stdout: read(out)?,
            stderr: read(log)?,
        })
    }

    pub fn success(&self, finished: Finished) -> Result<Finished> {
        match finished.status.code() {
            Some(0) => Ok(finished),
            Some(SKIPPED) => skip(finished.stdout.trim()),
            _ => {
                // The programs' own complaints. All else is in the log.
                let complaints = finished.stderr.lines().skip(1).filter(|line| {
                    ["failed: ", "cudaError", "error: ", "panicked"]
                        .iter()
                        .any(|it| line.contains(it))
                });
                let complaints =
                    String::from_iter(complaints.take(3).map(|line| format!("\n{line}")));
                bail!(
                    "{}; see {}.log{complaints}",
                    finished.status,
                    self.count.get()
                )
            }
        }
    }

    pub fn last_trace_file(&self) -> PathBuf {
        self.file(self.count.get(), "uvmprof")
    }

    pub fn last_trace(&self) -> Result<Trace> {
        let file = File::open(self.last_trace_file()).context("no trace was written")?;
        Ok(Trace::read(BufReader::new(file))?)
    }

    fn file(&self, number: u32, extension: &str) -> PathBuf {
        self.folder.join(format!("{number}.{extension}"))
    }

    pub fn program(&self, job: &Job) -> PathBuf {
        self.kit.join("programs").join(&job.program)
    }

    pub fn command(&self, program: PathBuf, job: &Job) -> Result<Command> {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let name = name.to_string_lossy();
            // A launcher's rank would change the trace's name.
            let is_rank = name.ends_with("RANK") || name == "SLURM_PROCID";
            if is_rank || name.starts_with("UVMPROF_") && !KEPT_VARIABLES.contains(&&*name) {
                command.env_remove(&*name);
            }
        }
        // uvmprof takes the CUPTI that is beside a program's runtime.
        let ours = ["lib/12", "lib/13", "lib"].map(|name| self.kit.join(name));
        let inherited = env::var_os("LD_LIBRARY_PATH")
            .into_iter()
            .flat_map(|it| Vec::from_iter(env::split_paths(&it)));
        command
            .env(
                "LD_LIBRARY_PATH",
                env::join_paths(ours.into_iter().chain(inherited))?,
            )
            .env("LD_PRELOAD", "libbacktrace-on-signal.so")
            .env("UVMPROF_HOME", self.work.join("home"))
            .envs(job.is_logged.then_some(("UVMPROF_LOG", "debug")))
            .current_dir(&self.folder);
        let chosen = match job.gpus {
            Gpus::First => self.gpus()?.into_iter().next(),
            Gpus::Last => self.gpus()?.pop(),
            Gpus::All => None,
        };
        command.envs(chosen.map(|gpu| ("CUDA_VISIBLE_DEVICES", gpu)));
        Ok(command)
    }
}
