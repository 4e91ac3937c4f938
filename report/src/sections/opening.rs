//! What every report opens with: what it shows, and what was not seen.

use uvmprof_trace::EventKind;

use crate::Report;
use crate::caveats::{blind_spots, partly_measured, unmeasured, why_off};
use crate::document::{Block, Section};
use crate::words::{counted, selection};

impl Report<'_> {
    pub(super) fn program(&self) -> String {
        let process = &self.view.trace.process;
        match process.command.join(" ") {
            command if command.is_empty() => format!("process {}", process.pid),
            command => command,
        }
    }

    pub(super) fn heading(&self) -> Section {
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
            .map(|(name, value)| ("Setting", format!("{name}={value}")));
        let imported = (trace.imported_from.iter()).map(|tool| ("From", tool.clone()));
        let subject = if trace.has(EventKind::KernelAccesses) {
            "Accesses"
        } else {
            "Events"
        };
        let showing = format!("{selection}, in pages of {}", filter.page_size);
        let job = self.job_summary().map(|it| ("Job", it));
        let lines = [("Program", self.program())]
            .into_iter()
            .chain(job)
            .chain(imported);
        let last = [(subject, source), ("Showing", showing)];
        Section::default().fields(lines.chain(settings).chain(last))
    }

    pub(super) fn coverage_section(&self) -> Section {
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
        if !trace.has(EventKind::KernelAccesses) && !trace.faulted_epochs().is_empty() {
            summary.push(format!("The CPU's accesses {}.", self.cpu_scope()));
        }
        let summary = summary.iter().map(|it| Block::Sentence(it.into()));
        let caveats = [
            ("Not seen", blind_spots, true),
            ("Not measured", unmeasured(self.view), false),
            ("Incomplete", partly_measured(self.view), true),
            ("Note", self.ambiguities(), false),
        ];
        let caveats = caveats.into_iter().flat_map(|(label, lines, is_warning)| {
            (lines.into_iter()).map(move |it| Block::Labelled(label.into(), it.into(), is_warning))
        });
        Section::new("Coverage")
            .id("coverage")
            .with(summary.chain(caveats))
    }

    pub(super) fn launch_summary(&self, is_complete: bool) -> String {
        let (all, inferred) = (self.coverage.launches, self.coverage.inferred_launches());
        let verdict = match (inferred, is_complete) {
            (0, true) => ", all fully probed and collected".into(),
            (0, false) => String::new(),
            (_, true) => format!(
                ": {} probed, {inferred} inferred from library calls' arguments",
                all - inferred
            ),
            (_, false) => format!(", {inferred} inferred from arguments"),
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
        let kinds = [EventKind::Migrations, EventKind::CpuFaults];
        let has_drivers = kinds.iter().any(|it| !view.completeness(*it).is_absent());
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
