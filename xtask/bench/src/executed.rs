//! Warp instructions and bytes written, with the suite on a virtual A100. Each trace must match the access log.

use anyhow::{Context, Result};
use uvmprof_check::Bench;
use uvmprof_trace::Trace;

use crate::row::Row;
use crate::work::Work;
use crate::{baseline, ptxas};

const BUILD: &str = "-arch=sm_80 -O2 -cudart=shared @/suite/suite.cu";
/// Each with the least scale at which its kernels fill 108 SMs.
const REGULAR: [(&str, u32); 4] = [("triad", 1), ("stencil", 1), ("jacobi", 1), ("matmul", 4)];
const IRREGULAR: [(&str, u32); 4] = [("spmv", 1), ("traversal", 2), ("gather", 1), ("sort", 8)];

/// One round of each workload, in which no launch repeats.
pub fn first(bench: &Bench) -> Result<Vec<Row>> {
    let plain_usages = ptxas::build(bench, &format!("nvcc {BUILD} -o plain"))?;
    let usages = ptxas::build(bench, &format!("uvmprof-cc {BUILD} -o probed"))?;
    let detailed_usages = ptxas::build(
        bench,
        &format!("uvmprof-cc --uvmprof-detail {BUILD} -o detailed"),
    )?;
    baseline::build(bench, &format!("{BUILD} -o baseline"), "suite.ptx")?;

    let (mut instructions, mut bytes, mut counts) = (Vec::new(), Vec::new(), Vec::new());
    let (mut irregular, mut baselines, mut counting) = (Vec::new(), Vec::new(), Vec::new());
    for (workload, scale) in REGULAR.into_iter().chain(IRREGULAR) {
        let line = |program| format!("./{program} {workload} {scale} 0");
        let (plain, baseline) = (
            Work::of(bench, &line("plain"))?,
            Work::of(bench, &line("baseline"))?,
        );
        let probed = Work::recorded(bench, "--probe-every-launch", &line("probed"))?;
        checked_trace(bench, &plain, workload)?;
        let detailed = Work::recorded(bench, "--probe-every-launch --detail", &line("detailed"))?;
        let trace = checked_trace(bench, &plain, workload)?;
        // The counts of these two depend on which thread wins a race.
        if !["traversal", "sort"].contains(&workload) {
            plain.log.truth_for(&trace)?.check_counts(&trace)?;
        }

        let (own, ours) = (
            plain.instructions(&plain_usages),
            probed.instructions(&usages),
        );
        let theirs = baseline.instructions(&plain_usages) / own;
        let row = Row::new(
            format!("warp instructions: {workload} (baseline {theirs:.2}×)"),
            ours / own,
            "×",
        );
        if REGULAR.contains(&(workload, scale)) {
            instructions.push(row.at_most(1.5));
        } else {
            instructions.push(row);
            irregular.push(ours / own);
            baselines.push(theirs);
        }
        let measure = format!("bytes written, the baseline's over ours: {workload}");
        let row = Row::new(measure, baseline.tool_bytes() / probed.tool_bytes(), "×");
        bytes.push(if workload == "gather" {
            row
        } else {
            row.at_least(100.0)
        });
        let ratio = detailed.instructions(&detailed_usages) / ours;
        counts.push(Row::new(
            format!("with counts, over without: {workload}"),
            ratio,
            "×",
        ));
        counting.push(ratio);
    }
    let measure = format!(
        "the last four's geometric mean (baseline {:.2}×)",
        geometric_mean(&baselines)
    );
    instructions.push(Row::new(measure, geometric_mean(&irregular), "×").at_most(2.0));
    counts.push(
        Row::new(
            "with counts, over without: geometric mean",
            geometric_mean(&counting),
            "×",
        )
        .at_most(2.0),
    );
    Ok([instructions, bytes, counts]
        .into_iter()
        .flatten()
        .collect())
}

/// 100 rounds of the workloads that can repeat.
pub fn repeated(bench: &Bench) -> Result<Vec<Row>> {
    let plain_usages = ptxas::build(bench, &format!("nvcc {BUILD} -o plain"))?;
    let usages = ptxas::build(bench, &format!("uvmprof-cc {BUILD} -o probed"))?;
    let mut rows = Vec::new();
    for (workload, scale) in REGULAR {
        let plain = Work::of(bench, &format!("./plain {workload} {scale} 99"))?;
        let probed = Work::recorded(bench, "", &format!("./probed {workload} {scale} 99"))?;
        let trace = checked_trace(bench, &plain, workload)?;
        let ratio = probed.instructions(&usages) / plain.instructions(&plain_usages);
        rows.push(
            Row::new(
                format!("warp instructions of 100 launches: {workload}"),
                ratio,
                "×",
            )
            .at_most(1.05),
        );
        let with_probes = trace
            .launches
            .values()
            .filter(|it| it.repeats.is_none())
            .count();
        rows.push(Row::new("  launches with probes", with_probes as f64, "").at_most(4.0));
    }
    Ok(rows)
}

fn checked_trace(bench: &Bench, plain: &Work, workload: &str) -> Result<Trace> {
    let trace = bench.trace("trace");
    (plain.log.truth_for(&trace)?.check(&trace))
        .with_context(|| format!("the trace of {workload} is wrong"))?;
    Ok(trace)
}

fn geometric_mean(ratios: &[f64]) -> f64 {
    ratios
        .iter()
        .product::<f64>()
        .powf(1.0 / ratios.len() as f64)
}
