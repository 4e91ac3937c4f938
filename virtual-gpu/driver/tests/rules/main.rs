//! The rules that virtual GPUs share with hardware, each checked through the driver API.

/// Calls an entry point, giving its outcome.
macro_rules! cu {
    ($function:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: tests pass only memory of their own, and wait for work before it goes.
        #[allow(unused_unsafe)]
        let status = unsafe { uvmprof_virtual_driver::api::$function($($argument),*) };
        status.result()
    }};
}

/// Calls an entry point that must succeed.
macro_rules! ok {
    ($($call:tt)*) => { cu!($($call)*).unwrap() };
}

/// Calls an entry point, giving what it writes to `$out`.
macro_rules! ask {
    (|$out:ident| $($call:tt)*) => {
        uvmprof_virtual_abi::Out::receive(|$out| cu!($($call)*).into())
    };
}

/// Like `ask!`, for a call that must succeed.
macro_rules! get {
    ($($call:tt)*) => { ask!($($call)*).unwrap() };
}

mod capture;
mod contexts;
mod graphs;
mod images;
mod launches;
mod links;
mod memory;
mod pools;
mod process;
mod properties;
mod rig;
mod sharing;
mod streams;
mod transfers;
