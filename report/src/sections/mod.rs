//! The report as a document.

mod detail;
mod flow;
mod kernels;
pub(crate) mod modelled;
mod movement;
mod opening;
mod packed;
mod processes;
mod ranges;
mod sharing;
mod statistics;
mod summary;
mod unprobed;

use uvmprof_trace::EventKind;

use crate::Report;
use crate::document::{Block, Chapter, Document, Section};
use crate::figure::{bandwidth, clusters, histograms};
use crate::findings::MAX_FINDINGS;

#[derive(PartialEq)]
pub enum Figures {
    With,
    Without,
}

/// How much of a report to write.
pub enum Contents {
    Summary,
    Topics(Vec<Topic>),
    All,
}

/// Sections that can be asked for by a name.
#[derive(Clone, Copy)]
pub struct Topic(&'static str, fn(&Report<'_>) -> Vec<Section>);

impl Topic {
    pub const ALL: &[Self] = &[
        Self("findings", |it| vec![it.findings_section(MAX_FINDINGS)]),
        Self("coverage", |it| it.opening_sections()),
        Self("sharing", |it| it.sharing_sections()),
        Self("flow", |it| it.flow_sections()),
        Self("allocations", |it| it.allocation_sections()),
        Self("ranges", |it| it.range_section().into_iter().collect()),
        Self("counts", |it| it.detail_sections()),
        Self("kernels", |it| it.kernel_sections()),
        Self("times", |it| it.statistics_sections()),
        Self("migrations", |it| it.movement_sections()),
        Self("policies", |it| it.policy_sections()),
        Self("advice", |it| it.advice_section().into_iter().collect()),
    ];

    pub const fn name(self) -> &'static str {
        self.0
    }

    fn sections(self, report: &Report<'_>) -> Vec<Section> {
        let sections = Some(self.1(report)).filter(|it| !it.is_empty());
        let nothing = || {
            Section::default().sentence(format!(
                "This trace has nothing for the section `{}`.",
                self.0
            ))
        };
        sections.unwrap_or_else(|| vec![nothing()])
    }
}

impl Report<'_> {
    pub(crate) fn document(&self, contents: &Contents, figures: Figures) -> Document {
        let sections = match contents {
            Contents::All => return self.whole_document(figures),
            Contents::Summary => self.summary(),
            Contents::Topics(all) => [self.brief_heading()]
                .into_iter()
                .chain(all.iter().flat_map(|it| it.sections(self)))
                .collect(),
        };
        Document {
            title: self.program().into(),
            chapters: vec![Chapter::plain(sections)],
        }
    }

    fn whole_document(&self, figures: Figures) -> Document {
        self.answer_all();
        let mut times = self.statistics_sections();
        if figures == Figures::With {
            let draw = [histograms, bandwidth, clusters].into_iter();
            let drawings = draw.flat_map(|draw| draw(self.view, self.statistics()));
            times.extend(
                drawings.map(|it| Section::default().style("figure").with([Block::Figure(it)])),
            );
        }
        let sharing = [
            self.sharing_sections(),
            self.flow_sections(),
            self.allocation_sections(),
            self.range_section().into_iter().collect(),
            self.detail_sections(),
            self.kernel_sections(),
        ];
        let advice = self
            .advice_section()
            .into_iter()
            .chain(self.policy_sections());
        let mut document = self.document_of([
            Chapter::new(
                "sharing",
                "Sharing",
                sharing.into_iter().flatten().collect(),
            ),
            Chapter::new("times", "Times", times),
            Chapter::new("memory", "Migrations", self.movement_sections()),
            Chapter::new("advice", "Advice", advice.collect()),
        ]);
        document.chapters[1]
            .sections
            .push(self.findings_section(MAX_FINDINGS));
        document
    }

    /// Whatever it is about, a document opens with what it shows and what was not seen.
    pub(crate) fn document_of(&self, chapters: impl IntoIterator<Item = Chapter>) -> Document {
        let opening = [
            Chapter::plain([self.heading()]),
            Chapter::new("findings", "Summary", self.opening_sections()),
        ];
        Document {
            title: self.program().into(),
            chapters: opening.into_iter().chain(chapters).collect(),
        }
    }

    fn opening_sections(&self) -> Vec<Section> {
        self.process_section()
            .into_iter()
            .chain([self.coverage_section()])
            .collect()
    }

    /// An empty matrix would read as "no sharing".
    fn has_accesses(&self) -> bool {
        self.view.trace.has(EventKind::KernelAccesses) && !self.sharing.gpus.is_empty()
    }

    fn kernel_sections(&self) -> Vec<Section> {
        let kernels = (self.has_accesses() && !self.coverage.kernels.is_empty())
            .then(|| self.kernel_section());
        kernels
            .into_iter()
            .chain(self.library_section())
            .chain(self.bound_section())
            .chain(self.launch_site_section())
            .collect()
    }
}
