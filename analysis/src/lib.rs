//! Turns a trace into answers. It does no I/O.
//!
//! ```
//! use uvmprof_analysis::{Filter, Sharing, View};
//! use uvmprof_trace::{Builder, GpuId, Memory};
//!
//! let mut builder = Builder::new(2);
//! builder.allocate("grid", Memory::Managed, 0x10_0000, 4 * 4096);
//! builder.launch(GpuId(0), "relax", &[0x100, 0x101, 0x102], &[]);
//! builder.launch(GpuId(1), "relax", &[0x102, 0x103], &[]);
//!
//! let trace = builder.build();
//! let view = View::new(&trace, Filter::default())?;
//! assert_eq!(Sharing::of(&view).matrix, [[3, 1], [1, 2]]);
//! # Ok::<(), uvmprof_analysis::NoMatch>(())
//! ```

#![forbid(unsafe_code)]

mod activity;
mod attribution;
pub mod compare;
mod coverage;
mod detail;
pub mod diagnosis;
mod flow;
mod launches;
pub mod memory;
mod names;
pub mod page_map;
mod ranges;
mod sharing;
pub mod statistics;
mod steady;
pub mod timeline;
mod unprobed;
mod view;
mod weighted;

pub use activity::{Activity, Via};
pub use attribution::{Kind, PackedPage, PackedPages, Packing, Run};
pub use coverage::{Coverage, KernelUse};
pub use detail::{AllocationDetail, CountRow, SliceRow};
pub use flow::Flow;
pub use launches::{LaunchRow, MAX_OTHER_LAUNCHES};
pub use names::{SymbolName, file_name, variable_name};
pub use ranges::{Part, Phase, range_name};
pub use sharing::{AllocationSharing, Degree, Sharing};
pub use steady::SteadyState;
pub use unprobed::{Bound, FunctionUse};
pub use uvmprof_model::Owner;
pub use view::{Filter, NoMatch, View};
pub use weighted::WeightedSharing;
