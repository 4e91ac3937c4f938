//! Instruments host code, with the calls that compilers insert for ThreadSanitizer.
//!
//! ```text
//! source ─ cc -fsanitize=thread ─► object ─ cc -r ─► object with hooks ─ bend calls ─► object
//!                                   hooks ─┘
//! ```
//!
//! The object then needs no library and names nothing of the sanitizer's.

mod options;
mod redirect_calls;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

#[cfg(feature = "llvm")]
pub(crate) use self::options::for_clang_front_end;
use self::redirect_calls::redirect_calls;
use crate::toolchain::{Error, Installation, scratch};

/// Does what `compiler words` would, and may not return. Only `-c` makes instrumented code.
pub fn run(
    compiler: &Path,
    words: &[OsString],
    ours: &Installation<'_>,
) -> Result<ExitStatus, Error> {
    let mut command = Command::new(compiler);
    command.args(words);
    let has = |option: &str| words.iter().any(|word| word == option);
    refuse_sanitizers(words)?;
    if ["-E", "-S", "-M", "-MM", "-fsyntax-only", "-###"]
        .into_iter()
        .any(has)
    {
        return Err(Error::spawn(compiler)(command.exec()));
    }
    let objects = objects_of(words);
    match (has("-c"), objects.is_empty()) {
        (true, false) => {}
        (false, _) if sources(words).next().is_some() => return Err(Error::HostCompileAndLink),
        _ => return Err(Error::spawn(compiler)(command.exec())),
    }
    command.args(options::for_driver(compiler, ours)?);
    let status = command.status().map_err(Error::spawn(compiler))?;
    if status.success() {
        (objects.iter()).try_for_each(|object| add_hooks(compiler, object, ours))?;
    }
    Ok(status)
}

fn sources(words: &[OsString]) -> impl Iterator<Item = &Path> {
    let is_source = |path: &&Path| {
        let extension = path.extension().unwrap_or_default();
        ["c", "cc", "cpp", "cxx", "c++", "C"]
            .map(OsStr::new)
            .contains(&extension)
            && path.is_file()
    };
    words.iter().map(Path::new).filter(is_source)
}

fn objects_of(words: &[OsString]) -> Vec<PathBuf> {
    let named = words.iter().enumerate().rev().find_map(|(index, word)| {
        match word.as_bytes().strip_prefix(b"-o")? {
            [] => words.get(index + 1).map(PathBuf::from),
            joined => Some(OsStr::from_bytes(joined).into()),
        }
    });
    let by_default = |source: &Path| Some(Path::new(source.file_name()?).with_extension("o"));
    named.map_or_else(
        || sources(words).filter_map(by_default).collect(),
        |it| vec![it],
    )
}

pub(crate) fn refuse_sanitizers(words: &[impl AsRef<OsStr>]) -> Result<(), Error> {
    let mut words = words.iter().map(|word| word.as_ref().to_string_lossy());
    let found = words.find(|word| word.starts_with("-fsanitize="));
    found.map_or(Ok(()), |option| Err(Error::Sanitizer(option.into())))
}

/// If this fails the object is removed, so that a build does not take it for up to date.
pub(crate) fn add_hooks(
    compiler: &Path,
    object: &Path,
    ours: &Installation<'_>,
) -> Result<(), Error> {
    // It may be /dev/null, or a precompiled header.
    if !object.is_file()
        || !fs::read(object)
            .map_err(Error::read(object))?
            .starts_with(b"\x7fELF")
    {
        return Ok(());
    }
    let hooked = link_with_hooks(compiler, object, ours);
    let written = hooked.and_then(|bytes| fs::write(object, bytes).map_err(Error::write(object)));
    written.inspect_err(|_| drop(fs::remove_file(object)))
}

fn link_with_hooks(
    compiler: &Path,
    object: &Path,
    ours: &Installation<'_>,
) -> Result<Vec<u8>, Error> {
    let scratch = scratch()?;
    let [hooks, joined] = ["hooks.o", "joined.o"].map(|name| scratch.path().join(name));
    fs::write(&hooks, ours.host_hooks).map_err(Error::write(&hooks))?;
    let linked = Command::new(compiler)
        .args(["-r", "-nostdlib", "-o"])
        .args([&joined, object, &hooks])
        .stdin(Stdio::null())
        .output()
        .map_err(Error::spawn(compiler))?;
    let unusable = |problem: String| Error::Input {
        path: object.into(),
        problem,
    };
    if !linked.status.success() {
        return Err(unusable(
            String::from_utf8_lossy(&linked.stderr).trim().into(),
        ));
    }
    let bytes = fs::read(&joined).map_err(Error::read(&joined))?;
    redirect_calls(&bytes).map_err(|error| unusable(error.to_string()))
}
