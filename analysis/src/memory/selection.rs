//! The part of a history that a view selects.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::{RangeMap, RangeSet};
use uvmprof_trace::{Agent, Contention, Fault, Migration, Nanos, Page, PageSize};

use super::spans::{common, page_numbers, update};
use super::{Repeated, Residence, Row, Source};
use crate::View;
use crate::ranges::Projection;

const PAGE_BYTES: u64 = PageSize::KiB4.bytes();

#[derive(Default)]
pub(crate) struct Selection {
    /// When each agent ran what is selected. `None` for the whole run.
    times: Option<BTreeMap<Agent, RangeSet<u64>>>,
    /// When each 4 KiB page belonged to a selected allocation. `None` for all memory.
    pages: Option<RangeMap<u64, RangeSet<u64>>>,
    range: Option<Projection>,
}

/// Never empty, so that an instant has a place too.
pub(crate) fn span(start: Nanos, end: Nanos) -> Range<u64> {
    let start = start.0.min(u64::MAX - 1);
    start..end.0.max(start + 1)
}

impl Selection {
    pub(crate) fn of(view: &View<'_>) -> Self {
        let by_time = view.filter.epochs.is_some() || view.filter.kernel.is_some();
        Self {
            times: by_time.then(|| selected_times(view)),
            pages: view.selects_allocations().then(|| selected_pages(view)),
            range: Projection::of(view),
        }
    }

    /// What holds for the first of repeated rows holds for all: their blocks are one allocation's.
    pub(super) fn of_row(&self, source: Source, row: Row, accept: &mut impl FnMut(Row)) {
        match row {
            _ if self.times.is_none() && self.pages.is_none() && self.range.is_none() => {
                accept(row)
            }
            Row::Fault(it) if source == Source::Modelled && self.has_time_of(&it.first) => {
                let pages = page_numbers(it.first.address, it.first.count * PAGE_BYTES);
                for run in self.clip(pages, &span(it.first.start, it.first.start)) {
                    let first = Fault {
                        address: run.start * PAGE_BYTES,
                        count: run.end - run.start,
                        ..it.first
                    };
                    accept(Row::Fault(Repeated { first, ..it }));
                }
            }
            Row::Fault(Repeated { first: it, .. }) | Row::Batches(it) => {
                if self.has_time_of(&it)
                    && !self
                        .clip(page_numbers(it.address, 1), &span(it.start, it.start))
                        .is_empty()
                {
                    accept(row);
                }
            }
            Row::Migration(it) => self.of_migration(&it.first, |first| {
                accept(Row::Migration(Repeated { first, ..it }))
            }),
            Row::Move(it) => self.of_migration(&it, |part| accept(Row::Move(part))),
        }
    }

    pub(crate) fn has_contention(&self, it: &Contention) -> bool {
        let pages = page_numbers(it.address, it.bytes);
        self.overlaps(&span(it.start, it.end))
            && !self.clip(pages, &span(it.start, it.start)).is_empty()
    }

    fn has_time_of(&self, it: &Fault) -> bool {
        let moment = span(it.start, it.start);
        // The CPU may have no epochs of its own, and faults between those of the GPUs.
        self.has_time(|agent| it.agent == agent || it.agent == Agent::Cpu, &moment)
            && (self.range.as_ref()).is_none_or(|range| range.has_fault(it.agent, it.start))
    }

    fn of_migration(&self, it: &Migration, accept: impl FnMut(Migration)) {
        let moment = span(it.start, it.start);
        // A move between GPUs is the doing of what runs on the one that receives.
        let concerns = |agent| agent == it.to || (it.from, it.to) == (agent, Agent::Cpu);
        let in_range = (self.range.as_ref()).is_none_or(|range| range.has_migration(it));
        if !in_range || !self.has_time(concerns, &moment) {
            return;
        }
        let runs = self.clip(page_numbers(it.address, it.bytes), &moment);
        let part = |run: Range<u64>| {
            let address = it.address.max(run.start * PAGE_BYTES);
            let end = (it.address + it.bytes).min(run.end.saturating_mul(PAGE_BYTES));
            Migration {
                address,
                bytes: end - address,
                ..*it
            }
        };
        runs.into_iter().map(part).for_each(accept);
    }

    /// What is selected by allocation lasts no longer than that allocation.
    pub(super) fn of_residence(&self, it: Residence, mut accept: impl FnMut(Residence)) {
        let time = span(it.start, it.end);
        if !self.overlaps(&time) {
            return;
        }
        let Some(selected) = &self.pages else {
            return accept(it);
        };
        let pages = it.pages.start().0..it.pages.end().0 + 1;
        for (run, lives) in selected.overlapping(&pages) {
            let run = common(run, &pages);
            for life in lives.overlapping(&time) {
                accept(Residence {
                    start: it.start.max(Nanos(life.start)),
                    end: it.end.min(Nanos(life.end)),
                    pages: Page(run.start)..=Page(run.end - 1),
                    agent: it.agent,
                });
            }
        }
    }

    fn has_time(&self, concerns: impl Fn(Agent) -> bool, time: &Range<u64>) -> bool {
        self.times.as_ref().is_none_or(|times| {
            (times.iter()).any(|(agent, selected)| concerns(*agent) && selected.overlaps(time))
        })
    }

    fn overlaps(&self, time: &Range<u64>) -> bool {
        self.has_time(|_| true, time) && (self.range.as_ref()).is_none_or(|it| it.overlaps(time))
    }

    fn clip(&self, pages: Range<u64>, time: &Range<u64>) -> Vec<Range<u64>> {
        let Some(selected) = &self.pages else {
            return vec![pages];
        };
        let live = (selected.overlapping(&pages)).filter(|(_, lives)| lives.overlaps(time));
        let runs = live.map(|(run, _)| common(run, &pages));
        runs.collect::<RangeSet<_>>().into_iter().collect()
    }
}

fn selected_times(view: &View<'_>) -> BTreeMap<Agent, RangeSet<u64>> {
    let epochs = (view.collections.iter()).map(|it| (it.gpu, span(it.start, it.end)));
    let kernels = view
        .timed_kernels()
        .map(|it| (it.gpu, span(it.start, it.end)));
    let mut times: BTreeMap<Agent, RangeSet<u64>> = BTreeMap::new();
    let gpus = epochs
        .chain(kernels)
        .map(|(gpu, span)| (Agent::Gpu(gpu), span));
    let cpu = view
        .host_epochs()
        .map(|it| (it.agent, span(it.start, it.end)));
    for (agent, span) in gpus.chain(cpu) {
        times.entry(agent).or_default().insert(span);
    }
    // A range of epochs is a phase of the run, with what the CPU did between its kernels.
    if view.filter.kernel.is_none() {
        for spans in times.values_mut() {
            if let Some((first, last)) = spans.first().zip(spans.last()) {
                spans.insert(first.start..last.end);
            }
        }
    }
    times
}

fn selected_pages(view: &View<'_>) -> RangeMap<u64, RangeSet<u64>> {
    let mut selected: RangeMap<u64, RangeSet<u64>> = RangeMap::new();
    for allocation in &view.allocations {
        let pages = page_numbers(allocation.address, allocation.bytes);
        let freed = view.trace.frees.get(&allocation.id);
        let life = span(allocation.start, *freed.unwrap_or(&Nanos(u64::MAX)));
        update(&mut selected, pages, |_, lives| lives.insert(life.clone()));
    }
    selected
}
