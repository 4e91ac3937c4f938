//! Moves all that a trace says was touched to other addresses.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use crate::{Counts, Nanos, Page, PageSet, PageSize, Trace, WORD_BYTES};

/// Some bytes, and where their first goes.
pub(crate) type Move = (Range<u64>, u64);

/// Gives the moves that apply to some bytes at a time. They may reach beyond those bytes.
pub(crate) struct Relocation<F>(pub F);

const PAGE_BYTES: u64 = PageSize::KiB4.bytes();

impl<F: Fn(Range<u64>, Nanos) -> Vec<Move>> Relocation<F> {
    /// Leaves allocations and the driver's events where they are.
    pub fn apply(&self, trace: &mut Trace) {
        let mut times = HashMap::new();
        for epoch in &mut trace.collections {
            let time = trace.launches[&epoch.launch].submitted;
            times.insert((epoch.gpu, epoch.epoch), time);
            self.pages([&mut epoch.reads, &mut epoch.writes], PAGE_BYTES, time);
        }
        let time_of = |epoch| times.get(&epoch).copied().unwrap_or_default();
        for (epoch, slices) in &mut trace.slices {
            for slice in slices {
                self.pages(
                    [&mut slice.reads, &mut slice.writes],
                    PAGE_BYTES,
                    time_of(*epoch),
                );
            }
        }
        for (epoch, detail) in &mut trace.details {
            let (time, detail) = (time_of(*epoch), std::sync::Arc::make_mut(detail));
            self.pages(
                [&mut detail.words_read, &mut detail.words_written],
                WORD_BYTES,
                time,
            );
            let mut moved = BTreeMap::<_, Counts>::new();
            for ((page, line), counts) in std::mem::take(&mut detail.counts) {
                let targets = self.targets(page..=page, PAGE_BYTES, time);
                let page = targets.first().map_or(page, |(_, to)| *to.start());
                *moved.entry((page, line)).or_default() += counts;
            }
            detail.counts = moved;
        }
        for copy in &mut trace.transfers {
            self.pages([&mut copy.reads, &mut copy.writes], PAGE_BYTES, copy.start);
        }
        for cpu in &mut trace.host_epochs {
            self.pages([&mut cpu.reads, &mut cpu.writes], PAGE_BYTES, cpu.start);
        }
        for faulted in trace.faulted.get_mut().into_iter().flatten() {
            let cpu = &mut faulted.epoch;
            self.pages(
                [&mut cpu.reads, &mut cpu.writes, &mut faulted.maybe_written],
                PAGE_BYTES,
                cpu.start,
            );
        }
        for (id, addresses) in &mut trace.arguments {
            let time = trace.launches.get(id).map(|it| it.submitted);
            (addresses.iter_mut()).for_each(|it| self.address(it, time.unwrap_or_default()));
        }
        for (time, sides) in &mut trace.operands {
            (sides.iter_mut().flatten()).for_each(|it| self.address(it, *time));
        }
        for window in &mut trace.windows {
            self.address(&mut window.address, window.time);
        }
    }

    fn address(&self, address: &mut u64, time: Nanos) {
        if let Some((from, to)) = self.0(*address..address.saturating_add(1), time).first() {
            *address = to + (*address - from.start);
        }
    }

    fn pages<const N: usize>(&self, sets: [&mut PageSet; N], unit: u64, time: Nanos) {
        for set in sets {
            let targets = Vec::from_iter(set.runs().flat_map(|run| self.targets(run, unit, time)));
            if !targets.is_empty() {
                (targets.iter()).for_each(|(from, _)| set.remove_run(from.clone()));
                (targets.into_iter()).for_each(|(_, to)| set.insert_run(to));
                *set = std::mem::take(set).shrunk();
            }
        }
    }

    /// The parts of a run of units that move, and where to.
    fn targets(&self, run: Run, unit: u64, time: Nanos) -> Vec<(Run, Run)> {
        let byte = |page: u64| page.saturating_mul(unit);
        let bytes = byte(run.start().0)..byte(run.end().0.saturating_add(1));
        let units =
            |first: u64, length: u64| Page(first / unit)..=Page((first + length - 1) / unit);
        let moves = self.0(bytes.clone(), time).into_iter();
        Vec::from_iter(moves.filter_map(|(from, to)| {
            let (first, end) = (from.start.max(bytes.start), from.end.min(bytes.end));
            (first < end).then(|| {
                (
                    units(first, end - first),
                    units(to + (first - from.start), end - first),
                )
            })
        }))
    }
}

type Run = std::ops::RangeInclusive<Page>;
