//! The job's numbers for GPUs and epochs, which each process counts from 0 for itself.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::{Agent, Epoch, GpuId, Nanos, Trace};

/// What tells a GPU from all others.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Identity<'t> {
    Uuid([u8; 16]),
    /// Where the UUID is not known, the processes of a host are taken to see the same GPUs.
    Ordinal(&'t str, GpuId),
}

pub(super) fn identity(trace: &Trace, id: GpuId) -> Identity<'_> {
    let used = trace.gpus.get(&id).map(|gpu| gpu.uuid);
    match used.or(trace.topology.uuids.get(id.0 as usize).copied()) {
        Some(uuid) if uuid != [0; 16] || trace.imported_from.is_none() => Identity::Uuid(uuid),
        _ => Identity::Ordinal(&trace.process.host, id),
    }
}

pub(super) fn distinct_gpus<'t>(traces: impl Iterator<Item = &'t Trace>) -> usize {
    let used = traces.flat_map(|trace| trace.gpus.keys().map(|id| identity(trace, *id)));
    BTreeSet::from_iter(used).len()
}

/// For each trace, the job's number for each ordinal that it may name. The GPUs that were used come
/// first: host by host, then by ordinal, then by rank.
pub(super) fn gpus(traces: &[&Trace]) -> Vec<BTreeMap<GpuId, GpuId>> {
    let (mut hosts, mut named) = (HashMap::new(), Vec::new());
    for (index, trace) in traces.iter().enumerate() {
        let host = *hosts.entry(&trace.process.host).or_insert(index);
        let visible = (0..trace.topology.uuids.len() as u32).map(GpuId);
        let highest = trace.gpus.keys().next_back().map_or(0, |id| id.0);
        for id in BTreeSet::from_iter(visible.chain((0..=highest).map(GpuId))) {
            named.push((!trace.gpus.contains_key(&id), host, id, index));
        }
    }
    named.sort_unstable();
    let (mut numbers, mut all) = (BTreeMap::new(), vec![BTreeMap::new(); traces.len()]);
    for (_, _, id, index) in named {
        let next = GpuId(numbers.len() as u32);
        all[index].insert(
            id,
            *numbers.entry(identity(traces[index], id)).or_insert(next),
        );
    }
    all
}

/// For each trace, the job's number for its epochs on agents that other processes used too.
pub(super) fn epochs(
    traces: &[&Trace],
    starts: &[Nanos],
    gpus: &[BTreeMap<GpuId, GpuId>],
) -> Vec<HashMap<(Agent, Epoch), Epoch>> {
    let mut agents = BTreeMap::<Agent, Vec<_>>::new();
    for (index, trace) in traces.iter().enumerate() {
        let of_gpus = (trace.collections.iter())
            .map(|it| (Agent::Gpu(gpus[index][&it.gpu]), it.end, it.epoch));
        let of_cpu =
            (trace.host_epochs.iter()).chain(trace.faulted_epochs().iter().map(|it| &it.epoch));
        for (agent, time, epoch) in of_gpus.chain(of_cpu.map(|it| (Agent::Cpu, it.start, it.epoch)))
        {
            (agents.entry(agent).or_default()).push((time.0 + starts[index].0, index, epoch));
        }
    }
    let mut all = vec![HashMap::new(); traces.len()];
    for (agent, mut epochs) in agents {
        if epochs.iter().any(|(_, index, _)| *index != epochs[0].1) {
            epochs.sort_unstable();
            let mut next = 0..;
            for (_, index, epoch) in epochs {
                all[index]
                    .entry((agent, epoch))
                    .or_insert_with(|| Epoch(next.next().unwrap_or(0)));
            }
        }
    }
    all
}
