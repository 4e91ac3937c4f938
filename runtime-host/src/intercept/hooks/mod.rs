//! The driver functions that we intercept: a file of hooks for each family, and `define.rs` for
//! how a hook is written.

#![allow(non_snake_case)]

mod contexts;
mod copies;
mod define;
mod graphs;
mod hints;
mod launches;
mod loads;
mod lookups;
mod memory;
mod recording;
mod run;
mod sharing;
mod streams;
#[cfg(test)]
mod tests;
mod waits;
mod windows;

use std::ffi::{CStr, c_char};
use std::sync::atomic::Ordering;

pub use self::define::Hook;
use self::define::hooks;
use crate::driver::{SUCCESS, Status};

pub fn all() -> impl Iterator<Item = &'static Hook> {
    let tables = [
        HOOKS,
        contexts::HOOKS,
        copies::HOOKS,
        graphs::HOOKS,
        hints::HOOKS,
        launches::HOOKS,
        loads::HOOKS,
        lookups::HOOKS,
        memory::HOOKS,
        sharing::HOOKS,
        streams::HOOKS,
        waits::HOOKS,
        windows::HOOKS,
    ];
    tables.into_iter().flatten().copied().flatten().copied()
}

hooks! { |call, stream, real|
    Lookup:
    cuGetProcAddress (name, function, ..) =>
        substitute_address(name, function, call, |at, version, flags| real(name, at, version, flags));
    cuGetProcAddress_v2 (name, function, ..) =>
        substitute_address(name, function, call, |at, version, flags| real(name, at, version, flags, &mut 0));
}

/// Lets the real `cuGetProcAddress` answer, and then swaps in our hook if there is one.
///
/// A name stands for several functions with different signatures. A hook fits only if the driver
/// gives the same address when we `ask` for the hook's own version and flags. That also holds for
/// drivers and runtimes newer than we are.
unsafe fn substitute_address(
    name: *const c_char,
    function: *mut usize,
    answer: impl FnOnce() -> Status,
    ask: impl Fn(&mut usize, i32, u64) -> Status,
) -> Status {
    let status = answer();
    if status != SUCCESS {
        return status;
    }
    // SAFETY: the driver has just read the one and written the other.
    let (name, function) = unsafe { (CStr::from_ptr(name).to_bytes(), &mut *function) };
    let fits = |Hook { entry, .. }: &&Hook| {
        let mut address = 0;
        entry.symbol.to_bytes().starts_with(name)
            && entry.name().as_bytes() == name
            && ask(&mut address, entry.version, entry.flags()) == SUCCESS
            && address == *function
    };
    if let Some(hook) = all().find(fits).filter(|_| *function != 0) {
        hook.real.store(*function as _, Ordering::Relaxed);
        *function = hook.ours as usize;
    }
    status
}
