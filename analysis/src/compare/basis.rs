//! How a run knows each kind of figure. Only like is compared with like.

use uvmprof_trace::{Agent, EventKind};

use super::{Comparison, Run};
use crate::memory::Source;
use crate::statistics::Clock;

macro_rules! aspects {
    ($($aspect:ident $words:literal,)*) => {
        /// Figures that a run knows in one way.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Aspect {
            $($aspect,)*
        }

        impl Aspect {
            const ALL: &[Self] = &[$(Self::$aspect,)*];

            pub const fn words(self) -> &'static str {
                match self {
                    $(Self::$aspect => $words,)*
                }
            }
        }
    };
}

aspects! {
    Launches "launches",
    KernelTimes "kernel times",
    LaunchTimes "launch overheads",
    Copies "copies",
    CopyTimes "copy times",
    MigrationTimes "migration times",
    Calls "calls",
    CallTimes "call times",
    Ranges "ranges",
    RangeTimes "range times",
    Allocations "allocations",
    Sharing "shared pages",
    Migrations "migrations",
    Remote "remote accesses",
    PingPong "ping-pong pages",
    GpuFaults "GPU faults",
    CpuFaults "CPU faults",
    Hints "hints",
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Basis {
    Unknown,
    Recorded,
    /// nsys sees the runtime's calls where we see the driver's, and names no allocation.
    Imported,
    Measured,
    Estimated,
    VirtualClock,
    /// By a stand-in for the driver.
    Reported,
    Modelled,
    ModelledWithoutCpu,
    /// Measured, but some events are missing.
    Incomplete,
}

impl Basis {
    /// Its name for scripts, and for people.
    pub const fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Unknown => ("unknown", "not known"),
            Self::Recorded => ("measured", "recorded"),
            Self::Imported => ("measured", "measured by nsys"),
            Self::Measured => ("measured", "measured"),
            Self::Estimated => ("estimated", "estimated by the recorder"),
            Self::VirtualClock => ("virtual", "on a virtual clock"),
            Self::Reported => ("measured", "reported on virtual GPUs"),
            Self::Modelled => ("modelled", "modelled"),
            Self::ModelledWithoutCpu => ("modelled", "modelled without the CPU's accesses"),
            Self::Incomplete => ("unknown", "measured only in part"),
        }
    }

    /// A virtual clock times the interpreter, and whatever else its machine was doing.
    pub const fn is_comparable(self) -> bool {
        !matches!(self, Self::Unknown | Self::VirtualClock | Self::Incomplete)
    }
}

impl Run<'_> {
    pub fn basis(&self, aspect: Aspect) -> Basis {
        let (trace, movement) = (self.view.trace, self.movement.as_ref());
        let (is_timed, is_imported) = (self.statistics.is_timed, trace.imported_from.is_some());
        let has_accesses = trace.has(EventKind::KernelAccesses);
        let has_calls = trace.has(EventKind::Calls) || !trace.calls.is_empty();
        let has_ranges = trace.has(EventKind::Ranges) || !trace.ranges.is_empty();
        let has_launches = is_timed || has_accesses || !trace.launches.is_empty();
        let has_faults = |on_cpu: bool| {
            let mut faults = movement.into_iter().flat_map(|it| &it.faults);
            faults.any(|(agent, count)| (*agent == Agent::Cpu) == on_cpu && count.is_some())
        };
        let source = movement.and_then(|it| it.source);
        let is_partial = |kind| self.view.completeness(kind).is_partial();

        let seen = if is_imported {
            Basis::Imported
        } else {
            Basis::Recorded
        };
        let (on_gpu, on_host) = match self.statistics.clock {
            Clock::Driver => (Basis::Measured, Basis::Measured),
            Clock::Recorder => (Basis::Estimated, Basis::Measured),
            Clock::Virtual => (Basis::VirtualClock, Basis::VirtualClock),
        };
        let of_calls = |clock| if is_imported { Basis::Imported } else { clock };
        let has_cpu = trace.has(EventKind::HostAccesses) || !trace.faulted_epochs().is_empty();
        let of_events = |source, kind| match source {
            None => Basis::Unknown,
            Some(Source::Measured) if is_partial(kind) => Basis::Incomplete,
            Some(Source::Measured) if trace.process.virtual_gpus => Basis::Reported,
            Some(Source::Measured) => Basis::Measured,
            Some(Source::Modelled) if has_cpu => Basis::Modelled,
            Some(Source::Modelled) => Basis::ModelledWithoutCpu,
        };
        let moved = of_events(source, EventKind::Migrations);
        let faulted = |kind| of_events(movement.map(|it| it.fault_source), kind);
        let (is_known, basis) = match aspect {
            Aspect::Launches => (has_launches, Basis::Recorded),
            Aspect::KernelTimes => (is_timed || has_accesses, on_gpu),
            Aspect::LaunchTimes => (has_calls && (is_timed || has_accesses), of_calls(on_gpu)),
            Aspect::Copies => (
                is_timed || has_accesses || !trace.transfers.is_empty(),
                Basis::Recorded,
            ),
            Aspect::CopyTimes => (is_timed, on_gpu),
            Aspect::MigrationTimes => (source == Some(Source::Measured), on_host),
            Aspect::Calls => (has_calls, seen),
            Aspect::CallTimes => (has_calls, of_calls(on_host)),
            Aspect::Ranges => (has_ranges, Basis::Recorded),
            Aspect::RangeTimes => (has_ranges, on_host),
            Aspect::Allocations => (!is_imported || !trace.allocations.is_empty(), seen),
            Aspect::Sharing => (has_accesses, Basis::Recorded),
            Aspect::Migrations => (true, moved),
            // The model adds them up only for the whole run.
            Aspect::Remote => (
                source == Some(Source::Modelled) && !self.view.selects_times(),
                moved,
            ),
            Aspect::PingPong => (
                movement.is_some_and(|it| it.ping_pong.len() == it.ping_pong_runs),
                moved,
            ),
            Aspect::GpuFaults => (has_faults(false), faulted(EventKind::GpuFaults)),
            Aspect::CpuFaults => (has_faults(true), faulted(EventKind::CpuFaults)),
            Aspect::Hints => (!is_imported, Basis::Recorded),
        };
        let is_cut_short = match aspect {
            Aspect::Launches | Aspect::KernelTimes | Aspect::LaunchTimes => {
                is_timed && is_partial(EventKind::Times)
            }
            Aspect::Copies | Aspect::CopyTimes => is_timed && is_partial(EventKind::Times),
            Aspect::Calls | Aspect::CallTimes => is_partial(EventKind::Calls),
            Aspect::MigrationTimes => is_partial(EventKind::Migrations),
            _ => false,
        };
        match (is_known, is_cut_short) {
            (false, _) => Basis::Unknown,
            (true, true) => Basis::Incomplete,
            (true, false) => basis,
        }
    }
}

impl Comparison<'_> {
    /// What the baseline or this run has, and yet is not compared; each with their two bases.
    pub fn left_out(&self, run: usize) -> impl Iterator<Item = (Aspect, [Basis; 2])> {
        let bases =
            move |aspect: &Aspect| (*aspect, [0, run].map(|it| self.runs[it].basis(*aspect)));
        (Aspect::ALL.iter().map(bases))
            .filter(|(_, [a, b])| a != b || matches!(a, Basis::VirtualClock | Basis::Incomplete))
    }
}
