//! Makes exported functions from a list of symbols and actions. Signatures, versions and per-thread
//! forms come from the table in `uvmprof_cuda_abi`.

use std::ffi::c_void;
use std::sync::atomic::AtomicPtr;

use uvmprof_cuda_abi::EntryPoint;

use crate::driver;

/// One version of one driver function.
pub struct Hook {
    pub entry: EntryPoint,
    pub ours: *const c_void,
    pub real: AtomicPtr<c_void>,
}

// SAFETY: `ours` points to code, which never changes.
unsafe impl Sync for Hook {}

impl Hook {
    pub fn real(&self) -> Option<*mut c_void> {
        driver::cached_symbol(&self.real, self.entry.symbol)
    }
}

/// Defines a file's `HOOKS`:
///
/// ```text
/// hooks! { |call, stream, real|
///     Call:
///     cuStreamDestroy | cuStreamDestroy_v2 (handle) => action;
/// }
/// ```
///
/// Rows follow the name of their `run::Kind`. Each has its symbols, patterns for their parameters,
/// and an action that gives the status. In an action, `call()` makes the program's own call,
/// `stream(handle)` reads a handle as this symbol does, and `real` is the driver's function.
macro_rules! hooks {
    (|$call:ident, $stream:ident, $real:ident| $($rows:tt)*) => {
        $crate::intercept::hooks::define::hooks!(@rows [$call $stream $real] Call [] $($rows)*);
    };
    (@rows $names:tt $earlier:ident $done:tt $kind:ident: $($rest:tt)*) => {
        $crate::intercept::hooks::define::hooks!(@rows $names $kind $done $($rest)*);
    };
    (@rows $names:tt $kind:ident [$($done:ident)*] $($symbol:ident)|+ ($($patterns:tt)*) => $action:expr; $($rest:tt)*) => {
        $crate::intercept::hooks::define::hooks!(@row [$($symbol)+] { $kind $names ($($patterns)*) $action });
        $crate::intercept::hooks::define::hooks!(@rows $names $kind [$($done)* $($symbol)+] $($rest)*);
    };
    (@rows $names:tt $kind:ident [$($symbol:ident)*]) => {
        pub static HOOKS: &[&[&$crate::intercept::hooks::define::Hook]] = &[$($symbol::FORMS),*];
    };
    (@row [$($symbol:ident)+] $row:tt) => {$(
        mod $symbol {
            #[allow(unused_imports)]
            use super::*;
            use $crate::intercept::hooks::define::forms;

            uvmprof_cuda_abi::signature!($symbol, forms, $row);
        }
    )+};
}
pub(super) use hooks;

/// A symbol and its per-thread twin.
macro_rules! forms {
    ([$($symbol:ident)+] $parameters:tt $row:tt) => {
        pub static FORMS: &[&$crate::intercept::hooks::define::Hook] = &[$(&$symbol::HOOK),+];
        $(forms!(@one $symbol $parameters $row);)+
    };
    (
        @one $symbol:ident ($($parameter:ident: $type:ty),*)
        { $kind:ident [$call:ident $stream:ident $real:ident] ($($pattern:tt)*) $action:expr }
    ) => {
        #[allow(clippy::module_inception, unused_imports)]
        mod $symbol {
            use uvmprof_cuda_abi::raw::*;
            use uvmprof_cuda_abi::{Error, entry, function};

            use super::*;
            use $crate::intercept::hooks::define::Hook;
            use $crate::intercept::hooks::run::{Kind, run};

            pub static HOOK: Hook = Hook {
                entry: entry::$symbol,
                ours: $symbol as *const c_void,
                real: std::sync::atomic::AtomicPtr::new(std::ptr::null_mut()),
            };

            #[unsafe(no_mangle)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn $symbol($($parameter: $type),*) -> Status {
                let Some(address) = HOOK.real() else { return Error::InitializationError.status() };
                // SAFETY: the driver gave this address for this symbol.
                let $real = unsafe { std::mem::transmute::<*mut c_void, function::$symbol>(address) };
                // SAFETY: the arguments are the program's own.
                let untimed = || unsafe { $real($($parameter),*) };
                #[allow(unused_variables)]
                let $stream = |handle| $crate::driver::Stream::new(handle, const { entry::$symbol.default_stream() });
                let ((), $($pattern)*) = ((), $($parameter),*);
                let arguments: &[&dyn std::fmt::Debug] = &[$(&$parameter),*];
                // SAFETY: an action reads only pointers that the driver reads or has just written.
                run(&HOOK.entry, Kind::$kind, arguments, &untimed, &|$call| unsafe { $action })
            }
        }
    };
}
pub(super) use forms;
