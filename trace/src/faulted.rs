//! The CPU's touches that the driver reported: its faults, and the pages that came back to it.
//!
//! They need no hook, so they hold a library's accesses too. A page that the CPU already has raises
//! no fault, and one that came along with its neighbour may not have been touched at all.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use crate::{
    Agent, Cause, Epoch, GpuId, HostEpoch, Migration, Nanos, Page, PageSet, PageSize, Trace,
};

/// What the driver reported between two of the program's steps, and the recorder did not see.
#[derive(Clone, Debug, PartialEq)]
pub struct FaultedEpoch {
    /// Among recorded epochs it has the number of the one that it lies in, or of the next.
    pub epoch: HostEpoch,
    /// Those of its reads for which the driver did not say the kind.
    pub maybe_written: PageSet,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Access {
    Read,
    Unknown,
    Write,
}

struct Touch {
    start: Nanos,
    end: Nanos,
    pages: RangeInclusive<Page>,
    /// `None` for a migration, which is like the faults in its block.
    access: Option<Access>,
    /// Whether it is of a page that faulted, and not of the prefetcher's.
    is_demand: bool,
}

pub(crate) fn faulted_epochs(trace: &Trace) -> Vec<FaultedEpoch> {
    let touches = touches(trace);
    if touches.is_empty() {
        return Vec::new();
    }
    let steps = steps(trace);
    let steps_before = |it: &Touch| steps.partition_point(|step| *step <= it.start);
    let mut epochs = Vec::new();
    for together in touches.chunk_by(|a, b| steps_before(a) == steps_before(b)) {
        let (start, recorded) = (together[0].start, &trace.host_epochs);
        let next = recorded.get(recorded.partition_point(|it| it.end <= start));
        let number = match (next, recorded.last()) {
            (Some(next), _) => next.epoch,
            (None, Some(last)) => Epoch(last.epoch.0.saturating_add(1)),
            (None, None) => Epoch(epochs.len() as u64),
        };
        let mut known = PageSet::default();
        if let Some(around) = next.filter(|it| it.start <= start) {
            known |= &around.reads;
            known |= &around.writes;
        }
        let [mut reads, maybe_written, writes] = unexplained(together, &known);
        reads |= &maybe_written;
        let [reads, maybe_written, writes] = [reads, maybe_written, writes].map(PageSet::shrunk);
        if !reads.is_empty() || !writes.is_empty() {
            let epoch = HostEpoch {
                order: None,
                epoch: number,
                start,
                end: together.iter().map(|it| it.end).fold(start, Nanos::max),
                reads,
                writes,
            };
            epochs.push(FaultedEpoch {
                epoch,
                maybe_written,
            });
        }
    }
    epochs
}

/// The pages of each [`Access`], in the blocks where `known` lacks one that faulted.
fn unexplained(touches: &[Touch], known: &PageSet) -> [PageSet; 3] {
    let mut blocks = BTreeMap::<_, Vec<_>>::new();
    for touch in touches {
        let block = *PageSize::MiB2.holding(&touch.pages).start();
        blocks.entry(block).or_default().push(touch);
    }
    let mut kinds = <[PageSet; 3]>::default();
    for block in blocks.into_values() {
        let mut demanded = PageSet::default();
        (block.iter().filter(|it| it.is_demand))
            .for_each(|it| demanded.insert_run(it.pages.clone()));
        if !demanded.is_empty() && demanded.overlap(known) == demanded.len() {
            continue;
        }
        let strongest = block.iter().filter_map(|it| it.access).max();
        for touch in block {
            let access = touch.access.or(strongest).unwrap_or(Access::Unknown);
            kinds[access as usize].insert_run(touch.pages.clone());
        }
    }
    for pages in &mut kinds {
        known.runs().for_each(|run| pages.remove_run(run));
    }
    kinds
}

/// In order.
fn touches(trace: &Trace) -> Vec<Touch> {
    let faults = trace.faults.iter().filter(|it| it.agent == Agent::Cpu);
    let mut touches = Vec::from_iter(faults.map(|it| Touch {
        start: it.start,
        end: it.end,
        pages: PageSize::KiB4.pages_of(it.address, 1),
        access: Some(match it.access_type {
            1 => Access::Read,
            2 | 3 => Access::Write,
            _ => Access::Unknown,
        }),
        is_demand: true,
    }));
    touches.extend(returns(trace).map(|it| Touch {
        start: it.start,
        end: it.end,
        pages: PageSize::KiB4.pages_of(it.address, it.bytes),
        access: None,
        is_demand: it.cause == Cause::Fault,
    }));
    touches.sort_by_key(|it| it.start);
    touches
}

/// The migrations that the CPU's faults caused. Without peer access, pages also pass through the
/// host on their way to another GPU, for work that had already begun there.
fn returns(trace: &Trace) -> impl Iterator<Item = Migration> {
    let mut starts = HashMap::<GpuId, Vec<Nanos>>::new();
    if !trace.migrations.is_empty() {
        let work = (trace.timings.iter().map(|it| (it.gpu, it.start)))
            .chain(trace.collections.iter().map(|it| (it.gpu, it.launch_start)))
            .chain(trace.transfers.iter().map(|it| (it.gpu, it.start)));
        work.for_each(|(gpu, start)| starts.entry(gpu).or_default().push(start));
        starts.values_mut().for_each(|times| times.sort_unstable());
    }
    let mut departures = HashMap::new();
    trace.migrations.iter().rev().filter(move |it| {
        if let (Agent::Cpu, Agent::Gpu(gpu)) = (it.from, it.to) {
            departures.insert(it.address, (it.start, gpu));
        }
        let is_passing = |&(left, gpu): &(Nanos, GpuId)| {
            let starts = starts.get(&gpu).map_or(&[][..], Vec::as_slice);
            let begun = |time| starts.partition_point(|start| *start <= time);
            it.from != Agent::Gpu(gpu) && begun(it.start) == begun(left)
        };
        it.to == Agent::Cpu
            && matches!(it.cause, Cause::Fault | Cause::DriverPrefetch)
            && !departures.get(&it.address).is_some_and(is_passing)
    })
}

/// The times, in order, that no epoch of the CPU may span.
fn steps(trace: &Trace) -> Vec<Nanos> {
    let mut steps = Vec::from_iter(
        (trace.launches.values().map(|it| it.submitted))
            .chain(trace.timings.iter().map(|it| it.start))
            .chain(trace.transfers.iter().map(|it| it.start))
            .chain(trace.hints.iter().map(|it| it.time))
            .chain(trace.allocations.values().map(|it| it.start))
            .chain(trace.frees.values().copied())
            .chain(trace.host_epochs.iter().flat_map(|it| [it.start, it.end])),
    );
    steps.sort_unstable();
    steps
}
