//! Turns an SQLite export of Nsight Systems into a trace.
//!
//! ```no_run
//! use std::{fs::File, path::Path};
//!
//! let export = uvmprof_import::Export::open(Path::new("report1.sqlite"), Path::new("."))?;
//! for pid in export.processes() {
//!     export.write_trace(pid, File::create(format!("app.{pid}.uvmprof"))?)?;
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]

mod convert;
mod database;
mod error;
mod export;
mod nsys;
mod target;

pub use convert::Summary;
pub use error::Error;
pub use export::Export;
