//! Calls that give the program a function or a kernel, or that change one.

use uvmprof_cuda_abi::Handle;

use super::define::hooks;
use super::recording::{Call, on_success};
use crate::driver::{Code, Function, SUCCESS, Status, functions};
use crate::recorder::load::postponed;

/// Hands the program's kernels to `give`, so that it sees no twin.
fn list(is_library: bool, code: Handle, call: Call<'_>, give: impl FnOnce(&[Function])) -> Status {
    match functions::listed(is_library, Code(code)) {
        Ok(listed) => give(&listed),
        Err(_) => return call(),
    }
    SUCCESS
}

unsafe fn count(is_library: bool, count: *mut u32, code: Handle, call: Call<'_>) -> Status {
    // SAFETY: the driver has just written there.
    let correct = |length: usize| unsafe { *count = length as u32 };
    on_success(call, || {
        _ = list(is_library, code, call, |all| correct(all.len()))
    })
}

unsafe fn enumerate(
    is_library: bool,
    found: *mut Handle,
    room: u32,
    code: Handle,
    call: Call<'_>,
) -> Status {
    if found.is_null() {
        return call();
    }
    list(is_library, code, call, |all| {
        for (at, function) in all.iter().enumerate().take(room as usize) {
            // SAFETY: the program has room for that many.
            unsafe { *found.add(at) = function.0 };
        }
    })
}

hooks! { |call, stream, real|
    Lookup:
    cuModuleGetFunction (found, module, name) => functions::look_up(false, Code(module), name, call, || Function(*found));
    cuLibraryGetKernel (found, library, name) => functions::look_up(true, Code(library), name, call, || Function(*found));
    cuLibraryGetModule (found, library) => on_success(call, || postponed::note_module_of(Code(library), Code(*found)));
    cuKernelGetFunction (found, kernel) => functions::resolve(Function(kernel), call, || Function(*found));

    cuModuleGetFunctionCount (place, module) => count(false, place, module, call);
    cuLibraryGetKernelCount (place, library) => count(true, place, library, call);
    cuModuleEnumerateFunctions (found, room, module) => enumerate(false, found, room, module, call);
    cuLibraryEnumerateKernels (found, room, library) => enumerate(true, found, room, library, call);

    cuFuncSetAttribute | cuKernelSetAttribute (..) => on_success(call, functions::note_attribute);
    cuFuncSetCacheConfig | cuKernelSetCacheConfig (function, cache, ..) =>
        on_success(call, || functions::note_preference(Function(function), |it| it.cache = Some(cache)));
    cuFuncSetSharedMemConfig (function, banks) =>
        on_success(call, || functions::note_preference(Function(function), |it| it.banks = Some(banks)));
}
