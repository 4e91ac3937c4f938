//! The model of the driver, on synthetic traces.

mod advice;
mod causes;
mod cpu;
mod hardware;
mod patterns;
mod properties;
mod rules;
mod what_ifs;

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_analysis::memory::{
    Cost, Estimate, History, Model, Policy, Residence, Scenario, Source,
};
use uvmprof_trace::{
    Agent, AllocationId, Builder, Cause, Counts, Detail, Epoch, Event, EventKind, Fault, GpuId,
    Hint, HintKind, HostEpoch, LineId, Memory, Migration, Nanos, Page, PageSet, PeerAccess, Shape,
    Trace,
};

#[derive(Debug, PartialEq)]
struct Rows {
    migrations: Vec<Migration>,
    faults: Vec<Fault>,
    residency: Vec<Residence>,
}

fn modelled(trace: &Trace) -> Option<Rows> {
    History::of(trace, Source::Modelled).map(|history| Rows {
        migrations: history.migrations().collect(),
        faults: history.faults().collect(),
        residency: history.residency(),
    })
}

const PAGE: u64 = 4096;
/// In pages.
const BLOCK: u64 = 512;
const BASE: u64 = 64 * BLOCK;
const NONE: Range<u64> = 0..0;

const CPU: Agent = Agent::Cpu;
const GPU0: Agent = Agent::Gpu(GpuId(0));
const GPU1: Agent = Agent::Gpu(GpuId(1));

/// A program with the CPU's accesses recorded. Pages are counted from [`BASE`].
struct Program(Builder);

fn set(pages: Range<u64>) -> PageSet {
    let mut set = PageSet::default();
    if !pages.is_empty() {
        set.insert_run(Page(BASE + pages.start)..=Page(BASE + pages.end - 1));
    }
    set
}

impl Program {
    fn new(gpus: u32) -> Self {
        let mut program = Self(Builder::new(gpus));
        program.push(|_| Event::Recording(EventKind::HostAccesses, Ok(())));
        program
    }

    /// With one allocation, which the CPU has filled.
    fn filled(gpus: u32, pages: u64) -> Self {
        let mut program = Self::new(gpus);
        program.allocate(0..pages);
        program.write(CPU, 0..pages);
        program
    }

    fn push(&mut self, event: impl FnOnce(Nanos) -> Event) -> &mut Self {
        let now = Nanos(self.0.events.len() as u64 * 1000);
        self.0.events.push(event(now));
        self
    }

    fn allocate(&mut self, pages: Range<u64>) -> AllocationId {
        let (address, bytes) = (
            (BASE + pages.start) * PAGE,
            (pages.end - pages.start) * PAGE,
        );
        self.0.allocate("data", Memory::Managed, address, bytes)
    }

    fn touch(&mut self, by: Agent, reads: Range<u64>, writes: Range<u64>) -> &mut Self {
        let (reads, writes) = (set(reads), set(writes));
        let Agent::Gpu(gpu) = by else {
            return self.push(|start| {
                let (epoch, end) = (Epoch(start.0), Nanos(start.0 + 500));
                Event::HostEpoch(HostEpoch {
                    order: None,
                    epoch,
                    start,
                    end,
                    reads,
                    writes,
                })
            });
        };
        let epoch = self.0.launch(gpu, "step", &[], &[]);
        (epoch.reads, epoch.writes) = (reads, writes);
        self
    }

    fn read(&mut self, by: Agent, pages: Range<u64>) -> &mut Self {
        self.touch(by, pages, NONE)
    }

    fn write(&mut self, by: Agent, pages: Range<u64>) -> &mut Self {
        self.touch(by, NONE, pages)
    }

    fn hint(&mut self, pages: Range<u64>, kind: HintKind) -> &mut Self {
        let (address, bytes) = (
            (BASE + pages.start) * PAGE,
            (pages.end - pages.start) * PAGE,
        );
        self.push(|time| {
            Event::Hint(Hint {
                time,
                address,
                bytes,
                kind,
            })
        })
    }

