//! The workloads of `testdata/suite/suite.cu`.

use anyhow::{Context, Result};

pub const WORKLOADS: [&str; 8] = [
    "triad",
    "stencil",
    "jacobi",
    "matmul",
    "spmv",
    "traversal",
    "gather",
    "sort",
];

/// What one run printed.
pub struct WorkloadOutput {
    pub seconds: f64,
    pub result: String,
}

impl WorkloadOutput {
    pub fn parse(stdout: &str) -> Result<Self> {
        let value = |key| {
            let found = stdout.lines().find_map(|line| line.strip_prefix(key));
            found.with_context(|| format!("the workload printed no {key}"))
        };
        Ok(Self {
            seconds: value("seconds ")?.parse()?,
            result: value("result ")?.into(),
        })
    }
}
