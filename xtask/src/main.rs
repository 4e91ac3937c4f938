//! `cargo xtask`: set-up, tests and packaging. All that it fetches or builds stays in `target/`.

mod bench;
mod demo;
mod environment;
mod fetch;
mod glibc;
mod kit;
mod lint;
mod manual;
mod notices;
mod release;
mod test;
mod toolkit;
mod web;
mod wheel;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build uvmprof, profile a multi-GPU example and print its report
    Demo,
    /// Run the linters and every test, or only some tests
    Test {
        /// A crate's folder, such as `trace`, or a part of the names of tests
        name: Option<String>,
        /// For the test harness, such as --ignored or --nocapture
        #[arg(last = true, requires = "name")]
        options: Vec<String>,
    },
    /// Run the linters
    Lint,
    /// Try each kind of build and the test programs with more CUDA toolkits
    Toolkits {
        /// Versions, or folders that have bin/nvcc [default: all that can be fetched]
        toolkits: Vec<String>,
    },
    /// Check the table of library calls against NVIDIA's own libraries, which are a download of 1.3 GB
    Libraries,
    /// Pack the hardware check into target/uvmprof-kit.tar.gz
    Kit,
    /// Measure uvmprof against its speed targets
    Bench {
        /// Which measures to take [default: all]
        measures: Vec<String>,
    },
    /// Build the archive that users install from, into target/
    Release,
}

fn main() -> ExitCode {
    let Err(error) = run(Task::parse()) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

fn run(task: Task) -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    shell.set_var("CARGO_TARGET_DIR", target());
    match task {
        Task::Demo => demo::run(&shell),
        Task::Test { name: None, .. } => test::run(&shell),
        Task::Test {
            name: Some(name),
            options,
        } => test::run_some(&shell, &name, &options),
        Task::Lint => lint::run(&shell),
        Task::Toolkits { toolkits } => test::run_toolkits(&shell, toolkits),
        Task::Libraries => test::run_libraries(&shell),
        Task::Kit => kit::run(&shell),
        Task::Bench { measures } => bench::run(&shell, &measures),
        Task::Release => release::run(&shell),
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
