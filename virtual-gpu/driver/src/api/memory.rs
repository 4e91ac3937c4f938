//! Allocation, and questions and hints about memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::*;

use super::batch::{batch_stream, spread};
use super::write_list;
use crate::context::Context;
use crate::device::properties::{self, PITCH_ALIGNMENT};
use crate::driver::Driver;
use crate::memory::allocation::Allocation;
use crate::memory::class::Class;
use crate::memory::kind::Kind;
use crate::memory::value::Value;
use crate::memory::{advice, allocate, pointer};
use crate::streams::stream::Stream;
use crate::submit::stream_ordered;

/// `CUmemAttach_flags`.
const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
/// `CU_MEMHOSTALLOC_*` and `CU_MEMHOSTREGISTER_*`.
const HOST_ALLOC_FLAGS: u32 = 0x7;
const HOST_REGISTER_FLAGS: u32 = 0xf;
const REGISTER_READ_ONLY: u32 = 0x8;

entry_points! {
    cuMemAlloc_v2(address, bytes) => address.put_with(|| allocate::allocate(Kind::Device, bytes, 0));
    cuMemAllocPitch_v2(address, pitch, width, height, element_bytes) => {
        ensure(matches!(element_bytes, 4 | 8 | 16), Error::InvalidValue)?;
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT.into());
        let row = row.ok_or(Error::MemoryAllocation)?;
        pitch.put(row)?;
        address.put_with(|| allocate::allocate(Kind::Device, row.saturating_mul(height), 0))
    };
    cuMemAllocManaged(address, bytes, flags) => {
        ensure(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST), Error::InvalidValue)?;
        address.put_with(|| allocate::allocate(Kind::Managed, bytes, 0))
    };
    cuMemAllocHost_v2(address, bytes) =>
        address.put_with(|| allocate::allocate(Kind::Pinned, bytes, 0));
    cuMemHostAlloc(address, bytes, flags) => {
        ensure(flags & !HOST_ALLOC_FLAGS == 0, Error::InvalidValue)?;
        address.put_with(|| allocate::allocate(Kind::Pinned, bytes, flags))
    };
    cuMemHostRegister, cuMemHostRegister_v2(address, bytes, flags) => {
        ensure(flags & !HOST_REGISTER_FLAGS == 0, Error::InvalidValue)?;
        allocate::register(address, bytes, flags & REGISTER_READ_ONLY != 0, flags)
    };

    cuMemFree_v2(address) => match address {
        0 => Context::current().map(drop),
        _ => allocate::free(address, allocate::is_device_pointer, Error::InvalidValue),
    };
    cuMemFreeHost(address) =>
        allocate::free(address, |class| class.kind == Kind::Pinned, Error::InvalidValue);
    cuMemHostUnregister(address) => {
        let registered = |class: &Class| matches!(class.kind, Kind::Registered { .. });
        allocate::free(address, registered, Error::HostMemoryNotRegistered)
    };
    cuMemFreeAsync(address, stream) => stream_ordered::free(&Stream::get(DEFAULT, stream)?, address);

    cuMemGetInfo_v2(free, total) => Context::current().map(|context| {
        free.offer(context.gpu.free_memory());
        total.offer(properties::memory_bytes());
    });
    cuMemGetAddressRange_v2(start, bytes, address) => {
        Context::current()?;
        let found = Allocation::containing(address).ok_or(Error::SymbolNotFound)?;
        start.offer(found.address);
        bytes.offer(found.bytes);
        Ok(())
    };
    cuMemHostGetDevicePointer_v2(device, host, flags) => {
        pinned(host)?;
        ensure(flags == 0, Error::InvalidValue)?;
        device.put(host)
    };
    cuMemHostGetFlags(flags, host) => flags.put(pinned(host)?.flags);
    cuPointerGetAttribute(value, attribute, address) => {
        Driver::get()?;
        let found = Allocation::containing(address).ok_or(Error::InvalidValue)?;
        // SAFETY: the caller gave room for this attribute.
        unsafe { write_attribute(value, attribute, address, Some(&found)) }
    };
    cuPointerGetAttributes(count, attributes, values, address) => {
        Driver::get()?;
        ensure(!attributes.is_null() && !values.is_null(), Error::InvalidValue)?;
        let found = Allocation::containing(address);
        (0..count as usize).try_for_each(|at| {
            // SAFETY: both arrays have `count` elements, and each value has room for its attribute.
            unsafe {
                write_attribute(*values.add(at), *attributes.add(at), address, found.as_deref())
            }
        })
    };
    cuPointerSetAttribute(value, attribute, address) => {
        Driver::get()?;
        ensure(attribute == PointerAttribute::SyncMemops as u32, Error::InvalidValue)?;
        // SAFETY: the caller passed this attribute's value.
        let value = unsafe { Value::Narrow(0).read_like(value) }?;
        given(Allocation::containing(address))?.always_waits.store(value != 0, Relaxed);
        Ok(())
    };
    cuMemRangeGetAttribute(value, capacity, attribute, address, bytes) =>
        // SAFETY: the caller has that much room.
        unsafe { write_range_attribute(value, capacity, attribute, address, bytes) };
    cuMemRangeGetAttributes(values, capacities, attributes, count, address, bytes) =>
        // SAFETY: the arrays have `count` elements, and each value the room that goes with it.
        unsafe {
            let (values, capacities) = (list(values, count)?, list(capacities, count)?);
            list(attributes, count)?.iter().enumerate().try_for_each(|(at, &attribute)| {
                write_range_attribute(values[at], capacities[at], attribute, address, bytes)
            })
        };

    cuMemPrefetchAsync(address, bytes, device, stream) => {
        Stream::get(DEFAULT, stream)?;
        advice::prefetch(address, bytes, Location::of(device))
    };
    cuMemPrefetchAsync_v2(address, bytes, location, flags, stream) => {
        Stream::get(DEFAULT, stream)?;
        ensure(flags == 0, Error::InvalidValue)?;
        advice::prefetch(address, bytes, location)
    };
    cuMemPrefetchBatchAsync, cuMemDiscardAndPrefetchBatchAsync
        (addresses, sizes, count, locations, firsts, location_count, flags, stream) => {
        batch_stream(DEFAULT, stream, count, flags)?;
        // SAFETY: the caller passed two arrays of each length.
        let (addresses, sizes, locations) = unsafe {
            let locations = spread(locations, firsts, location_count, count)?;
            (list(addresses, count)?, list(sizes, count)?, locations)
        };
        (0..count).try_for_each(|at| advice::prefetch(addresses[at], sizes[at], locations[at]))
    };
    // What is discarded may hold anything, so it may as well stay.
    cuMemDiscardBatchAsync(addresses, sizes, count, flags, stream) => {
        batch_stream(DEFAULT, stream, count, flags)?;
        // SAFETY: the caller passed two arrays of that length.
        let (addresses, sizes) = unsafe { (list(addresses, count)?, list(sizes, count)?) };
        (0..count).try_for_each(|at| advice::check_range(addresses[at], sizes[at]))
    };
    cuMemAdvise(address, bytes, kind, device) =>
        advice::advise(address, bytes, kind, Location::of(device));
    cuMemAdvise_v2(address, bytes, kind, location) =>
        advice::advise(address, bytes, kind, location);
    cuStreamAttachMemAsync(stream, address, bytes, flags) => {
        let can_own = !Stream::get(DEFAULT, stream)?.is_legacy();
        let to_all = matches!(flags, ATTACH_GLOBAL | ATTACH_HOST);
        ensure(to_all || flags == ATTACH_SINGLE && can_own, Error::InvalidValue)?;
        // Zero bytes means the whole allocation.
        advice::check_range(address, bytes.max(1))
    };
}

fn pinned(address: Address) -> Result<Arc<Allocation>> {
    Context::current()?;
    let found = Allocation::containing(address);
    found
        .filter(|found| found.kind().is_host())
        .ok_or(Error::InvalidValue)
}

/// # Safety
///
/// `place` must be null, or have room for the attribute's type.
unsafe fn write_attribute(
    place: *mut c_void,
    attribute: u32,
    address: Address,
    found: Option<&Allocation>,
) -> Result {
    let value = pointer::attribute(address, found, PointerAttribute::from_number(attribute)?)?;
    // SAFETY: the value has the width of the attribute's type.
    unsafe { value.write(place) }
}

/// # Safety
///
/// `place` must be null, or have `capacity` bytes.
unsafe fn write_range_attribute(
    place: *mut i32,
    capacity: usize,
    attribute: u32,
    address: Address,
    bytes: u64,
) -> Result {
    ensure(
        !place.is_null() && capacity.is_multiple_of(4),
        Error::InvalidValue,
    )?;
    let values = advice::range_attribute(attribute, address, bytes, capacity / 4)?;
    // SAFETY: the caller's promise.
    unsafe { write_list(place, capacity / 4, values) };
    Ok(())
}
