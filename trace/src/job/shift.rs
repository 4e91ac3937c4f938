//! One process's events, in the job's numbers.

use std::collections::{BTreeMap, HashMap};

use super::ADDRESS_SPACE_BYTES;
use crate::*;

/// What is added to a process's ids.
#[derive(Clone, Copy, Default)]
pub(super) struct Bases {
    pub allocation: u64,
    pub launch: u64,
    pub call: u64,
    pub range: u64,
    pub site: u32,
}

/// From one process's numbers to the job's.
pub(super) struct Shift {
    pub process: ProcessId,
    pub start: Nanos,
    pub bases: Bases,
    pub gpus: BTreeMap<GpuId, GpuId>,
    pub epochs: HashMap<(Agent, Epoch), Epoch>,
    pub names: BTreeMap<NameId, NameId>,
    pub kernels: BTreeMap<KernelId, KernelId>,
    pub streams: BTreeMap<(GpuId, StreamId), StreamId>,
    pub threads: BTreeMap<ThreadId, ThreadId>,
}

impl Shift {
    pub fn time(&self, time: Nanos) -> Nanos {
        Nanos(time.0 + self.start.0)
    }

    pub fn address(&self, address: u64) -> u64 {
        match address < ADDRESS_SPACE_BYTES {
            true => address + u64::from(self.process.0) * ADDRESS_SPACE_BYTES,
            false => address,
        }
    }

    /// Without a topology, an event may name a GPU of which the trace knows nothing else.
    pub fn gpu(&self, id: GpuId) -> GpuId {
        let known = self.gpus.get(&id).copied().unwrap_or(id);
        known.min(GpuId(MAX_GPUS - 1))
    }

    pub fn site(&self, id: SiteId) -> SiteId {
        SiteId(id.0.wrapping_add(self.bases.site))
    }

    pub fn allocation(&self, id: AllocationId) -> AllocationId {
        AllocationId(id.0.wrapping_add(self.bases.allocation))
    }

    pub fn launch_id(&self, id: LaunchId) -> LaunchId {
        LaunchId(id.0.wrapping_add(self.bases.launch))
    }

    pub fn call_id(&self, id: CallId) -> CallId {
        CallId(id.0.wrapping_add(self.bases.call))
    }

    pub fn gpu_epoch(&self, (gpu, epoch): (GpuId, Epoch)) -> (GpuId, Epoch) {
        (self.gpu(gpu), self.epoch(Agent::Gpu(gpu), epoch))
    }

    fn epoch(&self, agent: Agent, epoch: Epoch) -> Epoch {
        *self
            .epochs
            .get(&(self.agent(agent), epoch))
            .unwrap_or(&epoch)
    }

    fn agent(&self, agent: Agent) -> Agent {
        match agent {
            Agent::Cpu => Agent::Cpu,
            Agent::Gpu(gpu) => Agent::Gpu(self.gpu(gpu)),
        }
    }

    fn work(&self, work: Work) -> Work {
        match work {
            Work::Kernel { symbol, launch } => Work::Kernel {
                symbol: self.names[&symbol],
                launch: launch.map(|id| self.launch_id(id)),
            },
            Work::Copy { from, to, bytes } => Work::Copy {
                from: self.agent(from),
                to: self.agent(to),
                bytes,
            },
            Work::Memset { .. } => work,
        }
    }

    pub fn launch(&self, it: Launch) -> Launch {
        Launch {
            id: self.launch_id(it.id),
            gpu: self.gpu(it.gpu),
            stream: self.streams[&(it.gpu, it.stream)],
            kernels: it.kernels.iter().map(|id| self.kernels[id]).collect(),
            submitted: self.time(it.submitted),
            call: it.call.map(|id| self.call_id(id)),
            repeats: it.repeats.map(|id| self.launch_id(id)),
            ..it
        }
    }

    pub fn collection(&self, it: Collection) -> Collection {
        let (gpu, epoch) = self.gpu_epoch((it.gpu, it.epoch));
        Collection {
            gpu,
            epoch,
            start: self.time(it.start),
            end: self.time(it.end),
            launch: self.launch_id(it.launch),
            launch_start: self.time(it.launch_start),
            overlapping: it
                .overlapping
                .iter()
                .map(|id| self.launch_id(*id))
                .collect(),
            ..it
        }
    }

    pub fn transfer(&self, it: Transfer) -> Transfer {
        Transfer {
            gpu: self.gpu(it.gpu),
            stream: self.streams[&(it.gpu, it.stream)],
            start: self.time(it.start),
            end: self.time(it.end),
            call: it.call.map(|id| self.call_id(id)),
            work: it.work.map(|work| match work {
                Work::Kernel { .. } => work,
                _ => self.work(work),
            }),
            ..it
        }
    }

    pub fn host_epoch(&self, it: HostEpoch) -> HostEpoch {
        let (start, end) = (self.time(it.start), self.time(it.end));
        HostEpoch {
            epoch: self.epoch(Agent::Cpu, it.epoch),
            start,
            end,
            ..it
        }
    }

    pub fn migration(&self, it: Migration) -> Migration {
        let (start, end, address) = (
            self.time(it.start),
            self.time(it.end),
            self.address(it.address),
        );
        Migration {
            start,
            end,
            address,
            from: self.agent(it.from),
            to: self.agent(it.to),
            ..it
        }
    }

    pub fn fault(&self, it: Fault) -> Fault {
        let (start, end, address) = (
            self.time(it.start),
            self.time(it.end),
            self.address(it.address),
        );
        Fault {
            start,
            end,
            address,
            agent: self.agent(it.agent),
            ..it
        }
    }

    pub fn contention(&self, it: Contention) -> Contention {
        let (start, end, address) = (
            self.time(it.start),
            self.time(it.end),
            self.address(it.address),
        );
        let kind = match it.kind {
            ContentionKind::RemoteMap { from, to, cause } => ContentionKind::RemoteMap {
                from: self.agent(from),
                to: self.agent(to),
                cause,
            },
            other => other,
        };
        Contention {
            start,
            end,
            address,
            kind,
            ..it
        }
    }

    pub fn hint(&self, it: Hint) -> Hint {
        let kind = match it.kind {
            HintKind::Prefetch(to) => HintKind::Prefetch(self.agent(to)),
            HintKind::ReadMostly(_) => it.kind,
            HintKind::PreferredLocation(at) => {
                HintKind::PreferredLocation(at.map(|at| self.agent(at)))
            }
            HintKind::AccessedBy(agent, on) => HintKind::AccessedBy(self.agent(agent), on),
        };
        Hint {
            time: self.time(it.time),
            address: self.address(it.address),
            kind,
            ..it
        }
    }

    pub fn timing(&self, it: Timing) -> Timing {
        Timing {
            gpu: self.gpu(it.gpu),
            stream: self.streams[&(it.gpu, it.stream)],
            start: self.time(it.start),
            end: self.time(it.end),
            work: self.work(it.work),
            call: it.call.map(|id| self.call_id(id)),
        }
    }

    pub fn call(&self, it: Call) -> Call {
        Call {
            id: self.call_id(it.id),
            thread: self.threads[&it.thread],
            name: self.names[&it.name],
            start: self.time(it.start),
            end: self.time(it.end),
        }
    }

    pub fn range(&self, it: Range) -> Range {
        Range {
            id: RangeId(it.id.0.wrapping_add(self.bases.range)),
            name: self.names[&it.name],
            domain: it.domain.map(|id| self.names[&id]),
            thread: self.threads[&it.thread],
            start: self.time(it.start),
            end: it.end.map(|end| self.time(end)),
            ..it
        }
    }
}
