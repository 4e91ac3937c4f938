//! Finds the compiler in a command line, and among the scripts and links that have its name.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::toolchain::Error;

const WRAPPER: &str = "uvmprof-cc";
/// They would cache or send away a compilation without knowing what we do to it.
const CACHES: [&str; 5] = ["ccache", "sccache", "buildcache", "distcc", "icecc"];
/// They run the rest of their command line as it is.
const LAUNCHERS: [&str; 10] = [
    "env", "time", "nice", "ionice", "nohup", "timeout", "stdbuf", "taskset", "numactl", "setarch",
];
/// On some file systems, every file is executable.
const INPUTS: [&str; 18] = [
    "cu", "cup", "c", "cc", "cpp", "cxx", "i", "ii", "ptx", "cubin", "fatbin", "o", "obj", "a",
    "lib", "res", "so", "cuh",
];
const CALLERS: &str = "_UVMPROF_CALLERS";
const MAX_SCRIPT_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Nvcc,
    Clang,
    /// gcc, or whichever compiler `cc` is.
    Host,
}

/// Of `nvcc`, `nvcc-12.6` or `x86_64-linux-gnu-clang++`, in any folder; not of `nvcc_test.cu`.
pub fn kind_of(word: &OsStr) -> Option<Kind> {
    let names = [
        (Kind::Nvcc, &["nvcc"][..]),
        (Kind::Clang, &["clang++", "clang"]),
        (Kind::Host, &["g++", "gcc", "c++", "cc"]),
    ];
    let file = Path::new(word).file_name()?.to_str()?;
    let is_version = |text: &str| text.chars().all(|c| c.is_ascii_digit() || "-.".contains(c));
    let is_target =
        |text: &str| text.is_empty() || (text.contains("-linux-") && text.ends_with('-'));
    let fits = |name: &&str| {
        (file.rsplit_once(name))
            .is_some_and(|(target, version)| is_target(target) && is_version(version))
    };
    let found = names.into_iter().find(|(_, names)| names.iter().any(fits));
    found
        .map(|(kind, _)| kind)
        .filter(|_| !word.as_bytes().starts_with(b"-"))
}

/// What a command line asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// The words of a launcher such as `env`, and those from the compiler on. We go between them.
    Launch(Vec<OsString>, Vec<OsString>),
    /// A compiler or a script, if one is named, and its arguments.
    Compile(Option<OsString>, Vec<OsString>),
}

impl Request {
    pub fn of(mut words: Vec<OsString>) -> Self {
        let is_one_of = |word: &OsString, names: &[&str]| {
            !word.as_bytes().starts_with(b"-")
                && names.iter().any(|it| Path::new(word).ends_with(it))
        };
        let is_idle = |word: &&OsString| is_one_of(word, &CACHES) || is_one_of(word, &[WRAPPER]);
        words.drain(..words.iter().take_while(is_idle).count());
        if words
            .first()
            .is_some_and(|first| is_one_of(first, &LAUNCHERS))
        {
            let is_compiler = |word: &OsString| {
                (kind_of(word).is_some() || is_idle(&word)) && !word.as_bytes().contains(&b'=')
            };
            if let Some(compiler) = words.iter().position(is_compiler) {
                let rest = words.split_off(compiler);
                return Self::Launch(words, rest);
            }
        }
        let program = words
            .first()
            .is_some_and(|it| is_program(it))
            .then(|| words.remove(0));
        Self::Compile(program, words)
    }
}

fn is_program(word: &OsStr) -> bool {
    let path = Path::new(word);
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_input = name.contains(".so.")
        || name
            .rsplit_once('.')
            .is_some_and(|it| INPUTS.contains(&it.1));
    // A source with no extension may share its name with a program on the path.
    let is_here = path.is_file() && !word.as_bytes().contains(&b'/');
    kind_of(word).is_some()
        || !(word.as_bytes().starts_with(b"-") || is_input || is_here) && which::which(word).is_ok()
}

/// The programs through which another `uvmprof-cc` has come to run us.
pub struct Callers(Vec<PathBuf>);

