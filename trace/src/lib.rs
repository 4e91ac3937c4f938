//! Event types and the trace file format.
//!
//! ```
//! use uvmprof_trace::{Builder, GpuId, Memory, Trace};
//!
//! let mut builder = Builder::new(2);
//! builder.allocate("grid", Memory::Managed, 0x10_0000, 8192);
//! builder.launch(GpuId(1), "relax", &[0x100, 0x101], &[0x101]);
//!
//! let trace = Trace::read(&builder.to_bytes()[..])?;
//! assert_eq!(trace.collections[0].reads.len(), 2);
//! # Ok::<(), uvmprof_trace::ReadError>(())
//! ```

#![forbid(unsafe_code)]

mod builder;
mod calls;
mod detail;
mod event;
mod faulted;
mod file;
mod ids;
mod lifetimes;
mod limits;
mod measured;
mod names;
mod naming;
mod numbers;
mod page_set;
mod pages;
mod renaming;
mod retime;
mod symbols;
mod trace;
mod unified;

pub use builder::Builder;
pub use calls::{Call, Range, RangeKind};
pub use detail::{Counts, Detail, Slice, WORD_BYTES};
pub use event::{
    Allocation, Collection, Event, Frame, Gpu, HostEpoch, Kernel, Launch, Memory, Probes, Process,
    Site, Transfer, Window, WindowKind,
};
pub use faulted::FaultedEpoch;
pub use file::{Damage, Encoded, FORMAT_VERSION, ReadError, Writer, is_trace, read_events};
pub use ids::{
    AllocationId, CallId, Epoch, GpuId, KernelId, LaunchId, LineId, NameId, Nanos, RangeId, SiteId,
    StreamId, ThreadId,
};
pub use lifetimes::{AddressMap, Lifetimes};
pub use limits::{Excess, MAX_BYTES};
pub use measured::{EventKind, Timing, Work};
pub use names::Names;
pub use naming::{TraceName, launcher_rank};
pub use numbers::parse_span;
pub use page_set::PageSet;
pub use pages::{Page, PageSize};
pub use symbols::SymbolName;
pub use trace::Trace;
pub use unified::{
    Agent, Cause, Contention, ContentionKind, Fault, Hint, HintKind, Migration, PeerAccess,
};
