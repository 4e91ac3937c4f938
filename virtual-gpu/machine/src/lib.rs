//! Executes PTX on the CPU.
//!
//! [`Program::link`] loads PTX texts. The caller places the program's [`Variable`]s in its
//! [`Memory`], fills them from [`Program::initial_bytes`], and calls [`Program::execute`], which runs
//! one grid on the calling thread, asking its [`Device`] for the heap and for textures.
//! Any number of threads may run grids of one program at once.
//!
//! Inside, `link` resolves names; `decode` turns a function into `code` at its first call, by the
//! rules in `instructions`; and `run` schedules blocks, warps and lanes over that code.

#![deny(unsafe_code)]

mod code;
mod decode;
mod device;
mod error;
mod format;
mod heap;
mod instructions;
mod launch;
mod link;
#[allow(unsafe_code)]
mod memory;
mod program;
mod row;
mod run;
mod tensor_map;
mod texture;
mod types;
#[allow(unsafe_code)]
mod view;
mod window;

pub use device::{Device, Query};
pub use error::{Fault, LoadError, RunError};
pub use heap::Heap;
pub use launch::{Launch, Outcome, PAGE_BYTES, PageLog};
pub use memory::{Memory, Region};
pub use program::{Kernel, Parameter, Program, Variable, VariableSpace};
pub use tensor_map::{TensorDimension, TensorMap};
pub use texture::{AddressMode, Channel, Level, Texture};
