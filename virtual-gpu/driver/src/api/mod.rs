//! The entry points of `cuda.h`, under their real symbol names.
//!
//! A row of a table lists symbols that share a signature and a body. With each goes the CUDA
//! version that introduced it, as `cudaTypedefs.h` gives it.

use uvmprof_virtual_abi::{Result, Status};

/// One symbol, for `cuGetProcAddress` to choose.
struct Variant {
    symbol: &'static str,
    version: i32,
    address: fn() -> usize,
}

macro_rules! variants {
    ($($symbol:ident $version:literal)*) => {
        pub(super) const VARIANTS: &[super::Variant] = &[$(super::Variant {
            symbol: stringify!($symbol),
            version: $version,
            address: || $symbol as *const () as usize,
        }),*];
    };
}

macro_rules! entry_points {
    ($($($symbol:ident $version:literal),+ ($($parameters:tt)*) => $body:expr;)*) => {
        $(uvmprof_virtual_abi::export!(super::call, [$($symbol)+] ($($parameters)*) => $body);)*
        variants!($($($symbol $version)+)*);
    };
}

mod code;
mod context;
mod device;
mod graph;
mod launch;
mod lookup;
mod memory;
mod stream;
mod transfer;
mod unsupported;

pub use self::{
    code::*, context::*, device::*, graph::*, launch::*, lookup::*, memory::*, stream::*,
    transfer::*,
};

const FAMILIES: &[&[Variant]] = &[
    code::VARIANTS,
    context::VARIANTS,
    device::VARIANTS,
    graph::VARIANTS,
    launch::VARIANTS,
    lookup::VARIANTS,
    memory::VARIANTS,
    stream::VARIANTS,
    transfer::VARIANTS,
    unsupported::VARIANTS,
];

fn call(body: impl FnOnce() -> Result) -> Status {
    body().into()
}
