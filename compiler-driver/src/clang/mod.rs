//! Drives clang so that its device code goes through the LLVM pass.
//!
//! clang has no hook between its optimiser and its back end, short of a plugin built for that very
//! clang. But `-###` prints its jobs exactly, so we run those, and split the ones for the GPU.

mod additions;
mod device;
mod plan;

use std::env;
use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use self::additions::Additions;
use self::device::Compilation;
use self::plan::{Job, Plan};
use crate::host;
use crate::toolchain::{Error, Extras, Installation, assemble, scratch};

/// Does what `clang words` would, with probes, and may not return. `warn` is told what it changes.
pub fn run(
    clang: &Path,
    mut words: Vec<OsString>,
    extras: Extras,
    ours: &Installation<'_>,
    warn: &dyn Fn(&str),
) -> Result<ExitStatus, Error> {
    let scratch = scratch()?;
    let mut plan = ask_for_plan(clang, &words, scratch.path())?;
    if let Some(first) = &plan {
        let additions = Additions::new(clang, first, extras, ours, warn)?;
        if !additions.is_empty() {
            // All that follows `--` is a file.
            let options = words.iter().take_while(|word| *word != "--").count();
            words.splice(options..options, additions.after);
            words.splice(..0, additions.before);
            plan = ask_for_plan(clang, &words, scratch.path())?;
        }
    }

    let makes_objects = |plan: &Plan| plan.jobs.iter().any(|job| job.host_object().is_some());
    let host = extras.host && plan.as_ref().is_some_and(makes_objects);
    if let Some(plan) = plan.as_mut().filter(|_| host) {
        for job in plan.jobs.iter_mut().filter(|job| job.is_for_cpu()) {
            host::refuse_sanitizers(&job.0)?;
            host::for_clang_front_end(&mut job.0);
        }
    }
    let makes_device_code = |plan: &Plan| {
        let mut jobs = plan.jobs.iter();
        jobs.any(|job| device::product(plan, job).is_some())
    };
    let only_shows_jobs = words.iter().any(|word| word == "-###");
    match plan.filter(|plan| (host || makes_device_code(plan)) && !only_shows_jobs) {
        Some(plan) => run_jobs(clang, &plan, scratch.path(), extras, ours, warn),
        None => {
            drop(scratch);
            // In our place, so that signals reach it. If it objects, it says so in its own words.
            Err(Error::spawn(clang)(Command::new(clang).args(words).exec()))
        }
    }
}

/// Gives `None` if clang objects to the arguments.
fn ask_for_plan(clang: &Path, words: &[OsString], scratch: &Path) -> Result<Option<Plan>, Error> {
    let output = Command::new(clang)
        .arg("-###")
        // It decides this by its own stderr, and tells the jobs.
        .args(
            io::stderr()
                .is_terminal()
                .then_some("-fcolor-diagnostics")
                .filter(|_| has_colours()),
        )
        .args(words)
        .env("TMPDIR", scratch)
        .stdin(Stdio::null())
        .output()
        .map_err(Error::spawn(clang))?;
    let plan = Plan::parse(&output.stderr);
    Ok((output.status.success() && !plan.has_errors()).then_some(plan))
}

fn has_colours() -> bool {
    env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
}

fn run_jobs(
    clang: &Path,
    plan: &Plan,
    scratch: &Path,
    extras: Extras,
    ours: &Installation<'_>,
    warn: &dyn Fn(&str),
) -> Result<ExitStatus, Error> {
    let verbose = (plan.jobs.iter()).any(|job| job.is_compilation() && job.has("-v"));
    plan.messages(verbose).for_each(|line| eprintln!("{line}"));
    for job in &plan.jobs {
        if verbose {
            eprintln!("{}", job.echo());
        }
        let compilation = Compilation {
            plan,
            job,
            detail: extras.detail,
            scratch,
            warn,
        };
        let status = match device::product(plan, job) {
            Some(product) => compilation.run(product)?,
            None if job.runs("ptxas") => assemble(job.0[0].as_ref(), &job.0[1..])?,
            None => job.run()?,
        };
        if !status.success() {
            report_failure(clang, job, status);
            // As clang does, which takes the higher codes for crashes.
            let code = status.code().filter(|code| *code <= 128).unwrap_or(1);
            return Ok(ExitStatus::from_raw(code << 8));
        }
        if let Some(object) = job.host_object().filter(|_| extras.host) {
            host::add_hooks(clang, object, ours)?;
        }
    }
    Ok(ExitStatus::default())
}

/// In the driver's words.
fn report_failure(clang: &Path, job: &Job, status: ExitStatus) {
    let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
    let tool = match job {
        // It has said why.
        _ if job.is_compilation() && status.code() == Some(1) => return,
        _ if job.is_compilation() => "clang frontend".into(),
        _ if job.is_link() => "linker".into(),
        _ => name(job.0[0].as_ref()),
    };
    let how = match status.code() {
        Some(code) => format!("with exit code {code}"),
        None => "due to signal".into(),
    };
    let clang = name(clang);
    eprintln!("{clang}: error: {tool} command failed {how} (use -v to see invocation)");
}
