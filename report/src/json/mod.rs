//! The report for scripts. Keys may be added; none may change or go. What was not recorded, or
//! needs the model where that did not run, is `null`.

mod findings;
mod memory;
mod modelled;
mod sharing;
mod times;
mod unprobed;

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use uvmprof_analysis::KernelUse;
use uvmprof_trace::{AllocationId, EventKind, Probes, Trace};

use self::findings::{Finding, SteadyState};
use self::memory::Memory;
use self::modelled::Advice;
use self::sharing::{Allocation, Detail, PackedPage, Part, SharingCounts, Site};
pub(crate) use self::times::Statistic;
use self::times::Utilisation;
use self::unprobed::{Bound, LibraryCall};
use crate::caveats::{blind_spots, partly_measured, unprobed, why_off};
use crate::words::EVENT_KINDS;
use crate::{Report, launch_sites};

pub(crate) const VERSION: u32 = 1;

/// Declares what JSON holds. `web/types.d.ts` is generated from these types.
macro_rules! json_types {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize)]
        #[cfg_attr(test, derive(ts_rs::TS))]
        $item
    )*};
}
pub(crate) use json_types;

/// Indented, with a newline at its end.
pub(crate) fn write(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    writeln!(
        out,
        "{}",
        for_terminal(&serde_json::to_string_pretty(value)?)
    )
}

/// JSON must escape only the controls below the space, but a terminal obeys the others too.
pub(crate) fn for_terminal(json: &str) -> String {
    json.chars()
        .fold(String::with_capacity(json.len()), |mut text, letter| {
            match letter {
                '\x7f'..='\u{9f}' => text += &format!("\\u{:04x}", letter as u32),
                _ => text.push(letter),
            }
            text
        })
}

/// An object whose keys keep their order.
#[cfg_attr(
    test,
    derive(ts_rs::TS),
    ts(type = "Record<string, V>", bound = "V: ts_rs::TS")
)]
pub(crate) struct Entries<V>(pub Vec<(String, V)>);

impl<V: Serialize> Serialize for Entries<V> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

json_types! {
    pub(crate) struct JsonReport {
        version: u32,
        command: Vec<String>,
        r#virtual: bool,
        imported_from: Option<String>,
        settings: Entries<String>,
        gpus: Vec<Gpu>,
        /// Only in a job.
        #[serde(skip_serializing_if = "Option::is_none")]
        #[cfg_attr(test, ts(optional))]
        processes: Option<Vec<Process>>,
        page_bytes: u64,
        coverage: Coverage,
        verdict: String,
        healthy: Option<bool>,
        findings: Vec<Finding>,
        sharing: SharingCounts,
        steady_state: Option<SteadyState>,
        allocations: Vec<Allocation>,
        sites: Vec<Site>,
        packed: Vec<PackedPage>,
        launch_sites: Vec<LaunchSite>,
        statistics: Vec<Statistic>,
        ranges: Vec<Part>,
        utilisation: Option<Vec<Utilisation>>,
        memory: Memory,
        detail: Option<Vec<Detail>>,
        kernels: Vec<Kernel>,
        library_calls: Vec<LibraryCall>,
        bounds: Vec<Bound>,
        advice: Option<Vec<Advice>>,
        advice_withheld: Option<String>,
    }

    struct Gpu {
        ordinal: u32,
        uuid: String,
        name: String,
    }

    pub(crate) struct Process {
        name: String,
        trace: String,
        rank: Option<u32>,
        host: String,
        pid: u32,
        command: Vec<String>,
        /// The job's numbers for the GPUs that it used.
        gpus: Vec<u32>,
        /// Its own numbers for them, in the same order.
        ordinals: Vec<u32>,
    }

    struct Coverage {
        not_seen: Vec<String>,
        partly_measured: Vec<String>,
        truncated: bool,
        launches: u64,
        inferred_launches: u64,
        skipped_launches: usize,
        epochs: u64,
        copies: u64,
        lost_epochs: u64,
        overlapped_epochs: u64,
        merged_epochs: u64,
        merged_launches: u64,
        stray_pages: u64,
        unknown_pages: u64,
        packed_pages: u64,
        channels: Entries<Recording>,
    }

    struct Recording {
        recorded: bool,
        partial: bool,
        why_not: Option<String>,
    }

    struct LaunchSite {
        site: String,
        kernel: String,
        launches: usize,
    }

    struct Kernel {
        kernel: String,
        launches: u64,
        instrumented: bool,
        unprobed: Vec<String>,
    }
}

