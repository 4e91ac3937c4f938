//! Joins measured migrations to the accesses: what caused each, and whether its pages were then used.

use std::collections::{BTreeMap, HashMap};

use rangemap::{RangeMap, RangeSet};
use uvmprof_trace::{
    Agent, AllocationId, Cause, Collection, EventKind, HintKind, LineId, Migration, Page, PageSet,
    PageSize, Probes, Trace,
};

use super::spans::{common, page_numbers};
use super::{Origin, Origins, Source};
use crate::{Activity, View};

const PAGE_BYTES: u64 = PageSize::KiB4.bytes();

pub struct Explained<'t> {
    pub migration: Migration,
    pub origin: Origin<'t>,
    /// With counts: the line of that kernel that accessed its block most.
    pub line: Option<&'t str>,
    /// What its receiver touched before those pages left, or arrived again. `None` for an eviction, or if
    /// not all of the receiver's accesses are known.
    pub used_bytes: Option<u64>,
}

#[derive(Default)]
struct Receiver<'t> {
    /// What it is running, with the pages of each.
    running: Vec<(Activity<'t>, PageSet)>,
    /// The pages that have arrived and not been touched, with their migration's index.
    waiting: RangeMap<u64, usize>,
}

/// `migrations` are in the order of their starts.
pub fn explain(trace: &Trace, migrations: impl Iterator<Item = Migration>) -> Vec<Explained<'_>> {
    let kernels = Activity::of_running_kernels(trace);
    let others =
        Activity::of_copies(trace).chain(Activity::of_cpu(trace).filter(|it| !it.is_drivers));
    let mut activities = Vec::from_iter(kernels.chain(others));
    activities.sort_by_key(|it| it.start);
    let mut activities = activities.into_iter().peekable();
    let (mut origins, mut is_known) = (Origins::new(trace), HashMap::new());
    let read_mostly = trace
        .hints
        .iter()
        .filter(|it| it.kind == HintKind::ReadMostly(true));
    let read_mostly = RangeSet::from_iter(read_mostly.map(|it| page_numbers(it.address, it.bytes)));
    let (mut receivers, mut all) = (
        HashMap::<Agent, Receiver<'_>>::new(),
        Vec::<Explained<'_>>::new(),
    );

    for migration in migrations.map(Some).chain([None]) {
        while let Some(activity) =
            activities.next_if(|it| migration.is_none_or(|next| it.start <= next.start))
        {
            let receiver = receivers.entry(activity.agent).or_default();
            let mut pages = activity.reads.clone();
            pages |= activity.writes;
            for run in pages.runs().map(|it| it.start().0..it.end().0 + 1) {
                for (waiting, index) in receiver.waiting.overlapping(&run) {
                    // After a free, the address is another allocation's.
                    let freed = all[*index]
                        .origin
                        .allocation
                        .and_then(|id| trace.frees.get(&id));
                    if let Some(used) = all[*index]
                        .used_bytes
                        .as_mut()
                        .filter(|_| freed.is_none_or(|it| activity.start <= *it))
                    {
                        *used += common(waiting, &run).count() as u64 * PAGE_BYTES;
                    }
                }
                receiver.waiting.remove(run);
            }
            receiver.running.retain(|it| it.0.end >= activity.start);
            receiver.running.push((activity, pages));
        }
        let Some(migration) = migration else { break };
        let (pages, origin) = (
            page_numbers(migration.address, migration.bytes),
            origins.of_migration(&migration),
        );
        let is_eviction = migration.cause == Cause::Eviction;
        if is_eviction || !read_mostly.overlaps(&pages) {
            receivers
                .entry(migration.from)
                .or_default()
                .waiting
                .remove(pages.clone());
        }
        let receiver = receivers.entry(migration.to).or_default();
        receiver.running.retain(|it| it.0.end >= migration.start);
        let block = PageSize::MiB2.address_of(PageSize::MiB2.page_at(migration.address));
        let (first, last) = PageSize::KiB4
            .pages_of(block, PageSize::MiB2.bytes())
            .into_inner();
        let line = origin
            .kernel
            .filter(|_| !is_eviction)
            .and_then(|it| busiest_line(trace, it, first, last));

        let mut used_bytes = None;
        if !is_eviction
            && *is_known
                .entry(migration.to)
                .or_insert_with(|| has_all_accesses(trace, migration.to))
        {
            let mut touched = PageSet::default();
            receiver
                .running
                .iter()
                .for_each(|it| touched |= &it.1.within(Page(pages.start)..=Page(pages.end - 1)));
            receiver.waiting.insert(pages, all.len());
            touched
                .runs()
                .for_each(|it| receiver.waiting.remove(it.start().0..it.end().0 + 1));
            used_bytes = Some(touched.len() * PAGE_BYTES);
        }
        all.push(Explained {
            migration,
            origin,
            line,
            used_bytes,
        });
    }
    all.iter_mut()
        .for_each(|it| it.used_bytes = it.used_bytes.map(|used| used.min(it.migration.bytes)));
    all
}

fn busiest_line<'t>(
    trace: &'t Trace,
    epoch: &Collection,
    first: Page,
    last: Page,
) -> Option<&'t str> {
    let mut by_line = BTreeMap::<_, u64>::new();
    for ((_, line), counts) in trace
        .details
        .get(&(epoch.gpu, epoch.epoch))?
        .counts
        .range((first, LineId(0))..=(last, LineId(u32::MAX)))
    {
        let sum = by_line.entry(line).or_default();
        *sum = sum.saturating_add(counts.total());
    }
    trace
        .lines
        .get(by_line.into_iter().max_by_key(|it| it.1)?.0)
        .map(String::as_str)
}

fn has_all_accesses(trace: &Trace, agent: Agent) -> bool {
    let Agent::Gpu(gpu) = agent else {
        return trace.has(EventKind::HostAccesses);
    };
    let own = || trace.launches.values().filter(|it| it.gpu == gpu);
    let closed = trace
        .collections
        .iter()
        .filter(|it| it.gpu == gpu)
        .map(|it| trace.launches_ending_in(it).count());
    trace.has(EventKind::KernelAccesses)
        && trace.skipped.iter().all(|it| it.gpu != gpu)
        && own()
            .flat_map(|it| &it.kernels)
            .all(|id| trace.kernels[id].probes == Probes::COMPLETE)
        && closed.sum::<usize>() == own().count()
}

/// Measured bytes that were moved to an agent, which then never touched them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Unused {
    /// Those of which that is known, one way or the other.
    pub moved_bytes: u64,
    pub unused_bytes: u64,
}

impl Unused {
    /// By allocation. `None` unless the view has both measured migrations and accesses.
    pub fn of_each(view: &View<'_>) -> Option<BTreeMap<Option<AllocationId>, Self>> {
        let history = view.histories().next().filter(|it| {
            it.source == Source::Measured && view.trace.has(EventKind::KernelAccesses)
        })?;
        let mut all = BTreeMap::<_, Self>::new();
        for it in explain(view.trace, history.migrations()) {
            if let Some(used) = it.used_bytes {
                let sum = all.entry(it.origin.allocation).or_default();
                sum.moved_bytes = sum.moved_bytes.saturating_add(it.migration.bytes);
                sum.unused_bytes = sum.unused_bytes.saturating_add(it.migration.bytes - used);
            }
        }
        Some(all).filter(|it| !it.is_empty())
    }
}
