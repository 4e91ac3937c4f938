//! The model of a recorded job, and the file formats that hold it.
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
mod ids;
pub mod job;
mod launcher;
mod library_calls;
mod lifetimes;
mod limits;
mod mappings;
mod measured;
mod names;
mod naming;
mod numbers;
mod page_set;
mod pageable;
mod pages;
mod pools;
mod relocation;
mod renaming;
mod repeats;
mod retime;
mod symbols;
mod table;
mod trace;
mod unified;
mod wire;

pub use builder::Builder;
pub use calls::{Call, Range, RangeKind};
pub use detail::{Counts, Detail, Slice, WORD_BYTES};
pub use event::{
    Allocation, Array, Collection, Event, Evidence, Expressions, Frame, FreeMemory, Gpu, HostClock,
    HostEpoch, Kernel, Launch, LibraryCall, Link, Mapping, Memory, Probes, Process, Repeat, Shape,
    Site, Topology, Transfer, Window, WindowKind,
};
pub use faulted::FaultedEpoch;
pub use ids::{
    AllocationId, CallId, Epoch, GpuId, KernelId, LaunchId, LineId, MemoryId, NameId, Nanos,
    ProcessId, RangeId, SiteId, StreamId, ThreadId,
};
pub use launcher::Launcher;
pub use lifetimes::{AddressMap, Lifetimes};
pub use limits::{Excess, MAX_BYTES, MAX_GPUS};
pub use measured::{EventKind, Timing, Work};
pub use names::Names;
pub use naming::TraceName;
pub use numbers::parse_span;
pub use page_set::PageSet;
pub use pages::{Page, PageSize};
pub use symbols::SymbolName;
pub use table::{Row, Table};
pub use trace::Trace;
pub use unified::{
    Agent, Cause, Contention, ContentionKind, Fault, Hint, HintKind, Migration, PeerAccess,
};
pub use wire::{Damage, Encoded, FORMAT_VERSION, ReadError, Writer, is_trace, read_events};
