//! Hands out our hooks in place of the driver's functions.
//!
//! NVIDIA's runtime asks `dlsym` for `cuGetProcAddress_v2` and that for everything else, so hooking
//! those two shows us a program however it was linked.

use std::arch::naked_asm;
use std::ffi::{CStr, c_char, c_void};

use super::hooks::{self, Hook};
use super::{compilers, cupy, libraries};
use crate::driver;
use crate::os::loader::{self, Dlsym, Scope, real_dlsym};
use crate::os::panics::contain;
use crate::sources::cupti;

/// Jumps to the real `dlsym` rather than calling it, because `RTLD_NEXT` is relative to the
/// return address.
#[unsafe(naked)]
#[cfg_attr(not(test), unsafe(no_mangle))]
#[cfg_attr(test, allow(dead_code))]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    naked_asm!(
        "mov rdx, [rsp]",
        "push rdi",
        "push rsi",
        "sub rsp, 8",
        "call {route}",
        "add rsp, 8",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        route = sym route,
    )
}

unsafe extern "C" fn route(
    handle: *mut c_void,
    name: *const c_char,
    caller: *const c_void,
) -> Dlsym {
    // SAFETY: these are the arguments that the program gave `dlsym`.
    contain(|| unsafe { choose(handle, name, caller) }).unwrap_or_else(real_dlsym)
}

unsafe fn choose(handle: *mut c_void, name: *const c_char, caller: *const c_void) -> Dlsym {
    // SAFETY: `dlsym`'s callers pass a C string.
    let wanted = unsafe { CStr::from_ptr(name) };
    cupy::watch_if_importing(Scope(handle as usize), wanted);
    if finds_only_ours(Scope(handle as usize), wanted, caller) {
        return look_past_us;
    }
    if cupti::hook(Scope(handle as usize), wanted).is_some() {
        return cupti_hook;
    }
    // A global search already finds our exports, and `RTLD_NEXT` wants what lies beyond its caller.
    let names_a_library = handle != libc::RTLD_DEFAULT && handle != libc::RTLD_NEXT;
    // SAFETY: `dlsym`'s callers pass a C string.
    if names_a_library && unsafe { hook_exported_as(name) }.is_some() {
        substitute_symbol
    // SAFETY: as above.
    } else if !unsafe { library_hook(handle, name) }.is_null() {
        library_hook
    } else {
        real_dlsym()
    }
}

/// Whether the search would fail without this library. Programs ask in order to learn whether there
/// is a driver, or how new it is.
fn finds_only_ours(scope: Scope, name: &CStr, caller: *const c_void) -> bool {
    let is_ours = |address: *mut c_void| loader::path_of(address) == Some(loader::own_path());
    let callers = || Scope::of_library(&loader::path_of(caller)?)?.symbol(name);
    let is_global = scope == Scope::GLOBAL || scope == Scope::NEXT;
    ["cu", "nvrtc", "nccl"].iter().any(|start| name.to_bytes().starts_with(start.as_bytes()))
        && (if is_global { Scope::of_program() } else { scope }).symbol(name).is_some_and(is_ours)
        && Scope::NEXT.symbol(name).is_none()
        // A global search also covers the libraries that its caller needs.
        && (!is_global || callers().is_none_or(is_ours))
}

/// Finds nothing, and leaves the usual message for `dlerror`.
unsafe extern "C" fn look_past_us(_: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    let found = unsafe { real_dlsym()(libc::RTLD_NEXT, name) };
    // A tail call would search from the program instead.
    std::hint::black_box(found)
}

unsafe extern "C" fn cupti_hook(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    cupti::hook(Scope(handle as usize), name).unwrap_or_default()
}

unsafe extern "C" fn library_hook(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    let scope = Scope(handle as usize);
    (compilers::hook(scope, name).or_else(|| libraries::hook(scope, name))).unwrap_or_default()
}

unsafe fn hook_exported_as(name: *const c_char) -> Option<&'static Hook> {
    // SAFETY: the caller passes a C string.
    let name = unsafe { CStr::from_ptr(name) };
    hooks::all().find(|hook| hook.entry.symbol == name)
}

unsafe extern "C" fn substitute_symbol(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    // SAFETY: these are the arguments that the program gave `dlsym`.
    let (found, hook) = unsafe { (real_dlsym()(handle, name), hook_exported_as(name)) };
    match hook {
        Some(hook) if !found.is_null() && driver::symbol(hook.entry.symbol) == Some(found) => {
            hook.ours.cast_mut()
        }
        _ => found,
    }
}
