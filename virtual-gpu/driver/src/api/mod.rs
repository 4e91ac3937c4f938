//! The entry points of `cuda.h`, under their real symbol names.
//!
//! Every symbol of the ABI table is exported, with the table's signature. The modules here give
//! bodies to those that virtual GPUs support, and any other stops the run.
#![allow(non_snake_case, clippy::too_many_arguments)]

use uvmprof_virtual_abi::*;

use crate::device::settings::SETTINGS;
use crate::driver;

/// A row lists symbols that share a body, and names their parameters; `..` stands for the rest.
/// It covers their per-thread forms too, and sees the symbol's [`DefaultStream`] as `DEFAULT`.
macro_rules! entry_points {
    ($($($symbol:ident),+ ($($pattern:tt)*) => $body:expr;)*) => {
        $(entry_points!(@row [$($symbol)+] ($($pattern)*) $body);)*
    };
    (@row [$($symbol:ident)+] $patterns:tt $body:expr) => {
        $(signature!($symbol, entry_points, $patterns $body);)+
    };
    ([$($symbol:ident)+] $parameters:tt $patterns:tt $body:expr) => {
        $(entry_points!(@body $symbol $parameters $patterns $body);)+
    };
    (@body $symbol:ident ($($name:ident: $type:ty),*) ($($pattern:pat),* $(,)?) $body:expr) => {
        impl super::Bodies {
            pub(super) unsafe fn $symbol($($name: $type),*) -> Result {
                #[allow(dead_code)]
                const DEFAULT: DefaultStream = entry::$symbol.default_stream();
                let ((), $($pattern),*) = ((), $($name),*);
                $body
            }
        }
    };
}

mod batch;
mod capture;
mod code;
mod context;
mod device;
mod executable;
mod graph;
mod green;
mod launch;
mod link;
mod lookup;
mod memory;
mod node;
mod pool;
mod sharing;
mod stream;
mod texture;
mod transfer;

/// Has a function for each symbol: its own where a row gives one, or else that of `Unsupported`.
struct Bodies;

macro_rules! exports {
    ($([$($symbol:ident)+] $parameters:tt)* @without_signatures $($other:ident)*) => {
        exports!(@each $($($symbol $parameters)+)* $($other ())*);
    };
    (@each $($symbol:ident ($($name:ident: $type:ty),*))*) => {
        #[allow(dead_code)]
        trait Unsupported {
            $(unsafe fn $symbol($(_: $type),*) -> Result {
                stop_unsupported(stringify!($symbol))
            })*
        }

        impl Unsupported for Bodies {}

        $(export!(call, $symbol ($($name: $type),*) => {
            check_available(&entry::$symbol)?;
            // SAFETY: the caller's promise is the same.
            unsafe { Bodies::$symbol($($name),*) }
        });)*

        fn address_of(entry_point: &EntryPoint) -> usize {
            match entry_point.symbol_str() {
                $(stringify!($symbol) => $symbol as *const () as usize,)*
                _ => unreachable!("every entry point is exported"),
            }
        }
    };
}

for_all_entry_points!(exports);

fn call(body: impl FnOnce() -> Result) -> Status {
    body().into()
}

fn check_available(entry_point: &EntryPoint) -> Result {
    ensure(
        entry_point.version <= driver::version(),
        Error::NotSupported,
    )?;
    let fails = SETTINGS.failing_call.as_deref() == Some(entry_point.symbol_str());
    ensure(!fails, Error::MemoryAllocation)
}

/// Fills an array that may be null: with as many of `items` as fit, and then with zeros.
///
/// # Safety
///
/// `start` must be null, or have room for `capacity` items.
unsafe fn write_list<T: Default>(
    start: *mut T,
    capacity: usize,
    items: impl IntoIterator<Item = T>,
) {
    let mut items = items.into_iter();
    for at in (0..capacity).take_while(|_| !start.is_null()) {
        // SAFETY: the caller's promise.
        unsafe { start.add(at).write(items.next().unwrap_or_default()) };
    }
}