impl Report<'_> {
    pub fn write_json(&self, out: &mut impl Write) -> io::Result<()> {
        write(&self.json(), out)
    }

    pub(crate) fn json(&self) -> JsonReport {
        self.answer_all();
        let (view, trace) = (self.view, self.view.trace);
        let gpus = trace.gpus.values().map(|gpu| Gpu {
            ordinal: gpu.id.0,
            uuid: format!("GPU-{}", uuid::Uuid::from_bytes(gpu.uuid)),
            name: gpu.name.clone(),
        });
        let launch_sites = launch_sites::of(view).into_iter();
        let launch_sites = launch_sites.map(|(site, kernel, launches)| LaunchSite {
            site: site.into(),
            kernel: kernel.full.clone(),
            launches,
        });
        let kernel = |kernel: &KernelUse| Kernel {
            kernel: view.kernel_names[&kernel.id].full.clone(),
            launches: kernel.launches,
            instrumented: kernel.probes != Probes::Absent,
            unprobed: unprobed(&kernel.probes),
        };
        let modelled = self.modelled().as_ref();
        JsonReport {
            version: VERSION,
            command: trace.process.command.clone(),
            r#virtual: trace.process.virtual_gpus,
            imported_from: trace.imported_from.clone(),
            settings: Entries(trace.process.settings.clone()),
            gpus: gpus.collect(),
            processes: Process::all(trace),
            page_bytes: view.filter.page_size.bytes(),
            coverage: self.coverage_json(),
            verdict: self.verdict(),
            healthy: self.is_healthy(),
            findings: self.findings_json(),
            sharing: self.sharing_json(),
            steady_state: self.steady_state_json(),
            sites: self.sites_json(),
            allocations: self.allocations_json(),
            packed: self.packed_json(),
            launch_sites: launch_sites.collect(),
            statistics: Statistic::all(view, self.statistics()),
            ranges: self.ranges().iter().map(Part::of).collect(),
            utilisation: Utilisation::all(view),
            memory: self.memory_json(),
            detail: self.detail_json(),
            kernels: self.coverage.kernels.iter().map(kernel).collect(),
            library_calls: LibraryCall::all(self),
            bounds: Bound::all(self),
            advice: modelled.map(|_| {
                self.advice()
                    .iter()
                    .map(|it| Advice::of(trace, it))
                    .collect()
            }),
            advice_withheld: modelled.and_then(|_| crate::modelled::why_withheld(view)),
        }
    }

    fn coverage_json(&self) -> Coverage {
        let (view, coverage) = (self.view, &self.coverage);
        let recording = |kind: EventKind| {
            let why = why_off(view, kind);
            Recording {
                recorded: why.is_none(),
                partial: view.completeness(kind).is_partial(),
                why_not: why.map(Into::into),
            }
        };
        Coverage {
            not_seen: blind_spots(view, coverage),
            partly_measured: partly_measured(view),
            truncated: view.trace.damage.is_some(),
            launches: coverage.launches,
            inferred_launches: coverage.inferred_launches(),
            skipped_launches: view.skipped_launches().count(),
            epochs: coverage.epochs,
            copies: coverage.copies,
            lost_epochs: coverage.lost_epochs,
            overlapped_epochs: coverage.overlapped_epochs,
            merged_epochs: coverage.merged_epochs,
            merged_launches: coverage.merged_launches,
            stray_pages: coverage.stray_pages,
            unknown_pages: self.sharing.unknown_pages,
            packed_pages: self.sharing.packed_pages,
            channels: Entries(
                EVENT_KINDS
                    .map(|(kind, key, _)| (key.into(), recording(kind)))
                    .into(),
            ),
        }
    }
}

impl Process {
    pub fn all(trace: &Trace) -> Option<Vec<Self>> {
        let members = trace.job.as_ref()?.members.iter();
        Some(Vec::from_iter(members.map(|it| Self {
            name: it.label.clone(),
            trace: it.path.clone(),
            rank: it.process.rank,
            host: it.process.host.clone(),
            pid: it.process.pid,
            command: it.process.command.clone(),
            gpus: it.gpus.values().map(|gpu| gpu.0).collect(),
            ordinals: it.gpus.keys().map(|gpu| gpu.0).collect(),
        })))
    }
}

impl JsonReport {
    /// Cuts the lists that grow with a run to their weightiest entries. Returns how long those that
    /// were cut had been, by JSON pointer.
    pub fn shorten(&mut self, max: usize) -> Entries<usize> {
        fn cut<T, K: Ord>(list: &mut Vec<T>, max: usize, weight: fn(&T) -> K) -> Option<usize> {
            let length = Some(list.len()).filter(|it| *it > max)?;
            list.sort_by_key(|it| std::cmp::Reverse(weight(it)));
            list.truncate(max);
            Some(length)
        }
        let details = self.detail.as_mut();
        let lengths = [
            (
                "/allocations",
                cut(&mut self.allocations, max, |it| (it.shared, it.touched)),
            ),
            (
                "/memory/classes",
                cut(&mut self.memory.classes, max, |it| it.sharing == "shared"),
            ),
            ("/ranges", cut(&mut self.ranges, max, |it| it.launches)),
            (
                "/detail",
                details.and_then(|all| cut(all, max, |it| (it.falsely_shared, it.truly_shared))),
            ),
            (
                "/steady_state/allocations",
                self.steady_state
                    .as_mut()
                    .and_then(|it| cut(&mut it.allocations, max, |it| it.shared)),
            ),
            ("/packed", cut(&mut self.packed, max, |_| ())),
        ];
        let cut_ones = lengths
            .into_iter()
            .filter_map(|(path, length)| Some((path.into(), length?)));
        Entries(cut_ones.collect())
    }
}

fn ids(allocations: &[AllocationId]) -> Vec<u64> {
    allocations.iter().map(|id| id.0).collect()
}
