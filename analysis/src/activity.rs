//! Epochs and copies, in the one shape that attribution needs.

use std::collections::{BTreeMap, HashMap};

use uvmprof_trace::{
    Agent, Collection, Epoch, Evidence, GpuId, Nanos, PageSet, PageSize, ProcessId, Trace,
};

use crate::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Via {
    Kernel,
    Copy,
    Host,
}

impl Via {
    pub const ALL: [Self; 3] = [Self::Kernel, Self::Copy, Self::Host];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Kernel => "kernel",
            Self::Copy => "copy",
            Self::Host => "host",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Activity<'t> {
    pub via: Via,
    pub agent: Agent,
    pub epoch: Epoch,
    pub process: ProcessId,
    pub start: Nanos,
    pub end: Nanos,
    /// Whether it is known only from the driver's faults and migrations.
    pub is_drivers: bool,
    /// Set for [`Via::Kernel`].
    pub(crate) collection: Option<&'t Collection>,
    pub(crate) submitted: Nanos,
    /// When the first launch that may have contributed was submitted.
    pub(crate) first_submitted: Nanos,
    pub(crate) reads: &'t PageSet,
    pub(crate) writes: &'t PageSet,
}

impl<'t> Activity<'t> {
    /// # Panics
    /// If it is [`Via::Host`].
    pub fn gpu(&self) -> GpuId {
        match self.agent {
            Agent::Gpu(gpu) => gpu,
            Agent::Cpu => panic!("the CPU's epoch {} has no GPU", self.epoch),
        }
    }

    /// How a kernel's pages are known. Copies and the CPU have no launch.
    pub fn evidence(&self, trace: &Trace) -> Option<Evidence> {
        Some(evidence_of(trace, self.collection?))
    }

    pub(crate) const fn pages(&self, kind: Kind) -> &'t PageSet {
        match kind {
            Kind::Read => self.reads,
            Kind::Write => self.writes,
        }
    }

    pub(crate) fn of_epoch(trace: &Trace, collection: &'t Collection) -> Self {
        let last = &trace.launches[&collection.launch];
        let others = collection
            .overlapping
            .iter()
            .map(|id| trace.launches[id].submitted);
        Self {
            via: Via::Kernel,
            agent: Agent::Gpu(collection.gpu),
            epoch: collection.epoch,
            process: trace.process_of_stream(collection.gpu, last.stream),
            start: collection.start,
            end: collection.end,
            is_drivers: false,
            collection: Some(collection),
            submitted: last.submitted,
            first_submitted: others.fold(last.submitted, Nanos::min),
            reads: &collection.reads,
            writes: &collection.writes,
        }
    }

    /// Each epoch from when its kernel began, which is when it can cause a migration.
    pub(crate) fn of_running_kernels(trace: &'t Trace) -> impl Iterator<Item = Self> {
        trace.collections.iter().map(|it| Self {
            start: it.start.min(it.launch_start),
            ..Self::of_epoch(trace, it)
        })
    }

    pub(crate) fn of_cpu(trace: &'t Trace) -> impl Iterator<Item = Self> {
        let recorded = trace.host_epochs.iter().map(|epoch| (epoch, false));
        let faulted = trace.faulted_epochs().iter().map(|it| (&it.epoch, true));
        recorded.chain(faulted).map(|(epoch, is_drivers)| Self {
            via: Via::Host,
            agent: Agent::Cpu,
            epoch: epoch.epoch,
            process: (epoch.reads.runs().chain(epoch.writes.runs()).next())
                .map_or(ProcessId(0), |run| {
                    trace.process_at(PageSize::KiB4.address_of(*run.start()))
                }),
            start: epoch.start,
            end: epoch.end,
            is_drivers,
            collection: None,
            submitted: epoch.start,
            first_submitted: epoch.start,
            reads: &epoch.reads,
            writes: &epoch.writes,
        })
    }

    /// A copy takes no epoch of its own, which would renumber the kernels'. It falls in the first
    /// one after those of all launches that were submitted to its GPU before it.
    pub(crate) fn of_copies(trace: &'t Trace) -> impl Iterator<Item = Self> {
        let mut next_epochs: HashMap<GpuId, BTreeMap<Nanos, Epoch>> = HashMap::new();
        for collection in &trace.collections {
            let submitted = trace.launches[&collection.launch].submitted;
            let next = Epoch(collection.epoch.0.saturating_add(1));
            next_epochs
                .entry(collection.gpu)
                .or_default()
                .insert(submitted, next);
        }
        for timeline in next_epochs.values_mut() {
            let mut latest = Epoch(0);
            for next in timeline.values_mut() {
                latest = latest.max(*next);
                *next = latest;
            }
        }
        trace.transfers.iter().map(move |copy| {
            let timeline = next_epochs.get(&copy.gpu);
            let before = timeline.and_then(|timeline| timeline.range(..copy.start).next_back());
            Self {
                via: Via::Copy,
                agent: Agent::Gpu(copy.gpu),
                epoch: before.map_or(Epoch(0), |(_, next)| *next),
                process: trace.process_of_stream(copy.gpu, copy.stream),
                start: copy.start,
                end: copy.end,
                is_drivers: false,
                collection: None,
                submitted: copy.start,
                first_submitted: copy.start,
                reads: &copy.reads,
                writes: &copy.writes,
            }
        })
    }
}

/// An epoch with any inferred page counts as inferred, so that none passes for a probe's.
pub(crate) fn evidence_of(trace: &Trace, epoch: &Collection) -> Evidence {
    if trace
        .launches_ending_in(epoch)
        .any(|it| it.evidence == Evidence::Arguments)
    {
        return Evidence::Arguments;
    }
    let mut all = epoch.launches().map(|id| trace.launches[&id].evidence);
    all.find(|it| matches!(it, Evidence::Probed | Evidence::Repeated))
        .unwrap_or(Evidence::None)
}
