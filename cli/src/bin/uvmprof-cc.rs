//! `uvmprof-cc`: nvcc or clang, with a probe before every global access.

#![forbid(unsafe_code)]

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, ExitStatus};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use uvmprof::{exit_code, libraries};
use uvmprof_instrument::{Extras, Installation, host, instrument_file, nvcc};

const HELP: &str = "\
Compiles like nvcc or clang, with a probe before every access to global memory.

Usage: uvmprof-cc <nvcc arguments>        the compiler is $UVMPROF_NVCC, else nvcc on PATH
       uvmprof-cc <compiler> <arguments>  as a launcher, such as CMAKE_CUDA_COMPILER_LAUNCHER;
                                          the compiler is nvcc or clang++, or with
                                          --uvmprof-host also g++ or gcc

Options (all others, --help and --version too, go to the compiler):
  --uvmprof-host     Also record the CPU's accesses to managed and pinned memory
  --uvmprof-detail   Add the probes that exact counts, source lines and time slices need
  --uvmprof-instrument FILE [-o OUTPUT]
                     Only put probes into one file of LLVM IR (.ll, .bc) or PTX (.ptx, .s)
  --uvmprof-help     Print this
  --uvmprof-version  Print uvmprof-cc's version

Examples:
  uvmprof-cc -arch=sm_80 app.cu -o app && uvmprof run -- ./app
  uvmprof-cc clang++ --cuda-gpu-arch=sm_80 -O2 app.cu -L/usr/local/cuda/lib64 -lcudart -o app
";
const HOST_COMPILERS: [&str; 6] = ["g++", "gcc", "c++", "cc", "clang++", "clang"];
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
    let mut words: Vec<OsString> = words.collect();
    if called_as.ends_with(nvcc::SHIM_NAME) {
        return Ok(exit_code(nvcc::run_shim(&words, &warn)?));
    }
    if let Some(compiler) = nvcc::real_host_compiler(&called_as) {
        return with_installation(|ours| Ok(host::run(&compiler, &words, ours)?));
    }
    let mut take = |option: &str| words.extract_if(.., |word| word == option).count() > 0;
    let extras = Extras {
        host: take("--uvmprof-host"),
        detail: take("--uvmprof-detail"),
    };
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
        Some(INSTRUMENT) => instrument_alone(&words, extras)?,
        Some(unknown) => bail!("there is no option {unknown}; --uvmprof-help lists them"),
        None => return with_installation(|ours| compile(words, extras, ours)),
    }
    Ok(ExitCode::SUCCESS)
}

fn instrument_alone(words: &[OsString], extras: Extras) -> Result<()> {
    ensure!(
        !extras.host,
        "{INSTRUMENT} takes device code, so --uvmprof-host does not apply"
    );
    let standard_output = &OsString::from("-");
    let others: Vec<_> = words.iter().filter(|word| *word != INSTRUMENT).collect();
    let (input, output) = match others[..] {
        [input] => (input, standard_output),
        [input, option, output] | [option, output, input] if option == "-o" => (input, output),
        _ => bail!("{INSTRUMENT} takes one file, and optionally -o OUTPUT"),
    };
    Ok(instrument_file(
        input.as_ref(),
        output.as_ref(),
        extras.detail,
        &warn,
    )?)
}

fn with_installation(
    work: impl FnOnce(&Installation<'_>) -> Result<ExitStatus>,
) -> Result<ExitCode> {
    let ours = Installation {
        wrapper: &env::current_exe()?,
        runtime_library: &libraries::RUNTIME.unpack()?,
        host_hooks: libraries::HOST_HOOKS,
        cache: &libraries::cache()?,
    };
    work(&ours).map(exit_code)
}

fn compile(
    mut words: Vec<OsString>,
    extras: Extras,
    ours: &Installation<'_>,
) -> Result<ExitStatus> {
    let starts_with = |names: &[&str]| names.iter().any(|name| names_compiler(&words[0], name));
    let is_clang = starts_with(&["clang++", "clang"]);
    // Without the LLVM pass, clang can still compile host code.
    let may_be_cuda = |word: &OsString| {
        let word = word.to_string_lossy();
        word.ends_with(".cu") || word.ends_with("cuda") && !word.contains('/')
    };
    let drives_clang = is_clang && (cfg!(feature = "llvm") || words.iter().any(may_be_cuda));
    if extras.host && starts_with(&HOST_COMPILERS) && !drives_clang {
        let compiler = find_compiler(Some(words.remove(0)), ours.wrapper)?;
        return Ok(host::run(&compiler, &words, ours)?);
    }
    let drive = match is_clang {
        false => nvcc::run,
        #[cfg(feature = "llvm")]
        true => uvmprof_instrument::clang::run,
        #[cfg(not(feature = "llvm"))]
        true => bail!(uvmprof_instrument::Error::NoLlvm),
    };
    let is_launcher = is_clang || starts_with(&["nvcc"]);
    let compiler = find_compiler(is_launcher.then(|| words.remove(0)), ours.wrapper)?;
    Ok(drive(&compiler, words, extras, ours, &warn)?)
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
