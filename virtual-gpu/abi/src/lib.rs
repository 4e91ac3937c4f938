//! What the virtual driver and runtime add to the CUDA ABI: safe views of pointer arguments, and
//! the means to export a function or to stop the run.

mod export;
mod names;
mod pointer;
mod stop;
mod texel;

pub use std::ffi::{c_char, c_void};

pub use {names::*, pointer::*, stop::*, texel::*, uvmprof_cuda_abi::*};
