//! How `report` grows with its trace.

use std::fs;

use anyhow::Result;
use uvmprof_check::{Bench, large_trace};

use crate::cpu_time::usage;
use crate::row::Row;

const USUAL_LAUNCHES: u64 = 10_000;
const MEGABYTE: f64 = 1e6;

pub fn measure(bench: &Bench) -> Result<Vec<Row>> {
    for (name, times) in [("usual", 1), ("large", 10)] {
        fs::write(
            bench.path(name),
            large_trace(times * USUAL_LAUNCHES).to_bytes(),
        )?;
    }
    let trace_bytes = fs::metadata(bench.path("large"))?.len() as f64;
    let mut rows = vec![Row::new("the larger trace", trace_bytes / MEGABYTE, " MB")];
    for format in ["text", "text --all", "json", "html"] {
        let [usual, large] = ["usual", "large"]
            .map(|name| usage(bench, &format!("uvmprof report {name} --format {format}")));
        let beyond = (large.peak_bytes - trace_bytes) / MEGABYTE;
        let time = Row::new(
            format!("{format}: time for the larger trace"),
            large.clock_seconds,
            " s",
        );
        rows.extend([
            if format.starts_with("text") {
                time.at_most(5.0)
            } else {
                time
            },
            Row::new(
                format!("{format}: CPU time for 10 times the launches"),
                large.cpu_seconds / usual.cpu_seconds,
                "×",
            )
            .at_most(12.0),
            Row::new(
                format!("{format}: peak memory beyond the trace's size"),
                beyond,
                " MB",
            )
            .at_most(200.0),
        ]);
    }
    Ok(rows)
}
