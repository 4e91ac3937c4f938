//! What a history adds up to.

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, Cause, Channel, ContentionKind, Nanos};

use super::ping_pong::{PingPong, ping_pong};
use super::unfaulted::{Touches, touches};
use super::{History, Selection, Source};
use crate::View;

/// Whatever was not recorded is `None` or absent, never zero.
#[derive(Debug, PartialEq)]
pub struct Movement {
    pub source: Source,
    /// By origin, destination and cause.
    pub traffic: BTreeMap<(Agent, Agent, Cause), Tally>,
    /// The CPU, then each GPU.
    pub faults: BTreeMap<Agent, Option<u64>>,
    /// For each agent whose accesses and faults are both known.
    pub touches: BTreeMap<Agent, Touches>,
    /// The most bytes moved first.
    pub ping_pong: Vec<PingPong>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    /// The sum of their durations, which the model leaves at zero.
    pub time: Nanos,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.count += other.count;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.time.0 = self.time.0.saturating_add(other.time.0);
    }
}

impl Movement {
    /// Of the measured history, if the view has one, and else of the modelled one.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let history = view.histories().next()?;
        let mut traffic: BTreeMap<_, Tally> = BTreeMap::new();
        for it in &history.migrations {
            let total = traffic.entry((it.from, it.to, it.cause)).or_default();
            total.add(Tally {
                count: 1,
                bytes: it.bytes,
                time: Nanos(it.end.0.saturating_sub(it.start.0)),
            });
        }
        let faults = faults(view, history);
        Some(Self {
            source: history.source,
            traffic,
            touches: touches(view, history, |agent| faults[&agent].is_some()),
            faults,
            ping_pong: ping_pong(view, history),
        })
    }
}

fn faults(view: &View<'_>, history: &History) -> BTreeMap<Agent, Option<u64>> {
    let zero_if_known = |agent| {
        let channel = match (history.source, agent) {
            (Source::Measured, Agent::Cpu) => Channel::CpuFaults,
            (Source::Measured, Agent::Gpu(_)) => Channel::GpuFaults,
            (Source::Modelled, Agent::Cpu) => Channel::HostAccesses,
            (Source::Modelled, Agent::Gpu(_)) => Channel::KernelAccesses,
        };
        view.trace.has(channel).then_some(0_u64)
    };
    let gpus = view.trace.gpus.keys().copied().map(Agent::Gpu);
    let agents = gpus.chain([Agent::Cpu]);
    let mut counts: BTreeMap<_, _> = agents.map(|it| (it, zero_if_known(it))).collect();
    for fault in &history.faults {
        if let Some(count) = (counts.entry(fault.agent)).or_insert(zero_if_known(fault.agent)) {
            *count = count.saturating_add(fault.count);
        }
    }
    counts
}

/// What the driver did about pages that moved too often. It is only ever measured.
#[derive(Debug, Default, PartialEq)]
pub struct Contended {
    pub thrashing: Tally,
    pub throttling: Tally,
    /// By the record's two agents and CUPTI's number for the cause.
    pub remote_maps: BTreeMap<(Agent, Agent, u32), Tally>,
}

impl Contended {
    /// `None` if it was not recorded, or only the model is asked for.
    pub fn of(view: &View<'_>) -> Option<Self> {
        if !view.trace.has(Channel::Contention) || view.filter.source == Some(Source::Modelled) {
            return None;
        }
        let (selection, mut sums) = (Selection::of(view), Self::default());
        for it in (view.trace.contentions.iter()).filter(|it| selection.has_contention(it)) {
            let total = match it.kind {
                ContentionKind::Thrashing => &mut sums.thrashing,
                ContentionKind::Throttling => &mut sums.throttling,
                ContentionKind::RemoteMap { from, to, cause } => {
                    sums.remote_maps.entry((from, to, cause)).or_default()
                }
            };
            total.add(Tally {
                count: 1,
                bytes: it.bytes,
                time: Nanos(it.end.0.saturating_sub(it.start.0)),
            });
        }
        Some(sums)
    }
}
