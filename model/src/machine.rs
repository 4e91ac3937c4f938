//! How long faults and copies take. `docs/internals/model.md` says where the figures are from.

use std::collections::HashSet;

use uvmprof_trace::{Agent, Cause, Migration, PageSize, Trace};

/// Shorter copies are mostly their start-up.
const MIN_TIMED_BYTES: u64 = 256 << 10;
/// Fewer events than this calibrate nothing.
const MIN_SAMPLES: usize = 4;

/// Rates are in GB/s, which is bytes per nanosecond.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    pub name: &'static str,
    /// For a batch of a GPU's faults, or a fault of the CPU's that moves pages.
    pub batch_us: f64,
    /// For a GPU's first fault in a 2 MiB block, and its first after an eviction.
    pub block_us: f64,
    /// For each block of a prefetch call.
    pub copy_us: f64,
    pub pcie_gbps: f64,
    /// What is left of that rate when faults ask for the pages.
    pub demand_gbps: f64,
    pub nvlink_gbps: f64,
}

impl Machine {
    pub const PCIE3: Self = Self {
        name: "pcie3",
        batch_us: 15.0,
        block_us: 110.0,
        copy_us: 3.9,
        pcie_gbps: 10.5,
        demand_gbps: 7.4,
        nvlink_gbps: 50.0,
    };
    pub const A100: Self = Self {
        name: "a100",
        nvlink_gbps: 300.0,
        ..Self::PCIE3.with_link(14.25)
    };
    pub const ALL: [Self; 2] = [Self::PCIE3, Self::A100];
    pub const FIGURES: [&str; 6] = [
        "batch_us",
        "block_us",
        "copy_us",
        "pcie_gbps",
        "demand_gbps",
        "nvlink_gbps",
    ];

    /// In the order of [`Self::FIGURES`].
    pub const fn figures(&mut self) -> [&mut f64; 6] {
        [
            &mut self.batch_us,
            &mut self.block_us,
            &mut self.copy_us,
            &mut self.pcie_gbps,
            &mut self.demand_gbps,
            &mut self.nvlink_gbps,
        ]
    }

    /// The closest of the table, corrected by the events that the trace measured.
    pub fn of(trace: &Trace) -> Self {
        let is_recent = |name: &str| {
            ["A100", "A800", "A30", "H100", "H200", "B200"]
                .iter()
                .any(|it| name.contains(it))
        };
        match trace.gpus.values().any(|it| is_recent(&it.name)) {
            _ if trace.process.virtual_gpus => Self::PCIE3,
            true => Self::A100.calibrated(trace),
            false => Self::PCIE3.calibrated(trace),
        }
    }

    /// What the driver adds to each byte that a fault moves, over any link.
    pub const fn demand_ns_per_byte(&self) -> f64 {
        (1.0 / self.demand_gbps - 1.0 / self.pcie_gbps).max(0.0)
    }

    const fn with_link(self, pcie_gbps: f64) -> Self {
        let demand_gbps = 1.0 / (1.0 / pcie_gbps + self.demand_ns_per_byte());
        Self {
            pcie_gbps,
            demand_gbps,
            ..self
        }
    }

    /// Long copies give the link's rate. The driver's own costs are then scaled together, until they
    /// explain the rest of the time that the GPUs' batches took.
    fn calibrated(mut self, trace: &Trace) -> Self {
        let over_pcie = |it: &Migration| it.from == Agent::Cpu || it.to == Agent::Cpu;
        let long = || {
            trace
                .migrations
                .iter()
                .filter(|it| over_pcie(it) && it.bytes >= MIN_TIMED_BYTES && it.end > it.start)
        };
        if long().nth(MIN_SAMPLES - 1).is_some() {
            let bytes: f64 = long().map(|it| it.bytes as f64).sum();
            let time: f64 = long().map(|it| (it.end.0 - it.start.0) as f64).sum();
            self = Self {
                name: "measured",
                ..self.with_link(bytes / time)
            };
        }
        let batches = || {
            trace
                .faults
                .iter()
                .filter(|it| it.agent != Agent::Cpu && it.end > it.start)
        };
        if batches().nth(MIN_SAMPLES - 1).is_none() {
            return self;
        }
        let (mut copying, mut bytes, mut held, mut new_blocks) = (0.0, 0.0, HashSet::new(), 0.0);
        for it in trace.migrations.iter() {
            let block = PageSize::MiB2.page_at(it.address);
            match it.cause {
                Cause::Eviction => _ = held.remove(&(it.from, block)),
                Cause::Fault | Cause::DriverPrefetch if it.to != Agent::Cpu => {
                    new_blocks += f64::from(held.insert((it.to, block)));
                }
                _ => continue,
            }
            copying += it.end.0.saturating_sub(it.start.0) as f64;
            bytes += it.bytes as f64;
        }
        let measured: f64 = batches().map(|it| (it.end.0 - it.start.0) as f64).sum();
        let expected = 1e3
            * (batches().count() as f64 * self.batch_us + new_blocks * self.block_us)
            + bytes * self.demand_ns_per_byte();
        let scale = (measured - copying) / expected;
        if scale <= 0.0 {
            return self;
        }
        Self {
            name: "measured",
            batch_us: self.batch_us * scale,
            block_us: self.block_us * scale,
            demand_gbps: 1.0 / (1.0 / self.pcie_gbps + self.demand_ns_per_byte() * scale),
            ..self
        }
    }
}
