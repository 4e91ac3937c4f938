//! A virtual GPU's access log, as the truth for another run's trace.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use serde::Deserialize;
use uvmprof_trace::{GpuId, Page, Trace};

use crate::truth::{Touched, Truth};

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Entry {
    Allocate {
        address: u64,
        bytes: u64,
        memory: String,
    },
    Free {},
    Kernel {
        gpu: u32,
        launch: u64,
        reads: Vec<u64>,
        writes: Vec<u64>,
    },
    #[serde(other)]
    Other,
}

pub struct AccessLog(Vec<Entry>);

impl AccessLog {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self(
            text.lines()
                .map(serde_json::from_str)
                .collect::<Result<_, _>>()?,
        ))
    }

    /// Addresses differ between runs, so each page is moved to where the traced run had the same
    /// allocation. Both runs must allocate in the same order.
    pub fn truth_for(&self, trace: &Trace) -> Result<Truth> {
        let mut traced = trace.allocations.values();
        // The first page of each logged allocation, its last, and its first in the trace.
        let mut moves = Vec::new();
        let mut launches: BTreeMap<_, Touched> = BTreeMap::new();
        let mut truth = Truth::default();
        for entry in &self.0 {
            match entry {
                Entry::Allocate {
                    address,
                    bytes,
                    memory,
                } => {
                    let twin = traced
                        .next()
                        .filter(|twin| (twin.bytes, twin.memory.name()) == (*bytes, memory));
                    let Some(twin) = twin.filter(|twin| twin.address % 4096 == address % 4096)
                    else {
                        anyhow::bail!(
                            "allocation {} ({bytes} bytes, {memory}) has no twin in the trace",
                            moves.len() + 1
                        );
                    };
                    moves.push((
                        address >> 12,
                        (address + bytes - 1) >> 12,
                        twin.address >> 12,
                    ));
                }
                Entry::Free {} | Entry::Other => {}
                Entry::Kernel {
                    gpu,
                    launch,
                    reads,
                    writes,
                } => {
                    let touched = launches.entry((GpuId(*gpu), *launch)).or_default();
                    for (moved, pages) in touched.0.iter_mut().zip([reads, writes]) {
                        for page in pages {
                            match moves
                                .iter()
                                .rev()
                                .find(|(first, last, _)| (first..=last).contains(&page))
                            {
                                Some((first, _, twin)) => moved.insert(Page(page - first + twin)),
                                None => truth.has_unknown_pages = true,
                            }
                        }
                    }
                }
            }
        }
        ensure!(
            traced.next().is_none(),
            "the trace has more allocations than the program made"
        );
        for ((gpu, _), touched) in launches {
            truth.launches.entry(gpu).or_default().push(touched);
        }
        Ok(truth)
    }
}
