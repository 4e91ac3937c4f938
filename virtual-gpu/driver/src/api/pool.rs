//! Memory that belongs to no context: stream-ordered pools, and virtual memory management.

use std::ffi::c_void;
use std::sync::Arc;

use uvmprof_virtual_abi::allocation_type::PINNED;
use uvmprof_virtual_abi::*;

use crate::device::Gpu;
use crate::memory::physical::{self, Physical};
use crate::memory::pool::Pool;
use crate::work::stream::Stream;

entry_points! {
    cuMemAllocAsync 11020, cuMemAllocAsync_ptsz 11020
        (address: Out<Address>, bytes: u64, stream: Handle) => {
        let stream = Stream::get(DEFAULT, stream)?;
        let [_, current] = pools_of(stream.context.gpu.ordinal)?;
        address.put_with(|| current.allocate(&stream, bytes))
    };
    cuMemAllocFromPoolAsync 11020, cuMemAllocFromPoolAsync_ptsz 11020
        (address: Out<Address>, bytes: u64, pool: Handle, stream: Handle) =>
        address.put_with(|| Pool::get(pool)?.allocate(&Stream::get(DEFAULT, stream)?, bytes));

    cuMemPoolCreate 11020 (pool: Out<Handle>, wanted: Option<&PoolProperties>) =>
        pool.put_with(|| Ok(Pool::create(given(wanted)?)?.handle));
    cuMemPoolDestroy 11020 (pool: Handle) => Pool::destroy(pool);
    cuMemPoolTrimTo 11020 (pool: Handle, bytes: u64) =>
        Pool::get(pool).map(|pool| pool.trim_to(bytes));
    cuMemPoolGetAttribute 11020 (pool: Handle, attribute: u32, value: *mut c_void) =>
        // SAFETY: the caller gave room for this attribute.
        unsafe { Pool::get(pool)?.attribute(attribute)?.write(value) };
    cuMemPoolSetAttribute 11020 (pool: Handle, attribute: u32, value: *const c_void) => {
        let pool = Pool::get(pool)?;
        // SAFETY: the caller passed this attribute's value.
        pool.set_attribute(attribute, unsafe { pool.attribute(attribute)?.read_like(value) }?)
    };
    cuMemPoolGetAccess 11020 (access: Out<u32>, pool: Handle, location: Option<&Location>) =>
        access.put(Pool::get(pool)?.access(*given(location)?)?);
    cuMemPoolSetAccess 11020 (pool: Handle, rules: *const AccessRule, count: usize) =>
        // SAFETY: the caller passed that many.
        Pool::get(pool)?.set_access(unsafe { list(rules, count) }?);

    cuDeviceGetDefaultMemPool 11020 (pool: Out<Handle>, device: i32) =>
        pool.put(pools_of(device)?[0].handle);
    cuDeviceGetMemPool 11020 (pool: Out<Handle>, device: i32) =>
        pool.put(pools_of(device)?[1].handle);
    cuDeviceSetMemPool 11020 (device: i32, pool: Handle) =>
        Pool::get(pool)?.make_current(Location::of(Gpu::get(device)?.ordinal), PINNED);
    cuMemGetDefaultMemPool 13000 (pool: Out<Handle>, location: Option<&Location>, kind: u32) =>
        pool.put(Pool::choices(*given(location)?, kind)?[0].handle);
    cuMemGetMemPool 13000 (pool: Out<Handle>, location: Option<&Location>, kind: u32) =>
        pool.put(Pool::choices(*given(location)?, kind)?[1].handle);
    cuMemSetMemPool 13000 (location: Option<&Location>, kind: u32, pool: Handle) =>
        Pool::get(pool)?.make_current(*given(location)?, kind);

    cuMemGetAllocationGranularity 10020
        (bytes: Out<u64>, wanted: Option<&PhysicalProperties>, option: u32) => {
        physical::check(given(wanted)?)?;
        ensure(option <= 1, Error::InvalidValue)?;
        bytes.put(physical::GRANULE)
    };
    cuMemCreate 10020
        (memory: Out<Handle>, bytes: u64, wanted: Option<&PhysicalProperties>, flags: u64) => {
        ensure(flags == 0, Error::InvalidValue)?;
        memory.put_with(|| Physical::create(bytes, given(wanted)?))
    };
    cuMemRelease 10020 (memory: Handle) => Physical::release(memory);
    cuMemRetainAllocationHandle 11000 (memory: Out<Handle>, address: Address) =>
        memory.put_with(|| Physical::retain(address));
    cuMemGetAllocationPropertiesFromHandle 10020 (found: Out<PhysicalProperties>, memory: Handle) =>
        found.put(Physical::get(memory)?.properties);
    cuMemAddressReserve 10020
        (address: Out<Address>, bytes: u64, alignment: u64, hint: Address, flags: u64) => {
        ensure(flags == 0, Error::InvalidValue)?;
        address.put_with(|| physical::reserve(bytes, alignment, hint))
    };
    cuMemAddressFree 10020 (address: Address, bytes: u64) => physical::unreserve(address, bytes);
    cuMemMap 10020 (address: Address, bytes: u64, offset: u64, memory: Handle, flags: u64) => {
        ensure(offset == 0 && flags == 0, Error::InvalidValue)?;
        physical::map(address, bytes, Physical::get(memory)?)
    };
    cuMemUnmap 10020 (address: Address, bytes: u64) => physical::unmap(address, bytes);
    cuMemSetAccess 10020 (address: Address, bytes: u64, rules: *const AccessRule, count: usize) =>
        // SAFETY: the caller passed that many.
        physical::set_access(address, bytes, unsafe { list(rules, count) }?);
    cuMemGetAccess 10020 (access: Out<u64>, location: Option<&Location>, address: Address) =>
        access.put(physical::access(address, *given(location)?)?.into());
}

/// A GPU's default pool and its current one.
fn pools_of(device: i32) -> Result<[Arc<Pool>; 2]> {
    Pool::choices(Location::of(Gpu::get(device)?.ordinal), PINNED)
}
