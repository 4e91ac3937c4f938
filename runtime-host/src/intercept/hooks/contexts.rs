//! Calls that start the driver, or begin or end a context or a module.

use super::define::hooks;
use super::recording::{after, around, on_success};
use crate::driver::{Code, Context, Status, functions};
use crate::intercept::process::{self, JOURNAL};
use crate::recorder::{lifecycle, load};
use crate::sources::cupti;

fn unload(code: Code, call: impl FnOnce() -> Status) -> Status {
    functions::forget(code);
    load::postponed::forget(code);
    let status = call();
    process::session().inspect(|session| lifecycle::code_unloaded(session));
    status
}

hooks! { |call, stream, real|
    cuInit (_) => on_success(call, || cupti::initialise(&JOURNAL));

    cuDevicePrimaryCtxRetain (context, device) =>
        after(call, |session| lifecycle::primary_retained(session, device, Context(*context)));
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2 (device) =>
        around(call, |session| lifecycle::release_primary(session, device, call));
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2 (device) =>
        around(call, |session| lifecycle::reset_primary(session, device, call));

    cuCtxCreate | cuCtxCreate_v2 | cuCtxCreate_v3 | cuCtxCreate_v4 (context, ..) =>
        after(call, |session| lifecycle::created(session, Context(*context)));
    cuCtxDestroy | cuCtxDestroy_v2 (context) =>
        around(call, |session| lifecycle::destroy(session, Context(context), call));

    cuGreenCtxCreate (green, _, device, _) => after(call, |session| lifecycle::green_created(session, device, *green));
    cuGreenCtxDestroy (green) => around(call, |session| lifecycle::destroy_green(session, green, call));

    cuModuleUnload (module) => unload(Code(module), call);
    cuLibraryUnload (library) => unload(Code(library), || load::unload_library(Code(library), call));
}
