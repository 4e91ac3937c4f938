//! What `run` says once the program has ended.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use uvmprof_report::counted;
use uvmprof_trace::{Event, EventKind, ReadError, Timing, Work, read_events};

use super::trace_files::shown;

pub fn summarise(traces: &[PathBuf], kept: &[&Path], status: ExitStatus) {
    // In one write, as other ranks share stderr. If it is closed, the status must not change.
    let say = |line: String| drop(io::stderr().write_all((line + "\n").as_bytes()));
    if traces.is_empty() {
        let how = match status.success() {
            true => "never made",
            false => "failed before it made",
        };
        say(format!(
            "warning: nothing was recorded: the program {how} a CUDA context"
        ));
    }
    for path in kept {
        say(format!(
            "warning: {} is still that of an earlier run",
            shown(path)
        ));
    }
    for path in traces {
        let name = shown(path);
        say(match Counts::of(path) {
            Ok(counts) => counts.describe(&name.to_string()),
            Err(error) => format!("warning: cannot read {name}: {error}"),
        });
    }
}

/// Counted as the events go by, since a trace may be far larger than the memory that a job has.
#[derive(Default)]
struct Counts {
    virtual_gpus: bool,
    ended: bool,
    recordings: BTreeMap<EventKind, Result<(), String>>,
    gpus: u64,
    launches: u64,
    skipped: u64,
    allocations: u64,
    kernel_times: u64,
    migrations: u64,
}

impl Counts {
    fn of(path: &Path) -> Result<Self, ReadError> {
        let mut counts = Self::default();
        counts.recordings.insert(EventKind::KernelAccesses, Ok(()));
        read_events(BufReader::new(File::open(path)?), |event| match event {
            Event::Process(process) => counts.virtual_gpus = process.virtual_gpus,
            Event::End(_) => counts.ended = true,
            Event::Recording(kind, state) => drop(counts.recordings.insert(kind, state)),
            Event::Gpu(_) => counts.gpus += 1,
            Event::Launch(_) | Event::Repeat(_) => counts.launches += 1,
            Event::Skipped(_) => counts.skipped += 1,
            Event::Allocate(it) if it.memory != uvmprof_trace::Memory::Pageable => {
                counts.allocations += 1
            }
            Event::Timing(Timing {
                work: Work::Kernel { .. },
                ..
            }) => counts.kernel_times += 1,
            Event::Migration(_) => counts.migrations += 1,
            _ => {}
        })?;
        Ok(counts)
    }

    fn has(&self, kind: EventKind) -> bool {
        self.recordings.get(&kind).is_some_and(Result::is_ok)
    }

    fn describe(&self, name: &str) -> String {
        let probed = self.has(EventKind::KernelAccesses);
        let name = match self.ended {
            true => name.into(),
            false => format!("{name}, which is incomplete"),
        };
        if probed && self.launches == 0 {
            let why = match self.skipped {
                0 => "no launch was seen".into(),
                all => format!("none of {} was chosen", counted(all, "launch")),
            };
            return format!("warning: no kernel's access was recorded in {name}: {why}");
        }
        let noun = if self.virtual_gpus {
            "virtual GPU"
        } else {
            "GPU"
        };
        let (contents, gpus) = (self.contents(probed), counted(self.gpus, noun));
        let mut recorded = format!("uvmprof: recorded {contents} on {gpus} in {name}");
        if self.skipped > 0 {
            recorded += &format!(", and skipped {}", self.skipped);
        }
        match self.recordings.get(&EventKind::Migrations) {
            // With probes on virtual GPUs, nobody expects any.
            Some(Err(why)) if !self.virtual_gpus || !probed => {
                format!("{recorded}\nwarning: migrations were not measured: {why}")
            }
            _ => recorded,
        }
    }

    /// Counts only what was recorded, so that a kind that was off never reads as zero.
    fn contents(&self, probed: bool) -> String {
        let counts = [
            (probed, self.launches, "launch"),
            (!probed, self.allocations, "allocation"),
            (
                !probed && self.has(EventKind::Times),
                self.kernel_times,
                "kernel time",
            ),
            (
                self.has(EventKind::Migrations),
                self.migrations,
                "migration",
            ),
        ];
        let recorded = counts.into_iter().filter(|(on, ..)| *on);
        let mut phrases = Vec::from_iter(recorded.map(|(_, count, noun)| counted(count, noun)));
        let last = phrases.pop().unwrap_or_default();
        match phrases.is_empty() {
            true => last,
            false => format!("{} and {last}", phrases.join(", ")),
        }
    }
}
