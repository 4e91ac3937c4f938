//! LLVM, clang, CMake and Make, for the `llvm` feature and the tests of real builds.

use anyhow::Result;
use xshell::Shell;

use crate::fetch;

pub fn install(shell: &Shell) -> Result<()> {
    // llvm-sys builds against this folder, and the tests take clang from it.
    shell.set_var("LLVM_SYS_191_PREFIX", fetch::packages("llvm-19")?);
    shell.set_var("UVMPROF_TEST_CMAKE", fetch::packages("cmake-4")?);
    Ok(())
}
