//! What was seen and what was not, so that "no sharing" never means "not recorded".

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AllocationId, Epoch, EventKind, Evidence, KernelId, Lifetimes, PageSet, Probes, WindowKind,
    Work,
};

use crate::View;

#[derive(Debug, PartialEq)]
pub struct Coverage {
    pub launches: u64,
    pub epochs: u64,
    /// Copies and memsets.
    pub copies: u64,
    /// In the order of their first launches.
    pub kernels: Vec<KernelUse>,
    pub lost_epochs: u64,
    /// Epochs that name a launch which ends in another.
    pub overlapped_epochs: u64,
    /// Epochs in which several launches end, and all the launches that end in those.
    pub merged_epochs: u64,
    pub merged_launches: u64,
    /// The most pages in one epoch whose addresses had no bitmap. They are in no other count.
    pub stray_pages: u64,
    /// The launches of each kernel that the driver timed and the recorder did not see.
    pub unseen_kernels: BTreeMap<String, u64>,
}

#[derive(Debug, PartialEq)]
pub struct KernelUse {
    pub id: KernelId,
    pub probes: Probes,
    pub launches: u64,
    /// Those of them whose pages follow from a library call's arguments.
    pub inferred: u64,
    /// The lowest and highest on any GPU; `None` if all were lost.
    pub epochs: Option<RangeInclusive<Epoch>>,
}

impl Coverage {
    pub fn inferred_launches(&self) -> u64 {
        self.kernels.iter().map(|it| it.inferred).sum()
    }

    pub fn of(view: &View<'_>) -> Self {
        let trace = view.trace;
        let closed = view.collections.iter().flat_map(|collection| {
            (trace.launches_ending_in(collection)).map(|launch| (launch, Some(collection.epoch)))
        });
        let lost: Vec<_> = view.lost_launches().map(|launch| (launch, None)).collect();

        let mut kernels = BTreeMap::new();
        for (launch, epoch) in closed.chain(lost.iter().copied()) {
            for &id in &launch.kernels {
                let new = || KernelUse {
                    id,
                    probes: trace.kernels[&id].probes.clone(),
                    launches: 0,
                    inferred: 0,
                    epochs: None,
                };
                let kernel = kernels.entry(id).or_insert_with(new);
                kernel.launches += 1;
                kernel.inferred += u64::from(launch.evidence == Evidence::Arguments);
                if let Some(epoch) = epoch {
                    let (first, last) = kernel
                        .epochs
                        .take()
                        .map_or((epoch, epoch), RangeInclusive::into_inner);
                    kernel.epochs = Some(first.min(epoch)..=last.max(epoch));
                }
            }
        }
        // Without accesses, no epoch was meant to close a launch.
        let has_accesses = trace.has(EventKind::KernelAccesses);
        let mut unseen_kernels = BTreeMap::new();
        for timing in view.timed_kernels().filter(|_| has_accesses) {
            if let Work::Kernel {
                symbol,
                launch: None,
            } = &timing.work
            {
                let name = view.timed_names[symbol].short.clone();
                *unseen_kernels.entry(name).or_default() += 1;
            }
        }
        let collections = || view.collections.iter();
        let ending = |epoch| trace.launches_ending_in(epoch).count();
        let endings = Vec::from_iter(collections().map(|epoch| ending(epoch)));
        let merged = || endings.iter().filter(|launches| **launches > 1);
        Self {
            launches: (endings.iter().sum::<usize>() + lost.len()) as u64,
            merged_epochs: merged().count() as u64,
            merged_launches: merged().sum::<usize>() as u64,
            epochs: view.collections.len() as u64,
            copies: view.copies.len() as u64,
            kernels: kernels.into_values().collect(),
            lost_epochs: if has_accesses { lost.len() as u64 } else { 0 },
            unseen_kernels,
            overlapped_epochs: (collections().zip(&endings))
                .filter(|(epoch, ending)| epoch.overlapping.len() >= **ending)
                .count() as u64,
            stray_pages: collections()
                .map(|collection| collection.stray_pages)
                .max()
                .unwrap_or(0),
        }
    }
}

impl View<'_> {
    /// The pages of each allocation that textures, or tensor maps, were made over. `None` for a
    /// trace from before these were recorded.
    pub fn windows(&self, kind: WindowKind) -> Option<BTreeMap<Option<AllocationId>, PageSet>> {
        let trace = self.trace;
        let mut windows = Vec::from_iter(trace.windows.iter().filter(|it| it.kind == kind));
        windows.sort_by_key(|it| it.time);
        let mut lifetimes = Lifetimes::new(trace, &Vec::from_iter(trace.allocations.values()));
        let mut pages = BTreeMap::<_, PageSet>::new();
        for it in windows {
            lifetimes.advance_to(it.time);
            let owner = lifetimes.live.overlapping(it.address..=it.address).next();
            let reached = self.filter.page_size.pages_of(it.address, it.bytes.max(1));
            pages
                .entry(owner.map(|it| it.id))
                .or_default()
                .insert_run(reached);
        }
        (trace.version > 1).then_some(pages)
    }
}
