//! Threads with their ranges and calls, streams with their work, and flows from one to the other.

use std::collections::{BTreeMap, HashMap};
use std::io;

use uvmprof_analysis::View;
use uvmprof_analysis::timeline::{Bar, Subject, Timeline, Track};
use uvmprof_trace::CallId;

use super::protocol::{DebugAnnotation, TrackEvent};
use super::writer::{Overlap, Slice, Writer};
use crate::words::{counted, process_of_track};

pub fn write(view: &View<'_>, writer: &mut Writer<'_>) -> io::Result<()> {
    let trace = view.trace;
    let mut tracks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let mut flows: HashMap<CallId, Vec<u64>> = HashMap::new();
    for lane in Timeline::of(view, usize::MAX).lanes {
        let (order, name) = match lane.track {
            Track::Ranges(thread) | Track::Calls(thread) => {
                let name = trace.thread_names.get(&thread).map(|it| format!(" ({it})"));
                let is_calls = matches!(lane.track, Track::Calls(_));
                let what = if is_calls {
                    "CUDA calls"
                } else {
                    "NVTX ranges"
                };
                (
                    Some(thread),
                    format!("thread {thread}{}: {what}", name.unwrap_or_default()),
                )
            }
            Track::Stream(gpu, stream) => (None, format!("{gpu}: stream {stream}")),
            _ => continue,
        };
        let process = process_of_track(trace, lane.track);
        let name = match process.and_then(|id| trace.member(id)) {
            Some(member) => format!("{}, {name}", member.label),
            None => name,
        };
        let is_stream = order.is_none();
        let slices = lane.bars.into_iter().map(|bar| {
            // Perfetto drops a flow that ends before it begins, as one between two clocks may.
            let call = bar.call.and_then(|id| trace.call(id));
            let flow = call
                .filter(|call| is_stream && call.start <= bar.start)
                .map(|call| {
                    let flow = writer.new_id();
                    flows.entry(call.id).or_default().push(flow);
                    flow
                });
            Slice {
                start: bar.start,
                end: bar.end,
                item: (bar, flow),
            }
        });
        // Each thread's tracks together, and threads before streams.
        (tracks
            .entry((is_stream, process, order, lane.track, name))
            .or_default())
        .extend(slices);
    }
    for ((is_stream, .., name), slices) in tracks {
        let overlap = if is_stream {
            Overlap::Apart
        } else {
            Overlap::Nests
        };
        writer.slices(&name, slices, overlap, |(bar, flow)| TrackEvent {
            flow_ids: (bar.call.and_then(|call| flows.remove(&call))).unwrap_or_default(),
            terminating_flow_ids: Vec::from_iter(flow),
            ..describe(&bar)
        })?;
    }
    Ok(())
}

fn describe(bar: &Bar<'_>) -> TrackEvent {
    let mut notes = Vec::from_iter(bar.epoch.map(|it| DebugAnnotation::number("epoch", it.0)));
    notes.extend((bar.amount > 0).then(|| DebugAnnotation::number("bytes", bar.amount)));
    let name = match bar.subject {
        Subject::Named(None, name) => name.into(),
        Subject::Named(Some(domain), name) => format!("{domain}:{name}"),
        Subject::Kernel(name) => {
            let full = Some(name.full.clone()).filter(|full| *full != name.short);
            notes.extend(full.map(|full| DebugAnnotation::text("kernel", full)));
            name.short.clone()
        }
        Subject::Graph(kernels) => format!("graph of {}", counted(kernels as u64, "kernel")),
        Subject::Copy(Some((from, to))) => format!("copy {from} → {to}"),
        Subject::Copy(None) | Subject::Various => "copy".into(),
        Subject::Memset => "memset".into(),
    };
    TrackEvent {
        name,
        debug_annotations: notes,
        ..TrackEvent::default()
    }
}
