//! Where events go: the [`Sink`] that all above are handed, and the trace file behind it.

pub mod calls;
mod expressions;
mod file;
mod interface;
pub mod journal;
mod queue;
mod replace;
pub mod sites;

pub use self::file::TraceFile;
pub use self::interface::Sink;
