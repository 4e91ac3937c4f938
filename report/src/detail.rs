//! Counts, source lines, false sharing and time slices, in every format.

use std::cmp::Reverse;

use serde_json::{Value, json};
use uvmprof_analysis::{AllocationDetail, Kind, View, file_name, variable_name};
use uvmprof_trace::{AllocationId, Counts, LineId};

use crate::Report;
use crate::caveats::counted;
use crate::tables::{Rows, hex, one_of, rows};
use crate::text::layout::{MAX_ROWS, paragraph, remainder, table};
use crate::words::{allocation_names, id_list};

/// Of one allocation, or of several on one page together.
type Entry = (Vec<AllocationId>, AllocationDetail);

pub(crate) fn counts<'v>(view: &'v View<'v>) -> Rows<'v> {
    let processes = view.processes_of_epochs();
    rows!(for row in view.count_rows(), from view.trace, processes[&(row.gpu, row.epoch)] => {
        "epoch": row.epoch.0,
        "agent": row.gpu.to_string(),
        "allocation": one_of(view, &row.credited, row.allocation),
        "address": hex(view.filter.page_size.address_of(row.page)),
        "line": view.trace.lines.get(&row.line),
        "reads": row.counts.reads,
        "writes": row.counts.writes,
        "atomics": row.counts.atomics,
        "virtual": view.trace.process.virtual_gpus,
        "credited": id_list(&row.credited),
    })
}

pub(crate) fn slices<'v>(view: &'v View<'v>) -> Rows<'v> {
    let processes = view.processes_of_epochs();
    rows!(for row in view.slice_rows(), from view.trace, processes[&(row.gpu, row.epoch)] => {
        "epoch": row.epoch.0,
        "start_ns": row.slice.start.0,
        "end_ns": row.slice.end.0,
        "agent": row.gpu.to_string(),
        "allocation": one_of(view, &row.credited, row.allocation),
        "address": hex(view.filter.page_size.address_of(*row.pages.start())),
        "pages": row.pages.end().0 - row.pages.start().0 + 1,
        "kind": if row.kind == Kind::Read { "read" } else { "write" },
        "virtual": view.trace.process.virtual_gpus,
        "credited": id_list(&row.credited),
    })
}

impl Report<'_> {
    /// Null if the trace has no counts.
    pub(crate) fn detail_json(&self) -> Value {
        let with = |key: &str, value: Value, counts: &Counts| json!({ key: value, "reads": counts.reads, "writes": counts.writes, "atomics": counts.atomics });
        let row = |(ids, detail): Entry| {
            let gpus =
                (detail.by_gpu.iter()).map(|(gpu, counts)| with("gpu", json!(gpu.0), counts));
            let line = |id| json!(self.view.trace.lines.get(id));
            let lines = (detail.by_line.iter()).map(|(id, counts)| with("line", line(id), counts));
            let mut lines = Vec::from_iter(lines);
            lines.sort_by_key(|line| line["line"].to_string());
            json!({
                "allocation": ids[0].0,
                "allocations": Value::from_iter(ids.iter().map(|id| id.0)),
                "truly_shared": (ids.len() == 1).then_some(detail.truly_shared),
                "falsely_shared": (ids.len() == 1).then_some(detail.falsely_shared),
                "gpus": Value::from_iter(gpus),
                "lines": lines,
            })
        };
        let rows = || Value::from_iter(self.view.allocation_details().into_iter().map(row));
        json!((!self.view.trace.details.is_empty()).then(rows))
    }

    pub(crate) fn detail_sections(&self) -> Vec<String> {
        let mut details = Vec::from_iter(self.view.allocation_details());
        details.sort_by_key(|(_, it)| Reverse((it.falsely_shared, it.truly_shared)));
        let mut sections = Vec::new();
        if !details.is_empty() {
            sections.extend([self.counts_section(&details), self.lines_section(&details)]);
        }
        sections.extend(self.slices_section());
        sections
    }

    fn counts_section(&self, details: &[Entry]) -> String {
        let rows = details.iter().take(MAX_ROWS).map(|(ids, detail)| {
            let mut total = Counts::default();
            detail.by_gpu.values().for_each(|counts| total += *counts);
            let shared =
                [detail.truly_shared, detail.falsely_shared].map(|pages| match ids.len() {
                    1 => pages.to_string(),
                    _ => "-".into(),
                });
            [&self.label(ids)[..], &cells(total), &shared].concat()
        });
        let header = [
            "id",
            "name",
            "reads",
            "writes",
            "atomics",
            "truly shared",
            "falsely shared",
        ];
        "Accesses counted, most falsely shared first\n".to_owned()
            + &table(&header, 2, rows)
            + &remainder(details.len())
            + &paragraph(
                "  ",
                "Of the pages that one GPU wrote and another touched, those with a 4-byte word in common are truly shared. Padding or alignment would separate the rest.",
            )
    }

    fn lines_section(&self, details: &[Entry]) -> String {
        let by_line = |(ids, detail): &Entry| {
            Vec::from_iter(
                detail
                    .by_line
                    .iter()
                    .map(|(line, counts)| (ids.clone(), self.line(*line), *counts)),
            )
        };
        let mut uses: Vec<_> = details.iter().flat_map(by_line).collect();
        uses.sort_by_key(|(ids, line, counts)| {
            (Reverse(counts.total()), ids.clone(), line.clone())
        });
        let rows = (uses.iter().take(MAX_ROWS)).map(|(ids, line, counts)| {
            [
                &self.label(ids)[..],
                std::slice::from_ref(line),
                &cells(*counts),
            ]
            .concat()
        });
        "Source lines, busiest first\n".to_owned()
            + &table(
                &["id", "name", "line", "reads", "writes", "atomics"],
                3,
                rows,
            )
            + &remainder(uses.len())
    }

    fn slices_section(&self) -> Option<String> {
        let (all, epochs) = (&self.view.trace.slices, &self.view.collections);
        let sliced = epochs
            .iter()
            .filter_map(|epoch| all.get(&(epoch.gpu, epoch.epoch)));
        let sentence = format!(
            "The `slices` table has {} in {} of {}.",
            counted(
                sliced.clone().map(|slices| slices.len() as u64).sum(),
                "slice"
            ),
            sliced.count(),
            counted(epochs.len() as u64, "epoch"),
        );
        (!all.is_empty()).then(|| "Time slices\n".to_owned() + &paragraph("  ", &sentence))
    }

    fn label(&self, ids: &[AllocationId]) -> [String; 2] {
        let trace = self.view.trace;
        let name = match ids {
            [id] => variable_name(&trace.sites[&trace.allocations[id].site]),
            _ => Some(allocation_names(trace, ids)),
        };
        [id_list(ids), name].map(|it| it.unwrap_or_else(|| "-".into()))
    }

    fn line(&self, id: LineId) -> String {
        self.view
            .trace
            .lines
            .get(&id)
            .map_or("-", |line| file_name(line))
            .into()
    }
}

fn cells(counts: Counts) -> [String; 3] {
    [counts.reads, counts.writes, counts.atomics].map(|count| count.to_string())
}
