//! What is known of kernels without probes: a library call's pages, or else bounds.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_trace::{
    Agent, AllocationId, Cause, Collection, EventKind, Evidence, GpuId, KernelId, Lifetimes, Nanos,
    PageSet,
};

use crate::View;

/// The pages are in the view's size, and each counts once.
#[derive(Debug, Default, PartialEq)]
pub struct FunctionUse<'t> {
    pub function: &'t str,
    pub launches: u64,
    pub reads: PageSet,
    pub writes: PageSet,
}

/// Of one kernel's launches on one GPU that have neither probes nor a library call's pages.
#[derive(Debug, PartialEq)]
pub struct Bound {
    /// A graph goes by its first.
    pub kernel: KernelId,
    pub gpu: GpuId,
    pub launches: u64,
    /// The pages on which the driver saw it fault while it ran alone. `None` if faults were not measured.
    pub at_least: Option<PageSet>,
    /// The allocations that its parameters point into. `None` if some launch's are not known.
    pub allocations: Option<BTreeSet<AllocationId>>,
    /// Their pages.
    pub at_most: PageSet,
}

impl Bound {
    /// Whether it is proven to reach memory that it was not given.
    pub fn follows_pointers(&self) -> bool {
        let proven = self
            .at_least
            .as_ref()
            .filter(|_| self.allocations.is_some());
        proven.is_some_and(|it| it.overlap(&self.at_most) < it.len())
    }
}

impl<'t> View<'t> {
    pub fn library_functions(&self) -> Vec<FunctionUse<'t>> {
        let (trace, mut all) = (self.trace, BTreeMap::<_, FunctionUse<'_>>::new());
        for epoch in &self.collections {
            for name in trace
                .launches_ending_in(epoch)
                .filter_map(|it| trace.library_functions.get(&it.id))
            {
                let function = trace.name(*name);
                let own = all.entry(function).or_insert_with(|| FunctionUse {
                    function,
                    ..FunctionUse::default()
                });
                own.launches += 1;
                own.reads |= &epoch.reads.regroup(self.filter.page_size);
                own.writes |= &epoch.writes.regroup(self.filter.page_size);
            }
        }
        all.into_values().collect()
    }

    pub fn bounds(&self) -> Vec<Bound> {
        let (trace, size) = (self.trace, self.filter.page_size);
        let has_unknown = |it: &&Collection| {
            trace
                .launches_ending_in(it)
                .any(|it| it.evidence == Evidence::None)
        };
        let epochs = Vec::from_iter(self.collections.iter().copied().filter(has_unknown));
        if epochs.is_empty() {
            return Vec::new();
        }
        let touches = self.proven_touches();
        let mut lifetimes = Lifetimes::new(trace, &Vec::from_iter(trace.allocations.values()));
        let mut all = BTreeMap::new();
        for epoch in epochs {
            for launch in trace
                .launches_ending_in(epoch)
                .filter(|it| it.evidence == Evidence::None)
            {
                let Some(&kernel) = launch.kernels.first() else {
                    continue;
                };
                let bound = all.entry((kernel, launch.gpu)).or_insert_with(|| Bound {
                    kernel,
                    gpu: launch.gpu,
                    launches: 0,
                    at_least: touches.as_ref().map(|_| PageSet::default()),
                    allocations: Some(BTreeSet::new()),
                    at_most: PageSet::default(),
                });
                bound.launches += 1;
                lifetimes.advance_to(launch.submitted);
                let pointers = trace.arguments.get(&launch.id);
                bound.allocations.take_if(|_| pointers.is_none());
                for &pointer in pointers.into_iter().flatten() {
                    // One past the end is still the allocation's own pointer.
                    let holder = [pointer, pointer.saturating_sub(1)]
                        .into_iter()
                        .find_map(|at| lifetimes.live.overlapping(at..=at).next());
                    if let Some((holder, ids)) = holder.zip(bound.allocations.as_mut()) {
                        ids.insert(holder.id);
                        bound
                            .at_most
                            .insert_run(size.pages_of(holder.address, holder.bytes));
                    }
                }
                if let Some((touches, pages)) = touches
                    .as_ref()
                    .zip(bound.at_least.as_mut())
                    .filter(|_| epoch.overlapping.is_empty())
                {
                    let from = touches
                        .partition_point(|it| (it.0, it.1) < (epoch.gpu, epoch.launch_start));
                    let during = touches[from..]
                        .iter()
                        .take_while(|it| (it.0, it.1) <= (epoch.gpu, epoch.end));
                    during.for_each(|it| pages.insert_run(size.pages_of(it.2, 1)));
                }
            }
        }
        all.into_values().collect()
    }

    /// The GPU, time and address of each fault, and of each page that moved for one. In order.
    fn proven_touches(&self) -> Option<Vec<(GpuId, Nanos, u64)>> {
        const PREFETCH: u32 = 4;
        let trace = self.trace;
        let faults = trace
            .faults
            .iter()
            .filter(|it| it.access_type != PREFETCH)
            .map(|it| (it.agent, it.start, it.address));
        // Of a longer move, it is not known which page faulted.
        let moves = trace
            .migrations
            .iter()
            .filter(|it| it.cause == Cause::Fault && it.bytes <= self.filter.page_size.bytes());
        let all = faults.chain(moves.map(|it| (it.to, it.start, it.address)));
        let mut touches = Vec::from_iter(all.filter_map(|(agent, time, address)| match agent {
            Agent::Gpu(gpu) => Some((gpu, time, address)),
            Agent::Cpu => None,
        }));
        touches.sort_unstable();
        (trace.has(EventKind::GpuFaults) || trace.has(EventKind::Migrations)).then_some(touches)
    }
}
