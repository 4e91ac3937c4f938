//! `cargo xtask`: set-up, tests and packaging. All that it fetches or builds stays in `target/`.

mod demo;
mod fetch;
mod kit;
mod test;
mod toolkit;

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Parser;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build uvmprof, profile a multi-GPU example and print its report
    Demo,
    /// Run the linters and every test, with both CUDA toolkits
    Test,
    /// Pack the hardware check into target/uvmprof-kit.tar.gz
    Kit,
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(root());
    shell.set_var("CARGO_TARGET_DIR", target());
    match task {
        Task::Demo => demo::run(&shell),
        Task::Test => test::run(&shell),
        Task::Kit => kit::pack(&shell).map(drop),
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .expect("xtask is in the workspace")
}

fn target() -> PathBuf {
    root().join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// Returns the folder that holds `uvmprof` and `uvmprof-cc`.
fn build_release(shell: &Shell) -> Result<PathBuf> {
    cmd!(shell, "cargo build --release --locked").run()?;
    Ok(target().join("release"))
}
