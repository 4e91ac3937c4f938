//! The timeline, for the page's script.

use uvmprof_analysis::View;
use uvmprof_analysis::timeline::{Busy, Lane, Subject, Timeline, Track};
use uvmprof_trace::ThreadId;

use super::columns::{Steps, Words, agent_number, column};
use crate::counted;
use crate::json::json_types;
use crate::words::process_of_track;

json_types! {
    pub(super) struct PackedTimeline {
        lanes: Vec<PackedLane>,
        words: Vec<String>,
    }

    struct PackedLane {
        kind: LaneKind,
        /// A thread's id, or an agent's number: a GPU's ordinal, or -1 for the CPU.
        owner: i64,
        name: String,
        /// In a job, the index of a thread's or stream's process.
        process: Option<u32>,
        bars: PackedBars,
    }

    #[serde(rename_all = "lowercase")]
    enum LaneKind {
        Phases,
        Ranges,
        Calls,
        Busy,
        Stream,
        Migrations,
        Faults,
    }

    struct PackedBars {
        start_steps: Vec<i64>,
        lengths: Vec<u64>,
        word: Vec<usize>,
        is_copy: Vec<u8>,
        call_steps: Vec<Option<i64>>,
        epoch_steps: Vec<Option<i64>>,
        count: Vec<u64>,
        amount: Vec<u64>,
    }
}

pub(super) fn pack(view: &View<'_>, timeline: Timeline<'_>) -> PackedTimeline {
    let mut words = Words::default();
    let lanes = timeline.lanes.into_iter();
    PackedTimeline {
        lanes: lanes.map(|it| lane(view, &it, &mut words)).collect(),
        words: words.into_list(),
    }
}

fn lane(view: &View<'_>, lane: &Lane<'_>, words: &mut Words) -> PackedLane {
    let thread = |kind, id: ThreadId| {
        let name = view.trace.thread_names.get(&id).cloned();
        (kind, i64::from(id.0), name.unwrap_or_default())
    };
    let (kind, owner, name) = match lane.track {
        Track::Phases => (LaneKind::Phases, 0, String::new()),
        Track::Ranges(id) => thread(LaneKind::Ranges, id),
        Track::Calls(id) => thread(LaneKind::Calls, id),
        Track::Busy(gpu, Busy::Compute) => (LaneKind::Busy, gpu.0.into(), "compute".into()),
        Track::Busy(gpu, Busy::Both) => (LaneKind::Busy, gpu.0.into(), "both".into()),
        Track::Busy(gpu, Busy::Copy) => (LaneKind::Busy, gpu.0.into(), "copy".into()),
        Track::Stream(gpu, stream) => (LaneKind::Stream, gpu.0.into(), format!("stream {stream}")),
        Track::Migrations(cause) => (LaneKind::Migrations, 0, cause.name().into()),
        Track::Faults(agent) => (LaneKind::Faults, agent_number(agent), agent.to_string()),
    };
    let (mut starts, mut calls, mut epochs) = <(Steps, Steps, Steps)>::default();
    let bars = PackedBars {
        start_steps: column(&lane.bars, |it| starts.to(it.start.0)),
        lengths: column(&lane.bars, |it| it.end.0 - it.start.0),
        word: column(&lane.bars, |it| words.index(&label(it.subject))),
        is_copy: column(&lane.bars, |it| {
            matches!(it.subject, Subject::Copy(_) | Subject::Memset).into()
        }),
        call_steps: column(&lane.bars, |it| it.call.map(|id| calls.to(id.0))),
        epoch_steps: column(&lane.bars, |it| it.epoch.map(|epoch| epochs.to(epoch.0))),
        count: column(&lane.bars, |it| it.count),
        amount: column(&lane.bars, |it| it.amount),
    };
    PackedLane {
        kind,
        owner,
        name,
        process: process_of_track(view.trace, lane.track).map(|it| it.0),
        bars,
    }
}

fn label(subject: Subject<'_>) -> String {
    match subject {
        Subject::Named(None, name) => name.into(),
        Subject::Named(Some(domain), name) => format!("{domain}:{name}"),
        Subject::Kernel(name) => name.short.clone(),
        Subject::Graph(kernels) => format!("graph of {}", counted(kernels as u64, "kernel")),
        Subject::Copy(Some((from, to))) => format!("{from} → {to} copy"),
        Subject::Copy(None) => "copy".into(),
        Subject::Memset => "memset".into(),
        Subject::Various => "various".into(),
    }
}
