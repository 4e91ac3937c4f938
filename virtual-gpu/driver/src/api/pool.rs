//! Memory that belongs to no context: stream-ordered pools, and virtual memory management.

use std::sync::Arc;

use uvmprof_virtual_abi::allocation_type::PINNED;
use uvmprof_virtual_abi::*;

use crate::driver::Driver;
use crate::memory::mapping::GRANULE;
use crate::memory::physical::{self, Physical};
use crate::memory::pool::Pool;
use crate::memory::pooled;
use crate::streams::stream::Stream;
use crate::submit::stream_ordered;

entry_points! {
    cuMemAllocAsync(address, bytes, stream) => {
        let stream = Stream::get(DEFAULT, stream)?;
        let [_, current] = pools_of(stream.context.gpu.ordinal)?;
        address.put_with(|| stream_ordered::allocate(&stream, &current, bytes))
    };
    cuMemAllocFromPoolAsync(address, bytes, pool, stream) => {
        let (pool, stream) = (Pool::get(pool)?, Stream::get(DEFAULT, stream)?);
        address.put_with(|| stream_ordered::allocate(&stream, &pool, bytes))
    };

    cuMemPoolCreate(pool, parameters) =>
        pool.put_with(|| Ok(Pool::create(given(parameters)?)?.handle));
    cuMemPoolDestroy(pool) => pooled::destroy(pool);
    cuMemPoolTrimTo(pool, bytes) => Pool::get(pool).map(|pool| pooled::trim_to(&pool, bytes));
    cuMemPoolGetAttribute(pool, attribute, value) =>
        // SAFETY: the caller gave room for this attribute.
        unsafe { Pool::get(pool)?.attribute(attribute)?.write(value) };
    cuMemPoolSetAttribute(pool, attribute, value) => {
        let pool = Pool::get(pool)?;
        // SAFETY: the caller passed this attribute's value.
        pool.set_attribute(attribute, unsafe { pool.attribute(attribute)?.read_like(value) }?)
    };
    cuMemPoolGetAccess(access, pool, location) =>
        access.put(Pool::get(pool)?.access(*given(location)?)?);
    cuMemPoolSetAccess(pool, rules, count) =>
        // SAFETY: the caller passed that many.
        Pool::get(pool)?.set_access(unsafe { list(rules, count) }?);

    cuDeviceGetDefaultMemPool(pool, device) => pool.put(pools_of(device)?[0].handle);
    cuDeviceGetMemPool(pool, device) => pool.put(pools_of(device)?[1].handle);
    cuDeviceSetMemPool(device, pool) =>
        Pool::get(pool)?.make_current(Location::of(Driver::gpu(device)?.ordinal), PINNED);
    cuMemGetDefaultMemPool(pool, location, kind) =>
        pool.put(Pool::choices(*given(location)?, kind)?[0].handle);
    cuMemGetMemPool(pool, location, kind) =>
        pool.put(Pool::choices(*given(location)?, kind)?[1].handle);
    cuMemSetMemPool(location, kind, pool) => Pool::get(pool)?.make_current(*given(location)?, kind);

    cuMemGetAllocationGranularity(bytes, parameters, option) => {
        physical::check(given(parameters)?)?;
        ensure(option <= 1, Error::InvalidValue)?;
        bytes.put(GRANULE)
    };
    cuMemCreate(memory, bytes, parameters, flags) => {
        ensure(flags == 0, Error::InvalidValue)?;
        memory.put_with(|| Physical::create(bytes, given(parameters)?))
    };
    cuMemRelease(memory) => Physical::release(memory);
    cuMemRetainAllocationHandle(memory, address) => memory.put_with(|| Physical::retain(address));
    cuMemGetAllocationPropertiesFromHandle(found, memory) =>
        found.put(Physical::get(memory)?.properties);
    cuMemAddressReserve(address, bytes, alignment, hint, flags) => {
        ensure(flags == 0, Error::InvalidValue)?;
        address.put_with(|| physical::reserve(bytes, alignment, hint))
    };
    cuMemAddressFree(address, bytes) => physical::unreserve(address, bytes);
    cuMemMap(address, bytes, offset, memory, flags) => {
        ensure(offset == 0 && flags == 0, Error::InvalidValue)?;
        physical::map(address, bytes, Physical::get(memory)?)
    };
    cuMemUnmap(address, bytes) => physical::unmap(address, bytes);
    cuMemSetAccess(address, bytes, rules, count) =>
        // SAFETY: the caller passed that many.
        physical::set_access(address, bytes, unsafe { list(rules, count) }?);
    cuMemGetAccess(access, location, address) =>
        access.put(physical::access(address, *given(location)?)?.into());
}

/// A GPU's default pool and its current one.
fn pools_of(device: i32) -> Result<[Arc<Pool>; 2]> {
    Pool::choices(Location::of(Driver::gpu(device)?.ordinal), PINNED)
}
