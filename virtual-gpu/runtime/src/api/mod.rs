//! The entry points of `cuda_runtime_api.h`, and those that nvcc's generated code calls.

use std::cell::Cell;

use uvmprof_virtual_abi::{Error, Result, Status};

use crate::context;

/// A row lists symbols that share a signature and a body. A section names the function below
/// that its rows run through.
macro_rules! entry_points {
    ($($call:ident { $($($symbol:ident),+ ($($parameters:tt)*) => $body:expr;)* })*) => {
        $($(
            uvmprof_virtual_abi::export!(super::$call, [$($symbol)+] ($($parameters)*) => $body);
        )*)*
    };
}

/// Entry points that only pass their arguments to a driver function, whose signature they share.
macro_rules! forwarded {
    ($($($symbol:ident)+ = $function:ident;)*) => {
        $(signature!($function, forwarded, $($symbol)+);)*
    };
    ([$function:ident] ($($name:ident: $type:ty),*) $($symbol:ident)+) => {
        entry_points! { with_context {
            $($symbol),+ ($($name: $type),*) => crate::driver::$function($($name),*);
        }}
    };
    ([$function:ident $per_thread:ident] ($($name:ident: $type:ty),*) $($symbol:ident)+) => {
        entry_points! { with_context {
            $($symbol),+ ($($name: $type),*) => crate::driver::$function(DEFAULT, $($name),*);
        }}
    };
}

mod cuda11;
mod device;
mod error;
mod graph;
mod launch;
mod memory;
mod node;
mod registration;
mod stream;
mod texture;
mod transfer;
mod unsupported;

thread_local! {
    static LAST_ERROR: Cell<Status> = const { Cell::new(Status::SUCCESS) };
}

/// Runs `body`, and keeps its error for `cudaGetLastError`.
fn at_once(body: impl FnOnce() -> Result) -> Status {
    let result = body();
    if result.is_err_and(|error| error != Error::NotReady) {
        LAST_ERROR.set(result.into());
    }
    result.into()
}

fn with_driver(body: impl FnOnce() -> Result) -> Status {
    at_once(|| context::init_driver().and_then(|()| body()))
}

fn with_context(body: impl FnOnce() -> Result) -> Status {
    at_once(|| context::enter().and_then(|()| body()))
}
