//! Times that the driver measured, and which kinds of event a trace has at all.

use crate::{Agent, CallId, GpuId, LaunchId, NameId, Nanos, StreamId};

/// A kind of event that may or may not have been recorded, so that none never reads as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum EventKind {
    /// On, unless the trace says otherwise. All others are off unless it says so.
    KernelAccesses,
    HostAccesses,
    Migrations,
    CpuFaults,
    GpuFaults,
    Contention,
    Times,
    Calls,
    Ranges,
    /// The CPU's accesses to managed memory are those of all its code, because
    /// the pages themselves were watched.
    WatchedPages,
}

/// When a kernel, copy or memset really ran.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timing {
    pub gpu: GpuId,
    pub stream: StreamId,
    pub start: Nanos,
    pub end: Nanos,
    pub work: Work,
    pub call: Option<CallId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Work {
    Kernel {
        symbol: NameId,
        /// `None` if the recorder did not see it launched.
        launch: Option<LaunchId>,
    },
    Copy {
        from: Agent,
        to: Agent,
        bytes: u64,
    },
    Memset {
        bytes: u64,
    },
}
