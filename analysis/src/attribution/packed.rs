//! The 4 KiB pages that hold several allocations, and who uses each. The driver moves such a page
//! as one, so what it costs belongs to all its users together.

use std::collections::{BTreeMap, BTreeSet};

use uvmprof_model::{Cost, Costs, Owner, Owners};
use uvmprof_trace::{Allocation, AllocationId, GpuId, Page, PageSize, Trace};

use super::Run;
use super::credit::Creditor;
use crate::{Activity, Filter, Via, View};

/// A page, for as long as it is never without an allocation.
#[derive(Debug, PartialEq)]
pub struct PackedPage {
    pub page: Page,
    /// Oldest first.
    pub tenants: Vec<AllocationId>,
    /// The GPUs whose kernels are known to have reached each.
    pub told: BTreeMap<AllocationId, BTreeSet<GpuId>>,
    /// The GPUs with accesses of which only the page is known.
    pub untold: BTreeSet<GpuId>,
    /// Those that the CPU or a copy may have touched.
    pub by_others: BTreeSet<AllocationId>,
    /// Those that kernels may have touched, or others between two kernels.
    contenders: BTreeSet<AllocationId>,
    /// By others, since the latest kernel.
    waiting: BTreeSet<AllocationId>,
}

impl PackedPage {
    /// Those that may be why it moves. There is at least one.
    pub fn users(&self) -> Vec<AllocationId> {
        let mut known = [&self.contenders, &self.by_others].into_iter();
        (known.find(|it| !it.is_empty()))
            .map_or_else(|| self.tenants.clone(), |it| it.iter().copied().collect())
    }

    fn is_used_by(&self, id: AllocationId) -> bool {
        let mut known = [&self.contenders, &self.by_others].into_iter();
        (known.find(|it| !it.is_empty())).is_none_or(|it| it.contains(&id))
    }

    pub fn gpus(&self) -> BTreeSet<GpuId> {
        self.told
            .values()
            .flatten()
            .chain(&self.untold)
            .copied()
            .collect()
    }

    pub fn is_touched(&self, id: AllocationId) -> bool {
        self.contenders.contains(&id) || self.by_others.contains(&id)
    }

    fn add(&mut self, id: AllocationId, activity: &Activity<'_>, run: &Run) {
        if activity.via != Via::Kernel {
            self.by_others.insert(id);
            self.waiting
                .extend((!self.contenders.is_empty()).then_some(id));
            return;
        }
        self.contenders
            .extend(std::mem::take(&mut self.waiting).into_iter().chain([id]));
        match run.is_told() {
            true => self.told.entry(id).or_default().insert(activity.gpu()),
            false => self.untold.insert(activity.gpu()),
        };
    }
}

#[derive(Debug, Default)]
pub struct PackedPages {
    pub all: Vec<PackedPage>,
    owners: Owners,
}

impl PackedPages {
    /// Over the whole run.
    pub(crate) fn of(trace: &Trace) -> Self {
        let owners = Owners::of(trace);
        let untouched = owners
            .packed_pages
            .iter()
            .map(|(page, tenants)| PackedPage {
                page: *page,
                tenants: tenants.clone(),
                told: BTreeMap::new(),
                untold: BTreeSet::new(),
                by_others: BTreeSet::new(),
                contenders: BTreeSet::new(),
                waiting: BTreeSet::new(),
            });
        let mut pages = Self {
            all: untouched.collect(),
            owners,
        };
        let view = (!pages.all.is_empty()).then(|| View::new(trace, Filter::default()).ok());
        let Some(view) = view.flatten() else {
            return pages;
        };
        let mut creditor = Creditor::new(trace);
        for activity in view.activities(&Via::ALL) {
            for run in creditor.runs_of(&activity).iter().flatten() {
                for page in run.edges(PageSize::KiB4) {
                    for id in run.credited() {
                        if let Some(index) = pages.owners.packed_index(*id, page) {
                            pages.all[index].add(*id, &activity, run);
                        }
                    }
                }
            }
        }
        pages
    }

    /// An allocation's 4 KiB pages, in up to three parts.
    pub(crate) fn parts_of(
        &self,
        allocation: &Allocation,
    ) -> impl Iterator<Item = (Owner, std::ops::Range<u64>)> + use<> {
        self.owners.parts_of(allocation)
    }

    /// Of some allocations together, with the packed pages that they use.
    pub fn cost_of<'a>(
        &self,
        allocations: impl IntoIterator<Item = &'a Allocation>,
        costs: &Costs,
    ) -> Cost {
        let owners =
            BTreeSet::from_iter(allocations.into_iter().flat_map(|it| self.owners_for(it)));
        owners.iter().filter_map(|it| costs.get(it)).copied().sum()
    }

    /// Itself, and the packed pages that it uses.
    pub fn owners_for(&self, allocation: &Allocation) -> impl Iterator<Item = Owner> {
        let owners = self.parts_of(allocation).map(|(owner, _)| owner);
        owners.filter(|owner| match owner {
            Owner::Packed(index) => self.all[*index].is_used_by(allocation.id),
            Owner::Allocation(_) => true,
        })
    }

    /// There is at least one.
    pub fn users_of(&self, owner: Owner) -> Vec<AllocationId> {
        match owner {
            Owner::Allocation(id) => vec![id],
            Owner::Packed(index) => self.all[index].users(),
        }
    }
}
