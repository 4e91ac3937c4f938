//! What the program's threads did: their CUDA calls, and the NVTX ranges around them.

use crate::{CallId, NameId, Nanos, RangeId, ThreadId};

/// One call of the CUDA runtime or driver. Work that it queued carries its id.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Call {
    pub id: CallId,
    pub thread: ThreadId,
    /// Without a version suffix: `cudaMalloc`, not `cudaMalloc_v3020`.
    pub name: NameId,
    pub start: Nanos,
    pub end: Nanos,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub id: RangeId,
    pub kind: RangeKind,
    pub name: NameId,
    /// `None` is the default domain.
    pub domain: Option<NameId>,
    /// The one that opened it.
    pub thread: ThreadId,
    pub start: Nanos,
    /// `None` if it was never closed.
    pub end: Option<Nanos>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum RangeKind {
    /// Nests within its thread.
    PushPop,
    /// May overlap others, and end on another thread.
    StartEnd,
    /// Ends as it starts.
    Mark,
}
