//! What a link gains: our library, ahead of all others, and NVIDIA's shared runtime.

use std::env;
use std::ffi::OsStr;
use std::fs;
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
    let mut linker = Linker { command, paths: 0 };
    // Nothing refers to our library, and `--as-needed` would drop it.
    linker.option("--push-state,--no-as-needed");
    linker.path("", ours.runtime_library);
    linker.option("--pop-state");
    linker.path(
        "-rpath=",
        ours.runtime_library.parent().unwrap_or(ours.cache),
    );

    let by_default = !arguments.has(&["-cudart", "--cudart"]);
    if !by_default && !step.has("-lcudart") {
        return Ok(());
    }
    let runtime = find_shared_runtime(plan, step).ok_or(Error::NoSharedRuntime)?;
    linker.path("-rpath=", runtime.parent().unwrap_or(ours.cache));
    // NVIDIA's Python packages have only the versioned name.
    if !runtime.ends_with("libcudart.so") {
        linker.path(
            "-L",
            &folder_with_link(ours.cache, "libcudart.so", &runtime)?,
        );
    }
    if by_default {
        // The static runtime brings these three, and programs on glibc 2.31 rely on that.
        command.args(["-cudart=shared", "-lrt", "-lpthread", "-ldl"]);
    }
    Ok(())
}

struct Linker<'a> {
    command: &'a mut Command,
    paths: u32,
}

impl Linker<'_> {
    fn option(&mut self, option: &str) {
        self.command.args(["-Xlinker", option]);
    }

    /// nvcc splits at commas and hands the rest to a shell, so a path travels in a variable.
    fn path(&mut self, prefix: &str, path: &Path) {
        self.paths += 1;
        let variable = format!("_UVMPROF_PATH_{}", self.paths);
        self.option(&format!("\"{prefix}${variable}\""));
        self.command.env(variable, path);
    }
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
