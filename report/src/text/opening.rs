//! What every report opens with: what it shows, and what was not seen.

use uvmprof_trace::EventKind;

use super::layout::paragraph;
use crate::Report;
use crate::caveats::{blind_spots, counted, partly_measured, unmeasured, why_off};
use crate::words::selection;

/// Sentences, each with its label.
type Lines = Vec<(&'static str, String)>;

fn labelled(lines: Lines) -> String {
    let paragraphs = lines.iter().map(|(label, line)| paragraph(label, line));
    paragraphs.collect()
}

impl Report<'_> {
    pub(crate) fn heading(&self) -> String {
        labelled(self.heading_lines())
    }

    pub(crate) fn coverage_section(&self) -> String {
        "Coverage\n".to_owned() + &labelled(self.coverage_lines())
    }

    pub(crate) fn program(&self) -> String {
        let process = &self.view.trace.process;
        match process.command.join(" ") {
            command if command.is_empty() => format!("process {}", process.pid),
            command => command,
        }
    }

    pub(crate) fn heading_lines(&self) -> Lines {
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
        let selection = selection(filter);
        let settings = (trace.process.settings.iter())
            .map(|(name, value)| ("Setting   ", format!("{name}={value}")));
        let imported = (trace.imported_from.iter()).map(|tool| ("From      ", tool.clone()));
        let subject = if trace.has(EventKind::KernelAccesses) {
            "Accesses  "
        } else {
            "Events    "
        };
        let showing = format!("{selection}, in pages of {}", filter.page_size);
        let lines = [("Program   ", self.program())].into_iter().chain(imported);
        (lines.chain(settings))
            .chain([(subject, source), ("Showing   ", showing)])
            .collect()
    }

    pub(crate) fn coverage_lines(&self) -> Lines {
        let trace = self.view.trace;
        let blind_spots = blind_spots(self.view, &self.coverage);
        let mut summary = if trace.has(EventKind::KernelAccesses) {
            vec![self.launch_summary(blind_spots.is_empty()), self.scope()]
        } else {
            let launches = (self.view.timed_kernels().len() as u64).max(self.coverage.launches);
            vec![if launches > 0 || trace.has(EventKind::Times) {
                format!(
                    "{}. Which pages GPUs share is not known.",
                    counted(launches, "kernel launch")
                )
            } else {
                "Which kernels ran, and which pages GPUs share, is not known.".into()
            }]
        };
        if !trace.has(EventKind::KernelAccesses) && !trace.faulted_epochs.is_empty() {
            summary.push(format!("The CPU's accesses {}.", self.cpu_scope()));
        }
        let mut all = Vec::new();
        for (label, lines) in [
            ("  ", summary),
            ("  Not seen: ", blind_spots),
            ("  Not measured: ", unmeasured(self.view)),
            ("  Incomplete: ", partly_measured(self.view)),
            ("  Note: ", self.ambiguities()),
        ] {
            all.extend(lines.into_iter().map(|line| (label, line)));
        }
        all
    }

    fn launch_summary(&self, is_complete: bool) -> String {
        let verdict = if is_complete {
            ", all fully probed and collected"
        } else {
            ""
        };
        format!(
            "{} of {}{verdict}.",
            counted(self.coverage.launches, "launch"),
            counted(self.coverage.kernels.len() as u64, "kernel")
        )
    }

    fn scope(&self) -> String {
        let copies = match self.coverage.copies {
            0 => String::new(),
            copies => format!(
                " The `accesses` table also has {} (memsets included).",
                counted(copies, "copy")
            ),
        };
        format!(
            "Sharing is counted for kernels.{copies} The CPU's accesses {}.",
            self.cpu_scope()
        )
    }

    fn cpu_scope(&self) -> String {
        const LISTED: &str = "are in the `accesses` table";
        const DRIVERS: &str = "as far as the driver's faults and migrations show them";
        let (view, trace) = (self.view, self.view.trace);
        let channels = [EventKind::Migrations, EventKind::CpuFaults];
        let has_drivers = channels
            .iter()
            .any(|it| !view.completeness(*it).is_absent());
        match (why_off(view, EventKind::HostAccesses), has_drivers) {
            (None, _) if trace.has(EventKind::WatchedPages) => {
                format!("to managed memory {LISTED}")
            }
            (None, false) => format!("{LISTED}, for code built with --uvmprof-host"),
            (None, true) => {
                format!("{LISTED}, for code built with --uvmprof-host, and else {DRIVERS}")
            }
            (Some(_), true) => format!("{LISTED} {DRIVERS}"),
            (Some(why), false) if !trace.host_epochs.is_empty() => {
                format!("are recorded only in part: {why}")
            }
            (Some(why), false) => format!("are not recorded: {why}"),
        }
    }
}
