//! `uvmprof-cc`: nvcc or clang, with a probe before every global access.

#![forbid(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use uvmprof::{exit_code, libraries};
use uvmprof_instrument::{Installation, instrument_file, nvcc};

const HELP: &str = "\
Compiles like nvcc or clang, with a probe before every access to global memory.

Usage: uvmprof-cc <nvcc arguments>        the compiler is $UVMPROF_NVCC, else nvcc on PATH
       uvmprof-cc <compiler> <arguments>  as a launcher, such as CMAKE_CUDA_COMPILER_LAUNCHER;
                                          the compiler is nvcc or clang++

Options (all others, --help and --version too, go to the compiler):
  --uvmprof-instrument FILE [-o OUTPUT]
                     Only put probes into one file of LLVM IR (.ll, .bc) or PTX (.ptx, .s)
  --uvmprof-help     Print this
  --uvmprof-version  Print uvmprof-cc's version

Examples:
  uvmprof-cc -arch=sm_80 app.cu -o app && uvmprof run -- ./app
  uvmprof-cc clang++ --cuda-gpu-arch=sm_80 -O2 app.cu -L/usr/local/cuda/lib64 -lcudart -o app
";
const INSTRUMENT: &str = "--uvmprof-instrument";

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
    let words: Vec<OsString> = words.collect();
    if called_as.ends_with(nvcc::SHIM_NAME) {
        return Ok(exit_code(nvcc::run_shim(&words, &warn)?));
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
        Some(INSTRUMENT) => instrument_alone(&words)?,
        Some(unknown) => bail!("there is no option {unknown}; --uvmprof-help lists them"),
        None => return compile(words).map(exit_code),
    }
    Ok(ExitCode::SUCCESS)
}

fn instrument_alone(words: &[OsString]) -> Result<()> {
    let standard_output = &OsString::from("-");
    let others: Vec<_> = words.iter().filter(|word| *word != INSTRUMENT).collect();
    let (input, output) = match others[..] {
        [input] => (input, standard_output),
        [input, option, output] | [option, output, input] if option == "-o" => (input, output),
        _ => bail!("{INSTRUMENT} takes one file, and optionally -o OUTPUT"),
    };
    Ok(instrument_file(input.as_ref(), output.as_ref(), &warn)?)
}

fn compile(mut words: Vec<OsString>) -> Result<ExitStatus> {
    let is_clang = ["clang++", "clang"]
        .iter()
        .any(|name| names_compiler(&words[0], name));
    let drive = match is_clang {
        false => nvcc::run,
        #[cfg(feature = "llvm")]
        true => uvmprof_instrument::clang::run,
        #[cfg(not(feature = "llvm"))]
        true => bail!(uvmprof_instrument::Error::NoLlvm),
    };
    let wrapper = env::current_exe()?;
    let is_launcher = is_clang || names_compiler(&words[0], "nvcc");
    let compiler = find_compiler(is_launcher.then(|| words.remove(0)), &wrapper)?;
    let ours = Installation {
        wrapper: &wrapper,
        runtime_library: &libraries::RUNTIME.unpack()?,
        cache: &libraries::cache()?,
    };
    Ok(drive(&compiler, words, &ours, &warn)?)
}

fn find_compiler(named: Option<OsString>, wrapper: &Path) -> Result<PathBuf> {
    let (wanted, problem) = if let Some(named) = named {
        (named, "check the compiler's path")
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

/// `nvcc`, `nvcc-12.6` or `x86_64-linux-gnu-clang++`, in any folder; not `nvcc_test.cu`.
fn names_compiler(word: &OsStr, compiler: &str) -> bool {
    let file = Path::new(word).file_name().unwrap_or_default();
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
    let is_target =
        |text: &str| text.is_empty() || (text.contains("-linux-") && text.ends_with('-'));
    !word.to_string_lossy().starts_with('-')
        && (file.to_string_lossy().rsplit_once(compiler))
            .is_some_and(|(target, version)| is_target(target) && is_version(version))
}
