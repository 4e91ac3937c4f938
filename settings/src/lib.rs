//! Every setting of uvmprof, in one table.
//!
//! A setting is an environment variable, and may have a flag of `uvmprof run` that sets it. The
//! flags, their help, the readers and the list in `docs/settings.md` are all made from [`ALL`].

#![forbid(unsafe_code)]

pub mod internal;
mod setting;
mod table;

pub use setting::{Invalid, Kind, Reader, Setting};
pub use table::*;
