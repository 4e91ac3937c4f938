//! The sections on which GPUs touched the same pages.

use std::cmp::Reverse;

use bytesize::ByteSize;
use uvmprof_analysis::Degree;

use crate::document::{MAX_ROWS, Section};
use crate::sites::{MAX_APART, SiteGroup};
use crate::words::{ordinal_ranges, process_of, short_site};
use crate::{Report, counted};

pub(super) fn matrix_of(title: &str, agents: &[impl ToString], matrix: &[Vec<u64>]) -> Section {
    let names = || agents.iter().map(ToString::to_string);
    let header = Vec::from_iter([String::new()].into_iter().chain(names()));
    let rows = names().zip(matrix).map(|(name, row)| {
        [name]
            .into_iter()
            .chain(row.iter().map(u64::to_string))
            .collect()
    });
    Section::new(title).table(&header, 1, rows)
}

fn degrees_of(title: &str, unit: &str, degrees: &[Degree]) -> Section {
    let sum = |it: &Degree| it.read_only.saturating_add(it.written);
    let total = degrees.iter().map(sum).fold(0, u64::saturating_add);
    let rows = (1..).zip(degrees).map(|(gpus, it)| {
        let share = format!("{:.1}%", 100.0 * sum(it) as f64 / total.max(1) as f64);
        vec![
            counted(gpus, "GPU"),
            it.read_only.to_string(),
            it.written.to_string(),
            sum(it).to_string(),
            share,
        ]
    });
    Section::new(title).table(
        &["touched by", "read-only", "written", unit, "share"],
        1,
        rows,
    )
}

impl Report<'_> {
    pub(super) fn sharing_sections(&self) -> Vec<Section> {
        if !self.has_accesses() {
            return Vec::new();
        }
        let by_pages = [
            self.matrix_section(),
            degrees_of("Pages by sharing degree", "pages", &self.sharing.degrees),
        ];
        let by_accesses = self.weighted().iter().flat_map(|it| {
            let title = "Accesses by the row's GPU to pages that the column's touched (diagonal: all of them)";
            [matrix_of(title, &self.sharing.gpus, &it.matrix), degrees_of("Accesses by sharing degree", "accesses", &it.degrees)]
        });
        by_pages.into_iter().chain(by_accesses).collect()
    }

    pub(super) fn matrix_section(&self) -> Section {
        let title = "Sharing matrix: pages that both GPUs touched (diagonal: all that one touched)";
        let note = "It includes pages that are inferred from arguments; --evidence probed leaves them out.";
        matrix_of(title, &self.sharing.gpus, &self.sharing.matrix)
            .note_if(self.coverage.inferred_launches() > 0, note)
    }

    pub(super) fn allocation_sections(&self) -> Vec<Section> {
        let is_known = self.has_accesses() && !self.sharing.allocations.is_empty();
        let all = is_known.then(|| {
            [
                Some(self.allocation_section()),
                self.packed_section(),
                self.class_section(),
            ]
        });
        all.into_iter().flatten().flatten().collect()
    }

    fn allocation_section(&self) -> Section {
        let mut groups = self.site_groups(MAX_APART);
        groups.sort_by_cached_key(|it| Reverse((it.sum(|it| it.shared), it.sum(|it| it.touched))));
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
        let cells = groups
            .iter()
            .take(MAX_ROWS)
            .map(|it| self.allocation_row(it));
        let legend = "Of the shared pages, `written` were written by some GPU and `multi-writer` by several.";
        let section = Section::new("Allocations, most shared first").style("wide");
        section
            .table(&header, 5 + usize::from(job.is_some()), cells)
            .remainder(groups.len())
            .note(legend)
    }

    fn all_have_ranks(&self) -> bool {
        let mut members = self.view.trace.job.iter().flat_map(|job| &job.members);
        members.all(|it| it.process.rank.is_some())
    }

    fn allocation_row(&self, group: &SiteGroup<'_>) -> Vec<String> {
        let (first, gpus) = (group.first(), self.sharing.gpus.iter().enumerate());
        let users = gpus.filter(|(index, _)| group.sum(|it| it.touched_by_gpu[*index]) > 0);
        let mut cells = vec![
            format!(
                "{}{}",
                first.id,
                if group.members.iter().any(|it| it.1.packed) {
                    "*"
                } else {
                    ""
                }
            ),
            group.name(),
            short_site(group.site),
            first.memory.name().into(),
            ordinal_ranges(&Vec::from_iter(users.map(|(_, gpu)| gpu.0))),
            ByteSize(group.bytes()).to_string(),
        ];
        if let Some(member) = process_of(self.view.trace, first.id) {
            let rank = member.process.rank.filter(|_| self.all_have_ranks());
            cells.insert(1, rank.map_or(member.label.clone(), |it| it.to_string()));
        }
        let pages = [
            group.sum(|it| it.touched),
            group.sum(|it| it.shared),
            group.sum(|it| it.shared_written),
            group.sum(|it| it.multi_writer),
        ];
        cells.extend(pages.map(|it| it.to_string()));
        cells
    }
}
