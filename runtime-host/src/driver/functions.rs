//! What the driver's handles for kernels stand for.
//!
//! A launch takes a `CUfunction` or a `CUkernel`. No call tells them apart, and some crash on the
//! wrong one, so we note each as the program gets it. That also gives names on drivers before 12.3.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;

use parking_lot::Mutex;

use super::call::{Result, SUCCESS, Status, text_at};
use super::handles::{Code, Function, Module};

static HANDLES: Mutex<BTreeMap<usize, Handle>> = Mutex::new(BTreeMap::new());

#[derive(Clone)]
struct Handle {
    is_kernel: bool,
    name: Arc<str>,
    /// The module or library that it dies with.
    code: usize,
}

fn get(handle: Function) -> Option<Handle> {
    HANDLES.lock().get(&(handle.0.0)).cloned()
}

/// The kernel's name and module, in the current context.
pub fn identify(handle: Function) -> Result<(String, Module)> {
    let known = get(handle);
    let function = match &known {
        Some(known) if known.is_kernel => handle.in_current_context()?,
        Some(_) => handle,
        // It is no function, yet it could be launched.
        None if handle.module().is_err() && handle.is_launchable() => {
            handle.in_current_context()?
        }
        None => handle,
    };
    let module = function.module()?;
    let name = known.map_or_else(|| function.name(), |known| Ok(known.name.to_string()))?;
    Ok((name, module))
}

/// For a call that finds a function in a module, or a kernel in a library.
pub fn look_up(
    is_kernel: bool,
    code: Code,
    name: *const c_char,
    call: impl FnOnce() -> Status,
    found: impl FnOnce() -> Function,
) -> Status {
    note(call, found, || {
        Some(Handle {
            is_kernel,
            name: text_at(name).into(),
            code: code.0.0,
        })
    })
}

pub fn resolve(
    kernel: Function,
    call: impl FnOnce() -> Status,
    found: impl FnOnce() -> Function,
) -> Status {
    let is_kernel = false;
    note(call, found, || {
        Some(Handle {
            is_kernel,
            ..get(kernel)?
        })
    })
}

/// For a call that lists handles without their names. They may once have been other kernels'.
pub fn enumerate<T: Iterator<Item = Function>>(
    call: impl FnOnce() -> Status,
    found: impl FnOnce() -> T,
) -> Status {
    let status = call();
    if status == SUCCESS {
        found().for_each(|handle| drop(HANDLES.lock().remove(&(handle.0.0))));
    }
    status
}

fn note(
    call: impl FnOnce() -> Status,
    found: impl FnOnce() -> Function,
    handle: impl FnOnce() -> Option<Handle>,
) -> Status {
    let status = call();
    if status == SUCCESS {
        let (key, handle) = (found().0.0, handle());
        match handle {
            Some(handle) => HANDLES.lock().insert(key, handle),
            None => HANDLES.lock().remove(&key),
        };
    }
    status
}

/// Before the code is unloaded: from then on, another thread may be given its handles.
pub fn forget(code: Code) {
    (HANDLES.lock()).retain(|_, handle| handle.code != code.0.0);
}
