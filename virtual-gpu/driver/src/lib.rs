//! A CPU stand-in for NVIDIA's driver library, `libcuda.so.1`.
//!
//! [`api`] holds the C entry points, which only unpack arguments. Work is submitted to a stream,
//! where it is either captured into a graph or queued for that stream's worker thread, which runs
//! kernels with the PTX interpreter. Each module imports only those before it:
//!
//! ```text
//! handles, shared_file, scheduling, log, device, driver, context, streams, memory, texture, code,
//! work, graph, submit, lifetime, api
//! ```

pub mod api;
mod code;
mod context;
mod device;
mod driver;
mod graph;
mod handles;
mod lifetime;
mod log;
mod memory;
mod scheduling;
mod shared_file;
mod streams;
mod submit;
mod texture;
mod work;

/// Tells whoever loaded this library that its GPUs are virtual.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static uvmprof_virtual_driver: u8 = 1;
