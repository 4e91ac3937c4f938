//! Which GPUs use each part of an allocation, and in which launches.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use itertools::Itertools;
use uvmprof_trace::{Allocation, AllocationId, GpuId, Nanos, Page, PageSize, Trace};

use crate::{Filter, Kind, Via, View};

pub struct GpuUsage {
    /// When the first and last launches that touched it were submitted.
    pub first: Nanos,
    pub last: Nanos,
    pub users: BTreeSet<GpuId>,
    /// By how much each GPU's interest changes at each page. A write counts twice.
    votes: BTreeMap<(Page, GpuId), i64>,
}

impl GpuUsage {
    /// Over the whole run, for each allocation that a kernel touched.
    pub fn of_each(trace: &Trace) -> BTreeMap<AllocationId, Self> {
        let mut all = BTreeMap::new();
        let Ok(view) = View::new(trace, Filter::default()) else {
            return all;
        };
        for (epoch, kind, run) in view.runs(&[Via::Kernel]) {
            let gpu = epoch.gpu();
            let weight = if kind == Kind::Write { 2 } else { 1 };
            let launches = epoch
                .collection
                .into_iter()
                .flat_map(|it| trace.launches_ending_in(it));
            let first = LazyCell::new(|| {
                launches
                    .map(|it| it.submitted)
                    .min()
                    .unwrap_or(epoch.submitted)
            });
            // A hint is for a whole page, so an allocation has its neighbours' users too.
            let tenants = (run.packing.as_ref()).map_or(run.credited(), |it| &it.tenants);
            for id in tenants {
                let usage = all.entry(*id).or_insert_with(|| Self {
                    first: *first,
                    last: epoch.submitted,
                    users: BTreeSet::new(),
                    votes: BTreeMap::new(),
                });
                usage.last = epoch.submitted;
                usage.users.insert(gpu);
                for (page, change) in [
                    (*run.pages.start(), weight),
                    (Page(run.pages.end().0 + 1), -weight),
                ] {
                    *usage.votes.entry((page, gpu)).or_default() += change;
                }
            }
        }
        all
    }

    /// The whole allocation as ranges of offsets, each with the GPU that uses it most.
    pub fn homes(&self, allocation: &Allocation) -> Vec<(Range<u64>, GpuId)> {
        let mut interest = BTreeMap::<GpuId, i64>::new();
        let mut homes: Vec<(Range<u64>, GpuId)> = Vec::new();
        for (page, changes) in &self.votes.iter().chunk_by(|((page, _), _)| page) {
            for ((_, gpu), change) in changes {
                *interest.entry(*gpu).or_default() += change;
            }
            let current = homes.last().map(|(_, gpu)| *gpu);
            let active = interest.iter().filter(|(_, votes)| **votes > 0);
            // A tie starts no new range.
            let busiest = active.max_by_key(|(gpu, votes)| (**votes, Some(**gpu) == current));
            let Some((gpu, _)) = busiest.filter(|(gpu, _)| Some(**gpu) != current) else {
                continue;
            };
            let start = homes.last_mut().map_or(0, |(last, _)| {
                last.end = PageSize::KiB4.address_of(*page) - allocation.address;
                last.end
            });
            homes.push((start..allocation.bytes, *gpu));
        }
        homes
    }
}
