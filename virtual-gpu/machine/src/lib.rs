//! Executes PTX on the CPU.
//!
//! [`Program::link`] loads PTX texts. The caller places the program's [`Variable`]s in its
//! [`Memory`], fills them from [`Program::initial_bytes`], and calls [`Program::run`], which runs
//! one grid on the calling thread. Any number of threads may run grids of one program at once.

mod error;
mod launch;
mod memory;
mod program;

pub use error::{Fault, LoadError, RunError};
pub use launch::{Launch, Outcome, PAGE_BYTES, PageLog};
pub use memory::{Memory, Region};
pub use program::{Kernel, Parameter, Program, Variable, VariableSpace};
