//! The tables of ranges and calls, and the launches that a range or a setting left out.

use uvmprof_analysis::View;
use uvmprof_trace::RangeKind;

use crate::counted;
use crate::tables::{Rows, rows};

/// Why launches that a reader may expect are absent.
pub(crate) fn launches_left_out(view: &View<'_>) -> Vec<String> {
    let mut lines = Vec::new();
    let skipped = Vec::from_iter(view.skipped_launches());
    if !skipped.is_empty() {
        let kernels = skipped.iter().flat_map(|launch| &launch.kernels);
        let mut names = Vec::from_iter(kernels.map(|id| view.kernel_names[id].short.as_str()));
        names.sort_unstable();
        names.dedup();
        lines.push(format!(
            "{} skipped while recording, as asked: {}. The model lacks them too.",
            counted(skipped.len() as u64, "launch"),
            crate::caveats::some_of(&names),
        ));
    }
    if let beside @ 1.. = view.launches_beside_range() {
        lines.push(format!(
            "{} by other threads while the range was open. A pushed range holds only its own \
             thread's work; one from nvtxRangeStart holds that of all.",
            counted(beside, "launch"),
        ));
    }
    lines
}

pub(crate) fn calls<'v>(view: &'v View<'v>) -> Rows<'v> {
    let trace = view.trace;
    rows!(for call in view.calls(), from trace, trace.process_of_thread(call.thread) => {
        "call": call.id.0,
        "name": trace.name(call.name),
        "thread": call.thread.0,
        "thread_name": trace.thread_names.get(&call.thread),
        "start_ns": call.start.0,
        "end_ns": call.end.0,
        "overhead_ns": trace.imported_from.is_none().then(|| trace.overhead(call.id).0),
        "virtual": trace.process.virtual_gpus,
    })
}

pub(crate) fn ranges<'v>(view: &'v View<'v>) -> Rows<'v> {
    let trace = view.trace;
    rows!(for range in view.ranges(), from trace, trace.process_of_thread(range.thread) => {
        "name": trace.name(range.name),
        "domain": range.domain.map(|domain| trace.name(domain)),
        "kind": match range.kind {
            RangeKind::PushPop => "push-pop",
            RangeKind::StartEnd => "start-end",
            RangeKind::Mark => "mark",
        },
        "thread": range.thread.0,
        "thread_name": trace.thread_names.get(&range.thread),
        "start_ns": range.start.0,
        "end_ns": range.end.map(|end| end.0),
        "virtual": trace.process.virtual_gpus,
    })
}