impl Callers {
    pub fn get() -> Self {
        let list = env::var_os(CALLERS).unwrap_or_default();
        let paths = list.as_bytes().split(|byte| *byte == b'\n');
        Self(
            paths
                .filter(|it| !it.is_empty())
                .map(|it| OsStr::from_bytes(it).into())
                .collect(),
        )
    }

    pub fn exist(&self) -> bool {
        !self.0.is_empty()
    }

    /// Tells a `uvmprof-cc` that `program` runs not to run that again.
    pub fn add<'c>(&self, program: &Path, command: &'c mut Command) -> &'c mut Command {
        let paths = self.0.iter().cloned().chain(fs::canonicalize(program));
        let paths = Vec::from_iter(paths.map(PathBuf::into_os_string));
        command.env(CALLERS, paths.join(OsStr::new("\n")))
    }
}

/// The program that is `named`, or else `$UVMPROF_NVCC`, or else the nvcc on the path. One that leads
/// back to us counts as not given. `is_on_path` tells that we were found there under nvcc's name.
pub fn find_compiler(
    named: Option<OsString>,
    wrapper: &Path,
    is_on_path: bool,
) -> Result<PathBuf, Error> {
    let callers = Callers::get();
    let is_one_of =
        |path: &PathBuf, all: &[PathBuf]| fs::canonicalize(path).is_ok_and(|it| all.contains(&it));
    let is_us = |path: &PathBuf| is_one_of(path, &[wrapper.into()]);
    let chosen = uvmprof_settings::NVCC.value();
    let on_path = "install the CUDA toolkit and put its bin folder on PATH, or set UVMPROF_NVCC to nvcc's path";
    let candidates = [
        (named, "check the compiler's path"),
        (chosen, "UVMPROF_NVCC must be the path of nvcc itself"),
        (Some("nvcc".into()), on_path),
    ];
    for (name, fix) in candidates {
        let Some(name) = name else { continue };
        let mut found = Vec::from_iter(which::which_all(&name).into_iter().flatten());
        if found.is_empty() {
            return Err(Error::NoCompiler(name.into(), fix));
        }
        // Those before us have had their turn.
        let own_place = found.iter().position(is_us).filter(|_| is_on_path);
        found.rotate_left(own_place.unwrap_or(0));
        found.retain(|path| !is_us(path) && !is_one_of(path, &callers.0));
        // A script that runs us would add its options twice, and a cache hides the plan.
        let is_cache = |it: PathBuf| CACHES.iter().any(|name| it.ends_with(name));
        let is_direct =
            |it: &&PathBuf| !runs_wrapper(it) && !fs::canonicalize(it).is_ok_and(is_cache);
        if let Some(best) = found.iter().find(is_direct).or(found.first()) {
            return Ok(best.clone());
        }
    }
    Err(Error::NoCompiler("nvcc".into(), on_path))
}

fn runs_wrapper(program: &Path) -> bool {
    let mut text = Vec::new();
    let read =
        fs::File::open(program).and_then(|it| it.take(MAX_SCRIPT_BYTES).read_to_end(&mut text));
    read.is_ok() && text.starts_with(b"#!") && String::from_utf8_lossy(&text).contains(WRAPPER)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_compiler_is_told_from_launchers_and_inputs() {
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        for (line, program, rest) in [
            ("nvcc_test.cu -o nvcc", None, "nvcc_test.cu -o nvcc"),
            ("-ccbin g++ a.cu", None, "-ccbin g++ a.cu"),
            ("-I/opt/ccache a.cu", None, "-I/opt/ccache a.cu"),
            (
                "/bin/ccache uvmprof-cc /a/nvcc-12.6 a.cu",
                Some("/a/nvcc-12.6"),
                "a.cu",
            ),
            ("sh wrapper -ccbin g++", Some("sh"), "wrapper -ccbin g++"),
        ] {
            let expected = Request::Compile(program.map(Into::into), words(rest));
            assert_eq!(Request::of(words(line)), expected);
        }
        assert_eq!(
            Request::of(words("env CC=/bin/gcc nice ccache nvcc a.cu")),
            Request::Launch(words("env CC=/bin/gcc nice"), words("ccache nvcc a.cu"))
        );
    }
}
