//! What unified memory did, as the driver reported it, and what the program asked of it.

use std::fmt;

use crate::{GpuId, Nanos};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Agent {
    Cpu,
    Gpu(GpuId),
}

impl fmt::Display for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(gpu) => gpu.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Cause {
    Unknown,
    UserPrefetch,
    Fault,
    DriverPrefetch,
    Eviction,
    AccessCounter,
}

impl Cause {
    /// In the order of CUPTI's and Nsight Systems' numbers.
    pub const ALL: [Self; 6] = [
        Self::Unknown,
        Self::UserPrefetch,
        Self::Fault,
        Self::DriverPrefetch,
        Self::Eviction,
        Self::AccessCounter,
    ];

    pub fn from_number(number: u32) -> Self {
        *Self::ALL.get(number as usize).unwrap_or(&Self::Unknown)
    }

    pub const fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::UserPrefetch => "user-prefetch",
            Self::Fault => "fault",
            Self::DriverPrefetch => "driver-prefetch",
            Self::Eviction => "eviction",
            Self::AccessCounter => "access-counter",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Migration {
    pub start: Nanos,
    pub end: Nanos,
    pub address: u64,
    pub bytes: u64,
    pub from: Agent,
    pub to: Agent,
    pub cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub start: Nanos,
    pub end: Nanos,
    pub agent: Agent,
    pub address: u64,
    /// A GPU reports a page's faults in groups; the CPU's come one by one.
    pub count: u64,
    /// As CUPTI numbers them: unknown, read, write, atomic, prefetch.
    pub access_type: u32,
}

/// The driver's response to pages that move too often.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Contention {
    pub start: Nanos,
    pub end: Nanos,
    pub address: u64,
    pub bytes: u64,
    pub kind: ContentionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentionKind {
    Thrashing,
    Throttling,
    /// `cause` is CUPTI's number: unknown, coherence, thrashing, policy, out of memory, eviction.
    RemoteMap {
        from: Agent,
        to: Agent,
        cause: u32,
    },
}

/// A prefetch or advice call that succeeded, or a prefetch that was queued.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hint {
    pub time: Nanos,
    pub address: u64,
    pub bytes: u64,
    pub kind: HintKind,
}

/// `false` and `None` undo the advice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum HintKind {
    Prefetch(Agent),
    ReadMostly(bool),
    PreferredLocation(Option<Agent>),
    AccessedBy(Agent, bool),
}

/// From `time` on, `from` can or cannot map the memory of `to`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PeerAccess {
    pub time: Nanos,
    pub from: GpuId,
    pub to: GpuId,
    pub enabled: bool,
}
