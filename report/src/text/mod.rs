//! The report for a terminal.

pub(crate) mod layout;
mod movement;
mod opening;
pub(crate) mod sharing;

use std::io::{self, Write};

use uvmprof_trace::{EventKind, Probes};

use self::layout::{MAX_ROWS, remainder, span, table};
use crate::Report;

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut sections = vec![self.heading(), self.coverage_section()];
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
        sections.extend(self.script_section());
        sections.extend(self.statistics_sections());
        sections.extend(self.movement_sections());
        sections.extend(self.modelled_sections());
        out.write_all(sections.join("\n").as_bytes())
    }

    fn kernel_section(&self) -> String {
        let rows = self.coverage.kernels.iter().take(MAX_ROWS).map(|kernel| {
            let probes = match &kernel.probes {
                Probes::Absent => "none",
                probes if *probes == Probes::COMPLETE => "all",
                Probes::Present { .. } => "some",
            };
            let epochs = kernel.epochs.as_ref().map_or("lost".into(), |epochs| {
                span(epochs.start().0, epochs.end().0)
            });
            let name = &self.view.kernel_names[&kernel.id];
            let mut names = self.view.kernel_names.values();
            let is_overloaded =
                names.any(|other| other.short == name.short && other.full != name.full);
            vec![
                if is_overloaded {
                    &name.full
                } else {
                    &name.short
                }
                .clone(),
                probes.into(),
                kernel.launches.to_string(),
                epochs,
            ]
        });
        "Kernels\n".to_owned()
            + &table(&["kernel", "probes", "launches", "epochs"], 2, rows)
            + &remainder(self.coverage.kernels.len())
    }
}
