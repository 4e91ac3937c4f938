//! The recorder on the GPU: its memory layout, probe and collector.
//!
//! The device code is PTX in `ptx/`, filled in from the constants of [`layout`], so the
//! instrumenter, the collector and the host cannot disagree.
//!
//! ```
//! use uvmprof_runtime_device::{Planner, layout};
//!
//! let mut planner = Planner::new(32 << 20, 108);
//! let placed = planner.place(&[layout::granule_of(0x7f00_0000_0000)]);
//! assert_eq!(placed[0].copies(), 128);
//! ```

#![forbid(unsafe_code)]

mod code;
mod detail;
pub mod layout;
mod manifest;
mod planner;
mod pool;
mod probes;
pub mod ring;
pub mod scout;
mod template;

pub use code::{
    BLOCK_THREADS, CLOSE_KERNEL, CONTEXT_REGISTERS, OPEN_KERNEL, RECORDER_VARIABLE, TWIN_SUFFIX,
    claim, collector_module, function_prologue, line_number, module_prologue, probe_context,
};
pub use detail::Site;
pub use manifest::Manifest;
pub use planner::{Placement, Planner};
pub use pool::{Anchors, Pool};
pub use probes::{Access, AccessRange, Probes, Style};
