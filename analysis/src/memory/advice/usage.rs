//! Who uses each part of an allocation, and in which launches.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use foldhash::fast::RandomState;
use itertools::Itertools;
use uvmprof_trace::{Allocation, AllocationId, GpuId, Launch, Memory, Nanos, PageSize, Trace};

use crate::{Filter, Kind, Via, View};

/// Where a GPU's interest changes is rounded to this share of the allocation, or to a page.
const MAX_PARTS: u64 = 1 << 16;

pub struct Usage<'t> {
    /// Of those that touched it.
    pub first: &'t Launch,
    pub last: &'t Launch,
    pub users: BTreeSet<GpuId>,
    /// For each kernel's symbol, how many of its launches touched it on each GPU.
    pub kernels: BTreeMap<&'t str, BTreeMap<GpuId, u64>>,
    /// The kernels and GPUs whose launches the CPU followed.
    pub before_cpu: BTreeSet<(&'t str, GpuId)>,
    /// The GPUs that made atomics on it, or without counts both read and wrote it in one launch.
    pub updaters: BTreeSet<GpuId>,
    /// When the CPU began to write it, except over a kernel's results. It may read those first,
    /// and a write hides a read.
    pub cpu_writes: Vec<Nanos>,
    /// By how much each GPU's interest changes at each offset. A write counts twice.
    votes: HashMap<(u64, GpuId), i64, RandomState>,
    is_on_cpu: bool,
}

/// A graph goes by its first kernel.
pub fn symbol_of<'t>(trace: &'t Trace, launch: &Launch) -> &'t str {
    launch
        .kernels
        .first()
        .map_or("", |id| &trace.kernels[id].symbol)
}

impl<'t> Usage<'t> {
    /// Over the whole run, for each managed allocation that a kernel touched.
    pub fn of_each(trace: &'t Trace) -> BTreeMap<AllocationId, Self> {
        let (mut all, mut cpu_writes) = (BTreeMap::<_, Self>::new(), BTreeMap::<_, Vec<_>>::new());
        let Ok(view) = View::new(trace, Filter::default()) else {
            return all;
        };
        let mut results = BTreeSet::new();
        for (activity, kinds) in view.runs_by_activity(&[Via::Kernel, Via::Host]) {
            let mut seen = BTreeMap::<AllocationId, [bool; 2]>::new();
            let launch = activity
                .collection
                .and_then(|it| trace.launches_ending_in(it).min_by_key(|it| it.submitted));
            for (kind, run) in Kind::ALL
                .into_iter()
                .zip(&kinds)
                .flat_map(|(kind, runs)| runs.iter().map(move |run| (kind, run)))
            {
                // A hint is for a whole page, so an allocation has its neighbours' users too.
                for id in run
                    .packing
                    .as_ref()
                    .map_or(run.credited(), |it| &it.tenants)
                {
                    let allocation = &trace.allocations[id];
                    seen.entry(*id).or_default()[kind as usize] = true;
                    let Some(launch) = launch.filter(|_| allocation.memory == Memory::Managed)
                    else {
                        continue;
                    };
                    let usage = all.entry(*id).or_insert_with(|| Self::from(launch));
                    let unit = (allocation.bytes / MAX_PARTS)
                        .next_power_of_two()
                        .max(PageSize::KiB4.bytes());
                    let offset = |page: u64| {
                        (page * PageSize::KiB4.bytes()).saturating_sub(allocation.address)
                    };
                    let [start, end] = [run.pages.start().0, run.pages.end().0 + 1]
                        .map(|page| (offset(page) + unit / 2) / unit * unit);
                    let (end, weight) =
                        (if start == 0 { end.max(1) } else { end }, 1 + kind as i64);
                    for (offset, change) in [(start, weight), (end, -weight)]
                        .into_iter()
                        .filter(|_| start < end)
                    {
                        *usage.votes.entry((offset, launch.gpu)).or_default() += change;
                    }
                }
            }
            for (id, [reads, writes]) in seen {
                if launch.is_some() {
                    results.extend(writes.then_some(id));
                } else if !results.remove(&id) && writes {
                    cpu_writes.entry(id).or_default().push(activity.start);
                }
                let Some(usage) = all.get_mut(&id) else {
                    continue;
                };
                let Some(launch) = launch else {
                    if !std::mem::replace(&mut usage.is_on_cpu, true) {
                        usage
                            .before_cpu
                            .insert((symbol_of(trace, usage.last), usage.last.gpu));
                    }
                    continue;
                };
                usage.last = activity
                    .collection
                    .map_or(launch, |it| &trace.launches[&it.launch]);
                usage.is_on_cpu = false;
                usage.users.insert(launch.gpu);
                *usage
                    .kernels
                    .entry(symbol_of(trace, launch))
                    .or_default()
                    .entry(launch.gpu)
                    .or_default() += 1;
                if reads
                    && writes
                    && !usage.updaters.contains(&launch.gpu)
                    && may_have_atomics(trace, &activity, &trace.allocations[&id])
                {
                    usage.updaters.insert(launch.gpu);
                }
            }
        }
        all.iter_mut()
            .for_each(|(id, it)| it.cpu_writes = cpu_writes.remove(id).unwrap_or_default());
        all
    }

    fn from(launch: &'t Launch) -> Self {
        Self {
            first: launch,
            last: launch,
            users: BTreeSet::new(),
            kernels: BTreeMap::new(),
            before_cpu: BTreeSet::new(),
            updaters: BTreeSet::new(),
            cpu_writes: Vec::new(),
            votes: HashMap::default(),
            is_on_cpu: false,
        }
    }

    /// The whole allocation as ranges of offsets, each with the GPU that uses it most.
    pub fn homes(&self, allocation: &Allocation) -> Vec<(Range<u64>, GpuId)> {
        let mut interest = BTreeMap::<GpuId, i64>::new();
        let mut homes: Vec<(Range<u64>, GpuId)> = Vec::new();
        let votes = self
            .votes
            .iter()
            .filter(|((offset, _), _)| *offset < allocation.bytes)
            .sorted_unstable();
        for (offset, changes) in &votes.chunk_by(|((offset, _), _)| *offset) {
            changes.for_each(|((_, gpu), change)| *interest.entry(*gpu).or_default() += change);
            let current = homes.last().map(|(_, gpu)| *gpu);
            let active = interest.iter().filter(|(_, votes)| **votes > 0);
            // A tie starts no new range.
            let busiest = active.max_by_key(|(gpu, votes)| (**votes, Some(**gpu) == current));
            let Some((gpu, _)) = busiest.filter(|(gpu, _)| Some(**gpu) != current) else {
                continue;
            };
            let start = homes.last_mut().map_or(0, |(last, _)| {
                last.end = offset;
                offset
            });
            homes.push((start..allocation.bytes, *gpu));
        }
        homes
    }
}

fn may_have_atomics(
    trace: &Trace,
    activity: &crate::Activity<'_>,
    allocation: &Allocation,
) -> bool {
    let pages = PageSize::KiB4.pages_of(allocation.address, allocation.bytes);
    let detail = trace.details.get(&(activity.gpu(), activity.epoch));
    detail.is_none_or(|it| {
        it.counts
            .iter()
            .any(|((page, _), counts)| counts.atomics > 0 && pages.contains(page))
    })
}
