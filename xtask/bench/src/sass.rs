//! Instructions that probes add to the hit path, counted in machine code for sm_80.

use std::collections::BTreeMap;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use uvmprof_check::{Bench, WORKLOADS};

use crate::row::Row;

/// Only a look-up in the tags has this form.
const LOOK_UP: &str = "LDG.E.64.STRONG.SM";
const ACCESSES: [&str; 6] = ["LDG", "STG", "ATOMG", "RED", "LD", "ST"];

#[derive(Clone, Copy, Default)]
struct Counts {
    /// Those that run if every look-up hits.
    instructions: f64,
    accesses: f64,
    look_ups: f64,
    miss_paths: u32,
}

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    // No scout can stand in for these accesses.
    let chain = |name, links| {
        format!(
            "extern \"C\" __global__ void {name}(int *a) {{ int i = threadIdx.x ^ 1; {} a[i] = 0; }}\n",
            "i = a[i]; __syncthreads(); ".repeat(links)
        )
    };
    fs::write(bench.path("chains.cu"), chain("two", 1) + &chain("ten", 9))?;
    let [plain, probed] = compile(bench, "chains.cu")?;
    let added = |name: &str| probed[name].instructions - plain[name].instructions;
    let alone = (added("ten") - added("two")) / 8.0;
    let prologue = added("two") - 2.0 * alone;
    let mut rows = vec![
        Row::new("a probe with no other to share its branch", alone, ""),
        Row::new("once in each kernel", prologue, ""),
    ];

    let [plain, probed] = compile(bench, "@/suite/suite.cu")?;
    let mut per_access = 0.0;
    for workload in WORKLOADS {
        // CUB runs this one of its kernels in each pass.
        let part = if workload == "sort" {
            "Onesweep"
        } else {
            workload
        };
        let name = plain.keys().find(|name| name.contains(part));
        let name = name.with_context(|| format!("there is no kernel for {workload}"))?;
        let (before, after) = (plain[name], probed[name]);
        ensure!(after.miss_paths > 0, "{name} has no probe");
        // Only look-ups need the prologue, which loads the recorder's variable.
        let prologues = f64::from(after.look_ups > 0.0);
        let accesses = after.accesses - prologues;
        // ptxas may unroll a loop further in one build.
        let added = after.instructions - before.instructions * accesses / before.accesses;
        let each = (added - prologue * prologues) / accesses;
        per_access += each / WORKLOADS.len() as f64;
        let measure = format!(
            "per access: {workload}, which has {} look-ups for {accesses} accesses",
            after.look_ups
        );
        rows.push(Row::new(measure, each, ""));
    }
    rows.push(Row::new("per access, mean", per_access, "").at_most(10.0));
    Ok(rows)
}

/// Each kernel's counts, without probes and with.
fn compile(bench: &Bench, source: &str) -> Result<[BTreeMap<String, Counts>; 2]> {
    let nvdisasm = env::var("UVMPROF_BENCH_NVDISASM").context("nvdisasm is not set up")?;
    Ok(["nvcc", "uvmprof-cc"].map(|compiler| {
        bench.run(&format!(
            "{compiler} -arch=sm_80 -cubin {source} -o k.cubin"
        ));
        let listing = bench.run(&format!("'{nvdisasm}' -c k.cubin")).stdout;
        let kernels = listing.split("\n.text.").skip(1);
        kernels
            .filter_map(|kernel| kernel.split_once(":\n"))
            .map(|(name, code)| (name.into(), count(code)))
            .collect()
    }))
}

fn count(code: &str) -> Counts {
    // The functions that a kernel calls follow it.
    let own = code.lines().take_while(|line| !line.starts_with('$'));
    let lines: Vec<_> = own
        .filter_map(|line| match line.split_once("*/") {
            Some((_, instruction)) => Some(instruction.trim()),
            None => line.starts_with(".L").then_some(line),
        })
        .collect();
    let (mut counts, mut index) = (Counts::default(), 0);
    while let Some(line) = lines.get(index) {
        index += 1;
        if !line.starts_with(".L") && opcode(line) != "NOP" {
            counts.instructions += 1.0;
            counts.look_ups += f64::from(line.contains(LOOK_UP));
            counts.accesses += f64::from(is_access(line) && !line.contains(LOOK_UP));
            if let Some(length) = miss_path(line, &lines[index..]) {
                index += length;
                counts.miss_paths += 1;
            }
        }
    }
    counts
}

/// How many lines `branch` skips, if they are a miss path or a scout, and so run seldom.
fn miss_path(branch: &str, rest: &[&str]) -> Option<usize> {
    let length = match (branch.starts_with('@'), opcode(branch)) {
        (true, "BRA") => {
            let label = branch.split(['(', ')']).nth(1)?;
            rest.iter()
                .position(|line| line.strip_suffix(':') == Some(label))?
        }
        (true, "EXIT") => 1 + rest.iter().position(|line| line.starts_with("EXIT"))?,
        _ => return None,
    };
    let skipped = &rest[..length];
    let marks = skipped
        .iter()
        .any(|line| line.contains("__uvmprof_") || line.contains("RED.E.OR.STRONG"));
    // All of the recorder's are strong, but for a scout's load of the recorder's variable.
    let is_scout = skipped.iter().any(|line| line.contains("SR_TID.Z"));
    let weak = skipped
        .iter()
        .filter(|line| is_access(line) && !line.contains(".STRONG"));
    // The branch for a null recorder skips the hit path too.
    let looks_up = skipped.iter().any(|line| line.contains(LOOK_UP));
    (marks && !looks_up && weak.count() == usize::from(is_scout)).then_some(length)
}

fn is_access(line: &str) -> bool {
    ACCESSES.contains(&opcode(line))
}

fn opcode(line: &str) -> &str {
    let word = line.split(' ').find(|word| !word.starts_with('@'));
    let opcode = word.and_then(|word| word.split(['.', ';']).next());
    opcode.unwrap_or_default()
}
