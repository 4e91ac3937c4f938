//! The first screen: what is wrong, and how to see more.

use std::cmp::Reverse;

use bytesize::ByteSize;
use uvmprof_analysis::file_name;
use uvmprof_trace::{EventKind, Nanos};

use super::Topic;
use crate::document::{Block, Section, Step, WIDTH};
use crate::findings::MAX_FINDINGS;
use crate::sites::SiteGroup;
use crate::words::{clipped, duration, selection, with_process};
use crate::{Report, blind_spots, counted};

const MAX_LINES: usize = 60;
const MIN_FINDINGS: usize = 3;
const MAX_ALLOCATIONS: usize = 5;

impl Report<'_> {
    /// It fits one screen, whatever the trace: what does not fit is left to `--section`.
    pub(super) fn summary(&self) -> Vec<Section> {
        rayon::join(|| self.advice(), || self.diagnosis());
        let tables = match self.has_accesses() {
            true => Vec::from_iter(
                [self.matrix_section()]
                    .into_iter()
                    .chain(self.costliest_allocations()),
            ),
            false => Vec::from_iter(
                self.movement_sections()
                    .into_iter()
                    .take(2)
                    .chain(self.statistics_sections().into_iter().take(1)),
            ),
        };
        let (head, more) = (self.brief_heading(), self.more_section());
        let height = |it: &Section| it.height().unwrap_or(MAX_LINES);
        let mut left = (MAX_LINES + 1).saturating_sub(height(&head) + height(&more));
        let wanted: usize = tables.iter().filter_map(Section::height).sum();
        let room = |count| left.saturating_sub(if count > MIN_FINDINGS { wanted } else { 0 });
        let mut counts = (1..=MAX_FINDINGS).rev();
        let count = counts.find(|count| height(&self.findings_section(*count)) <= room(*count));

        let mut sections = vec![head];
        for section in [self.findings_section(count.unwrap_or(0))]
            .into_iter()
            .chain(tables)
        {
            if let Some(rest) = left.checked_sub(height(&section)) {
                sections.push(section);
                left = rest;
            }
        }
        sections.push(more);
        sections
    }

    pub(super) fn brief_heading(&self) -> Section {
        let (view, trace) = (self.view, self.view.trace);
        let gaps = blind_spots(view, &self.coverage);
        let launches = match trace.has(EventKind::KernelAccesses) {
            true => self.launch_summary(gaps.is_empty()) + " ",
            false => String::new(),
        };
        let coverage = match gaps.first() {
            None => launches,
            Some(first) => {
                let more = Some(gaps.len() - 1)
                    .filter(|it| *it > 0)
                    .map(|it| format!(" (and {it} more)"));
                let more = more.unwrap_or_default();
                clipped(
                    &format!("{launches}Not seen: {first}"),
                    WIDTH - 10 - more.len(),
                ) + &more
            }
        };
        let gpus = counted(
            trace.gpus.len() as u64,
            if trace.process.virtual_gpus {
                "virtual GPU"
            } else {
                "GPU"
            },
        );
        let on = if trace.process.virtual_gpus {
            " (not hardware)"
        } else {
            ""
        };
        let showing = format!(
            "{gpus}{on}; {}, in pages of {}",
            selection(&view.filter),
            view.filter.page_size
        );
        let fields = [
            ("Program", Some(self.program())),
            ("Job", self.job_summary()),
            ("Showing", Some(showing)),
            ("Coverage", Some(coverage)),
        ];
        Section::default().fields(
            fields
                .into_iter()
                .filter_map(|(name, text)| Some((name, clipped(text?.trim_end(), WIDTH - 10)))),
        )
    }

    pub(super) fn findings_section(&self, count: usize) -> Section {
        let steps = Vec::from_iter(self.findings().into_iter().take(count).map(|it| Step {
            action: it.title.into(),
            paragraphs: vec![
                format!("{} {}", it.explanation, it.cost).into(),
                format!("Fix: {}", it.fix).into(),
            ],
            code: Vec::new(),
        }));
        let section = Section::new("Findings").id("found");
        let section = self
            .findings_source()
            .into_iter()
            .fold(section, Section::source);
        section
            .sentence(self.verdict())
            .with((!steps.is_empty()).then_some(Block::Steps(steps)))
    }

    fn costliest_allocations(&self) -> Option<Section> {
        let (trace, diagnosis, used) = (self.view.trace, self.diagnosis(), self.steady_use());
        let cost = |group: &SiteGroup<'_>| {
            Some(self.view.packed_pages().cost_of(
                group.members.iter().map(|it| it.0),
                &diagnosis.as_ref()?.costs,
            ))
        };
        let mut groups = Vec::from_iter(self.site_groups(1).into_iter().map(|it| (cost(&it), it)));
        groups.retain(|(cost, it)| {
            it.sum(|it| it.touched) > 0 || cost.is_some_and(|it| it.stall_ns > 0)
        });
        groups.sort_by_key(|(cost, it)| {
            Reverse((
                cost.map(|it| it.stall_ns),
                it.sum(|it| it.shared),
                it.sum(|it| it.touched),
            ))
        });
        let rows = groups.iter().take(MAX_ALLOCATIONS).map(|(cost, it)| {
            let pattern = it.pattern(&used.classes);
            let frame = it
                .site
                .own_frames()
                .first()
                .map_or("-".into(), ToString::to_string);
            let cells = [
                clipped(&with_process(trace, it.first().id, it.name()), 20),
                clipped(file_name(&frame), 20),
                pattern.map_or("-", |it| it.name()).into(),
                ByteSize(it.bytes()).to_string(),
            ];
            let costs = cost.map(|it| {
                vec![
                    ByteSize(it.migrated_bytes).to_string(),
                    duration(Nanos(it.stall_ns)),
                ]
            });
            cells
                .into_iter()
                .chain(costs.unwrap_or_else(|| vec![it.sum(|it| it.shared).to_string()]))
                .collect()
        });
        let last: &[_] = if diagnosis.is_some() {
            &["migrated", "stall"]
        } else {
            &["shared pages"]
        };
        let section = self
            .findings_source()
            .into_iter()
            .fold(Section::new("Allocations that matter"), Section::source);
        let section = section.table(
            &[&["name", "site", "pattern", "size"], last].concat(),
            3,
            rows,
        );
        (!groups.is_empty())
            .then(|| section.omitted(groups.len(), MAX_ALLOCATIONS, "see --section allocations"))
    }

    fn more_section(&self) -> Section {
        let gaps = !blind_spots(self.view, &self.coverage).is_empty();
        let options = [
            gaps.then_some("--section coverage"),
            (!self.advice().is_empty()).then_some("--section advice"),
            Some("--all"),
            Some("-o report.html"),
        ];
        let topics = Vec::from_iter(Topic::ALL.iter().map(|it| it.name())).join(", ");
        let section = |title, start: &str| {
            let commands = options
                .iter()
                .flatten()
                .map(|it| format!("{start}{it}").into());
            Section::new(title)
                .with([Block::Commands(commands.collect())])
                .note(format!("Sections: {topics}."))
        };
        let whole = section("More", &format!("{} ", self.command));
        if whole.height().is_some() {
            whole
        } else {
            section("For more, add to the command", "")
        }
    }
}
