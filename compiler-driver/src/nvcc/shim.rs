//! Stands in for three of nvcc's tools. `cicc` writes the PTX, which then gets its probes. `ptxas`
//! and `fatbinary` learn how many registers relocatable code may take.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::{env, fs};

use uvmprof_instrument::ptx::{self, Registers};

use super::plan::{Plan, Step};
use crate::file;
use crate::toolchain::{Assembler, Error, Installation, assemble, scratch, warn_of_unprobed};

pub const SHIM_NAMES: [&str; 3] = ["cicc", "ptxas", "fatbinary"];
/// Where the real ones are.
const REAL_PATH: &str = "_UVMPROF_PATH";
/// A quoted word for each ptxas run: the virtual architecture, then its quoted options.
const ASSEMBLIES: &str = "_UVMPROF_PTXAS";
/// An option and no variable, because sccache keeps what `cicc` makes by its options.
pub const DETAIL: &str = "--uvmprof-detail";

/// The variables that lead nvcc to the shims, if it has those of its profile but does not read it.
pub fn variables(
    plan: &Plan<'_>,
    ours: &Installation<'_>,
) -> Result<Vec<(&'static str, OsString)>, Error> {
    let names = &SHIM_NAMES[..if plan.is_relocatable() { 3 } else { 1 }];
    let links = Vec::from_iter(names.iter().map(|name| (name.into(), ours.wrapper)));
    let folder = ours.folder_with_links(&links)?.into_os_string();
    let path = plan.search_path();
    let before_path = |first: &OsStr| [first, &path].join(OsStr::new(":"));

    let assemblies = plan.assemblies().into_iter();
    let assemblies = assemblies.flat_map(|(architecture, options)| {
        shlex::try_join([architecture].into_iter().chain(options))
    });
    let assemblies = Vec::from_iter(assemblies);
    let assemblies = shlex::try_join(assemblies.iter().map(String::as_str));
    Ok(vec![
        // Before CUDA 12.5 there is no such variable, and `cicc` is on the path.
        (
            REAL_PATH,
            plan.variable("CICC_PATH").map_or(path.clone(), before_path),
        ),
        ("PATH", before_path(&folder)),
        ("CICC_PATH", folder),
        (ASSEMBLIES, assemblies.unwrap_or_default().into()),
    ])
}

pub fn run_shim(name: &str, words: &[OsString], warn: &dyn Fn(&str)) -> Result<ExitStatus, Error> {
    let tool = real(name)?;
    match name {
        "cicc" => compile(&tool, words, warn),
        "ptxas" => assemble(&tool, words),
        _ => run(&tool, &with_limit_for_driver(words)),
    }
}

fn real(name: &str) -> Result<PathBuf, Error> {
    let path = env::var_os(REAL_PATH).ok_or(Error::StrayShim(name.into()))?;
    super::find_tool(name.as_ref(), &path)
}

fn run(tool: &Path, words: &[OsString]) -> Result<ExitStatus, Error> {
    (Command::new(tool).args(words).status()).map_err(Error::spawn(tool))
}

/// PTX that cannot be rewritten is left as it is, with a warning: the build must not break.
fn compile(cicc: &Path, words: &[OsString], warn: &dyn Fn(&str)) -> Result<ExitStatus, Error> {
    let detail = words.iter().any(|word| word == DETAIL);
    let step = Step(
        words
            .iter()
            .filter(|word| *word != DETAIL)
            .cloned()
            .collect(),
    );
    let words = &step.0[..];
    let source = step
        .value_of("--orig_src_file_name")
        .unwrap_or("PTX".as_ref());
    let source = source.to_string_lossy();
    if step.has("--emit-optix-ir") {
        warn(&format!("{source} gets no probes: OptiX IR is not PTX"));
    }
    let makes_ptx = !step.has("-lto") && !step.has("--emit-optix-ir");
    let output = words.iter().rposition(|word| word == "-o").map(|it| it + 1);
    let Some(output) = output.filter(|it| makes_ptx && *it < words.len()) else {
        return run(cicc, words);
    };

    // The real output may be a pipe or a device, which cannot be read back.
    let folder = scratch()?;
    let (plain, mut changed) = (folder.path().join("plain.ptx"), words.to_vec());
    changed[output] = plain.clone().into();
    let status = run(cicc, &changed)?;
    let Some(text) = fs::read(&plain).ok().filter(|_| status.success()) else {
        return Ok(status);
    };
    let architecture = step.architecture().unwrap_or_default();
    let assemblies = shlex::split(&env::var(ASSEMBLIES).unwrap_or_default()).unwrap_or_default();
    let runs = assemblies.iter().filter_map(|line| {
        let mut words = shlex::split(line)?.into_iter();
        (words.next()? == architecture).then(|| words.collect())
    });
    let assembler = Assembler {
        ptxas: &real("ptxas").unwrap_or("ptxas".into()),
        architecture,
        runs: runs.collect(),
        relocatable: step.has("--device-c"),
    };
    let probed = assembler.probe(&plain, &text, ptx::instrument_bytes, detail);
    let probed = probed.inspect_err(|error| warn(&format!("{source} gets no probes: {error}")));
    let text = probed.map_or(text, |probed| warn_of_unprobed(probed, &source, warn));
    file::write(words[output].as_ref(), &text).map(|()| status)
}

/// Embedded PTX has options for ptxas beside it, for when a linker or the driver compiles it.
fn with_limit_for_driver(words: &[OsString]) -> Vec<OsString> {
    let step = Step(words.into());
    let options = step.embedded_ptx().filter_map(|(_, path)| {
        let text = fs::read(path).ok()?;
        // A matrix instruction needs more than the limit may be, and nothing could try again.
        let is_safe = !text.windows(4).any(|window| window == b"mma.");
        Registers::noted_in(&text)
            .filter(|_| is_safe)?
            .option_for_functions(u32::MAX)
    });
    let option = options.min_by_key(|option| (option.len(), option.clone()));
    let extend = |word: &OsString| match &option {
        Some(option) if word.as_bytes().starts_with(b"--cmdline=") => {
            [word.as_os_str(), option.as_ref()].join(OsStr::new(" "))
        }
        _ => word.clone(),
    };
    words.iter().map(extend).collect()
}
