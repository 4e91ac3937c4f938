//! Gives each repeated launch an epoch, with the pages of the launch that it repeats.
//!
//! One is taken to have run only if it was timed, or it or a later launch of its stream is known to
//! have ended. Any other stays without an epoch, and so counts as lost.

use std::collections::{BTreeMap, HashMap};

use crate::retime::Spans;
use crate::{Collection, Epoch, Evidence, Launch, LaunchId, Nanos, Trace};

/// One stream's launches, as far as they have been read.
#[derive(Default)]
struct Stream<'t> {
    free_at: Nanos,
    /// Repeats whose end is not known yet, each with the index of the epoch that it repeats.
    waiting: Vec<(&'t Launch, usize)>,
}

/// A repeated launch, the index of the epoch that it repeats, and its start and end.
type Run = (LaunchId, usize, Nanos, Nanos);

impl Stream<'_> {
    /// Those that wait, and so many `more` launches after them, share the time until `end` evenly.
    fn share_until(&mut self, end: Nanos, more: usize, repeats: &mut Vec<Run>) {
        let count = self.waiting.len() + more;
        for (index, (launch, original)) in self.waiting.drain(..).enumerate() {
            let start = self.free_at.max(launch.submitted);
            self.free_at = Nanos(start.0 + end.0.saturating_sub(start.0) / (count - index) as u64);
            repeats.push((launch.id, original, start, self.free_at));
        }
    }
}

pub(crate) fn add_launches(trace: &mut Trace, repeats: Vec<crate::Repeat>) -> Result<(), String> {
    for repeat in repeats {
        let original = trace
            .launches
            .get(&repeat.original)
            .filter(|it| it.id < repeat.id);
        let launch = Launch {
            id: repeat.id,
            stream: repeat.stream,
            submitted: repeat.submitted,
            call: repeat.call,
            evidence: Evidence::Repeated,
            repeats: Some(repeat.original),
            ..original
                .cloned()
                .ok_or_else(|| format!("launch {} repeats no other", repeat.id))?
        };
        trace.launches.insert(launch.id, launch);
    }
    Ok(())
}

pub(crate) fn add_epochs(trace: &mut Trace, spans: &Spans, ends: &BTreeMap<LaunchId, Nanos>) {
    if trace
        .launches
        .values()
        .all(|launch| launch.repeats.is_none())
    {
        return;
    }
    let closing = trace.collections.iter().map(|epoch| epoch.launch).zip(0..);
    let closing: HashMap<_, usize> = closing.collect();
    let (mut streams, mut repeats) = (HashMap::<_, Stream<'_>>::new(), Vec::new());
    for launch in trace.launches.values() {
        let stream = streams.entry((launch.gpu, launch.stream)).or_default();
        if let Some(&index) = closing.get(&launch.id) {
            let epoch = &mut trace.collections[index];
            match spans.get(&launch.id) {
                Some(&(start, _)) => stream.share_until(start, 0, &mut repeats),
                None => stream.share_until(epoch.end, 1, &mut repeats),
            }
            epoch.end = epoch.end.max(stream.free_at);
            if !spans.contains_key(&launch.id) {
                epoch.launch_start = epoch.launch_start.max(stream.free_at);
            }
            stream.free_at = epoch.end;
        } else if let Some(original) = launch.repeats {
            let original = closing.get(&original).copied();
            let original = original.filter(|it| trace.collections[*it].gpu == launch.gpu);
            if let Some(&(start, end)) = spans.get(&launch.id) {
                stream.share_until(start, 0, &mut repeats);
                stream.free_at = end.max(stream.free_at).max(start);
                repeats.extend(original.map(|it| (launch.id, it, start, stream.free_at)));
                continue;
            }
            stream.waiting.extend(original.map(|it| (launch, it)));
            if let Some(&end) = ends.get(&launch.id) {
                stream.share_until(end, 0, &mut repeats);
            }
        }
    }
    // Until they are numbered again, each has the number of the epoch that it repeats.
    for (launch, original, start, end) in repeats {
        trace.collections.push(Collection {
            launch,
            start,
            end,
            launch_start: start,
            overlapping: Vec::new(),
            ..trace.collections[original].clone()
        });
    }
    renumber(trace);
}

/// One GPU's epochs are numbered in the order of their ends, and never overlap.
fn renumber(trace: &mut Trace) {
    trace
        .collections
        .sort_by_key(|epoch| (epoch.end, epoch.launch));
    let (details, mut slices) = (
        std::mem::take(&mut trace.details),
        std::mem::take(&mut trace.slices),
    );
    let mut latest = HashMap::new();
    for epoch in &mut trace.collections {
        let (next, end) = latest.entry(epoch.gpu).or_insert((0, Nanos(0)));
        let (old, new) = ((epoch.gpu, epoch.epoch), (epoch.gpu, Epoch(*next)));
        trace
            .details
            .extend(details.get(&old).map(|it| (new, it.clone())));
        trace.slices.extend(slices.remove(&old).map(|it| (new, it)));
        (epoch.epoch, epoch.start) = (new.1, epoch.start.max(*end));
        (*next, *end) = (*next + 1, epoch.end);
    }
}

#[cfg(test)]
mod tests {
    use crate::{Builder, Event, GpuId};

    use super::*;

    #[test]
    fn a_repeat_gets_an_epoch_only_once_it_is_known_to_have_run() {
        let mut builder = Builder::new(1);
        let first = builder.launch(GpuId(0), "k", &[1], &[]).launch;
        let second = builder.launch(GpuId(0), "k", &[2], &[]).launch;
        builder.repeat(first);
        builder.repeat(second);
        builder.launch(GpuId(0), "other", &[3], &[]);
        builder.repeat(second);
        let last_seen = builder.repeat(first);
        builder.repeat(first);
        builder.events.push(Event::Ended(last_seen, Nanos(90_000)));

        let trace = builder.build();
        let epochs = trace.collections.iter();
        let seen = epochs.map(|it| (it.epoch.0, it.launch.0, it.reads.last().unwrap().0));
        let pages = [1, 2, 1, 2, 3, 2, 1];
        assert!(
            seen.eq((0..)
                .zip(pages)
                .map(|(number, page)| (number, number, page)))
        );
        for pair in trace.collections.windows(2) {
            let submitted = trace.launches[&pair[1].launch].submitted;
            assert!(pair[0].end.max(submitted) <= pair[1].start && pair[1].start < pair[1].end);
        }
        assert_eq!(trace.collections[6].end, Nanos(90_000));
    }
}
