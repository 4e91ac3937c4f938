//! What `ptxas -v` says of each kernel.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use uvmprof_check::Bench;

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// How many an SM of an A100 has registers for.
    pub warps: u32,
    /// Bytes stored and bytes loaded, by the kernel and by the functions that it calls.
    pub spilled: f64,
    pub reloaded: f64,
}

pub type Usages = BTreeMap<String, Usage>;

/// Of the build that this command line makes.
pub fn build(bench: &Bench, line: &str) -> Result<Usages> {
    let log = bench.run(&format!("{line} -Xptxas=-v")).stderr;
    let numbers_before = |text: &str, words: &str| -> Vec<u32> {
        let starts = text.match_indices(words).map(|(end, _)| &text[..end]);
        let numbers = starts.filter_map(|start| start.rsplit(' ').next()?.parse().ok());
        numbers.collect()
    };
    let usage = |entry: &str| {
        let registers = numbers_before(entry, " registers").into_iter().next()?;
        let bytes = |words| numbers_before(entry, words).iter().sum::<u32>().into();
        let usage = Usage {
            warps: 4 * (512 / registers.next_multiple_of(8)).min(16),
            spilled: bytes(" bytes spill stores"),
            reloaded: bytes(" bytes spill loads"),
        };
        Some((entry.split_once('\'')?.0.to_owned(), usage))
    };
    let entries = log.split("Compiling entry function '").skip(1);
    let all: Option<_> = entries.map(usage).collect();
    all.with_context(|| format!("ptxas said:\n{log}"))
}
