//! The sections on which kernels ran, and from where.

use uvmprof_analysis::file_name;
use uvmprof_trace::Probes;

use crate::document::{MAX_ROWS, Section};
use crate::words::span;
use crate::{Report, launch_sites};

impl Report<'_> {
    pub(super) fn kernel_section(&self) -> Section {
        let rows = self.coverage.kernels.iter().take(MAX_ROWS).map(|kernel| {
            let probes = match &kernel.probes {
                Probes::Absent if kernel.inferred == kernel.launches => "none; from arguments",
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
        Section::new("Kernels")
            .table(&["kernel", "probes", "launches", "epochs"], 2, rows)
            .remainder(self.coverage.kernels.len())
    }

    pub(super) fn launch_site_section(&self) -> Option<Section> {
        let lines = launch_sites::of(self.view);
        let rows = (lines.iter().take(MAX_ROWS)).map(|(site, kernel, launches)| {
            vec![
                file_name(site).into(),
                kernel.short.clone(),
                launches.to_string(),
            ]
        });
        (!lines.is_empty()).then(|| {
            Section::new("Launches by line of the script")
                .table(&["site", "kernel", "launches"], 2, rows)
                .remainder(lines.len())
        })
    }
}
