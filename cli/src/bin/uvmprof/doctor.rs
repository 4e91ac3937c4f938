mod compilers;
mod driver;
mod finding;
mod gpus;
mod recording;
mod subprocess;

use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result};
use uvmprof::libraries;
use uvmprof_settings::{ALL, ARENA_MIB, CUPTI, HOME, MAX_VIRTUAL_GPUS, NVCC, VIRTUAL_PROPERTIES};

use self::finding::{Finding, Verdict};
use self::subprocess::Runner;

/// Tells a copy of this program which step to take.
const STEP_VARIABLE: &str = "_UVMPROF_DOCTOR_STEP";

/// Check that this machine can build and record programs, and say how to fix it if not
///
/// It checks the driver, GPUs, peer access, CUPTI, the compiler and LLVM, and records a tiny
/// kernel with a known answer on each GPU. The exit status is 1 if recording does not work.
///
/// Examples:
///
///     uvmprof doctor
///     uvmprof doctor --virtual-gpus 2
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// Check this many GPUs simulated on the CPU, instead of real ones
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=MAX_VIRTUAL_GPUS.into()))]
    virtual_gpus: Option<u32>,
    /// Give up on a step, such as starting the driver, after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
}

impl Options {
    pub fn run(self) -> Result<ExitCode> {
        match env::var(STEP_VARIABLE).as_deref() {
            Ok(gpus::STEP) => return Ok(subprocess::take_step(gpus::describe)),
            Ok(recording::STEP) => return Ok(subprocess::take_step(recording::launch)),
            _ => {}
        }
        let runner = Runner::new(Duration::from_secs(self.timeout.into()))?;
        let mut can_record = true;
        let mut tell = |findings: Vec<Finding>| {
            can_record &= findings.iter().all(|it| it.verdict != Verdict::Failed);
            (findings
                .iter()
                .try_for_each(|it| it.write(&mut io::stdout())))
            .map(|()| can_record)
        };

        let (trace, mut driver_version) = (runner.path("%r.uvmprof"), None);
        let is_installed = tell(vec![check_libraries()])?;
        let mut works = is_installed;
        if works {
            let findings;
            (findings, driver_version) = gpus::check(&runner, self.step(gpus::STEP, &trace)?);
            works = tell(findings)?;
        }
        if works {
            let command = self.step(recording::STEP, &trace)?;
            works = tell(recording::check(&runner, command, &trace))?;
        }
        if is_installed {
            let wrapper = env::current_exe()?.with_file_name("uvmprof-cc");
            tell(vec![compilers::check_nvcc(
                &runner,
                &wrapper,
                driver_version,
            )])?;
            tell(vec![compilers::check_llvm(&runner, &wrapper)])?;
        }
        Ok(ExitCode::from(u8::from(!works)))
    }

    /// The driver is only ever loaded by another process, as it may crash or hang.
    fn step(&self, name: &str, trace: &Path) -> Result<Command> {
        let us = env::current_exe().context("cannot find uvmprof's own file")?;
        let mut command = Command::new(&us);
        if self.virtual_gpus.is_some() || name == recording::STEP {
            command.arg("run");
            command.args(
                self.virtual_gpus
                    .map(|count| format!("--virtual-gpus={count}")),
            );
            command.arg("-o").arg(trace).arg(&us);
        }
        // The others would change what is recorded.
        let kept = [HOME, CUPTI, NVCC, ARENA_MIB, VIRTUAL_PROPERTIES];
        for setting in ALL.iter().filter(|setting| !kept.contains(setting)) {
            command.env_remove(setting.variable);
        }
        command.arg("doctor").env(STEP_VARIABLE, name);
        Ok(command)
    }
}

fn check_libraries() -> Finding {
    let finding = |verdict, text| Finding::new("libraries", verdict, text);
    let path = match libraries::RUNTIME.unpack() {
        Ok(path) => path,
        Err(error) => return finding(Verdict::Failed, format!("{error:#}")),
    };
    // SAFETY: it is our own library, which does nothing until CUDA is called through it.
    match unsafe { libloading::Library::new(&path) } {
        Ok(_) => finding(
            Verdict::Good,
            path.parent().unwrap_or(&path).display().to_string(),
        ),
        Err(error) => finding(Verdict::Failed, format!("{:#}", anyhow::Error::from(error)))
            .fix("set UVMPROF_HOME to a folder on a file system that may hold programs"),
    }
}
