//! What a run on a virtual A100 did, by its access log.

use std::fs;
use std::ops::Range;

use anyhow::Result;
use serde::Deserialize;
use uvmprof_check::{AccessLog, Bench, on_virtual_gpus, run};

use crate::ptxas::Usages;

const A100: &str = "multiProcessorCount=108,interleavedWarps=1";

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Entry {
    Allocate {
        address: u64,
        bytes: u64,
        memory: String,
    },
    Kernel {
        name: String,
        counts: Vec<[u64; 4]>,
        bytes_written: Vec<(u64, u64)>,
        instructions: u64,
        warps: u64,
    },
    #[serde(other)]
    Other,
}

pub struct Kernel {
    pub name: String,
    pub instructions: f64,
    warps: f64,
    pub host_reads: f64,
    /// What it wrote outside managed memory, which is all that the programs here use.
    tool_bytes: f64,
}

impl Kernel {
    pub fn is_recorders(&self) -> bool {
        self.name.starts_with("uvmprof_")
    }
}

pub struct Work {
    /// The recorder's too.
    pub kernels: Vec<Kernel>,
    pub log: AccessLog,
}

impl Work {
    /// Of a program on its own.
    pub fn of(bench: &Bench, line: &str) -> Result<Self> {
        let mut command = bench.command(line);
        on_virtual_gpus(&mut command, 1)?;
        Self::run(bench, command)
    }

    /// Of a program that is recorded to the file `trace`.
    pub fn recorded(bench: &Bench, options: &str, line: &str) -> Result<Self> {
        Self::run(
            bench,
            bench.command(&format!(
                "uvmprof run -f --virtual-gpus 1 {options} -o trace -- {line}"
            )),
        )
    }

    /// Each spill counts once for each warp, though one in a loop runs more often.
    pub fn instructions(&self, usages: &Usages) -> f64 {
        let with_spills = |kernel: &Kernel| {
            let usage = usages.get(&kernel.name).copied().unwrap_or_default();
            kernel.instructions + kernel.warps * (usage.spilled + usage.reloaded) / 4.0
        };
        self.kernels.iter().map(with_spills).sum()
    }

    pub fn tool_bytes(&self) -> f64 {
        self.kernels.iter().map(|it| it.tool_bytes).sum()
    }

    fn run(bench: &Bench, mut command: std::process::Command) -> Result<Self> {
        let path = bench.path("access.log");
        fs::write(&path, "")?;
        run(command
            .env("UVMPROF_VIRTUAL_LOG", &path)
            .env("UVMPROF_VIRTUAL_PROPERTIES", A100))?
        .success()?;
        let text = fs::read_to_string(path)?;
        let (mut kernels, mut blocks) = (Vec::new(), Vec::<(String, Range<u64>)>::new());
        for line in text.lines() {
            let is_in = |kind, page: &u64| {
                blocks
                    .iter()
                    .any(|(memory, pages)| memory == kind && pages.contains(page))
            };
            match serde_json::from_str(line)? {
                Entry::Allocate {
                    address,
                    bytes,
                    memory,
                } => blocks.push((memory, address >> 12..(address + bytes).div_ceil(4096))),
                Entry::Kernel {
                    name,
                    counts,
                    bytes_written,
                    instructions,
                    warps,
                } => {
                    let of_host = counts.iter().filter(|[page, ..]| is_in("pinned", page));
                    let of_tool = bytes_written
                        .iter()
                        .filter(|(page, _)| !is_in("managed", page));
                    kernels.push(Kernel {
                        name,
                        instructions: instructions as f64,
                        warps: warps as f64,
                        host_reads: of_host.map(|[_, reads, ..]| reads).sum::<u64>() as f64,
                        tool_bytes: of_tool.map(|(_, bytes)| bytes).sum::<u64>() as f64,
                    });
                }
                Entry::Other => {}
            }
        }
        let log = AccessLog::parse(&text)?;
        Ok(Self { kernels, log })
    }
}
