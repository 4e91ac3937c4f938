//! A stand-in for NVIDIA's shared runtime, `libcudart.so.11.0`, `.12` and `.13`, on the public driver API.
//!
//! One archive serves all. Where the ABIs give one name different meanings, the functions
//! here are called `abi12_NAME` and so on, and each library's linker script picks one.

mod api;
mod context;
mod copies;
mod driver;
mod properties;
mod registry;

/// The major version of the toolkit that built the caller. CUDA 11 counts as 12.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Abi {
    Cuda12,
    Cuda13,
}
