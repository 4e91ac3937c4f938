//! The report as a document.

mod detail;
mod kernels;
pub(crate) mod modelled;
mod movement;
mod opening;
mod packed;
mod processes;
mod ranges;
mod sharing;
mod statistics;

use uvmprof_trace::EventKind;

use crate::Report;
use crate::document::{Block, Chapter, Document, Section};
use crate::figure::{bandwidth, clusters, histograms};

#[derive(PartialEq)]
pub enum Figures {
    With,
    Without,
}

impl Report<'_> {
    pub(crate) fn document(&self, figures: Figures) -> Document {
        let mut times = self.statistics_sections();
        if figures == Figures::With {
            let draw = [histograms, bandwidth, clusters].into_iter();
            let drawings = draw.flat_map(|draw| draw(self.view, &self.answers().statistics));
            times.extend(
                drawings.map(|it| Section::default().style("figure").with([Block::Figure(it)])),
            );
        }
        self.document_of([
            Chapter::new("sharing", "Sharing", self.sharing_sections()),
            Chapter::new("times", "Times", times),
            Chapter::new("memory", "Migrations", self.movement_sections()),
            Chapter::new("advice", "Advice", self.modelled_sections()),
        ])
    }

    /// Whatever it is about, a document opens with what it shows and what was not seen.
    pub(crate) fn document_of(&self, chapters: impl IntoIterator<Item = Chapter>) -> Document {
        let summary = self
            .process_section()
            .into_iter()
            .chain([self.coverage_section()]);
        let opening = [
            Chapter::plain([self.heading()]),
            Chapter::new("findings", "Summary", summary.collect()),
        ];
        Document {
            title: self.program().into(),
            chapters: opening.into_iter().chain(chapters).collect(),
        }
    }

    fn sharing_sections(&self) -> Vec<Section> {
        let mut sections = Vec::new();
        // An empty matrix would read as "no sharing".
        let has_accesses = self.view.trace.has(EventKind::KernelAccesses);
        if has_accesses && !self.sharing.gpus.is_empty() {
            sections.extend([self.matrix_section(), self.degree_section()]);
        }
        if has_accesses && !self.sharing.allocations.is_empty() {
            sections.push(self.allocation_section());
            sections.extend(self.packed_section());
        }
        sections.extend(self.range_section());
        sections.extend(self.detail_sections());
        if has_accesses && !self.coverage.kernels.is_empty() {
            sections.push(self.kernel_section());
        }
        sections.extend(self.launch_site_section());
        sections
    }
}
