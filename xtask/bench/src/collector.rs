//! What a collector costs after a short launch, and whether memory that is never touched adds to that.

use std::fs;

use anyhow::{Context, Result};
use uvmprof_check::Bench;

use crate::row::Row;
use crate::work::{Kernel, Work};

/// Each is how many MiB the smaller run allocates.
const SIZES: [u32; 2] = [16, 1024];

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    bench.run("uvmprof-cc -arch=sm_80 -O2 @/suite/untouched.cu -o untouched");
    let run = |mebibytes: u32| -> Result<[f64; 2]> {
        let work = Work::recorded(
            bench,
            "--probe-every-launch",
            &format!("./untouched {mebibytes}"),
        )?;
        let recorders = work.kernels.iter().filter(|it| it.is_recorders());
        let trace_bytes = fs::metadata(bench.path("trace"))?.len();
        Ok([
            recorders.map(|it| it.instructions).sum(),
            trace_bytes as f64,
        ])
    };
    let mut rows = one_page(bench)?;
    for size in SIZES {
        let (small, large) = (run(size)?, run(100 * size)?);
        for (index, what) in ["collector's instructions", "trace size"]
            .iter()
            .enumerate()
        {
            let measure = format!("{what}: 100 times {size} MiB allocated, over once");
            rows.push(Row::new(measure, large[index] / small[index], "×").at_most(1.5));
        }
    }
    Ok(rows)
}

fn one_page(bench: &Bench) -> Result<Vec<Row>> {
    bench.run("uvmprof-cc -arch=sm_80 -O2 @/suite/one_page.cu -o one_page");
    let mut rows = Vec::new();
    for blocks in [1, 108] {
        let work = Work::recorded(bench, "", &format!("./one_page {blocks}"))?;
        let mut around = work.kernels.rsplit(|it| !it.is_recorders());
        let (_, between) = (around.next(), around.next().context("no kernel ran")?);
        let sum = |figure: fn(&Kernel) -> f64| between.iter().map(figure).sum();
        let measure = format!("one page, {blocks} blocks: the recorder's warp instructions");
        rows.push(Row::new(measure, sum(|it| it.instructions), "").at_most(5000.0));
        rows.push(Row::new("  its launches", sum(|_| 1.0), "").at_most(1.0));
        rows.push(Row::new("  its reads of host memory", sum(|it| it.host_reads), "").at_most(1.0));
    }
    let text = uvmprof_runtime_device::collector_module();
    let module = uvmprof_ptx::parse(&text)?;
    let instructions = module
        .functions()
        .flat_map(|it| &it.body)
        .flat_map(|it| it.instructions());
    let fences =
        instructions.filter(|(_, it)| it.has_modifier("sys") && !it.has_modifier("relaxed"));
    rows.push(
        Row::new(
            "instructions in its code that fence the system",
            fences.count() as f64,
            "",
        )
        .at_most(0.0),
    );
    Ok(rows)
}
