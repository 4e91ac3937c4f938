//! Contexts.

use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::*;

use crate::context::{Context, green, stack};
use crate::device::properties::GREATEST_PRIORITY;
use crate::driver::Driver;
use crate::lifetime::primary;
use crate::streams::waits;

entry_points! {
    cuDevicePrimaryCtxRetain(context, device) => {
        let gpu = Driver::gpu(device)?;
        context.put_with(|| primary::of(gpu).retain(gpu))
    };
    cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2(device) =>
        primary::of(Driver::gpu(device)?).release();
    cuDevicePrimaryCtxReset(device) =>
        Driver::gpu(device).map(|gpu| primary::of(gpu).reset_and_release());
    cuDevicePrimaryCtxReset_v2(device) => Driver::gpu(device).map(|gpu| primary::of(gpu).reset());
    cuDevicePrimaryCtxSetFlags, cuDevicePrimaryCtxSetFlags_v2(device, flags) =>
        primary::of(Driver::gpu(device)?).set_flags(flags);
    cuDevicePrimaryCtxGetState(device, flags, active) => {
        let primary = primary::of(Driver::gpu(device)?);
        flags.put(primary.flags)?;
        active.put(primary.active().is_some().into())
    };

    cuCtxCreate_v2(context, flags, device) => create(context, flags, device);
    cuCtxCreate_v3(context, _list, affinity_count, flags, device) => {
        ensure(affinity_count == 0, Error::UnsupportedExecAffinity)?;
        create(context, flags, device)
    };
    cuCtxCreate_v4(context, parameters, flags, device) => {
        if let Some(parameters) = parameters {
            ensure(parameters.affinity_count == 0, Error::UnsupportedExecAffinity)?;
            ensure(parameters.graphics == 0, Error::NotSupported)?;
        }
        create(context, flags, device)
    };
    cuCtxDestroy, cuCtxDestroy_v2(context) => primary::destroy_other(context);

    cuCtxPushCurrent, cuCtxPushCurrent_v2(context) => Context::find(context).and_then(|_| stack::push(context));
    cuCtxPopCurrent, cuCtxPopCurrent_v2(context) =>
        stack::pop().map(|popped| context.offer(popped));
    cuCtxSetCurrent(context) => {
        if context != Handle::NULL {
            Context::find(context)?;
        }
        stack::set(context)
    };
    cuCtxGetCurrent(context) => context.put(stack::top()?);

    cuCtxGetId(context, id) => {
        let own = Context::named(context)?.id;
        id.put(green::named(context).map_or(own, |(_, id)| id))
    };
    cuCtxGetDevice(device) => device.put(Context::named(Handle::NULL)?.gpu.ordinal);
    cuCtxGetDevice_v2(device, context) => device.put(Context::named(context)?.gpu.ordinal);
    cuCtxGetFlags(flags) => flags.put(Context::current()?.flags.load(Relaxed));
    cuCtxSetFlags(flags) => Context::current()?.set_flags(flags);
    cuCtxGetApiVersion(context, version) => Context::named(context).and_then(|_| version.put(3020));
    cuCtxSynchronize() => waits::for_context(&*Context::named(Handle::NULL)?);
    cuCtxSynchronize_v2(context) => waits::for_context(&*Context::named(context)?);

    cuCtxGetLimit(value, limit) => value.put(Context::current()?.limit(limit)?);
    cuCtxSetLimit(limit, value) => Context::current()?.set_limit(limit, value);
    // The shared memory of 8.0 is set by carveout, so it reports no preference.
    cuCtxGetCacheConfig(preference) => Context::current().and_then(|_| preference.put(0));
    cuCtxSetCacheConfig(preference) =>
        Context::current().and_then(|_| check_cache_preference(preference));
    // Banks are always four bytes wide.
    cuCtxGetSharedMemConfig(banks) => Context::current().and_then(|_| banks.put(1));
    cuCtxSetSharedMemConfig(banks) => Context::current().and_then(|_| check_bank_size(banks));
    cuCtxResetPersistingL2Cache() => Context::current().map(drop);
    cuCtxGetStreamPriorityRange(least, greatest) =>
        Context::current().map(|_| {
            least.offer(0);
            greatest.offer(GREATEST_PRIORITY);
        });

    cuCtxEnablePeerAccess(peer, flags) => {
        ensure(flags == 0, Error::InvalidValue)?;
        Context::current()?.enable_peer(&*Context::named(peer)?)
    };
    cuCtxDisablePeerAccess(peer) => Context::current()?.disable_peer(&*Context::named(peer)?);
}

fn create(context: Out<Handle>, flags: u32, device: i32) -> Result {
    context.put_with(|| {
        let handle = Context::create(Driver::gpu(device)?, flags)?.handle;
        stack::push(handle).map(|()| handle)
    })
}

/// `CUfunc_cache` has four values.
pub(super) fn check_cache_preference(preference: u32) -> Result {
    ensure(preference < 4, Error::InvalidValue)
}

/// `CUsharedconfig` has three values.
pub(super) fn check_bank_size(banks: u32) -> Result {
    ensure(banks < 3, Error::InvalidValue)
}
