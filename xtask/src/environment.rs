//! Fetches what the tests need, and names it in the variables that they read.

use std::env;

use anyhow::Result;
use xshell::Shell;

use crate::{fetch, toolkit, web};

pub const TOOLKITS: &str = "UVMPROF_TEST_TOOLKITS";
pub const OTHER_TOOLKITS: &str = "UVMPROF_TEST_OTHER_TOOLKITS";

/// Enough for the tests of any one library: toolkits, and NVIDIA's driver library.
pub fn for_libraries(shell: &Shell) -> Result<()> {
    let [oldest, .., newest] = toolkit::OTHER_VERSIONS;
    for (variable, versions) in [
        (TOOLKITS, toolkit::VERSIONS),
        (OTHER_TOOLKITS, [oldest, newest]),
    ] {
        let folders = Result::<Vec<_>>::from_iter(versions.map(toolkit::cuda))?;
        shell.set_var(variable, env::join_paths(folders)?);
    }
    shell.set_var("UVMPROF_TEST_DRIVER", fetch::packages("driver")?);
    shell.set_var("UVMPROF_TEST_LIBRARY_HEADERS", toolkit::library_headers()?);
    shell.set_var(
        "UVMPROF_TEST_BLAS",
        fetch::packages("libraries")?.join("lib/libblas.so.3"),
    );
    shell.set_var("UVMPROF_HOME", crate::target().join("tmp/home"));
    shell.set_var("CPATH", toolkit::nvtx_headers()?);
    toolkit::choose_host_compiler(shell)
}

/// llvm-sys builds against this folder, and the tests take clang from it.
pub fn for_llvm(shell: &Shell) -> Result<()> {
    shell.set_var("LLVM_SYS_191_PREFIX", fetch::packages("llvm-19")?);
    Ok(())
}

pub fn for_all(shell: &Shell) -> Result<()> {
    for_libraries(shell)?;
    for_llvm(shell)?;
    shell.set_var("UVMPROF_TEST_CMAKE", fetch::packages("cmake-4")?);
    shell.set_var("UVMPROF_TEST_PYTHON", fetch::packages("python-3")?);
    // DuckDB, and Python with Perfetto's schema, read our exports.
    let readers = fetch::packages("readers")?;
    fetch::wheels(
        &crate::root().join("xtask/packages/readers.txt"),
        &readers,
        &[],
    )?;
    shell.set_var("UVMPROF_TEST_READERS", readers);
    web::install(shell)
}
