//! Memory: host pages at the bottom, then chunks and allocations, then each way to allocate.

pub mod advice;
pub mod allocate;
pub mod allocation;
pub mod chunk;
pub mod class;
pub mod fork;
pub mod graph_owned;
pub mod heaps;
mod hints;
pub mod ipc;
pub mod kind;
pub mod mapping;
mod pages;
pub mod physical;
pub mod pointer;
pub mod pool;
pub mod pooled;
mod rights;
pub mod value;
mod watch;
