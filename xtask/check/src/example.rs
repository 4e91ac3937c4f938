//! What a program built on `testdata/programs/example.h` prints under `--check`.

use anyhow::{Context, Result, ensure};
use uvmprof_trace::{GpuId, Page};

use crate::truth::{Touched, Truth};

#[derive(Default)]
pub struct ExampleOutput {
    pub claims: Truth,
    pub results: Vec<String>,
    pub seconds: f64,
}

impl ExampleOutput {
    pub fn parse(stdout: &str) -> Result<Self> {
        let mut output = Self::default();
        for line in stdout.lines() {
            match line.split_once(' ') {
                Some(("claim", numbers)) => output
                    .claim(numbers)
                    .with_context(|| format!("bad line: {line}"))?,
                Some(("result", hash)) => output.results.push(hash.into()),
                Some(("seconds", seconds)) => output.seconds += seconds.parse::<f64>()?,
                _ => {}
            }
        }
        ensure!(
            !output.claims.launches.is_empty() && !output.results.is_empty(),
            "the example printed no claim or no result"
        );
        Ok(output)
    }

    fn claim(&mut self, numbers: &str) -> Result<()> {
        let numbers: Vec<u64> = numbers
            .split(' ')
            .map(str::parse)
            .collect::<Result<_, _>>()?;
        let [gpu, launch, access, address, bytes] = numbers[..] else {
            anyhow::bail!("expected five numbers")
        };
        let launches = self.claims.launches.entry(GpuId(gpu as u32)).or_default();
        launches.resize(launches.len().max(launch as usize + 1), Touched::default());
        for (bit, pages) in launches[launch as usize].0.iter_mut().enumerate() {
            if access >> bit & 1 == 1 {
                pages.insert_run(Page(address >> 12)..=Page((address + bytes - 1) >> 12));
            }
        }
        Ok(())
    }
}
