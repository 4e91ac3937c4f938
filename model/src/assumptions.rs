//! What the model takes on trust, in words for the user.

use uvmprof_trace::{EventKind, Probes};

use crate::steps::Schedule;
use crate::touches::{ACCESS_BYTES, ACCESSES_PER_PAGE};
use crate::{Model, Settings};

impl Model<'_> {
    /// Those that bear on this trace, the boldest first.
    pub fn assumptions(&self) -> Vec<String> {
        let trace = self.schedule.trace;
        let settings = Settings::of(trace);
        let unprobed = (trace.kernels.values()).any(|kernel| kernel.probes != Probes::COMPLETE);
        let prefetcher = match (settings.prefetch, settings.prefetch_min_faults) {
            (false, _) => "prefetcher off".into(),
            (true, 1) => format!("prefetcher at {}%", settings.prefetch_threshold),
            (true, faults) => format!(
                "prefetcher at {}% after {faults} faults",
                settings.prefetch_threshold
            ),
        };
        let settings = format!(
            "The driver has {} settings: {prefetcher}, access counters {} (threshold {}).",
            if trace.driver_settings.is_empty() {
                "its default"
            } else {
                "the recorded"
            },
            if settings.counters { "on" } else { "off" },
            settings.counter_threshold,
        );
        let remote = if trace.details.is_empty() {
            format!(
                "A page that an epoch uses remotely gets {ACCESSES_PER_PAGE} accesses of \
                 {ACCESS_BYTES} bytes; --detail counts them."
            )
        } else {
            format!(
                "Each 32 counted accesses to a remote page make one access of {ACCESS_BYTES} bytes."
            )
        };
        let is_guessed = !Schedule::has_first_touches(trace);
        let has_faulted = !trace.faulted_epochs().is_empty();
        #[rustfmt::skip]
        let all = [
            (is_guessed && !has_faulted,
             "The CPU filled each page that a GPU read before any wrote it, and touched nothing \
              else. Build with --uvmprof-host to record what it did."),
            (is_guessed && has_faulted,
             "The CPU filled each page that a GPU read before any wrote it."),
            (has_faulted,
             "The CPU touched the pages that the driver reported it to fault on or to get back, \
              and wrote them unless the driver reported a read."),
            (trace.has(EventKind::HostAccesses) && !trace.has(EventKind::WatchedPages)
                && !trace.has(EventKind::Migrations) && !trace.has(EventKind::CpuFaults),
             "Code built without --uvmprof-host, such as MPI's, touched no managed memory."),
            (unprobed || trace.launches.len() > trace.collections.len() + trace.merged.len(),
             "Accesses that were not seen did not happen."),
            (true, "Kernels, copies and hints run one at a time, as submitted, \
                    so nothing thrashes."),
            (!trace.merged.is_empty(),
             "Merged launches run together, when the last of them is submitted."),
            (true, "An epoch touches its pages once, in ascending order, one fault at a time."),
            (true, &settings),
            (true, &remote),
            (!trace.transfers.is_empty(),
             "A copy or memset is an access by its stream's GPU."),
            (trace.gpus.len() > 1,
             "GPUs map each other only after peer access is enabled. \
              A move between them is one copy."),
            (true, "Managed memory gets all of a GPU's memory \
                    that the program's allocations leave."),
        ];
        let holding = all.into_iter().filter(|(holds, _)| *holds);
        holding.map(|(_, text)| text.into()).collect()
    }
}
