//! Lets nvcc drive the build, with a shim in place of `cicc`, the stage that emits PTX.
//!
//! nvcc is asked for its plan with `--dryrun`, and then run for real without its profile, so that
//! our paths hold. Response files, dependency files and errors all stay nvcc's business.

mod additions;
mod arguments;
mod edit;
mod host_shim;
mod link_time_optimisation;
mod plan;
mod ptx_inputs;
mod shim;

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use self::additions::Additions;
use self::arguments::{Argument, Arguments};
use self::edit::Edit;
pub use self::host_shim::real_host_compiler;
use self::plan::Plan;
pub use self::shim::{SHIM_NAMES, run_shim};
use crate::command_line::Callers;
use crate::host;
use crate::toolchain::{Error, Extras, Installation, LTO_IS_OFF, Link, scratch};

/// The architecture of virtual GPUs, unless they are given another.
const VIRTUAL_SM: u32 = 80;
/// A cache behind a script would not know what the shims do.
const WITHOUT_CACHES: [(&str, &str); 2] = [("CCACHE_DISABLE", "1"), ("SCCACHE_RECACHE", "1")];
/// What a `uvmprof-cc` behind a script adds to the plan, for its own options.
const OPTION_MARKERS: [&str; 2] = ["_UVMPROF_WANTS_HOST", "_UVMPROF_WANTS_DETAIL"];
const DRY_RUN: &str = "_UVMPROF_DRY_RUN";

