//! The compilers that the demo, the tests and the kit use.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::fetch;

pub const VERSIONS: [&str; 2] = ["12.6", "13.1"];
/// The newest that every toolkit in [`VERSIONS`] accepts.
const NEWEST_GCC: u32 = 13;

pub fn cuda(version: &str) -> Result<PathBuf> {
    fetch::packages(&format!("cuda-{version}"))
}

/// GCC 12 on glibc 2.28: what it links runs on Ubuntu 20.04.
pub fn portable(tool: &str) -> Result<PathBuf> {
    Ok(fetch::packages("gcc-12")?.join(format!("bin/x86_64-conda-linux-gnu-{tool}")))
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
