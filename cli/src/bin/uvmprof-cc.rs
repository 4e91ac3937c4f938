//! `uvmprof-cc`: nvcc, with a probe before every global access.

#![forbid(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use uvmprof::{exit_code, libraries};
use uvmprof_instrument::nvcc::{self, Installation};

const HELP: &str = "\
Compiles like nvcc, with a probe before every access to global memory.

Usage: uvmprof-cc <nvcc arguments>         the compiler is $UVMPROF_NVCC, else nvcc on PATH
       uvmprof-cc <nvcc> <nvcc arguments>  as a launcher, such as CMAKE_CUDA_COMPILER_LAUNCHER

Options (all others, --help and --version too, go to nvcc):
  --uvmprof-help     Print this
  --uvmprof-version  Print uvmprof-cc's version

Example:
  uvmprof-cc -arch=sm_80 app.cu -o app && uvmprof run -- ./app
";

fn main() -> ExitCode {
    run().unwrap_or_else(|error| {
        eprintln!("uvmprof-cc: error: {error:#}");
        ExitCode::FAILURE
    })
}

fn warn(message: &str) {
    eprintln!("uvmprof-cc: warning: {message}");
}

fn run() -> Result<ExitCode> {
    let mut words = env::args_os();
    let called_as = PathBuf::from(words.next().unwrap_or_default());
    let mut words: Vec<OsString> = words.collect();
    if called_as.ends_with(nvcc::SHIM_NAME) {
        return Ok(exit_code(nvcc::run_shim(&words, warn)?));
    }
    let own_option = words
        .iter()
        .map(|word| word.to_string_lossy())
        .find(|word| word.starts_with("--uvmprof-"));
    match own_option
        .as_deref()
        .or(words.is_empty().then_some("--uvmprof-help"))
    {
        Some("--uvmprof-help") => print!("{HELP}"),
        Some("--uvmprof-version") => println!("uvmprof-cc {}", env!("CARGO_PKG_VERSION")),
        Some(unknown) => bail!("there is no option {unknown}; --uvmprof-help lists them"),
        None => {
            let wrapper = env::current_exe()?;
            let compiler = find_compiler(&mut words, &wrapper)?;
            let (runtime_library, cache) = (&libraries::RUNTIME.unpack()?, &libraries::cache()?);
            let ours = Installation {
                wrapper: &wrapper,
                runtime_library,
                cache,
            };
            return Ok(exit_code(nvcc::run(&compiler, words, &ours, warn)?));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Takes the compiler out of `words` if it is there.
fn find_compiler(words: &mut Vec<OsString>, wrapper: &Path) -> Result<PathBuf> {
    let is_named = |name| names_compiler(&words[0], name);
    if is_named("clang++") || is_named("clang") {
        bail!("clang is not supported; compile with nvcc");
    }
    let (wanted, problem) = if is_named("nvcc") {
        (words.remove(0), "check the compiler's path")
    } else if let Some(chosen) = env::var_os("UVMPROF_NVCC").filter(|path| !path.is_empty()) {
        (chosen, "UVMPROF_NVCC must be the path of nvcc itself")
    } else {
        (
            "nvcc".into(),
            "install the CUDA toolkit and put its bin folder on PATH, or set UVMPROF_NVCC to nvcc's path",
        )
    };
    // We may have been installed under the name nvcc.
    let mut found = which::which_all(&wanted).into_iter().flatten();
    let compiler = found.find(|path| fs::canonicalize(path).is_ok_and(|path| path != wrapper));
    compiler.with_context(|| format!("cannot find {}; {problem}", wanted.display()))
}

/// `nvcc` or `nvcc-12.6`, in any folder; not `nvcc_test.cu`.
fn names_compiler(word: &OsStr, compiler: &str) -> bool {
    let file = Path::new(word)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let version = file
        .strip_prefix(compiler)
        .filter(|_| !word.to_string_lossy().starts_with('-'));
    version.is_some_and(|version| {
        version
            .chars()
            .all(|c| c.is_ascii_digit() || "-.".contains(c))
    })
}
