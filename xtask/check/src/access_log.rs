//! A virtual GPU's access log, as the truth for another run's trace.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use uvmprof_trace::{Allocation, Counts, GpuId, Page, Trace};

use crate::truth::{ELSEWHERE, Touched, Truth};

#[derive(Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
enum Entry {
    Allocate {
        address: u64,
        bytes: u64,
        memory: String,
        gpu: Option<u32>,
    },
    Variable {
        address: u64,
        bytes: u64,
        name: String,
        gpu: Option<u32>,
    },
    Heap {
        address: u64,
        bytes: u64,
    },
    /// One that faults has no pages.
    #[serde(alias = "fault")]
    Kernel {
        gpu: u32,
        launch: u64,
        #[serde(default)]
        reads: Vec<u64>,
        #[serde(default)]
        writes: Vec<u64>,
        #[serde(default)]
        counts: Vec<[u64; 4]>,
    },
    Copy {
        gpu: u32,
        reads: Vec<u64>,
        writes: Vec<u64>,
    },
    #[serde(other)]
    Other,
}

pub struct AccessLog(Vec<Entry>);

/// For each block of logged memory: its first page, its last, and its twin in the trace.
#[derive(Default)]
struct Relocations<'t>(Vec<(u64, u64, Option<&'t Allocation>)>);

impl<'t> Relocations<'t> {
    fn add(&mut self, address: u64, bytes: u64, twin: Option<&'t Allocation>) {
        let last = address + bytes.saturating_sub(1);
        self.0.push((address >> 12, last >> 12, twin));
    }

    fn page(&self, page: u64) -> Page {
        let mut latest_first = self.0.iter().rev();
        match latest_first.find(|(first, last, _)| (*first..=*last).contains(&page)) {
            Some((first, _, Some(twin))) => Page(page - first + (twin.address >> 12)),
            _ => ELSEWHERE,
        }
    }

    fn apply(&self, lists: [&[u64]; 2]) -> Touched {
        Touched(lists.map(|pages| pages.iter().map(|page| self.page(*page)).collect()))
    }
}

pub(crate) fn is_variable(allocation: &Allocation, trace: &Trace) -> bool {
    let frames = &trace.sites[&allocation.site].frames;
    let function = frames.first().map_or("", |frame| &frame.function);
    ["__device__", "__managed__"].contains(&function)
}

impl AccessLog {
    pub fn parse(text: &str) -> Result<Self> {
        Ok(Self(
            text.lines()
                .map(serde_json::from_str)
                .collect::<Result<_, _>>()?,
        ))
    }

    /// Addresses differ between runs, so each page is moved to where the traced run had the same
    /// allocation. Both runs must make each GPU's allocations of one size in the same order.
    ///
    /// Probes add variables to a module, so only those that fill whole pages keep their layout.
    /// The rest, and the device heap, count as [`ELSEWHERE`].
    pub fn truth_for(&self, trace: &Trace) -> Result<Truth> {
        let (mut variables, mut allocations): (Vec<_>, Vec<_>) = trace
            .allocations
            .values()
            .partition(|it| is_variable(it, trace));
        let is_on = |twin: &Allocation, gpu: &Option<u32>| {
            gpu.is_none_or(|gpu| twin.gpu == Some(GpuId(gpu)))
        };
        let mut relocations = Relocations::default();
        let mut all_counts: BTreeMap<_, Counts> = BTreeMap::new();
        let mut launches: BTreeMap<_, Vec<Touched>> = BTreeMap::new();
        let mut copies: BTreeMap<_, Vec<Touched>> = BTreeMap::new();
        for entry in &self.0 {
            match entry {
                Entry::Allocate {
                    address,
                    bytes,
                    memory,
                    gpu,
                } => {
                    let twin = allocations.iter().position(|twin| {
                        (twin.bytes, twin.memory.name()) == (*bytes, memory) && is_on(twin, gpu)
                    });
                    let twin = (twin.map(|index| allocations.remove(index)))
                        .filter(|twin| twin.address % 4096 == address % 4096)
                        .with_context(|| {
                            format!("{bytes} bytes of {memory} memory have no twin in the trace")
                        })?;
                    relocations.add(*address, *bytes, Some(twin));
                }
                Entry::Variable {
                    address,
                    bytes,
                    name,
                    gpu,
                } => {
                    let twin = variables.iter().position(|twin| {
                        trace.sites[&twin.site].variable.as_ref() == Some(name)
                            && is_on(twin, gpu)
                            && (twin.address | address | bytes) % 4096 == 0
                    });
                    relocations.add(*address, *bytes, twin.map(|index| variables.remove(index)));
                }
                Entry::Heap { address, bytes } => relocations.add(*address, *bytes, None),
                Entry::Kernel {
                    gpu,
                    launch,
                    reads,
                    writes,
                    counts,
                } => {
                    for &[page, reads, writes, atomics] in counts {
                        let key = (GpuId(*gpu), relocations.page(page));
                        *all_counts.entry(key).or_default() += Counts {
                            reads,
                            writes,
                            atomics,
                        };
                    }
                    let kernels = launches.entry((GpuId(*gpu), *launch)).or_default();
                    kernels.push(relocations.apply([reads, writes]));
                }
                Entry::Copy { gpu, reads, writes } => {
                    let copies = copies.entry(GpuId(*gpu)).or_default();
                    copies.push(relocations.apply([reads, writes]));
                }
                Entry::Other => {}
            }
        }
        ensure!(
            allocations.is_empty(),
            "the trace has more allocations than the program made"
        );
        let mut truth = Truth {
            launches: BTreeMap::new(),
            copies: Some(copies),
            counts: all_counts,
            compared: Some(
                relocations
                    .0
                    .iter()
                    .filter_map(|(.., twin)| Some((*twin)?.id))
                    .collect(),
            ),
        };
        for ((gpu, _), kernels) in launches {
            let launch = Touched::union(kernels.into_iter());
            truth.launches.entry(gpu).or_default().push(launch);
        }
        Ok(truth)
    }
}
