//! Numbers that must not be mistaken for one another.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! numbers {
    ($($(#[$doc:meta])* $name:ident($repr:ty) = $shown:literal;)*) => {$(
        $(#[$doc])*
        #[derive(
            Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
        )]
        pub struct $name(pub $repr);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $shown, self.0)
            }
        }
    )*};
}

numbers! {
    /// The process's CUDA ordinal. In a job, the place among the job's distinct GPUs.
    GpuId(u32) = "gpu{}";
    /// One GPU's span between two collections, counted from 0 on each GPU.
    Epoch(u64) = "{}";
    /// Nanoseconds since the trace began.
    Nanos(u64) = "{}";
    /// One lifetime of one allocation.
    AllocationId(u64) = "{}";
    /// One kernel launch or graph launch.
    LaunchId(u64) = "{}";
    /// The driver's id, which unlike a stream's handle is never reused.
    StreamId(u64) = "{}";
    KernelId(u32) = "{}";
    /// A checksum of a source line's name, so that separate compilations agree on it.
    LineId(u32) = "{}";
    SiteId(u32) = "{}";
    NameId(u32) = "{}";
    /// The operating system's id.
    ThreadId(u32) = "{}";
    CallId(u64) = "{}";
    RangeId(u64) = "{}";
    /// Equal wherever the same physical memory is mapped, in any process of a host.
    MemoryId(u128) = "{:x}";
    /// The place among a job's processes.
    ProcessId(u32) = "{}";
}
