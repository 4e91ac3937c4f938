//! What each thread and stream did, and when, in lanes that can be drawn.

mod bars;
#[cfg(test)]
mod tests;
mod utilisation;

use std::collections::BTreeMap;

use uvmprof_trace::{Agent, CallId, Cause, Epoch, GpuId, Nanos, StreamId, ThreadId};

pub use self::utilisation::{Busy, Utilisation};
use crate::{SymbolName, View};

/// What overlaps more deeply than this shares the last lane.
const MAX_DEPTH: usize = 8;

#[derive(Debug, PartialEq)]
pub struct Timeline<'v> {
    /// In the order of their tracks. Bars that overlap are in further lanes of the same track.
    pub lanes: Vec<Lane<'v>>,
}

#[derive(Debug, PartialEq)]
pub struct Lane<'v> {
    pub track: Track,
    /// In the order of their starts.
    pub bars: Vec<Bar<'v>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Track {
    /// Only where there are no ranges.
    Phases,
    Ranges(ThreadId),
    Calls(ThreadId),
    Busy(GpuId, Busy),
    Stream(GpuId, StreamId),
    Migrations(Cause),
    Faults(Agent),
}

impl Track {
    /// Whether its bars are to be added up, and not told apart.
    pub const fn is_amount(self) -> bool {
        matches!(self, Self::Busy(..) | Self::Migrations(_) | Self::Faults(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bar<'v> {
    pub start: Nanos,
    pub end: Nanos,
    pub subject: Subject<'v>,
    /// That of a call, or the one that queued this work.
    pub call: Option<CallId>,
    pub epoch: Option<Epoch>,
    /// More than 1 if neighbours were joined.
    pub count: u64,
    /// Bytes moved, faults, or nanoseconds of being busy.
    pub amount: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject<'v> {
    /// A call, a phase, or a range with its domain.
    Named(Option<&'v str>, &'v str),
    Kernel(&'v SymbolName),
    /// With so many kernels, which were not timed apart.
    Graph(usize),
    /// From and to, if that is known.
    Copy(Option<(Agent, Agent)>),
    Memset,
    /// An amount, or joined bars that differ.
    Various,
}

impl<'v> Timeline<'v> {
    /// Short neighbours are joined until about `max_bars` are left, and as many for amounts.
    pub fn of(view: &'v View<'_>, max_bars: usize) -> Self {
        // First, since it may run the model, which takes much memory.
        let mut tracks = of_memory(view, max_bars / 4);
        let work = bars::of_gpus(view);
        let mut add = |placed: bars::Placed<'v>| {
            for (track, bar) in placed {
                tracks.entry(track).or_default().push(bar);
            }
        };
        add(utilisation::bars(&work));
        add(work);
        add(bars::of_threads(view));
        let mut lanes = Vec::from_iter(tracks.into_iter().flat_map(stack));
        for amounts in [false, true] {
            let lanes = lanes.iter_mut();
            let lanes = lanes.filter(|lane| lane.track.is_amount() == amounts);
            join(Vec::from_iter(lanes.map(|lane| &mut lane.bars)), max_bars);
        }
        Self { lanes }
    }
}

/// There may be too many to keep, so they are joined as they come.
fn of_memory<'v>(view: &View<'_>, most: usize) -> BTreeMap<Track, Vec<Bar<'v>>> {
    let mut tracks: BTreeMap<Track, Vec<Bar<'v>>> = BTreeMap::new();
    let mut added = 0;
    bars::each_of_memory(view, |track, bar| {
        let bars = tracks.entry(track).or_default();
        if let Some(last) = bars
            .last_mut()
            .filter(|it| (it.start, it.end) == (bar.start, bar.end))
        {
            return last.take_in(&bar);
        }
        bars.push(bar);
        added += 1;
        if added > 2 * most {
            added = 0;
            (tracks.values_mut()).for_each(|bars| bars.sort_by_key(|bar| bar.start));
            join(tracks.values_mut().collect(), most);
        }
    });
    tracks.values_mut().for_each(Vec::shrink_to_fit);
    tracks
}

fn stack((track, mut bars): (Track, Vec<Bar<'_>>)) -> Vec<Lane<'_>> {
    // An outer range goes above those that start with it.
    bars.sort_by_key(|bar| (bar.start, std::cmp::Reverse(bar.end)));
    if track.is_amount() {
        return vec![Lane { track, bars }];
    }
    let mut lanes: Vec<Vec<Bar<'_>>> = Vec::new();
    for bar in bars {
        let is_free = |lane: &Vec<Bar<'_>>| lane.last().is_none_or(|last| last.end <= bar.start);
        let depth = lanes.iter().position(is_free).unwrap_or(lanes.len());
        match lanes.get_mut(depth.min(MAX_DEPTH - 1)) {
            Some(lane) => lane.push(bar),
            None => lanes.push(vec![bar]),
        }
    }
    Vec::from_iter(lanes.into_iter().map(|bars| Lane { track, bars }))
}

/// Joins the bars that fit in one window together, with windows that double.
fn join(mut lanes: Vec<&mut Vec<Bar<'_>>>, most: usize) {
    for window in (0..u64::BITS).map(|power| 1_u64 << power) {
        if lanes.iter().map(|bars| bars.len()).sum::<usize>() <= most {
            return;
        }
        for bars in &mut lanes {
            bars.dedup_by(|next, bar| {
                let fits = bar.end.max(next.end).0 - bar.start.0 <= window;
                if fits {
                    bar.take_in(next);
                }
                fits
            });
        }
    }
}
