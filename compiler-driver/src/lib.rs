//! Runs nvcc, clang and host compilers so that all of a build gets probes.
//!
//! The passes that insert the probes are in `uvmprof-instrument`.

#![deny(unsafe_code)]

#[cfg(feature = "llvm")]
pub mod clang;
pub mod command_line;
mod file;
pub mod host;
pub mod nvcc;
mod toolchain;

pub use file::instrument_file;
pub use toolchain::{Error, Extras, Installation};
