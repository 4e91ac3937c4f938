//! Whether the driver's events are all there. A kind of event that was recorded can still lose some, or all.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use foldhash::fast::RandomState;

use uvmprof_trace::{Agent, Cause, EventKind, Memory, Nanos, PageSize, Trace, Work};

use super::conservation::first_violation;
use super::{Model, Row};

/// Each has its reason in words for the user, if there is one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Completeness<'a> {
    Whole,
    Partial(&'a str),
    Absent(Option<&'a str>),
}

impl<'a> Completeness<'a> {
    pub const fn is_whole(self) -> bool {
        matches!(self, Self::Whole)
    }

    pub const fn is_partial(self) -> bool {
        matches!(self, Self::Partial(_))
    }

    pub const fn is_absent(self) -> bool {
        matches!(self, Self::Absent(_))
    }

    pub const fn why(self) -> Option<&'a str> {
        match self {
            Self::Whole => None,
            Self::Partial(why) => Some(why),
            Self::Absent(why) => why,
        }
    }
}

const AUDITED: [EventKind; 3] = [
    EventKind::Migrations,
    EventKind::CpuFaults,
    EventKind::GpuFaults,
];

/// Agents, by the kind of event that has their faults, or the migrations that name them.
type KindsByAgent = BTreeSet<(EventKind, Agent)>;

pub(crate) struct Audit {
    reported: KindsByAgent,
    /// Why events must be missing from a kind that was recorded.
    doubts: BTreeMap<EventKind, String>,
}

pub(super) const fn fault_kind(agent: Agent) -> EventKind {
    match agent {
        Agent::Cpu => EventKind::CpuFaults,
        Agent::Gpu(_) => EventKind::GpuFaults,
    }
}

impl Audit {
    pub fn of(trace: &Trace) -> Self {
        let mut reported = KindsByAgent::new();
        reported.extend((trace.faults.iter()).map(|it| (fault_kind(it.agent), it.agent)));
        let routes = trace.migrations.iter().map(|it| [it.from, it.to]);
        let movers = HashSet::<_, RandomState>::from_iter(routes)
            .into_iter()
            .flatten();
        reported.extend(movers.map(|agent| (EventKind::Migrations, agent)));
        let mut audit = Self {
            reported,
            doubts: BTreeMap::new(),
        };
        let modelled = LazyCell::new(|| audit.modelled(trace));
        let doubts = AUDITED.into_iter().filter(|it| trace.has(*it));
        let doubts = doubts.filter_map(|it| Some((it, audit.doubt(trace, it, &modelled)?)));
        audit.doubts = doubts.collect();
        audit
    }

    pub fn completeness<'a>(&'a self, trace: &'a Trace, kind: EventKind) -> Completeness<'a> {
        let has_events = match kind {
            EventKind::Contention => !trace.contentions.is_empty(),
            EventKind::Times => !trace.timings.is_empty(),
            EventKind::Calls => !trace.calls.is_empty(),
            EventKind::Ranges => !trace.ranges.is_empty(),
            EventKind::HostAccesses => !trace.host_epochs.is_empty(),
            _ => self.has_events(kind),
        };
        let stated = trace.recordings.get(&kind).and_then(|it| it.as_ref().err());
        match stated.or(self.doubts.get(&kind)) {
            Some(why) if has_events => Completeness::Partial(why),
            Some(why) => Completeness::Absent(Some(why)),
            None if has_events || trace.has(kind) => Completeness::Whole,
            None => Completeness::Absent(None),
        }
    }

    fn has_events(&self, kind: EventKind) -> bool {
        self.reported.iter().any(|it| it.0 == kind)
    }

