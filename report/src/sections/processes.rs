//! The processes of a job.

use std::collections::BTreeSet;

use uvmprof_trace::job::Member;

use crate::Report;
use crate::document::{MAX_ROWS, Section};
use crate::words::{counted, ordinal_ranges};

impl Report<'_> {
    /// `None` unless the trace is of a job, or of one rank of a job whose size is known.
    pub(super) fn job_summary(&self) -> Option<String> {
        let trace = self.view.trace;
        let present = match &trace.job {
            Some(job) => {
                let hosts = BTreeSet::from_iter(job.members.iter().map(|it| &it.process.host));
                let (processes, hosts) = (job.members.len() as u64, hosts.len() as u64);
                format!(
                    "{} on {}",
                    counted(processes, "process"),
                    counted(hosts, "host")
                )
            }
            None => format!("only rank {}", trace.process.ranks.and(trace.process.rank)?),
        };
        Some(match trace.missing_ranks() {
            Some(missing) => format!("{present}; {missing}"),
            None => present,
        })
    }

    pub(super) fn process_section(&self) -> Option<Section> {
        let trace = self.view.trace;
        let members = &trace.job.as_ref()?.members;
        let are_alike = members
            .iter()
            .all(|it| it.process.command == trace.process.command);
        let header = ["process", "host", "pid", "GPUs", "trace", "command"];
        let header = &header[..header.len() - usize::from(are_alike)];
        let row = |it: &Member| {
            let gpus = BTreeSet::from_iter(it.gpus.values().map(|gpu| gpu.0));
            let cells = [
                it.label.clone(),
                it.process.host.clone(),
                it.process.pid.to_string(),
                ordinal_ranges(&Vec::from_iter(gpus)),
                it.path.clone(),
                it.process.command.join(" "),
            ];
            cells[..header.len()].to_vec()
        };
        let is_renumbered = (members.iter().flat_map(|it| &it.gpus)).any(|(own, job)| own != job);
        let note =
            "GPUs are numbered across the job, by UUID. Only advice uses a process's own ordinals.";
        let section = Section::new("Processes").id("processes").style("wide");
        let section = section.table(header, header.len(), members.iter().take(MAX_ROWS).map(row));
        Some(
            section
                .remainder(members.len())
                .note_if(is_renumbered, note),
        )
    }
}
