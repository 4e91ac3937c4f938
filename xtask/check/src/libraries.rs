//! Judges a run of `testdata/python/with_libraries.py`.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use uvmprof_trace::{Agent, Evidence, GpuId, PageSet, PageSize, Trace};

/// Gives how many pages were inferred. The driver's faults, if it has any, must all be on those.
pub fn check_operands(printed: &str, trace: &Trace) -> Result<u64> {
    let mut expected = BTreeMap::<GpuId, [PageSet; 2]>::new();
    for line in printed.lines().filter_map(|it| it.strip_prefix("operand ")) {
        let numbers = line
            .split(' ')
            .map(str::parse)
            .collect::<Result<Vec<u64>, _>>()?;
        let [gpu, kind, address, bytes] = *numbers
            .first_chunk()
            .context("an operand has four numbers")?;
        expected.entry(GpuId(gpu as u32)).or_default()[kind as usize - 1]
            .insert_run(PageSize::KiB4.pages_of(address, bytes));
    }
    let mut seen = BTreeMap::<GpuId, [PageSet; 2]>::new();
    for epoch in trace
        .collections
        .iter()
        .filter(|it| trace.launches[&it.launch].evidence == Evidence::Arguments)
    {
        let [reads, writes] = seen.entry(epoch.gpu).or_default();
        *reads |= &epoch.reads;
        *writes |= &epoch.writes;
        let during = trace.faults.iter().filter(|it| {
            it.agent == Agent::Gpu(epoch.gpu) && (epoch.launch_start..epoch.end).contains(&it.start)
        });
        for page in during.map(|it| PageSize::KiB4.page_at(it.address)) {
            ensure!(
                [&*reads, &*writes]
                    .iter()
                    .any(|it| !it.within(page..=page).is_empty()),
                "{} faulted outside its operands",
                epoch.gpu
            );
        }
    }
    ensure!(
        !seen.is_empty() && seen == expected,
        "the arguments gave {seen:?}, not {expected:?}"
    );
    Ok(seen.values().flatten().map(PageSet::len).sum())
}