    fn doubt(
        &self,
        trace: &Trace,
        kind: EventKind,
        modelled: &LazyCell<KindsByAgent, impl FnOnce() -> KindsByAgent>,
    ) -> Option<String> {
        if trace.damage.is_some() {
            return Some("the trace ends before the driver had reported all".into());
        }
        let is_migrations = kind == EventKind::Migrations;
        if let Some(breach) = is_migrations.then(|| first_violation(trace)).flatten() {
            return Some(breach);
        }
        // Only those that did something can be missed, which spares most traces a replay.
        let mut suspects =
            BTreeSet::from_iter(trace.collections.iter().map(|it| Agent::Gpu(it.gpu)));
        suspects.extend((!trace.host_epochs.is_empty()).then_some(Agent::Cpu));
        let implied = implied(trace, kind);
        suspects.extend(&implied);
        suspects.retain(|agent| is_migrations || fault_kind(*agent) == kind);
        suspects.retain(|agent| !self.reported.contains(&(kind, *agent)));
        suspects.retain(|agent| implied.contains(agent) || modelled.contains(&(kind, *agent)));
        match (suspects.first(), self.has_events(kind)) {
            (Some(agent), true) => Some(format!(
                "the driver reported none for {agent}, which must have had some"
            )),
            (Some(_), false) => {
                Some("the driver reported none, where the run must have had some".into())
            }
            (None, false) if is_migrations && is_silent_on_managed_memory(trace) => Some(
                "the driver reported nothing at all of the managed memory in a run with kernels"
                    .into(),
            ),
            (None, _) => None,
        }
    }

    /// Those that the recorded accesses call for.
    fn modelled(&self, trace: &Trace) -> KindsByAgent {
        // Otherwise a GPU that faults on new memory may well take nothing from the CPU.
        let trusts_fills =
            trace.has(EventKind::HostAccesses) || !self.has_events(EventKind::GpuFaults);
        let mut parties = KindsByAgent::new();
        if let Some(model) = Model::of(trace) {
            model.each_row(&mut |row| match row {
                Row::Fault(it) => _ = parties.insert((fault_kind(it.first.agent), it.first.agent)),
                Row::Move(it) if it.from != Agent::Cpu || trusts_fills => {
                    parties.extend([it.from, it.to].map(|agent| (EventKind::Migrations, agent)));
                }
                _ => {}
            });
        }
        parties
    }
}

/// The agents that the driver's other events say must occur among this kind.
fn implied(trace: &Trace, kind: EventKind) -> BTreeSet<Agent> {
    match kind {
        EventKind::CpuFaults => (trace.faulted_epochs().iter().take(1))
            .map(|_| Agent::Cpu)
            .collect(),
        EventKind::GpuFaults => (trace.migrations.iter())
            .filter(|it| it.cause == Cause::Fault && it.to != Agent::Cpu)
            .map(|it| it.to)
            .collect(),
        // Advice can answer a fault with a mapping.
        _ if !trace.migrations.is_empty() || !trace.hints.is_empty() => BTreeSet::new(),
        _ if calls_named(trace, &["MemAdvise"]).next().is_some() => BTreeSet::new(),
        _ => {
            let mut faulters = HashMap::new();
            let mut frees =
                Vec::from_iter(calls_named(trace, &["Free"]).chain(trace.frees.values().copied()));
            frees.sort_unstable();
            let rivals = trace.faults.iter().filter(|it| {
                // After a free, the address may be another page.
                let page = (
                    PageSize::KiB4.page_at(it.address),
                    frees.partition_point(|time| *time < it.start),
                );
                faulters
                    .insert(page, it.agent)
                    .is_some_and(|other| other != it.agent)
            });
            rivals.map(|it| it.agent).collect()
        }
    }
}

/// For a trace without accesses, where the model cannot tell.
fn is_silent_on_managed_memory(trace: &Trace) -> bool {
    let has_managed = (trace.allocations.values()).any(|it| it.memory == Memory::Managed)
        || managed_allocation_calls(trace).next().is_some();
    let has_kernels = !trace.launches.is_empty()
        || (trace.timings.iter()).any(|it| matches!(it.work, Work::Kernel { .. }));
    !trace.has(EventKind::KernelAccesses) && has_managed && has_kernels && trace.faults.is_empty()
}

/// When they ended.
pub(super) fn managed_allocation_calls(trace: &Trace) -> impl Iterator<Item = Nanos> {
    calls_named(trace, &["MallocManaged", "MemAllocManaged"])
}

/// The ends of the calls that have one of these in their names.
pub(super) fn calls_named<'t>(
    trace: &'t Trace,
    parts: &[&str],
) -> impl Iterator<Item = Nanos> + use<'t> {
    let names = (trace.names.iter()).filter(|(_, name)| parts.iter().any(|it| name.contains(it)));
    let names = BTreeSet::from_iter(names.map(|(id, _)| *id));
    let calls = trace
        .calls
        .iter()
        .take(if names.is_empty() { 0 } else { usize::MAX });
    calls
        .filter(move |it| names.contains(&it.name))
        .map(|it| it.end)
}
