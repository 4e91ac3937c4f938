//! `uvmprof-cc`: nvcc or clang, with a probe before every global access.

#![forbid(unsafe_code)]

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, bail, ensure};
use uvmprof::{exit_code, libraries};
use uvmprof_compiler_driver::command_line::{Kind, Request, find_compiler, kind_of};
use uvmprof_compiler_driver::{Extras, Installation, host, instrument_file, nvcc};

const HELP: &str = "\
Compiles like nvcc or clang, with a probe before every access to global memory.

Usage: uvmprof-cc <nvcc arguments>        the compiler is $UVMPROF_NVCC, else nvcc on PATH
       uvmprof-cc <compiler> <arguments>  as a launcher, such as CMAKE_CUDA_COMPILER_LAUNCHER;
                                          the compiler is nvcc, a script that runs it, or
                                          clang++; with --uvmprof-host also g++ or gcc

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
const HOST: &str = "--uvmprof-host";
const DETAIL: &str = "--uvmprof-detail";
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
    if let Some(tool) = nvcc::SHIM_NAMES.iter().find(|it| called_as.ends_with(it)) {
        return Ok(exit_code(nvcc::run_shim(tool, &words, &warn)?));
    }
    if let Some(compiler) = nvcc::real_host_compiler(&called_as) {
        return with_installation(|ours| Ok(host::run(&compiler, &words, ours)?));
    }
    let mut take = |option: &str| words.extract_if(.., |word| word == option).count() > 0;
    let extras = Extras {
        host: take(HOST),
        detail: take(DETAIL),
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
        None => return with_installation(|ours| compile(&called_as, words, extras, ours)),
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
    called_as: &Path,
    words: Vec<OsString>,
    extras: Extras,
    ours: &Installation<'_>,
) -> Result<ExitStatus> {
    let (named, words) = match Request::of(words) {
        Request::Compile(named, words) => (named, words),
        Request::Launch(launcher, rest) => {
            let own = [extras.host.then_some(HOST), extras.detail.then_some(DETAIL)];
            let mut command = Command::new(&launcher[0]);
            command.args(&launcher[1..]).arg(ours.wrapper);
            return become_program(command.args(own.iter().flatten()).args(rest));
        }
    };
    let kind = named.as_deref().and_then(kind_of);
    // Without the LLVM pass, clang can still compile host code.
    let may_be_cuda = |word: &OsString| {
        let word = word.to_string_lossy();
        word.ends_with(".cu") || word.ends_with("cuda") && !word.contains('/')
    };
    if !cfg!(feature = "llvm") && kind == Some(Kind::Clang) && words.iter().any(may_be_cuda) {
        bail!(uvmprof_compiler_driver::Error::NoLlvm);
    }
    let is_on_path = kind_of(called_as.as_os_str()).is_some();
    let compiler = find_compiler(named, ours.wrapper, is_on_path)?;
    Ok(match kind {
        None | Some(Kind::Nvcc) => nvcc::run(&compiler, words, extras, ours, &warn)?,
        #[cfg(feature = "llvm")]
        Some(Kind::Clang) => {
            uvmprof_compiler_driver::clang::run(&compiler, words, extras, ours, &warn)?
        }
        Some(_) if extras.host => host::run(&compiler, &words, ours)?,
        Some(_) => become_program(Command::new(compiler).args(words))?,
    })
}

fn become_program(command: &mut Command) -> Result<ExitStatus> {
    let error = command.exec();
    Err(error).with_context(|| format!("cannot run {}", command.get_program().display()))
}
