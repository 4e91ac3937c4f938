//! The clang that the tests use, which is that of the LLVM that the pass was built on.

use std::path::{Path, PathBuf};

pub fn llvm() -> PathBuf {
    let prefix = std::env::var_os("LLVM_SYS_191_PREFIX");
    let prefix = prefix.expect("these tests need clang; run them with `cargo xtask test`");
    prefix.into()
}

/// The options that show clang a toolkit in conda's layout. It also insists on cuRAND's headers,
/// which were unpacked beside it.
pub fn options(toolkit: &Path) -> String {
    let headers =
        |root: &Path| format!("-isystem '{}/targets/x86_64-linux/include'", root.display());
    format!(
        "--cuda-path='{}' {} {} -Wno-unknown-cuda-version",
        toolkit.display(),
        headers(toolkit),
        headers(&llvm())
    )
}

/// The start of a command line that compiles CUDA for `sm_80`.
pub fn compiler(toolkit: &Path) -> String {
    let (llvm, options) = (llvm(), options(toolkit));
    format!(
        "'{}/bin/clang++-19' {options} --cuda-gpu-arch=sm_80",
        llvm.display()
    )
}

pub fn libraries(toolkit: &Path) -> String {
    format!("-L'{}/lib' -lcudart -pthread", toolkit.display())
}
