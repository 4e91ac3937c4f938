//! A CPU stand-in for NVIDIA's driver library, `libcuda.so.1`.
//!
//! [`api`] holds the C entry points, which only unpack arguments. Behind them, a context owns
//! memory, code and textures; work goes to a stream, where it is either captured into a graph or
//! queued for that stream's worker thread, which runs kernels with the PTX interpreter.

pub mod api;
mod code;
mod context;
mod device;
mod driver;
mod graph;
mod handles;
mod log;
mod memory;
mod texture;
mod work;

/// Tells whoever loaded this library that its GPUs are virtual.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static uvmprof_virtual_driver: u8 = 1;
