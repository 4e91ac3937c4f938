//! What the model takes on trust, in words for the user.

use uvmprof_trace::{EventKind, Probes};

use crate::schedule::Schedule;
use crate::{Machine, Model};

impl Model<'_> {
    /// Those that bear on this trace, the boldest first.
    pub fn assumptions(&self) -> Vec<String> {
        let (trace, settings) = (self.schedule.trace, self.settings);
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
            match (
                self.scenario.parameters.is_empty(),
                trace.driver_settings.is_empty()
            ) {
                (false, _) => "the given",
                (true, true) => "its default",
                (true, false) => "the recorded",
            },
            if settings.counters { "on" } else { "off" },
            settings.counter_threshold,
        );
        let Machine {
            name,
            batch_us,
            block_us,
            pcie_gbps,
            demand_gbps,
            ..
        } = self.machine;
        let machine = format!(
            "Times are those of the machine `{name}`: {batch_us:.0} µs a batch of faults, {block_us:.0} µs a new 2 MiB block, \
             {demand_gbps:.1} GB/s on demand and {pcie_gbps:.1} GB/s otherwise."
        );
        let is_guessed = !Schedule::has_first_touches(trace);
        let has_faulted = !trace.faulted_epochs().is_empty();
        let are_several = trace.gpus.len() > 1;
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
            (self.has_contention(),
             "Kernels take turns on the pages that they share. Nothing orders some of them, so the \
              ranges also cover their trading those pages until the driver pins them."),
            (self.is_racy(),
             "Each epoch's pages are its own launch's, though some are those of another stream. \
              Figures can differ a little from run to run; --serialise-streams prevents that."),
            (!trace.merged.is_empty(),
             "Merged launches run together, when the last of them is submitted."),
            (trace.slices.is_empty(),
             "A kernel goes through its allocations once, side by side and in ascending order."),
            (trace.launches.values().any(|it| it.shapes.is_empty()),
             "A kernel whose grid was not recorded raises one fault at a time."),
            (trace.host_epochs.iter().any(|it| it.order.is_none()) || has_faulted,
             "The CPU goes through its pages in ascending order; --uvmprof-host records the order."),
            (true, &settings),
            (true, &machine),
            (trace.details.is_empty(),
             "A remote page is read once and written once, and not by atomics; --detail counts them."),
            (!trace.details.is_empty(),
             "No cache holds remote data, and lanes share a 32-byte sector as far as the words that \
              were touched do."),
            (!trace.transfers.is_empty(),
             "A copy or memset is an access by its stream's GPU."),
            (are_several && trace.topology.links.is_empty() && self.scenario.topology.is_none(),
             "The GPUs are peers over PCIe."),
            (trace.free_memory.is_empty() || self.scenario.gpu_memory.is_some(),
             "Managed memory gets all of a GPU's memory that the program's allocations and page tables leave."),
        ];
        let holding = all.into_iter().filter(|(holds, _)| *holds);
        holding.map(|(_, text)| text.into()).collect()
    }
}
