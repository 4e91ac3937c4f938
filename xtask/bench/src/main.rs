//! What `cargo xtask bench` runs. Each measure is a module that yields rows.

mod baseline;
mod collector;
mod compile_time;
mod cpu_time;
mod executed;
mod import;
mod interpreter;
mod launch_cost;
mod occupancy;
mod page;
mod ptxas;
mod report;
mod row;
mod work;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use uvmprof_check::{Bench, toolkits};

use self::row::Row;

type Measure = fn(&Bench) -> Result<Vec<Row>>;

const MEASURES: &[(&str, Measure)] = &[
    ("executed", executed::first),
    ("repeated", executed::repeated),
    ("launch", launch_cost::measure),
    ("occupancy", occupancy::measure),
    ("collector", collector::measure),
    ("compile", compile_time::measure),
    ("interpreter", interpreter::measure),
    ("import", import::measure),
    ("report", report::measure),
    ("page", page::measure),
];

/// Measures uvmprof against its speed targets. The exit status is 1 if one is missed.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
struct Options {
    /// Which to take [default: all]
    #[arg(value_parser = PossibleValuesParser::new(MEASURES.iter().map(|(name, _)| *name)))]
    measures: Vec<String>,
}

fn main() -> Result<ExitCode> {
    let chosen = Options::parse().measures;
    let uvmprof = env::current_exe()?.with_file_name("uvmprof");
    // One folder for all, so that a measure can use what an earlier one built.
    let bench = Bench::new(&uvmprof.to_string_lossy(), &toolkits()[0]);
    let mut missed = 0;
    for (name, measure) in MEASURES {
        if chosen.is_empty() || chosen.iter().any(|each| each == name) {
            println!("{name}");
            for row in measure(&bench).with_context(|| format!("cannot measure {name}"))? {
                println!("{row}");
                missed += usize::from(row.is_missed());
            }
        }
    }
    Ok(ExitCode::from(u8::from(missed > 0)))
}