/// Does what `nvcc words` would, with probes, and may not return. `warn` is told what it changes.
/// `nvcc` may also be any program that runs it.
pub fn run(
    nvcc: &Path,
    words: Vec<OsString>,
    mut extras: Extras,
    ours: &Installation<'_>,
    warn: &dyn Fn(&str),
) -> Result<ExitStatus, Error> {
    let callers = Callers::get();
    if callers.exist() {
        // The one that ran the script does the work.
        if env::var_os(DRY_RUN).is_some() {
            let wanted = OPTION_MARKERS.iter().zip([extras.host, extras.detail]);
            wanted
                .filter(|it| it.1)
                .for_each(|(name, _)| eprintln!("#$ {name}=1"));
        }
        let mut command = Command::new(nvcc);
        return Err(Error::spawn(nvcc)(
            callers.add(nvcc, command.args(words)).exec(),
        ));
    }
    let command = |additions: &Additions, arguments: &Arguments| {
        let mut command = additions.command(nvcc, arguments, ours)?;
        callers.add(nvcc, &mut command);
        Ok::<_, Error>(command)
    };

    let given = Arguments::new(words)?;
    let edit = |replace: &dyn Fn(&Argument<'_>) -> _, all: &_| Edit { replace, ours }.apply(all);
    let mut arguments = edit(&link_time_optimisation::remove, &given)?;
    if arguments != given {
        warn(LTO_IS_OFF);
    }
    let (mut dry_run, mut in_one_thread) = (Additions::default(), arguments.clone());
    dry_run.add("--dryrun");
    // The dry run of nvcc 12.6 fails with several threads.
    in_one_thread.append("--threads=1".as_ref());
    let dry_run = command(&dry_run, &in_one_thread)?
        .envs(WITHOUT_CACHES)
        .env(DRY_RUN, "1")
        .stdin(Stdio::null())
        .output()
        .map_err(Error::spawn(nvcc))?;
    let (plan, mut additions) = (Plan::parse(&dry_run.stderr), Additions::default());
    // A script may fail for want of the output.
    if plan.is_empty() || !dry_run.status.success() && !plan.emits_ptx() {
        // If nvcc objects, it says so again in its own words.
        let status = command(&additions, &arguments)?.status();
        let status = status.map_err(Error::spawn(nvcc))?;
        if status.success() && !dry_run.status.success() {
            let complaint = String::from_utf8_lossy(&dry_run.stderr);
            return Err(Error::NoPlan(
                complaint.lines().last().unwrap_or_default().into(),
            ));
        }
        let is_source = |word: &&OsString| word.as_bytes().ends_with(b".cu");
        if let Some(source) = arguments.words.iter().find(is_source)
            && status.success()
            && !arguments.has(&["--version", "-V", "--help", "-h"])
        {
            let (source, nvcc) = (source.display(), nvcc.display());
            warn(&format!(
                "{source} gets no probes: {nvcc} hides its compiler; let it run uvmprof-cc"
            ));
        }
        return Ok(status);
    }
    extras.host |= plan.variable(OPTION_MARKERS[0]).is_some();
    extras.detail |= plan.variable(OPTION_MARKERS[1]).is_some();

    let inputs = plan.ptx_inputs();
    let copies = (!inputs.is_empty()).then(scratch).transpose()?;
    for (number, &input) in inputs.iter().enumerate() {
        let folder = copies.iter().map(|it| it.path().join(number.to_string()));
        let folder = PathBuf::from_iter(folder);
        if let Some(copy) = ptx_inputs::probed_copy(&plan, input, &folder, extras.detail, warn)? {
            let replace = |it: &Argument<'_>| it.is_file(input.1).then(|| vec![copy.clone()]);
            arguments = edit(&replace, &arguments)?;
        }
    }
    let mut variables = Vec::new();
    if plan.emits_ptx() || !inputs.is_empty() {
        variables = use_shims(&plan, &arguments, extras, ours, &mut additions)?;
    }
    if plan.uses_link_time_optimisation() {
        warn("code built for device link-time optimisation has no probes");
    }
    if let Some(sm) = plan.ptx_to_embed(VIRTUAL_SM) {
        additions.add(format!("-gencode=arch=compute_{sm},code=compute_{sm}"));
    }
    if plan.compiles_host_code_without_line_tables() {
        // They give each allocation its source line, and change no instruction.
        additions.add("-Xcompiler=-g1");
    }
    if let Some(step) = plan.host_link() {
        let link = Link {
            compiler: &find_tool(&step.0[0], &plan.search_path())?,
            words: &step.0,
            toolkit_folders: plan.variable("LD_LIBRARY_PATH").unwrap_or_default(),
        };
        additions.add_for_link(link.additions(ours)?);
    }
    if extras.host {
        let mut steps = plan.host_compilations().chain(plan.host_link());
        steps.try_for_each(|step| host::refuse_sanitizers(&step.0))?;
        if let Some(stand_in) = host_shim::install(&plan, ours)? {
            arguments = edit(&|it| it.is(&host_shim::OPTIONS).then(Vec::new), &arguments)?;
            additions.add_path("-ccbin", stand_in);
        }
    }

    let mut command = command(&additions, &arguments)?;
    if extras.host || !variables.is_empty() {
        command.envs(WITHOUT_CACHES).envs(variables);
    }
    match copies {
        Some(_until_done) => command.status().map_err(Error::spawn(nvcc)),
        // In our place, so that signals reach it.
        None => Err(Error::spawn(nvcc)(command.exec())),
    }
}

/// Gives the variables that nvcc then needs.
fn use_shims<'p>(
    plan: &Plan<'p>,
    arguments: &Arguments,
    extras: Extras,
    ours: &Installation<'_>,
    additions: &mut Additions,
) -> Result<Vec<(&'p str, OsString)>, Error> {
    const LIBRARY: &str = "NVVMIR_LIBRARY_DIR";
    additions.add("--dont-use-profile");
    additions.add_path(
        "-ldir",
        plan.variable(LIBRARY).ok_or(Error::Unrecognised(LIBRARY))?,
    );
    if extras.detail {
        additions.add(format!("-Xcicc={}", shim::DETAIL));
    }
    if extras.detail && !plan.has_device_lines() {
        additions.add("-lineinfo");
    }
    let profile = plan
        .variables
        .iter()
        .filter(|(name, _)| !OPTION_MARKERS.contains(name));
    let profile = Vec::from_iter(profile.map(|(name, value)| (*name, OsString::from(value))));
    let own = shim::variables(plan, ours)?;
    let mut variables = profile.clone();
    variables.retain(|(name, _)| !own.iter().any(|(own, _)| own == name));
    variables.extend(own);
    // Without its profile nvcc leaves these out. CMake reads them, and sccache runs a dry run's steps.
    let shown = match arguments.has(&["-dryrun", "--dryrun"]) {
        true => &variables[..],
        false if arguments.has(&["-v", "--verbose"]) => &profile,
        false => &[],
    };
    for (name, value) in shown {
        let line = [b"#$ ", name.as_bytes(), b"=", value.as_bytes(), b"\n"].concat();
        // There is nowhere to report a failure of stderr.
        let _ = io::stderr().write_all(&line);
    }
    Ok(variables)
}

fn find_tool(name: &OsStr, path: &OsStr) -> Result<PathBuf, Error> {
    let found = which::which_in(name, Some(path), env::current_dir().unwrap_or_default());
    found.map_err(|_| Error::spawn(name)(io::ErrorKind::NotFound.into()))
}
