//! The sections on which GPUs touched the same pages.

use std::cmp::Reverse;

use bytesize::ByteSize;
use uvmprof_analysis::{AllocationSharing, variable_name};

use crate::document::{MAX_ROWS, Section};
use crate::words::{ordinal_ranges, process_of, short_site};
use crate::{Report, counted};

impl Report<'_> {
    pub(super) fn matrix_section(&self) -> Section {
        let names = || self.sharing.gpus.iter().map(ToString::to_string);
        let header: Vec<_> = std::iter::once(String::new()).chain(names()).collect();
        let rows = names().zip(&self.sharing.matrix).map(|(name, row)| {
            std::iter::once(name)
                .chain(row.iter().map(u64::to_string))
                .collect()
        });
        Section::new(
            "Sharing matrix: pages that both GPUs touched (diagonal: all that one touched)",
        )
        .table(&header, 1, rows)
    }

    pub(super) fn degree_section(&self) -> Section {
        let total: u64 = self
            .sharing
            .degrees
            .iter()
            .map(|degree| degree.read_only + degree.written)
            .sum();
        let rows = (1..).zip(&self.sharing.degrees).map(|(gpus, degree)| {
            let pages = degree.read_only + degree.written;
            let share = format!("{:.1}%", 100.0 * pages as f64 / total.max(1) as f64);
            vec![
                counted(gpus, "GPU"),
                degree.read_only.to_string(),
                degree.written.to_string(),
                pages.to_string(),
                share,
            ]
        });
        let header = ["touched by", "read-only", "written", "pages", "share"];
        Section::new("Pages by sharing degree").table(&header, 1, rows)
    }

    pub(super) fn allocation_section(&self) -> Section {
        let mut rows: Vec<_> = self.sharing.allocations.iter().collect();
        rows.sort_by_key(|row| Reverse((row.shared, row.touched)));
        let mut header = vec![
            "id",
            "name",
            "site",
            "memory",
            "GPUs",
            "size",
            "touched",
            "shared",
            "written",
            "multi-writer",
        ];
        let job = self.view.trace.job.as_ref();
        if job.is_some() {
            header.insert(
                1,
                if self.all_have_ranks() {
                    "rank"
                } else {
                    "process"
                },
            );
        }
        let cells = rows
            .iter()
            .take(MAX_ROWS)
            .map(|row| self.allocation_row(row));
        Section::new("Allocations, most shared first").style("wide")
.table(&header, 5 + usize::from(job.is_some()), cells).remainder(rows.len())
.note("Of the shared pages, `written` were written by some GPU and `multi-writer` by several.")
    }

    fn all_have_ranks(&self) -> bool {
        let mut members = self.view.trace.job.iter().flat_map(|job| &job.members);
        members.all(|it| it.process.rank.is_some())
    }

    fn allocation_row(&self, row: &AllocationSharing) -> Vec<String> {
        let allocation = &self.view.trace.allocations[&row.id];
        let site = &self.view.trace.sites[&allocation.site];
        let users = self
            .sharing
            .gpus
            .iter()
            .zip(&row.touched_by_gpu)
            .filter(|(_, pages)| **pages > 0);
        let mut cells = vec![
            format!("{}{}", row.id, if row.packed { "*" } else { "" }),
            variable_name(site).unwrap_or_else(|| "-".into()),
            short_site(site),
            allocation.memory.name().into(),
            ordinal_ranges(&users.map(|(gpu, _)| gpu.0).collect::<Vec<_>>()),
            ByteSize(allocation.bytes).to_string(),
        ];
        if let Some(member) = process_of(self.view.trace, row.id) {
            let rank = member.process.rank.filter(|_| self.all_have_ranks());
            cells.insert(1, rank.map_or(member.label.clone(), |it| it.to_string()));
        }
        cells.extend(
            [
                row.touched,
                row.shared,
                row.shared_written,
                row.multi_writer,
            ]
            .map(|pages| pages.to_string()),
        );
        cells
    }
}
