//! Triton makes its cubins with `ptxas`, a process that has this library loaded too.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::{env, fs};

use super::budget;
use super::recipes::Recipe;

/// Those that change no result. `--fmad=false` does, and the driver's compiler has nothing like it.
const SWITCHES: [&str; 8] = [
    "-v",
    "-g",
    "-m64",
    "-lineinfo",
    "-suppress-debug-info",
    "--gpu-name=",
    "-arch=",
    "--regAllocOptLevel=",
];
const WITH_VALUES: [&str; 3] = ["--gpu-name", "-arch", "--opt-level"];

static ARGUMENTS: OnceLock<Vec<OsString>> = OnceLock::new();

/// At a process's start, since `ptxas` writes over its arguments.
pub fn note_arguments() -> Option<()> {
    let mut arguments = env::args_os();
    let is_ptxas = PathBuf::from(arguments.next()?)
        .file_name()?
        .as_encoded_bytes()
        .starts_with(b"ptxas");
    is_ptxas.then(|| ARGUMENTS.set(arguments.collect()))?.ok()
}

/// At its exit: if it is `ptxas`, remembers the PTX of its cubin.
pub fn remember_output() -> Option<()> {
    let mut arguments = ARGUMENTS.get().filter(|_| budget::is_on())?.iter().cloned();
    let (mut input, mut output) = (None, None);
    while let Some(argument) = arguments.next() {
        match &*argument.to_string_lossy() {
            "-o" => output = arguments.next(),
            it if WITH_VALUES.contains(&it) => drop(arguments.next()),
            it if SWITCHES
                .iter()
                .any(|known| it == *known || known.ends_with('=') && it.starts_with(known)) => {}
            it if !it.starts_with('-') && input.is_none() => input = Some(argument),
            _ => return None,
        }
    }
    let read = |path: PathBuf| fs::read(path.is_file().then_some(path)?).ok();
    let (ptx, cubin) = (PathBuf::from(input?), PathBuf::from(output?));
    // After a failure, the file may be an earlier run's.
    let changed = |path: &PathBuf| path.metadata().ok()?.modified().ok();
    (changed(&cubin)? >= changed(&ptx)?).then_some(())?;
    Recipe::compiled(read(ptx)?)?.remember(&read(cubin)?);
    Some(())
}
