//! The sections on counts, source lines, false sharing and time slices.

use std::cmp::Reverse;

use uvmprof_analysis::file_name;
use uvmprof_trace::{AllocationId, Counts, LineId};

use crate::answers::DetailEntry;
use crate::document::{MAX_ROWS, Section};
use crate::words::{allocation_names, id_list, known_name};
use crate::{Report, counted};

const LEGEND: &str = "Of the pages that one GPU wrote and another touched, those with a 4-byte word \
    in common are truly shared. Padding or alignment would separate the rest.";

impl Report<'_> {
    pub(super) fn detail_sections(&self) -> Vec<Section> {
        let mut details = Vec::from_iter(self.details());
        details.sort_by_key(|(_, it)| Reverse((it.falsely_shared, it.truly_shared)));
        let mut sections = Vec::new();
        if !details.is_empty() {
            sections.extend([self.counts_section(&details), self.lines_section(&details)]);
        }
        sections.extend(self.slices_section());
        sections
    }

    fn counts_section(&self, details: &[&DetailEntry]) -> Section {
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
        Section::new("Accesses counted, most falsely shared first")
            .table(&header, 2, rows)
            .remainder(details.len())
            .note(LEGEND)
    }

    fn lines_section(&self, details: &[&DetailEntry]) -> Section {
        let by_line = |(ids, detail): &&DetailEntry| {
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
        Section::new("Source lines, busiest first")
            .table(
                &["id", "name", "line", "reads", "writes", "atomics"],
                3,
                rows,
            )
            .remainder(uses.len())
    }

    fn slices_section(&self) -> Option<Section> {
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
        (!all.is_empty()).then(|| Section::new("Time slices").sentence(sentence))
    }

    fn label(&self, ids: &[AllocationId]) -> [String; 2] {
        let trace = self.view.trace;
        let name = match ids {
            [id] => known_name(trace, *id),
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
