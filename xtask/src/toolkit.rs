//! The compilers that the demo, the tests and the kit use.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::fetch;

/// Most tests use the first, and many use both.
pub const VERSIONS: [&str; 2] = ["12.6", "13.1"];
/// Oldest first. `cargo xtask test` tries the first and the last, and `cargo xtask toolkits` all.
pub const OTHER_VERSIONS: [&str; 9] = [
    "12.0", "12.1", "12.2", "12.4", "12.8", "12.9", "13.0", "13.2", "13.5",
];
/// The newest that every toolkit accepts.
const NEWEST_GCC: u32 = 12;

pub fn cuda(version: &str) -> Result<PathBuf> {
    let name = format!("cuda-{version}");
    let pins = crate::root().join(format!("xtask/packages/{name}.txt"));
    if pins.exists() {
        return from_python_packages(&name, &pins);
    }
    fetch::packages(&name)
}

/// NVIDIA's own packages have a new toolkit sooner than conda-forge.
fn from_python_packages(name: &str, pins: &Path) -> Result<PathBuf> {
    let folder = crate::target().join("tools").join(name);
    let root = folder.join("nvidia/cu13");
    if fetch::wheels(
        pins,
        &folder,
        &["--upgrade".as_ref(), "--target".as_ref(), folder.as_ref()],
    )? {
        // For links by g++ and CMake.
        std::os::unix::fs::symlink("libcudart.so.13", root.join("lib/libcudart.so"))?;
    }
    Ok(root)
}

/// One version serves all toolkits.
pub fn nvtx_headers() -> Result<PathBuf> {
    Ok(fetch::packages("nvtx")?.join("targets/x86_64-linux/include"))
}

/// The folder of the headers of cuBLAS, cuSPARSE, cuFFT, cuRAND and NCCL.
pub fn library_headers() -> Result<PathBuf> {
    let headers = fetch::packages("libraries")?.join("targets/x86_64-linux/include");
    if !headers.join("nccl.h").exists() {
        std::fs::copy(
            wheels("nccl")?.join("nvidia/nccl/include/nccl.h"),
            headers.join("nccl.h"),
        )?;
    }
    Ok(headers)
}

/// Gives the folder with the packages of `xtask/packages/NAME.txt`.
pub fn wheels(name: &str) -> Result<PathBuf> {
    let folder = crate::target().join("tools").join(name);
    let pins = crate::root().join(format!("xtask/packages/{name}.txt"));
    fetch::wheels(
        &pins,
        &folder,
        &["--upgrade".as_ref(), "--target".as_ref(), folder.as_ref()],
    )?;
    Ok(folder)
}

/// GCC 12 on glibc 2.28: what it links runs on Ubuntu 20.04.
pub fn portable(tool: &str) -> Result<PathBuf> {
    Ok(fetch::packages("gcc-12")?.join(format!("bin/x86_64-conda-linux-gnu-{tool}")))
}

/// A `PATH` on which `cc` is the portable one. Unlike a linker setting, it rebuilds no dependency.
pub fn path_with_portable_linker(shell: &Shell) -> Result<OsString> {
    let folder = crate::target().join("tools/linker");
    shell.remove_path(&folder)?;
    std::os::unix::fs::symlink(portable("gcc")?, shell.create_dir(&folder)?.join("cc"))?;
    let path = shell.var_os("PATH").unwrap_or_default();
    Ok(env::join_paths(
        [folder].into_iter().chain(env::split_paths(&path)),
    )?)
}

/// Makes an optimised build that runs on Ubuntu 20.04, and gives the folder of its executables.
pub fn build_portable(shell: &Shell, packages: &[&str]) -> Result<PathBuf> {
    let build = crate::target().join("portable");
    let packages = packages.iter().map(|name| format!("--package={name}"));
    cmd!(
        shell,
        "cargo build --release --locked --target-dir {build} {packages...}"
    )
    .env("PATH", path_with_portable_linker(shell)?)
    .run()?;
    Ok(build.join("release"))
}

/// Gives nvcc another host compiler if the machine's is too new for it.
pub fn choose_host_compiler(shell: &Shell) -> Result<()> {
    let version = cmd!(shell, "g++ -dumpversion")
        .read()
        .context("nvcc needs a C++ compiler; install g++")?;
    if version
        .split('.')
        .next()
        .and_then(|major| major.parse::<u32>().ok())
        > Some(NEWEST_GCC)
    {
        shell.set_var("NVCC_CCBIN", portable("g++")?);
    }
    Ok(())
}

/// `None` if the user has one.
pub fn fetch_nvcc_if_needed(shell: &Shell) -> Result<Option<PathBuf>> {
    let has_one = shell.var_os("UVMPROF_NVCC").is_some() || which::which("nvcc").is_ok();
    (!has_one)
        .then(|| Ok(cuda(VERSIONS[0])?.join("bin/nvcc")))
        .transpose()
}

pub fn ensure_nvcc(shell: &Shell) -> Result<()> {
    if let Some(nvcc) = fetch_nvcc_if_needed(shell)? {
        eprintln!(
            "No nvcc is on PATH, so using UVMPROF_NVCC={}",
            nvcc.display()
        );
        shell.set_var("UVMPROF_NVCC", nvcc);
        choose_host_compiler(shell)?;
    }
    Ok(())
}
