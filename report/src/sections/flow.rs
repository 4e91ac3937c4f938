//! The sections on who feeds whom, and on the program's loop.

use std::cmp::Reverse;

use super::sharing::matrix_of;
use crate::caveats::some_of;
use crate::document::{MAX_ROWS, Section};
use crate::sites::MAX_APART;
use crate::words::with_process;
use crate::{Report, counted};

impl Report<'_> {
    pub(super) fn flow_sections(&self) -> Vec<Section> {
        if !self.has_accesses() {
            return Vec::new();
        }
        let title = "Flow: pages that the row's agent wrote and the column's read next";
        let flow = matrix_of(title, &self.flow().agents, &self.flow().matrix);
        let flow = flow.note_if(!self.view.knows_cpu(), "What the CPU touched is not known.");
        [flow].into_iter().chain(self.pattern_section()).collect()
    }

    fn pattern_section(&self) -> Option<Section> {
        let (trace, used) = (self.view.trace, self.steady_use());
        let section = match &used.steady {
            None => Section::new("Patterns")
                .sentence("No loop was found, so these are of all launches."),
            Some(it) => {
                let kernels = Vec::from_iter(
                    it.kernels
                        .iter()
                        .map(|id| &*self.view.kernel_names[id].short),
                );
                Section::new("Patterns in the steady state").sentence(format!(
                    "It has {} of {}, in {}, after {} of set-up.",
                    counted(it.iterations, "step"),
                    some_of(&kernels),
                    counted(it.view.collections.len() as u64, "epoch"),
                    counted(it.set_up_epochs as u64, "epoch"),
                ))
            }
        };
        let columns = if used.details.is_empty() { 5 } else { 7 };
        let mut rows =
            Vec::from_iter(self.site_groups(MAX_APART).into_iter().filter_map(|group| {
                let pattern = group.pattern(&used.classes)?;
                let mut sums = [0; 4];
                for id in group.members.iter().map(|it| it.0.id) {
                    let all = &used.sharing.allocations;
                    let (row, detail) = (
                        &all[all.partition_point(|it| it.id < id)],
                        used.details.get(&[id][..]),
                    );
                    let [truly, falsely] =
                        detail.map_or([0; 2], |it| [it.truly_shared, it.falsely_shared]);
                    sums.iter_mut()
                        .zip([row.touched, row.shared, truly, falsely])
                        .for_each(|(sum, more)| *sum += more);
                }
                let id = group.first().id;
                Some((
                    [
                        id.to_string(),
                        with_process(trace, id, group.name()),
                        pattern.name().into(),
                    ],
                    sums,
                ))
            }));
        rows.sort_by_key(|(_, sums)| Reverse((sums[1], sums[0])));
        let cells = rows.iter().take(MAX_ROWS).map(|(names, sums)| {
            names
                .iter()
                .cloned()
                .chain(sums.map(|it| it.to_string()))
                .take(columns)
                .collect()
        });
        let header = [
            "id",
            "name",
            "pattern",
            "touched",
            "shared",
            "truly shared",
            "falsely shared",
        ];
        (!rows.is_empty()).then(|| {
            section
                .table(&header[..columns], 3, cells)
                .remainder(rows.len())
        })
    }
}
