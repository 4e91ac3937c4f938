//! Turns one context's ring records into epochs.
//!
//! All streams share the bitmaps, so a collector takes the bits of whatever ran beside its own
//! launch. Ring positions order these events exactly, where clocks could not:
//!
//! ```text
//! stream 1   ├──── a ────┤A├─── c ───┤C      capitals are collectors
//! stream 2        ├─── b ─────┤B             A names a, b;  B names b, c;  C names c
//! ```

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use uvmprof_runtime_device::ring::{CellBits, Record, Ticket};
use uvmprof_runtime_device::{Anchors, Placement};
use uvmprof_trace::{Collection, Detail, Epoch, Event, GpuId, LaunchId, Nanos, PageSet, StreamId};

use super::detail::{Slicer, add_tallied, finish_detail};
use super::ring::add_pages;
use crate::os::clock::GpuClock;
use crate::os::counter::CounterGuard;

/// Only launches that close while another's collector runs matter to that one, and they are the latest.
const MAX_CLOSED: usize = 1 << 16;

/// What the launching thread knows of a launch.
pub struct Submission {
    pub id: LaunchId,
    pub stream: StreamId,
    pub submitted: Nanos,
    /// Whether an `Opened` record will come. If not, it starts when its stream is free.
    pub announced: bool,
    pub slice_shift: Option<u32>,
    pub collector_blocks: u32,
    /// Is told how many records the collector published.
    pub records: Option<Arc<AtomicU32>>,
    /// The first launch of the epoch that it is merged into, if it is not that itself.
    pub joins: Option<LaunchId>,
    /// Dropped when its epoch closes.
    pub guards: Vec<CounterGuard>,
}

pub const fn ticket_of(launch: LaunchId) -> Ticket {
    Ticket(launch.0 as u32)
}

struct Pending {
    submission: Submission,
    /// Later launches of its stream that share its collector.
    merged: Vec<(LaunchId, Nanos)>,
    start: Option<Nanos>,
    /// On the GPU's clock.
    opened_ns: Option<u64>,
    slicer: Option<Slicer>,
    blocks_done: u32,
    records: u32,
    detail: Detail,
    /// The collector's earliest stamp and ring position.
    collector_began: (u64, u64),
    reads: PageSet,
    writes: PageSet,
    strays: PageSet,
}

/// Numbers one GPU's epochs across its contexts, and keeps them from overlapping.
pub struct Timeline {
    gpu: GpuId,
    next: Epoch,
    latest_end: Nanos,
}

impl Timeline {
    pub fn new(gpu: GpuId) -> Self {
        Self {
            gpu,
            next: Epoch(0),
            latest_end: Nanos(0),
        }
    }
}

#[derive(Default)]
pub struct EpochBuilder {
    pub anchors: Anchors,
    /// The merges, detail and slices of the epoch that has just closed.
    pub extras: Vec<Event>,
    /// What probes have sent themselves since the last epoch.
    detail: Detail,
    placements: Vec<Placement>,
    pending: HashMap<Ticket, Pending>,
    /// Only the front of each queue can be running.
    streams: HashMap<StreamId, VecDeque<Ticket>>,
    /// The launches that have started and whose epochs are open, with their starts.
    running: BTreeMap<LaunchId, Nanos>,
    /// Those that closed while others were running, with their starts and where in the ring they closed.
    closed: VecDeque<(LaunchId, Nanos, u64)>,
    clock: GpuClock,
}

impl EpochBuilder {
    pub fn add_placements(&mut self, placements: Vec<Placement>) {
        self.placements.extend(placements);
    }

    pub fn is_idle(&self) -> bool {
        self.pending.is_empty()
    }

