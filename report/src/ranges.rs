//! Ranges, phases and calls: their section of the report, and their tables.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use uvmprof_analysis::{Part, Sharing, View, variable_name};
use uvmprof_trace::{AllocationId, RangeKind};

use crate::tables::{Rows, rows};
use crate::text::layout::{MAX_ROWS, paragraph, remainder, table};
use crate::{Report, counted};

const MOST_ALLOCATIONS_PER_CLASS: usize = 6;

impl Report<'_> {
    pub(crate) fn range_section(&self) -> Option<String> {
        let mut parts = self.view.ranges_and_phases();
        parts.retain(|part| part.launches > 0);
        // A lone phase is the whole report again.
        if parts.len() < 2 && parts.iter().all(|part| part.phase.is_some()) {
            return None;
        }
        let (count, has_sharing) = (parts.len(), parts.iter().any(|it| it.sharing.is_some()));
        parts.retain(|part| part.sharing.is_some() || !has_sharing);
        parts.truncate(MAX_ROWS);

        let phases = parts.iter().filter(|part| part.phase.is_some()).count();
        let title = match phases {
            0 => "NVTX ranges",
            _ if phases == parts.len() => "Phases, found from the order of the kernels",
            _ => "NVTX ranges, and phases found from the order of the kernels",
        };
        let mut header = vec!["name"];
        header.extend((phases > 0).then_some("kernels"));
        let text_columns = header.len();
        header.extend(["instances", "launches"]);
        if has_sharing {
            header.extend(["touched", "shared", "written", "multi-writer"]);
        }
        let rows = parts.iter().map(|part| {
            let kernels = part.phase.iter().flat_map(|phase| &phase.kernels);
            let kernels = Vec::from_iter(kernels.map(|name| name.short.as_str())).join(", ");
            let pages = part.sharing.iter().flat_map(|(sharing, _)| totals(sharing));
            let numbers = [part.instances, part.launches].into_iter().chain(pages);
            let mut cells = vec![part.name.clone()];
            cells.extend((phases > 0).then_some(kernels));
            cells.extend(numbers.map(|number| number.to_string()));
            cells
        });
        Some(
            format!("{title}; --range NAME selects one\n")
                + &table(&header, text_columns, rows)
                + &remainder(count)
                + &String::from_iter(parts.iter().filter_map(|part| self.classes_in(part))),
        )
    }

    /// `In solve: a, b are private, mixed; norm is shared, mixed.`
    fn classes_in(&self, part: &Part<'_>) -> Option<String> {
        let mut by_class = BTreeMap::<_, Vec<_>>::new();
        for (id, class) in &part.sharing.as_ref()?.1 {
            let name = self
                .name_of(*id)
                .map_or(id.to_string(), |it| format!("{it} ({id})"));
            by_class.entry(class.names()).or_default().push(name);
        }
        let phrase = |([users, usage], mut names): ([&str; 2], Vec<String>)| {
            if let more @ 1.. = names.len().saturating_sub(MOST_ALLOCATIONS_PER_CLASS) {
                names.splice(MOST_ALLOCATIONS_PER_CLASS.., [format!("{more} more")]);
            }
            format!("{users}, {usage}: {}.", names.join(", "))
        };
        let phrases = Vec::from_iter(by_class.into_iter().map(phrase));
        let lines = phrases.iter().map(|phrase| paragraph("    ", phrase));
        let title = paragraph("  ", &format!("Classes in {}", part.name));
        (!phrases.is_empty()).then(|| title + &String::from_iter(lines))
    }

    fn name_of(&self, id: AllocationId) -> Option<String> {
        let trace = self.view.trace;
        variable_name(&trace.sites[&trace.allocations[&id].site])
    }

    pub(crate) fn ranges_json(&self) -> Value {
        Value::from_iter(self.view.ranges_and_phases().iter().map(|part| {
            let sharing = part.sharing.as_ref();
            let allocations = sharing.map(|(sharing, classes)| {
                let touched = sharing.allocations.iter();
                Value::from_iter(touched.filter_map(|row| {
                    let [users, usage] = classes.get(&row.id)?.names();
                    Some(json!({
                        "allocation": row.id.0,
                        "touched": row.touched,
                        "shared": row.shared,
                        "shared_written": row.shared_written,
                        "multi_writer": row.multi_writer,
                        "sharing": users,
                        "access": usage,
                    }))
                }))
            });
            let kernels =
                (part.phase).map(|it| Vec::from_iter(it.kernels.iter().map(|it| &it.full)));
            json!({
                "name": part.name,
                "kind": if part.phase.is_some() { "phase" } else { "range" },
                "kernels": kernels,
                "instances": part.instances,
                "launches": part.launches,
                "matrix": sharing.map(|(sharing, _)| &sharing.matrix),
                "allocations": allocations,
            })
        }))
    }
}

/// Pages that were touched, shared, shared and written, and written by several.
fn totals(sharing: &Sharing) -> [u64; 4] {
    let degrees = || sharing.degrees.iter();
    [
        degrees().map(|it| it.read_only + it.written).sum(),
        degrees().skip(1).map(|it| it.read_only + it.written).sum(),
        degrees().skip(1).map(|it| it.written).sum(),
        sharing.multi_writer,
    ]
}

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
