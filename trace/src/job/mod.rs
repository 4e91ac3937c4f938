//! The traces of a job's processes, merged into one.
//!
//! In the merged trace, GPUs are numbered by UUID, times count from the start of the earliest
//! process, and ids are unique. Each process has its own part of the address space, and memory
//! that several of them map is one allocation.

mod clocks;
mod membership;
mod merge;
mod numbering;
mod shift;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

pub use self::membership::{JobError, check, into_runs};
pub use self::merge::merge;
use crate::{GpuId, Nanos, Process, ProcessId, StreamId, ThreadId, Trace};

/// An address in a job is the process's number times this, plus the address that the process used.
pub const ADDRESS_SPACE_BYTES: u64 = 1 << 48;

/// A trace, and what to call it in messages.
pub type Named = (String, Trace);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Job {
    /// By [`ProcessId`], in the order of their ranks.
    pub members: Vec<Member>,
    /// Streams and threads keep their ids unless an earlier process has the same.
    pub streams: BTreeMap<(GpuId, StreamId), ProcessId>,
    pub threads: BTreeMap<ThreadId, ProcessId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Member {
    /// Of its trace.
    pub path: String,
    /// `rank 1`, or `process 4711` without a rank.
    pub label: String,
    pub process: Process,
    pub start: Nanos,
    /// The job's number for each GPU that it used, by its own ordinal.
    pub gpus: BTreeMap<GpuId, GpuId>,
}

impl Trace {
    /// `None` outside a job.
    pub fn member(&self, id: ProcessId) -> Option<&Member> {
        self.job.as_ref()?.members.get(id.0 as usize)
    }

    pub fn process_at(&self, address: u64) -> ProcessId {
        ProcessId((address / ADDRESS_SPACE_BYTES) as u32)
    }

    pub fn process_of_stream(&self, gpu: GpuId, stream: StreamId) -> ProcessId {
        let known = self
            .job
            .as_ref()
            .and_then(|job| job.streams.get(&(gpu, stream)));
        known.copied().unwrap_or_default()
    }

    pub fn process_of_thread(&self, thread: ThreadId) -> ProcessId {
        let known = self.job.as_ref().and_then(|job| job.threads.get(&thread));
        known.copied().unwrap_or_default()
    }

    pub fn missing_ranks(&self) -> Option<String> {
        let members = self.job.iter().flat_map(|job| &job.members);
        missing_ranks(members.map(|it| &it.process).chain([&self.process]))
    }
}

/// In words for the user, the ranks of their job that these processes lack.
pub fn missing_ranks<'p>(
    mut processes: impl Iterator<Item = &'p Process> + Clone,
) -> Option<String> {
    let mut present = Vec::from_iter(processes.clone().filter_map(|it| it.rank));
    present.sort_unstable();
    let ranks = processes.find_map(|it| it.ranks);
    let (mut next, mut missing) = (0, Vec::new());
    for rank in present.into_iter().chain(ranks) {
        missing.extend((next < rank).then(|| next..=rank - 1));
        next = next.max(rank.saturating_add(1));
    }
    let text = |it: &RangeInclusive<u32>| match it.end() - it.start() {
        0 => it.start().to_string(),
        _ => format!("{}-{}", it.start(), it.end()),
    };
    let list = Vec::from_iter(missing.iter().map(text)).join(", ");
    let of = ranks.map_or(String::new(), |ranks| format!(" of the job's {ranks}"));
    match &missing[..] {
        [] => None,
        [only] if only.start() == only.end() => Some(format!("rank {list}{of} is missing")),
        _ => Some(format!("ranks {list}{of} are missing")),
    }
}

/// As its process knew it.
pub const fn address_in_process(address: u64) -> u64 {
    address % ADDRESS_SPACE_BYTES
}