    pub fn submit(&mut self, submission: Submission) {
        if let Some(first) = submission.joins {
            if let Some(pending) = self.pending.get_mut(&ticket_of(first)) {
                pending.merged.push((submission.id, submission.submitted));
                pending.submission.guards.extend(submission.guards);
                self.running
                    .extend(pending.start.map(|start| (submission.id, start)));
            }
            return;
        }
        let ticket = ticket_of(submission.id);
        let queue = self.streams.entry(submission.stream).or_default();
        let pending = Pending {
            start: (queue.is_empty() && !submission.announced).then_some(submission.submitted),
            opened_ns: None,
            slicer: submission.slice_shift.map(Slicer::new),
            submission,
            merged: Vec::new(),
            blocks_done: 0,
            records: 0,
            detail: Detail::default(),
            collector_began: (u64::MAX, u64::MAX),

            reads: PageSet::default(),
            writes: PageSet::default(),
            strays: PageSet::default(),
        };
        queue.push_back(ticket);
        pending.note_start(&mut self.running);
        self.pending.insert(ticket, pending);
    }

    /// Forgets a launch whose collector will never run. Says whether it began an epoch.
    pub fn cancel(&mut self, launch: LaunchId) -> bool {
        for pending in self.pending.values_mut() {
            pending.merged.pop_if(|(last, _)| *last == launch);
        }
        self.running.remove(&launch);
        let removed = self.remove(ticket_of(launch));
        removed
            .inspect(|it| self.start_next(it.submission.stream, Nanos(0)))
            .is_some()
    }

    /// Gives an epoch if this record completes one.
    pub fn accept(
        &mut self,
        (position, ticket, record): (u64, Option<Ticket>, Record),
        seen: Nanos,
        timeline: &mut Timeline,
    ) -> Option<Collection> {
        let Some(ticket) = ticket else {
            if let Record::Tally(site, tallied) = record {
                add_tallied(&mut self.detail, site, tallied);
            }
            return None;
        };
        let pending = self.pending.get_mut(&ticket)?;
        let submitted = pending.submission.submitted;
        match record {
            Record::Tally(site, tallied) => {
                pending.records = pending.records.saturating_add(1);
                add_tallied(&mut pending.detail, site, tallied)
            }
            Record::Opened { .. } if pending.start.is_some() && !pending.merged.is_empty() => {}
            Record::Opened { gpu_ns } => {
                pending.opened_ns = Some(gpu_ns);
                pending.start = Some(self.clock.anchor(gpu_ns, submitted, seen));
                pending.note_start(&mut self.running);
            }
            Record::Cell { index, bits } => {
                pending.records = pending.records.saturating_add(1);
                pending.add_cell(index, bits, &self.placements, &self.anchors)
            }
            Record::Closed { gpu_ns, began_at } => {
                let (earliest_ns, earliest_at) = pending.collector_began;
                pending.collector_began = (earliest_ns.min(gpu_ns), earliest_at.min(began_at));
                pending.blocks_done += 1;
                if pending.blocks_done == pending.submission.collector_blocks {
                    let latest = pending.merged.last().map_or(submitted, |(_, time)| *time);
                    let end = self.clock.anchor(pending.collector_began.0, latest, seen);
                    // The fit of the clocks may have moved since, but one clock times both ends.
                    if let Some(opened_ns) = pending.opened_ns {
                        let took = pending.collector_began.0.saturating_sub(opened_ns);
                        pending.start = Some(Nanos(end.0.saturating_sub(took)).max(submitted));
                    }
                    return self.close(ticket, position, end, timeline);
                }
            }
        }
        None
    }

