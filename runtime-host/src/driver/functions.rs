//! What the driver's handles for kernels stand for.
//!
//! A launch takes a `CUfunction` or a `CUkernel`. No call tells them apart, and some crash on the
//! wrong one, so we note each as the program gets it. That also gives names on drivers before 12.3.

use std::collections::BTreeMap;
use std::ffi::c_char;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uvmprof_cuda_abi::Handle as RawHandle;
use uvmprof_runtime_device::TWIN_SUFFIX;

use super::call::{Result, SUCCESS, Status, call, text_at};
use super::handles::{Code, Function, Module};

static HANDLES: Mutex<BTreeMap<usize, Handle>> = Mutex::new(BTreeMap::new());
/// By kernel name, as no call reads them back.
static PREFERENCES: Mutex<BTreeMap<String, Preferences>> = Mutex::new(BTreeMap::new());
static CHANGES: AtomicU64 = AtomicU64::new(0);

/// What a program wants for a kernel's cache, and for the banks of its shared memory.
#[derive(Clone, Copy, Default)]
pub struct Preferences {
    pub cache: Option<u32>,
    pub banks: Option<u32>,
}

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

/// The kernel's name, module and `CUfunction`, in the current context.
pub fn identify(handle: Function) -> Result<(String, Module, Function)> {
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
    Ok((name, module, function))
}

/// The module or library that the program found it in.
pub fn code_of(handle: Function) -> Option<Code> {
    get(handle).map(|it| Code(RawHandle(it.code)))
}

/// For a function that we looked up ourselves.
pub fn note_own(function: Function, name: &str, module: Module) {
    HANDLES.lock().insert(
        function.0.0,
        Handle {
            is_kernel: false,
            name: name.into(),
            code: module.0.0,
        },
    );
}

/// How often the program has set an attribute or a preference of any kernel.
pub fn changes() -> u64 {
    CHANGES.load(Ordering::Acquire)
}

pub fn note_attribute() {
    CHANGES.fetch_add(1, Ordering::Release);
}

pub fn note_preference(handle: Function, set: impl FnOnce(&mut Preferences)) {
    if let Ok(name) = get(handle).map_or_else(|| handle.name(), |it| Ok(it.name.to_string())) {
        set(PREFERENCES.lock().entry(name).or_default());
        note_attribute();
    }
}

/// Gives a `CUfunction` the preferences of the kernel with this name.
pub fn copy_preferences(to: Function, name: &str) -> Result<()> {
    let Preferences { cache, banks } = PREFERENCES.lock().get(name).copied().unwrap_or_default();
    cache.map_or(Ok(()), |it| call!(cuFuncSetCacheConfig(to.0, it)))?;
    banks.map_or(Ok(()), |it| call!(cuFuncSetSharedMemConfig(to.0, it)))
}

/// All of a module's functions or a library's kernels, but for twins.
pub fn listed(is_library: bool, code: Code) -> Result<Vec<Function>> {
    let count = match is_library {
        true => call!(cuLibraryGetKernelCount(out, code.0))?,
        false => call!(cuModuleGetFunctionCount(out, code.0))?,
    };
    let (mut all, mut listed) = (vec![RawHandle::NULL; count as usize], Vec::new());
    match is_library {
        true => call!(cuLibraryEnumerateKernels(all.as_mut_ptr(), count, code.0))?,
        false => call!(cuModuleEnumerateFunctions(all.as_mut_ptr(), count, code.0))?,
    }
    for handle in all {
        let name = match is_library {
            true => text_at(call!(cuKernelGetName(out, handle))?),
            false => Function(handle).name()?,
        };
        listed.extend((!name.ends_with(TWIN_SUFFIX)).then_some(Function(handle)));
        let known = Handle {
            is_kernel: is_library,
            name: name.into(),
            code: code.0.0,
        };
        HANDLES.lock().insert(handle.0, known);
    }
    Ok(listed)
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
