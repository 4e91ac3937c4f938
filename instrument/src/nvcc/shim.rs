//! Stands in for `cicc`: runs the real one, then rewrites the PTX that it wrote.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs};

use super::plan::{Plan, Step, sm_number};
use super::{Error, Installation, folder_with_link};
use crate::ptx::{self, RegisterUse};

pub const SHIM_NAME: &str = "cicc";
const REAL_CICC: &str = "_UVMPROF_CICC";
/// A line for each ptxas run: the virtual architecture, then its quoted options.
const ASSEMBLIES: &str = "_UVMPROF_PTXAS";
/// PTX for older GPUs is what the driver compiles on newer ones, with other register counts.
const REFERENCE_SM: u32 = 80;

pub fn install(
    plan: &Plan<'_>,
    ours: &Installation<'_>,
    command: &mut Command,
) -> Result<(), Error> {
    let required = |name| plan.variable(name).ok_or(Error::Unrecognised(name));
    let assemblies = plan
        .assemblies()
        .into_iter()
        .filter_map(|(architecture, options)| {
            Some(format!(
                "{architecture} {}\n",
                shlex::try_join(options).ok()?
            ))
        });
    command
        .envs(plan.variables.iter().copied())
        .env(REAL_CICC, Path::new(required("CICC_PATH")?).join(SHIM_NAME))
        .env(ASSEMBLIES, assemblies.collect::<String>())
        .env(
            "CICC_PATH",
            folder_with_link(ours.cache, SHIM_NAME, ours.wrapper)?,
        )
        .args(["--dont-use-profile", "-ldir"])
        .arg(required("NVVMIR_LIBRARY_DIR")?);
    Ok(())
}

/// PTX that cannot be rewritten is left as it is, with a warning: the build must not break.
pub fn run_shim(words: &[OsString], warn: impl Fn(&str)) -> Result<ExitStatus, Error> {
    let cicc = PathBuf::from(env::var_os(REAL_CICC).ok_or(Error::StrayShim)?);
    let status = Command::new(&cicc).args(words).status();
    let status = status.map_err(|source| Error::Spawn {
        program: cicc,
        source,
    })?;
    let step = Step(
        words
            .iter()
            .map(|word| word.to_string_lossy().into_owned())
            .collect(),
    );
    let output = words
        .iter()
        .skip_while(|word| *word != "-o")
        .nth(1)
        .map(Path::new);
    let Some(path) = output.filter(|_| status.success() && !step.has("-lto")) else {
        return Ok(status);
    };

    let source = step.value_of("--orig_src_file_name").unwrap_or("PTX");
    let text = if path.is_file() {
        fs::read_to_string(path)
    } else {
        Err(std::io::ErrorKind::NotSeekable.into())
    };
    let rewritten = text.map_err(|error| error.to_string()).and_then(|text| {
        let registers = measure_registers(
            path,
            step.architecture().unwrap_or_default(),
            step.has("--device-c"),
        );
        ptx::instrument(&text, &registers).map_err(|error| error.to_string())
    });
    match rewritten {
        Ok(instrumented) => {
            for (kernel, kinds) in instrumented.unprobed {
                warn(&format!(
                    "{source}: the {} of kernel {kernel} are not recorded",
                    kinds.join(" and ")
                ));
            }
            fs::write(path, instrumented.text).map_err(|source| Error::Write {
                path: path.into(),
                source,
            })?;
        }
        Err(error) => warn(&format!("{source} gets no probes: {error}")),
    }
    Ok(status)
}

/// Assembles the PTX as the build would, and keeps each kernel's lowest count.
fn measure_registers(ptx: &Path, architecture: &str, relocatable: bool) -> RegisterUse {
    let assemblies = env::var(ASSEMBLIES).unwrap_or_default();
    let own = assemblies
        .lines()
        .filter_map(|line| line.strip_prefix(architecture)?.strip_prefix(' '));
    let mut runs: Vec<Vec<String>> = own.filter_map(shlex::split).collect();
    let is_old = sm_number(architecture).is_some_and(|sm| sm < REFERENCE_SM);
    if runs.is_empty() || is_old {
        let mut options = runs.first().cloned().unwrap_or_default();
        options.retain(|option| !option.starts_with("-arch"));
        options.push(if is_old {
            format!("-arch=sm_{REFERENCE_SM}")
        } else {
            format!("-arch=sm_{architecture}")
        });
        options.extend((relocatable && runs.is_empty()).then(|| "--compile-only".into()));
        runs.push(options);
    }

    let mut by_kernel = HashMap::new();
    for options in runs {
        // A PTX-only target is only checked, unless it is given a real architecture.
        let options = options
            .iter()
            .map(|option| option.replace("-arch=compute_", "-arch=sm_"));
        let mut ptxas = Command::new("ptxas");
        let output = ptxas
            .args(options)
            .args(["-v", "-o", "/dev/null"])
            .arg(ptx)
            .stdin(Stdio::null())
            .output();
        // If ptxas objects, it will again when nvcc runs it.
        let log = output
            .map(|output| [output.stdout, output.stderr].concat())
            .unwrap_or_default();
        for (kernel, used) in registers_in(&String::from_utf8_lossy(&log)) {
            let lowest = by_kernel.entry(kernel.to_owned()).or_insert(used);
            *lowest = used.min(*lowest);
        }
    }
    RegisterUse {
        by_kernel,
        relocatable,
    }
}

fn registers_in(log: &str) -> impl Iterator<Item = (&str, u32)> {
    log.split("Compiling entry function '")
        .skip(1)
        .filter_map(|entry| {
            let used = entry.split_once(": Used ")?.1.split_once(" registers")?.0;
            Some((entry.split_once('\'')?.0, used.parse().ok()?))
        })
}