    fn close(
        &mut self,
        ticket: Ticket,
        position: u64,
        end: Nanos,
        timeline: &mut Timeline,
    ) -> Option<Collection> {
        let mut closed = self.remove(ticket)?;
        let submitted = closed.submission.submitted;
        let own = Vec::from_iter(closed.launches());
        let (&id, merged) = own.split_last()?;
        let launch_start = closed.start.unwrap_or(submitted);

        let mut others = Vec::from_iter(self.running.iter().map(|(id, start)| (*id, *start)));
        let during_collector =
            (self.closed.iter().rev()).take_while(|(_, _, at)| *at >= closed.collector_began.1);
        others.extend(during_collector.map(|&(launch, start, _)| (launch, start)));
        (self.closed).extend(own.iter().map(|id| (*id, launch_start, position)));
        let kept = if self.running.is_empty() {
            0
        } else {
            MAX_CLOSED
        };
        (self.closed).drain(..self.closed.len().saturating_sub(kept));
        self.start_next(closed.submission.stream, end);
        others.extend(merged.iter().map(|launch| (*launch, launch_start)));
        (self.extras).extend(merged.iter().map(|launch| Event::Merged(*launch, id)));
        // Most are in order already, which this sort makes use of.
        others.sort();

        let earliest = others
            .iter()
            .map(|(_, start)| *start)
            .fold(launch_start, Nanos::min);
        let start = earliest.max(timeline.latest_end);
        let epoch = timeline.next;
        timeline.next.0 += 1;
        timeline.latest_end = end.max(start).max(launch_start);
        closed
            .submission
            .records
            .inspect(|records| records.store(closed.records, Ordering::Relaxed));
        let (gpu, mut detail) = (timeline.gpu, closed.detail);
        if [&detail, &self.detail]
            .into_iter()
            .any(|it| *it != Detail::default())
        {
            finish_detail(
                &mut detail,
                std::mem::take(&mut self.detail),
                &mut closed.reads,
                &mut closed.writes,
            );
            self.extras.push(Event::Detail(gpu, epoch, detail));
        }
        // Another launch would have restarted the slices' clock.
        if let Some(slicer) = closed.slicer.filter(|_| others.is_empty()) {
            let slices = slicer.finish(launch_start, timeline.latest_end);
            self.extras.push(Event::Slices(gpu, epoch, slices));
        }
        closed.reads.compact();
        closed.writes.compact();
        Some(Collection {
            gpu: timeline.gpu,
            epoch,
            start,
            end: timeline.latest_end,
            launch: id,
            launch_start,
            overlapping: others.into_iter().map(|(launch, _)| launch).collect(),
            reads: closed.reads,
            writes: closed.writes,
            stray_pages: closed.strays.len(),
        })
    }

    /// Takes an epoch out of its stream.
    fn remove(&mut self, ticket: Ticket) -> Option<Pending> {
        let removed = self.pending.remove(&ticket)?;
        removed
            .launches()
            .for_each(|id| _ = self.running.remove(&id));
        let stream = removed.submission.stream;
        let queue = self.streams.get_mut(&stream)?;
        if queue.front() == Some(&ticket) {
            queue.pop_front();
        } else if let Some(place) = queue.iter().rposition(|queued| *queued == ticket) {
            queue.remove(place);
        }
        Some(removed)
    }

    /// Lets the epoch that is now first in a stream start at `free_from`.
    fn start_next(&mut self, stream: StreamId, free_from: Nanos) {
        let next = self.streams.get(&stream).and_then(VecDeque::front);
        match next.and_then(|next| self.pending.get_mut(next)) {
            Some(next) if !next.submission.announced => {
                next.start
                    .get_or_insert(free_from.max(next.submission.submitted));
                next.note_start(&mut self.running);
            }
            Some(_) => {}
            None => drop(self.streams.remove(&stream)),
        }
    }
}

impl Pending {
    fn launches(&self) -> impl Iterator<Item = LaunchId> {
        std::iter::once(self.submission.id).chain(self.merged.iter().map(|(id, _)| *id))
    }

    fn note_start(&self, running: &mut BTreeMap<LaunchId, Nanos>) {
        if let Some(start) = self.start {
            running.extend(self.launches().map(|id| (id, start)));
        }
    }

    fn add_cell(
        &mut self,
        index: u32,
        bits: CellBits,
        placements: &[Placement],
        anchors: &Anchors,
    ) {
        let holder = placements.partition_point(|placement| placement.end_cell() <= index);
        let locate =
            |placement: &Placement| Some((*placement, placement.first_page_of(index, anchors)?));
        match placements.get(holder).and_then(locate) {
            Some((placement, first)) => {
                if let Some(slicer) = &mut self.slicer {
                    let [reads, writes] =
                        slicer.slice(placement.copy_of(index), placement.copies());
                    add_pages(reads, first, bits.reads());
                    add_pages(writes, first, bits.writes());
                }
                add_pages(&mut self.reads, first, bits.reads());
                add_pages(&mut self.writes, first, bits.writes());
            }
            None => add_pages(
                &mut self.strays,
                u64::from(index) * 64,
                bits.reads() | bits.writes(),
            ),
        }
    }
}

#[cfg(test)]
mod tests;
