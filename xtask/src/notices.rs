//! The licences of all that is linked into the executables and their embedded libraries.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

const CARGO_ABOUT: &str = "cargo-about@0.9.3";

/// Writes them into a folder. It fails on a licence that `about.toml` does not accept.
pub fn write(shell: &Shell, folder: &Path) -> Result<()> {
    let tool = crate::target().join("tools/cargo-about");
    cmd!(
        shell,
        "cargo install --quiet --locked {CARGO_ABOUT} --features cli --root {tool}"
    )
    .run()?;
    cmd!(shell, "cargo fetch --locked").run()?;
    cmd!(
        shell,
        "{tool}/bin/cargo-about generate --workspace --frozen --fail --config xtask/notices/about.toml
         --output-file {folder}/NOTICES-crates.txt xtask/notices/notices.hbs"
    )
    .run()?;
    let sysroot = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    let of_rust = sysroot.join("share/doc/rust/COPYRIGHT-library.html");
    Ok(shell.copy_file(of_rust, folder.join("NOTICES-rust.html"))?)
}
