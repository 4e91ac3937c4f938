//! Compares the traces of any job with the access log of its build without probes.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
struct Files {
    /// The executable.
    uvmprof: PathBuf,
    log: PathBuf,
    #[arg(required = true)]
    traces: Vec<PathBuf>,
}

fn main() -> Result<()> {
    let files = Files::parse();
    let log = fs::read_to_string(files.log)?;
    let (accesses, matrix) = uvmprof_check::check_job(&files.uvmprof, &log, &files.traces)?;
    println!("{accesses} page accesses and the matrix {matrix:?}, all exact");
    Ok(())
}
