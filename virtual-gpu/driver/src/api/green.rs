//! Green contexts, and the shares of a GPU's SMs that they are made from.

use uvmprof_virtual_abi::*;

use crate::context::{Context, green};
use crate::device::properties;
use crate::driver::Driver;
use crate::lifetime::primary;
use crate::streams::stream::Stream;

/// The only flag of each of the two calls that create, and both need it.
const REQUIRED_FLAG: u32 = 1;

entry_points! {
    cuDeviceGetDevResource(device, resource, kind) => {
        Driver::gpu(device)?;
        ensure(kind == DeviceResource::SMS, Error::InvalidValue)?;
        resource.put(DeviceResource::of_sms(properties::sm_ids().0.len() as u32))
    };
    cuDevSmResourceSplitByCount(groups, count, whole, rest, _flags, least) => {
        let (count, whole) = (given(count)?, given(whole)?.sm_count);
        let each = least.max(4).next_multiple_of(2);
        ensure(each <= whole, Error::InvalidValue)?;
        *count = if groups.is_null() { whole / each } else { (whole / each).min(*count) };
        for at in (0..*count as usize).filter(|_| !groups.is_null()) {
            // SAFETY: the caller has room for that many.
            unsafe { groups.add(at).write(DeviceResource::of_sms(each)) };
        }
        rest.offer(DeviceResource::of_sms(whole - *count * each));
        Ok(())
    };
    // Nothing reads a description, so any handle serves.
    cuDevResourceGenerateDesc(description, first, ..) =>
        description.put(Handle(given(first)?.sm_count as usize));

    cuGreenCtxCreate(context, description, device, flags) => {
        ensure(description != Handle::NULL && flags == REQUIRED_FLAG, Error::InvalidValue)?;
        let gpu = Driver::gpu(device)?;
        context.put_with(|| Ok(green::add(Context::find(primary::of(gpu).retain(gpu)?)?)))
    };
    cuGreenCtxDestroy(context) => primary::of(green::remove(context)?.gpu).release();
    cuCtxFromGreenCtx(converted, context) => converted.put(given(green::named(context))?.0);
    cuGreenCtxStreamCreate(stream, context, flags, priority) => {
        ensure(flags == REQUIRED_FLAG && green::named(context).is_some(), Error::InvalidValue)?;
        stream.put_with(|| Stream::create_in(context, flags, priority))
    };
}
