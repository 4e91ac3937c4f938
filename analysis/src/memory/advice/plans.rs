//! The calls that might help an allocation, and where they would go.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_trace::{Agent, Allocation, GpuId, Hint, HintKind, Nanos, ProcessId, Trace};

use super::gpu_usage::GpuUsage;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    ReadMostly,
    /// Prefer, for each part, the GPU that uses it most.
    KeepOnGpus,
    KeepOnCpu,
    PrefetchOnce,
    /// For read-mostly memory: a copy for each GPU that uses it.
    PrefetchToAll,
    PrefetchEachTime,
    FetchBackOnce,
    FetchBackEachTime,
}

/// The program's kernel, by symbol, and which of its launches: the Nth from 1, or else each.
pub type Launches = (String, Option<usize>);

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    AfterAllocation,
    Before(Launches),
    After(Launches),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub remedy: Remedy,
    pub place: Place,
    /// Each with its bytes, as offsets into the allocation.
    pub calls: Vec<(Range<u64>, HintKind)>,
    /// Whether it counts on GPUs mapping each other's memory.
    pub(super) wants_peers: bool,
}

pub struct Planner<'t> {
    trace: &'t Trace,
    /// When each process submitted each kernel, in order. A graph goes by its first kernel.
    launches: BTreeMap<(ProcessId, &'t str), Vec<Nanos>>,
    symbols: BTreeMap<(ProcessId, Nanos), &'t str>,
}

impl<'t> Planner<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let symbols: BTreeMap<_, _> = (trace.launches.values())
            .filter_map(|it| {
                Some((
                    (trace.process_of_stream(it.gpu, it.stream), it.submitted),
                    trace.kernels[it.kernels.first()?].symbol.as_str(),
                ))
            })
            .collect();
        let mut launches = BTreeMap::<_, Vec<_>>::new();
        for ((process, time), symbol) in &symbols {
            launches.entry((*process, *symbol)).or_default().push(*time);
        }
        Self {
            trace,
            launches,
            symbols,
        }
    }

    pub fn plan(&self, remedy: Remedy, allocation: &Allocation, usage: &GpuUsage) -> Option<Plan> {
        use Remedy::*;
        let is_shared = usage.users.len() > 1;
        let whole = |kind| vec![(0..allocation.bytes, kind)];
        let at_homes = |kind: fn(Agent) -> HintKind| {
            // More ranges than this are no partition, and too many lines to paste.
            let homes =
                Some(usage.homes(allocation)).filter(|it| it.len() <= 2 * usage.users.len())?;
            let call = |(bytes, gpu): (_, GpuId)| (bytes, kind(Agent::Gpu(gpu)));
            Some(homes.into_iter().map(call).collect())
        };
        let process = process_of(self.trace, allocation);
        let launches = |time, once: bool| {
            let symbol = *self.symbols.get(&(process, time))?;
            let nth = self.launches[&(process, symbol)].partition_point(|other| *other <= time);
            Some((symbol.to_owned(), once.then_some(nth)))
        };
        let prefer = |agent| HintKind::PreferredLocation(Some(agent));
        let (place, calls) = match remedy {
            ReadMostly => (Place::AfterAllocation, whole(HintKind::ReadMostly(true))),
            KeepOnGpus => (Place::AfterAllocation, at_homes(prefer)?),
            KeepOnCpu => (Place::AfterAllocation, whole(prefer(Agent::Cpu))),
            // Beside one GPU's launch, these would take pages from under another's kernel.
            PrefetchEachTime | FetchBackOnce | FetchBackEachTime if is_shared => return None,
            PrefetchToAll if !is_shared => return None,
            PrefetchToAll => (
                Place::Before(launches(usage.first, true)?),
                (usage.users.iter())
                    .flat_map(|gpu| whole(HintKind::Prefetch(Agent::Gpu(*gpu))))
                    .collect(),
            ),
            PrefetchOnce | PrefetchEachTime => (
                Place::Before(launches(usage.first, remedy == PrefetchOnce)?),
                at_homes(HintKind::Prefetch)?,
            ),
            FetchBackOnce | FetchBackEachTime => (
                Place::After(launches(usage.last, remedy == FetchBackOnce)?),
                whole(HintKind::Prefetch(Agent::Cpu)),
            ),
        };
        Some(Plan {
            remedy,
            place,
            calls,
            wants_peers: remedy == KeepOnGpus && is_shared,
        })
    }

    /// Whether one piece of code at one site carries out both plans.
    pub fn is_same_edit(&self, one: (&Allocation, &Plan), other: (&Allocation, &Plan)) -> bool {
        let [first, second] = [one.0, other.0].map(|it| process_of(self.trace, it));
        if first == second {
            return one.0.site == other.0.site && one.1 == other.1;
        }
        self.trace.sites[&one.0.site] == self.trace.sites[&other.0.site]
            && self.in_own_ordinals(one.0, one.1) == self.in_own_ordinals(other.0, other.1)
    }

    /// A process has its own numbers for a job's GPUs.
    pub fn in_own_ordinals(&self, allocation: &Allocation, plan: &Plan) -> Plan {
        let process = process_of(self.trace, allocation);
        let gpus = self
            .trace
            .member(process)
            .into_iter()
            .flat_map(|it| &it.gpus);
        let own = |agent: &mut Agent| {
            let known = gpus
                .clone()
                .find(|(_, in_job)| Agent::Gpu(**in_job) == *agent);
            *agent = known.map_or(*agent, |(own, _)| Agent::Gpu(*own));
        };
        let mut plan = plan.clone();
        for (_, kind) in &mut plan.calls {
            if let HintKind::Prefetch(agent)
            | HintKind::PreferredLocation(Some(agent))
            | HintKind::AccessedBy(agent, _) = kind
            {
                own(agent);
            }
        }
        plan
    }

    /// What the trace would hold if the program followed the plan.
    pub fn hints(&self, plan: &Plan, allocation: &Allocation) -> Vec<Hint> {
        let freed = *self
            .trace
            .frees
            .get(&allocation.id)
            .unwrap_or(&Nanos(u64::MAX));
        let process = process_of(self.trace, allocation);
        let times = |(symbol, nth): &Launches, delay| {
            let all = &self.launches[&(process, symbol.as_str())];
            let until = |end| all.partition_point(|time| *time < end);
            let chosen = nth.map_or(until(allocation.start)..until(freed), |nth| nth - 1..nth);
            all[chosen]
                .iter()
                .map(|time| Nanos(time.0.saturating_add(delay)))
                .collect()
        };
        let times: Vec<_> = match &plan.place {
            Place::AfterAllocation => vec![allocation.start],
            Place::Before(launches) => times(launches, 0),
            Place::After(launches) => times(launches, 1),
        };
        let hints_at = |time| {
            plan.calls.iter().map(move |(bytes, kind)| Hint {
                time,
                address: allocation.address + bytes.start,
                bytes: bytes.end - bytes.start,
                kind: *kind,
            })
        };
        times.into_iter().flat_map(hints_at).collect()
    }
}

/// The first, outside a job.
fn process_of(trace: &Trace, allocation: &Allocation) -> ProcessId {
    (trace.job.as_ref()).map_or_else(ProcessId::default, |_| trace.process_at(allocation.address))
}
