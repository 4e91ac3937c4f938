//! The library inside a profiled process: it intercepts the driver API, queues the collector
//! after each launch, and writes the trace.
//!
//! ```text
//! program ─► hooks ─► recorder ─► driver ─► GPU ─► ring ─► drain ─► sink ─► trace
//!            the program's threads                         thread   thread
//! ```
//!
//! Each layer imports only those before it, and `xtask/check/tests/layers.rs` holds that:
//!
//! ```text
//! os ◄─ driver ◄─ sink ◄─ recorder ◄─ sources ◄─ intercept
//! ```
//!
//! Only `intercept` looks up the process's recording. Everything below is handed a session or a sink.
//!
//! It has no Rust interface: it is linked into `libuvmprof.so`, which exports `dlsym` and the
//! hooks. Its own failures become gaps in the trace, never errors or waits in the program.

mod driver;
mod intercept;
mod os;
mod recorder;
mod sink;
mod sources;
