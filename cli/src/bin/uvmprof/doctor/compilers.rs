//! Whether `uvmprof-cc` can build. Recording works without it, so nothing here is a failure.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::finding::{Finding, Verdict};
use super::gpus::Version;
use super::subprocess::Runner;

const PROGRAM: &str = "__global__ void store(int *word) { *word = 1; }\nint main() {}\n";
const IR: &str = "target triple = \"nvptx64-nvidia-cuda\"
define void @store(ptr addrspace(1) %word) { store i32 1, ptr addrspace(1) %word ret void }";

/// Gives what went wrong.
fn build(
    runner: &Runner,
    wrapper: &Path,
    option: &str,
    (name, text): (&str, &str),
) -> Option<String> {
    let (source, output) = (runner.path(name), runner.path("built"));
    match fs::write(&source, text) {
        Ok(()) => {
            runner
                .run(
                    Command::new(wrapper)
                        .arg(option)
                        .arg(source)
                        .arg("-o")
                        .arg(output),
                )
                .failure
        }
        Err(error) => Some(format!("cannot write {}: {error}", source.display())),
    }
}

pub fn check_nvcc(runner: &Runner, wrapper: &Path, driver: Option<Version>) -> Finding {
    let limited = |text| Finding::new("compiler", Verdict::Limited, text);
    let outcome = runner.run(Command::new(wrapper).arg("--version"));
    if let Some(failure) = outcome.failure {
        return limited(failure);
    }
    let release = outcome.stdout.split("release ").nth(1);
    let version = release.and_then(|release| Version::parse(release.split(',').next()?));
    let Some(version) = version.filter(|version| *version >= Version(11, 8)) else {
        return limited("it is not the nvcc of CUDA 11.8 or later".into())
            .fix("set UVMPROF_NVCC to one that is");
    };
    if let Some(failure) = build(runner, wrapper, "-arch=sm_80", ("store.cu", PROGRAM)) {
        return limited(format!("the nvcc of {version} does not build a tiny program:\n{failure}"))
            .fix("if g++ is missing or too new for it, install one that it supports, and set NVCC_CCBIN to that");
    }
    let works = format!("the nvcc of {version} builds and links");
    match driver.filter(|driver| *driver < version) {
        Some(driver) if driver.0 < version.0 => limited(format!(
            "{works}, but the driver for {driver} cannot run its programs"
        ))
        .fix("install a newer driver, or set UVMPROF_NVCC to an older nvcc"),
        Some(driver) => limited(format!(
            "{works}, but the driver for {driver} cannot compile its PTX"
        ))
        .fix("build machine code for your GPUs (-arch=native), or install a newer driver"),
        None => Finding::new("compiler", Verdict::Good, works),
    }
}

pub fn check_llvm(runner: &Runner, wrapper: &Path) -> Finding {
    match build(runner, wrapper, "--uvmprof-instrument", ("store.ll", IR)) {
        None => Finding::new("LLVM", Verdict::Good, "the pass for clang works"),
        Some(_) if !cfg!(feature = "llvm") => Finding::new(
            "LLVM",
            Verdict::Limited,
            "not built in; only compiling CUDA with clang needs it",
        )
        .fix("install LLVM 19, then uvmprof with `cargo install --features llvm`"),
        Some(failure) => Finding::new("LLVM", Verdict::Limited, failure)
            .fix("install LLVM 19 (`apt install llvm-19`), or add its folder to LD_LIBRARY_PATH"),
    }
}
