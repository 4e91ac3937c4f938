//! Names the stubs of `intercept/libraries.rs` after the functions that they stand for.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let stubs = uvmprof_libraries::routines().iter().map(|it| {
        format!(
            ".globl {0}\n.type {0}, @function\n{0}: library_stub\n",
            it.name
        )
    });
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(folder.join("exports.s"), String::from_iter(stubs))?;
    fs::write(
        folder.join("count"),
        uvmprof_libraries::routines().len().to_string(),
    )
}
