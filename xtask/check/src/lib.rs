//! Compares traces with what programs really touched.
//!
//! The truth has two sources that know nothing of the recorder: a virtual GPU's access log of the
//! build without probes, and the claims that an example works out by host arithmetic.

#![forbid(unsafe_code)]

mod access_log;
mod bench;
mod example;
pub mod hardware;
mod job_log;
mod large_trace;
mod libraries;
mod loading;
mod measured;
mod process;
mod suite;
mod truth;

pub use access_log::AccessLog;
pub use bench::{Bench, testdata, toolkits};
pub use example::ExampleOutput;
pub use job_log::check_job;
pub use large_trace::large_trace;
pub use libraries::check_operands;
pub use loading::{SCRIPTS, SKIPPED, Script, Verdict};
pub use measured::{check_sweep, model_error_table, why_unmeasured};
pub use process::{Finished, on_virtual_gpus, run};
pub use suite::{WORKLOADS, WorkloadOutput};
pub use truth::Truth;
