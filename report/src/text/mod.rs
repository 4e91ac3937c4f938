//! The report for a terminal.

pub(crate) mod layout;
pub(crate) mod sharing;

use std::io::{self, Write};

use uvmprof_trace::Probes;

use self::layout::{MOST_ROWS, paragraph, remainder, span, table};
use crate::Report;
use crate::caveats::{blind_spots, counted};

impl Report<'_> {
    pub fn write_text(&self, out: &mut impl Write) -> io::Result<()> {
        let mut sections = vec![self.heading(), self.coverage_section()];
        if !self.sharing.gpus.is_empty() {
            sections.extend([self.matrix_section(), self.degree_section()]);
        }
        sections.extend((!self.sharing.allocations.is_empty()).then(|| self.allocation_section()));
        sections.extend(self.detail_sections());
        sections.extend((!self.coverage.kernels.is_empty()).then(|| self.kernel_section()));
        out.write_all(sections.join("\n").as_bytes())
    }

    fn heading(&self) -> String {
        let (trace, filter) = (self.view.trace, &self.view.filter);
        let mut models: Vec<_> = trace.gpus.values().map(|gpu| gpu.name.as_str()).collect();
        models.dedup();
        let count = trace.gpus.len() as u64;
        let source = if trace.process.virtual_gpus {
            format!(
                "recorded on {} (simulated on the CPU, not hardware)",
                counted(count, "virtual GPU")
            )
        } else {
            format!(
                "measured on {}: {}",
                counted(count, "GPU"),
                models.join(", ")
            )
        };
        let epochs =
            filter
                .epochs
                .as_ref()
                .map(|epochs| match (epochs.start().0, epochs.end().0) {
                    (first, u64::MAX) => format!("epochs from {first}"),
                    (first, last) => format!("epochs {first}-{last}"),
                });
        let selection = [
            epochs,
            filter
                .kernel
                .as_ref()
                .map(|kernel| format!("kernel {kernel}")),
            filter
                .allocation
                .as_ref()
                .map(|allocation| format!("allocation {allocation}")),
            filter
                .memory
                .map(|memory| format!("{} memory", memory.name())),
        ];
        let selection: Vec<_> = selection.into_iter().flatten().collect();
        let selection = if selection.is_empty() {
            "the whole run".into()
        } else {
            selection.join(", ")
        };
        let settings = (trace.process.settings.iter())
            .map(|(name, value)| paragraph("Setting   ", &format!("{name}={value}")));
        paragraph("Program   ", &trace.process.command.join(" "))
            + &settings.collect::<String>()
            + &paragraph("Accesses  ", &source)
            + &paragraph(
                "Showing   ",
                &format!("{selection}, in pages of {}", filter.page_size),
            )
    }

    fn coverage_section(&self) -> String {
        let (launches, kernels) = (self.coverage.launches, self.coverage.kernels.len() as u64);
        let blind_spots = blind_spots(self.view, &self.coverage);
        let verdict = if blind_spots.is_empty() {
            ", all fully probed and collected"
        } else {
            ""
        };
        let summary = format!(
            "{} of {}{verdict}.",
            counted(launches, "launch"),
            counted(kernels, "kernel")
        );
        let mut text = "Coverage\n".to_owned() + &paragraph("  ", &summary);
        text += &paragraph(
            "  ",
            &match self.coverage.copies {
                0 => "The counts below are of kernels. The CPU's accesses are not recorded.".into(),
                copies => format!(
                    "The counts below are of kernels. The `accesses` table also has {} (memsets included). The CPU's accesses are not recorded.",
                    counted(copies, "copy")
                ),
            },
        );
        text.extend(
            blind_spots
                .iter()
                .map(|line| paragraph("  Not seen: ", line)),
        );
        text.extend(
            self.ambiguities()
                .iter()
                .map(|line| paragraph("  Note: ", line)),
        );
        text
    }

    fn kernel_section(&self) -> String {
        let rows = self.coverage.kernels.iter().take(MOST_ROWS).map(|kernel| {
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
