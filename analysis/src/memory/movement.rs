//! What a history adds up to.

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, Cause, ContentionKind, EventKind, Fault, Nanos};

use super::audit::fault_kind;
use super::ping_pong::{MoveCounter, PingPong};
use super::unfaulted::{TouchCounter, Touches};
use super::{Repeated, Row, Selection, Source};
use crate::View;

/// Whatever was not recorded is `None` or absent, never zero.
#[derive(Debug, PartialEq)]
pub struct Movement {
    /// Of the migrations. `None` if only faults are known.
    pub source: Option<Source>,
    pub fault_source: Source,
    /// By origin, destination and cause.
    pub traffic: BTreeMap<(Agent, Agent, Cause), Tally>,
    /// The CPU, then each GPU.
    pub faults: BTreeMap<Agent, Option<u64>>,
    /// The batches in which each GPU's faults were served.
    batches: BTreeMap<Agent, u64>,
    /// For each agent whose accesses and faults are both known.
    pub touches: BTreeMap<Agent, Touches>,
    /// The worst 1,000 runs of pages, the most bytes moved first.
    pub ping_pong: Vec<PingPong>,
    /// How many there are in all.
    pub ping_pong_runs: usize,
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
    /// `None` for the CPU, and for a GPU whose faults are not known.
    pub fn batches_of(&self, agent: Agent) -> Option<u64> {
        (*self.faults.get(&agent)?)
            .filter(|_| agent != Agent::Cpu)
            .map(|_| *self.batches.get(&agent).unwrap_or(&0))
    }

    /// Of the measured history, if the view has one, and else of the modelled one.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let fault_source = view.fault_history()?.source;
        let mut traffic: BTreeMap<_, Tally> = BTreeMap::new();
        let zero_if_known = |agent| has_faults(view, fault_source, agent).then_some(0_u64);
        let agents = view
            .trace
            .gpus
            .keys()
            .copied()
            .map(Agent::Gpu)
            .chain([Agent::Cpu]);
        let mut faults: BTreeMap<_, _> = agents.map(|it| (it, zero_if_known(it))).collect();
        let (mut touches, mut moves) = (TouchCounter::new(view), MoveCounter::new(view));
        let mut batches = BTreeMap::new();
        view.each_row(|_, row| match row {
            Row::Migration(Repeated { first: it, times }) => {
                let total = traffic.entry((it.from, it.to, it.cause)).or_default();
                total.add(Tally {
                    count: times,
                    bytes: it.bytes * times,
                    time: Nanos(it.end.0.saturating_sub(it.start.0)),
                });
            }
            Row::Fault(fault) => {
                let Fault { agent, count, .. } = fault.first;
                if let Some(total) = faults.entry(agent).or_insert_with(|| zero_if_known(agent)) {
                    *total = total.saturating_add(count * fault.times);
                    touches.add(fault, fault_source.pages_of(&fault.first));
                }
            }
            Row::Batches(it) => *batches.entry(it.agent).or_default() += it.count,
            Row::Move(migration) => moves.add(&migration),
        });
        let (ping_pong, ping_pong_runs) = moves.finish();
        let has_all_faults = |agent| {
            fault_source == Source::Modelled || view.completeness(fault_kind(agent)).is_whole()
        };
        Some(Self {
            source: view.histories().next().map(|it| it.source),
            fault_source,
            traffic,
            touches: (touches.finish())
                .filter(|(agent, _)| faults[agent].is_some() && has_all_faults(*agent))
                .collect(),
            faults,
            batches,
            ping_pong,
            ping_pong_runs,
        })
    }
}

fn has_faults(view: &View<'_>, source: Source, agent: Agent) -> bool {
    match (source, agent) {
        (Source::Measured, _) => !view.completeness(fault_kind(agent)).is_absent(),
        (Source::Modelled, Agent::Cpu) => view.knows_cpu(),
        (Source::Modelled, Agent::Gpu(_)) => view.trace.has(EventKind::KernelAccesses),
    }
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
        if view.completeness(EventKind::Contention).is_absent()
            || view.filter.source == Some(Source::Modelled)
        {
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
