//! Variables by which `uvmprof run` talks to the library in the program. Users do not set them.

/// A file to which each process appends the path of its trace and a NUL.
pub const TRACE_LIST: &str = "_UVMPROF_TRACE_LIST";
/// The earlier traces that `--force` lets the run replace.
pub const REPLACE: &str = "_UVMPROF_REPLACE";
/// A name for the run, which makes its processes one job if no launcher gives them ranks.
pub const JOB: &str = "_UVMPROF_JOB";
