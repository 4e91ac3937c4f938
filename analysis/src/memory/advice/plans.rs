//! An edit of the program, in terms that hold for other sizes and numbers of GPUs.

use std::collections::BTreeSet;
use std::ops::Range;

use uvmprof_trace::{Agent, GpuId, HintKind, PageSize};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Allocate it in a 2 MiB block of its own.
    OwnBlock,
    ReadMostly,
    /// Prefer, for each part, the GPU that uses it most.
    KeepOnGpus,
    KeepOnCpu,
    /// Only what does not fit the GPUs.
    KeepRestOnCpu,
    PrefetchOnce,
    /// For read-mostly memory: a copy for each GPU that uses it.
    PrefetchToAll,
    /// These two are to the GPU that is about to launch.
    PrefetchEachTime,
    PrefetchShareEachTime,
    FetchBackOnce,
    FetchBackEachTime,
    FetchBeforeWrites,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launches {
    pub symbol: String,
    /// The Nth from 1, or else each.
    pub nth: Option<usize>,
    /// Unless it is for those on all GPUs.
    pub only_on: Option<BTreeSet<GpuId>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    InPlaceOfAllocation,
    AfterAllocation,
    Before(Launches),
    After(Launches),
    BeforeCpuWrites,
}

/// GPUs have the ordinals that the allocation's process knows them by.
#[derive(Clone, Debug, PartialEq)]
pub struct Plan {
    pub remedy: Remedy,
    pub place: Place,
    pub calls: Vec<Call>,
    /// Whether it counts on GPUs mapping each other's memory.
    pub(super) wants_peers: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub verb: Verb,
    pub device: Device,
    pub part: Part,
    /// If it is only for the end of the part that does not fit the GPU: the bytes that all else takes there.
    pub beyond: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    ReadMostly,
    Prefer,
    PreferCpu,
    AccessedBy,
    Prefetch,
    PrefetchToCpu,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Device {
    One(GpuId),
    /// The call is made for each GPU.
    Each,
    /// That of the launch beside it.
    Current,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Whole,
    /// The device's, if all GPUs have equal ones in the order of their ordinals.
    Share,
    /// From `start` to `end`, in units of the size over `of`.
    Fraction {
        start: u64,
        end: u64,
        of: u64,
    },
}

impl Call {
    pub(super) const fn new(verb: Verb, device: Device, part: Part) -> Self {
        Self {
            verb,
            device,
            part,
            beyond: None,
        }
    }

    /// What its code works out, for the GPU with this ordinal among so many, and with so much memory.
    pub(super) fn offsets(
        &self,
        bytes: u64,
        (ordinal, gpus): (u64, u64),
        memory: u64,
    ) -> Range<u64> {
        let all = match self.part {
            Part::Whole => 0..bytes,
            Part::Share => bytes / gpus * ordinal..bytes / gpus * (ordinal + 1),
            Part::Fraction { start, end, of } => bytes / of * start..bytes / of * end,
        };
        let block = PageSize::MiB2.bytes();
        let kept = self
            .beyond
            .map_or(0, |taken| memory.saturating_sub(taken) / block * block);
        all.end.min(all.start.saturating_add(kept))..all.end
    }

    pub(super) const fn kind(&self, gpu: Agent) -> HintKind {
        match self.verb {
            Verb::ReadMostly => HintKind::ReadMostly(true),
            Verb::Prefer => HintKind::PreferredLocation(Some(gpu)),
            Verb::PreferCpu => HintKind::PreferredLocation(Some(Agent::Cpu)),
            Verb::AccessedBy => HintKind::AccessedBy(gpu, true),
            Verb::Prefetch => HintKind::Prefetch(gpu),
            Verb::PrefetchToCpu => HintKind::Prefetch(Agent::Cpu),
        }
    }
}
