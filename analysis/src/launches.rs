//! Each kernel that ran, with the best times that the trace has for it.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    Collection, Epoch, Evidence, GpuId, Launch, LaunchId, Nanos, Probes, StreamId, Timing, Work,
};

use crate::{SymbolName, View};

/// With no limit, hundreds of launches at once would each have a row in each other's epochs.
pub const MAX_OTHER_LAUNCHES: usize = 16;

pub struct LaunchRow<'v> {
    pub gpu: GpuId,
    pub stream: StreamId,
    /// `None` if the recorder did not see it.
    pub launch: Option<LaunchId>,
    pub epoch: Option<Epoch>,
    /// `None` for a graph that holds no kernel.
    pub kernel: Option<&'v SymbolName>,
    pub start: Nanos,
    pub end: Option<Nanos>,
    pub is_instrumented: bool,
    pub evidence: Evidence,
    /// Whether the times are the driver's, and not the recorder's estimate.
    pub is_timed: bool,
}

impl View<'_> {
    /// Whether so many launches ran beside an epoch's own that they get no row for it.
    pub fn is_crowded(&self, epoch: &Collection) -> bool {
        let ending = self.trace.launches_ending_in(epoch).count();
        epoch.overlapping.len() + 1 - ending > MAX_OTHER_LAUNCHES
    }

    /// Each launch, with each run of selected epochs that name it. By GPU and first epoch.
    pub fn overlaps(&self) -> Vec<(&Launch, RangeInclusive<Epoch>)> {
        let mut epochs = self.collections.clone();
        epochs.sort_by_key(|it| (it.gpu, it.epoch));
        let (mut open, mut runs) = (HashMap::<LaunchId, usize>::new(), Vec::new());
        for epoch in epochs {
            for id in epoch.launches() {
                let known = open.get(&id).map(|index| &mut runs[*index]);
                match known.filter(|(_, _, last): &&mut (_, _, Epoch)| {
                    last.0.checked_add(1) == Some(epoch.epoch.0)
                }) {
                    Some((_, _, last)) => *last = epoch.epoch,
                    None => {
                        open.insert(id, runs.len());
                        runs.push((&self.trace.launches[&id], epoch.epoch, epoch.epoch));
                    }
                }
            }
        }
        runs.retain(|(launch, ..)| self.includes_launch(launch));
        Vec::from_iter(
            runs.into_iter()
                .map(|(launch, first, last)| (launch, first..=last)),
        )
    }

    /// A row for each kernel of each launch that an epoch names, then those of launches that no
    /// epoch closes, then the kernels that only the driver saw.
    pub fn launch_rows(&self) -> impl Iterator<Item = LaunchRow<'_>> {
        let trace = self.trace;
        let closings = (trace.collections.iter())
            .flat_map(|epoch| (trace.launches_ending_in(epoch)).map(move |it| (it.id, epoch)));
        let closings: HashMap<_, _> = closings.collect();
        let mut timings: HashMap<_, Vec<Timing>> = HashMap::new();
        for timing in trace.timings.iter() {
            if let Work::Kernel {
                symbol,
                launch: Some(id),
            } = &timing.work
            {
                timings
                    .entry((*id, trace.name(*symbol)))
                    .or_default()
                    .push(timing);
            }
        }
        (timings.values_mut()).for_each(|runs| runs.sort_by_key(|timing| timing.start));

        let rows_of = move |(launch, epoch): (&Launch, _)| {
            let closing = closings.get(&launch.id);
            let estimate = || LaunchRow {
                gpu: launch.gpu,
                stream: launch.stream,
                launch: Some(launch.id),
                epoch,
                kernel: None,
                start: closing.map_or(launch.submitted, |closing| match closing.launch {
                    id if id == launch.id => closing.launch_start,
                    _ => closing.start.max(launch.submitted).min(closing.end),
                }),
                end: closing.map(|closing| closing.end),
                is_instrumented: false,
                evidence: Evidence::None,
                is_timed: false,
            };
            // A graph may run one kernel several times.
            let mut untaken = HashMap::new();
            let rows = launch.kernels.iter().map(|id| {
                let (kernel, row) = (&trace.kernels[id], estimate());
                let key = (launch.id, kernel.symbol.as_str());
                let runs = || timings.get(&key).into_iter().flatten();
                let timing = untaken.entry(key).or_insert_with(runs).next();
                LaunchRow {
                    kernel: Some(&self.kernel_names[id]),
                    start: timing.map_or(row.start, |timing| timing.start),
                    end: timing.map(|timing| timing.end).or(row.end),
                    is_instrumented: kernel.probes != Probes::Absent,
                    evidence: match kernel.probes {
                        Probes::Absent if launch.evidence != Evidence::Arguments => Evidence::None,
                        _ => launch.evidence,
                    },
                    is_timed: timing.is_some(),
                    ..row
                }
            });
            Vec::from_iter(rows.chain(launch.kernels.is_empty().then(estimate)))
        };
        let named = self.collections.iter().flat_map(|collection| {
            let ends_here = |id: &LaunchId| trace.merged.get(id) == Some(&collection.launch);
            let others = collection
                .overlapping
                .iter()
                .filter(move |id| !ends_here(id));
            let others = (!self.is_crowded(collection))
                .then_some(others)
                .into_iter()
                .flatten();
            (trace.launches_ending_in(collection))
                .chain(others.map(|id| &trace.launches[id]))
                .map(|launch| (launch, Some(collection.epoch)))
        });
        let lost = (self.lost_launches()).filter(|_| self.filter.epochs.is_none());
        let seen = named.chain(lost.map(|launch| (launch, None)));
        let seen = seen.filter(|(launch, _)| self.includes_launch(launch));
        let unseen = self
            .timed_kernels()
            .filter_map(|timing| self.unseen_row(&timing));
        seen.flat_map(rows_of).chain(unseen)
    }

    fn unseen_row(&self, timing: &Timing) -> Option<LaunchRow<'_>> {
        let Work::Kernel { symbol, launch } = &timing.work else {
            return None;
        };
        let is_seen = launch.is_some_and(|id| self.trace.launches.contains_key(&id));
        (!is_seen).then(|| LaunchRow {
            gpu: timing.gpu,
            stream: timing.stream,
            launch: None,
            epoch: None,
            kernel: Some(&self.timed_names[symbol]),
            start: timing.start,
            end: Some(timing.end),
            is_instrumented: false,
            evidence: Evidence::None,
            is_timed: true,
        })
    }
}