    fn peer(&mut self, from: u32, to: u32, enabled: bool) -> &mut Self {
        let (from, to) = (GpuId(from), GpuId(to));
        self.push(|time| {
            Event::PeerAccess(PeerAccess {
                time,
                from,
                to,
                enabled,
            })
        })
    }

    fn setting(&mut self, name: &str, value: &str) -> &mut Self {
        self.push(|_| Event::DriverSetting(format!("uvm_perf_{name}"), value.into()))
    }

    /// For managed memory. Page tables take one more.
    fn gpu_blocks(&mut self, blocks: u64) -> &mut Self {
        for event in &mut self.0.events {
            if let Event::Gpu(gpu) = event {
                gpu.memory_bytes = (blocks + 1) * BLOCK * PAGE;
            }
        }
        self
    }

    /// Gives the latest launch so many blocks of 256 threads.
    fn grid(&mut self, blocks: u32) -> &mut Self {
        if let [.., Event::Launch(launch), _] = &mut self.0.events[..] {
            launch.shapes = vec![Shape {
                grid: [blocks, 1, 1],
                block: [256, 1, 1],
            }];
        }
        self
    }

    /// Makes the latest launch run to the end of the program.
    fn lasting(&mut self) -> &mut Self {
        if let Some(Event::Collect(epoch)) = self.0.events.last_mut() {
            epoch.end = Nanos(1 << 30);
        }
        self
    }

    /// Counts the latest launch's accesses, which were to every `stride`th word of each page.
    fn counted(&mut self, counts: Counts, stride: usize) -> &mut Self {
        let Some(Event::Collect(epoch)) = self.0.events.last() else {
            panic!("counts follow a launch");
        };
        let pages =
            |set: &PageSet| Vec::from_iter(set.runs().flat_map(|it| it.start().0..=it.end().0));
        let per_page = PAGE / uvmprof_trace::WORD_BYTES;
        let words = |set| {
            pages(set)
                .into_iter()
                .flat_map(|it| (it * per_page..(it + 1) * per_page).step_by(stride))
                .map(Page)
                .collect()
        };
        let all = [pages(&epoch.reads), pages(&epoch.writes)].concat();
        let detail = Detail {
            counts: all
                .into_iter()
                .map(|page| ((Page(page), LineId(0)), counts))
                .collect(),
            words_read: words(&epoch.reads),
            words_written: words(&epoch.writes),
        };
        let event = Event::Detail(epoch.gpu, epoch.epoch, detail);
        self.push(|_| event)
    }

    fn estimate(&self, scenario: Scenario) -> Estimate {
        let (trace, policy) = (self.0.build(), scenario.policy());
        Model::in_scenario(&trace, scenario)
            .unwrap()
            .estimate(policy, |costs| costs.values().copied().sum())
    }

    fn history(&self) -> Rows {
        modelled(&self.0.build()).unwrap()
    }

    /// Pages moved, by source and destination.
    fn moves(&self) -> Vec<(Agent, Agent, u64)> {
        let mut pages = BTreeMap::new();
        for it in self.history().migrations {
            *pages.entry((it.from, it.to)).or_default() += it.bytes / PAGE;
        }
        pages
            .into_iter()
            .map(|((from, to), pages)| (from, to, pages))
            .collect()
    }

    /// The pages of each migration that has this cause.
    fn rows(&self, cause: Cause) -> Vec<Range<u64>> {
        let rows = self
            .history()
            .migrations
            .into_iter()
            .filter(|it| it.cause == cause);
        rows.map(|it| it.address / PAGE - BASE..(it.address + it.bytes) / PAGE - BASE)
            .collect()
    }

    /// Faults, migrated pages and remote pages.
    fn figures(&self, policy: Policy) -> [u64; 3] {
        let cost = cost(&self.0.build(), policy);
        [
            cost.faults,
            cost.migrated_bytes / PAGE,
            cost.remote_bytes / PAGE,
        ]
    }
}

fn cost(trace: &Trace, policy: Policy) -> Cost {
    Model::of(trace)
        .unwrap()
        .costs_under(policy)
        .into_values()
        .sum()
}
