//! What a link gains: our library, ahead of all others, and NVIDIA's shared runtime.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::arguments::Arguments;
use super::plan::{Plan, Step};
use crate::toolchain::{Error, Installation, SharedRuntime};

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
    // Nothing refers to our library, and `--as-needed` would drop it.
    command
        .arg("-Xlinker=--push-state,--no-as-needed")
        .args(linker_option("", ours.runtime_library))
        .arg("-Xlinker=--pop-state")
        .args(linker_option("-rpath=", ours.runtime_folder()));

    let by_default = !arguments.has(&["-cudart", "--cudart"]);
    if !by_default && !step.has("-lcudart") {
        return Ok(());
    }
    let runtime = find_shared_runtime(plan, step).ok_or(Error::NoSharedRuntime)?;
    command.args(linker_option("-rpath=", &runtime.folder));
    if let Some(folder) = runtime.missing_search_folder(ours)? {
        // The nvcc of those packages also looks for libcudadevrt.a in a folder that they lack.
        command.arg("-L").arg(folder).arg("-L").arg(runtime.folder);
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

fn find_shared_runtime(plan: &Plan<'_>, step: &Step) -> Option<SharedRuntime> {
    let searched = step
        .0
        .iter()
        .filter_map(|word| word.strip_prefix("-L"))
        .map(PathBuf::from);
    let loaded = env::split_paths(plan.variable("LD_LIBRARY_PATH").unwrap_or_default());
    SharedRuntime::find(searched.chain(loaded))
}
