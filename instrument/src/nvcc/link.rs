//! What a link gains: our library, ahead of all others, and NVIDIA's shared runtime.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::arguments::Arguments;
use super::plan::{Plan, Step};
use super::{Error, Installation, folder_with_link};

pub fn add_libraries(
    plan: &Plan<'_>,
    step: &Step,
    arguments: &Arguments,
    ours: &Installation<'_>,
    command: &mut Command,
) -> Result<(), Error> {
    if step.has("-static") || arguments.has(&["-r", "--relocatable-link"]) {
        return Ok(());
    }
    let folder_of = |library: &'_ Path| library.parent().unwrap_or(ours.cache).to_owned();
    // Nothing refers to our library, and `--as-needed` would drop it.
    command
        .arg("-Xlinker=--push-state,--no-as-needed")
        .args(linker_option("", ours.runtime_library))
        .arg("-Xlinker=--pop-state")
        .args(linker_option("-rpath=", &folder_of(ours.runtime_library)));

    let by_default = !arguments.has(&["-cudart", "--cudart"]);
    if !by_default && !step.has("-lcudart") {
        return Ok(());
    }
    let runtime = find_shared_runtime(plan, step).ok_or(Error::NoSharedRuntime)?;
    command.args(linker_option("-rpath=", &folder_of(&runtime)));
    // NVIDIA's Python packages have only the versioned name.
    if !runtime.ends_with("libcudart.so") {
        let folder = folder_with_link(ours.cache, "libcudart.so", &runtime)?;
        command.arg("-L").arg(folder);
    }
    if by_default {
        // The static runtime brings these three, and programs on glibc 2.31 rely on that.
        command.args(["-cudart=shared", "-lrt", "-lpthread", "-ldl"]);
    }
    Ok(())
}

/// nvcc escapes only `$` and `'` before it hands the option to a shell.
fn linker_option(prefix: &str, path: &Path) -> [OsString; 2] {
    let mut option = Vec::from(prefix);
    for &byte in path.as_os_str().as_bytes() {
        if b" !#&()*;<>?[]^`{|}~".contains(&byte) {
            option.push(b'\\');
        }
        option.push(byte);
    }
    ["-Xlinker".into(), OsString::from_vec(option)]
}

fn find_shared_runtime(plan: &Plan<'_>, step: &Step) -> Option<PathBuf> {
    let searched = step
        .0
        .iter()
        .filter_map(|word| word.strip_prefix("-L"))
        .map(PathBuf::from);
    let loaded = env::split_paths(plan.variable("LD_LIBRARY_PATH").unwrap_or_default());
    // Where a distribution's own packages put it.
    let system = PathBuf::from("/usr/lib/x86_64-linux-gnu");
    searched.chain(loaded).chain([system]).find_map(|folder| {
        let folder = fs::canonicalize(folder).ok()?;
        let names = fs::read_dir(&folder)
            .ok()?
            .flatten()
            .map(|entry| entry.file_name());
        let is_runtime = |name: &OsStr| name.to_string_lossy().starts_with("libcudart.so");
        Some(folder.join(names.filter(|name| is_runtime(name)).min()?))
    })
}
