//! Our own calls to the driver that the program loaded. Their names and types come from the
//! table in `uvmprof_cuda_abi`.

mod call;
mod code;
mod context;
pub mod functions;
mod graph;
mod handles;
mod loading;
mod memory;
pub mod pinned;
mod staging;
mod stream;
mod transfer;
pub mod windows;

pub use self::call::{DriverError, Result, SUCCESS, Status, cached_symbol, is_virtual, symbol};
pub use self::code::Parameters;
pub use self::context::*;
pub use self::graph::{Task, conditional_bodies};
pub use self::handles::*;
pub use self::loading::*;
pub use self::memory::*;
pub use self::staging::StagingBuffer;
pub use self::stream::{StreamKind, with_relaxed_capture};
pub use self::transfer::{Region, Transfer, TransferKind};
