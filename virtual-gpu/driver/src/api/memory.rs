//! Allocation, and questions and hints about memory.

use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::*;

use crate::context::Context;
use crate::device::properties::{MEMORY_BYTES, PITCH_ALIGNMENT};
use crate::driver::Driver;
use crate::memory::attributes::{self, Value};
use crate::memory::{self, Allocation, Kind};
use crate::work::stream::Stream;

/// `CUmemAttach_flags`.
const ATTACH_GLOBAL: u32 = 1;
const ATTACH_HOST: u32 = 2;
const ATTACH_SINGLE: u32 = 4;
/// `CU_MEMHOSTALLOC_*` and `CU_MEMHOSTREGISTER_*`.
const HOST_ALLOC_FLAGS: u32 = 0x7;
const HOST_REGISTER_FLAGS: u32 = 0xf;
const REGISTER_READ_ONLY: u32 = 0x8;

entry_points! {
    cuMemAlloc_v2 3020 (address: Out<Address>, bytes: u64) =>
        address.put_with(|| memory::allocate(Kind::Device, bytes, 0));
    cuMemAllocPitch_v2 3020
        (address: Out<Address>, pitch: Out<u64>, width: u64, height: u64, element_bytes: u32) => {
        ensure(matches!(element_bytes, 4 | 8 | 16), Error::InvalidValue)?;
        let row = width.checked_next_multiple_of(PITCH_ALIGNMENT.into());
        let row = row.ok_or(Error::MemoryAllocation)?;
        pitch.put(row)?;
        address.put_with(|| memory::allocate(Kind::Device, row.saturating_mul(height), 0))
    };
    cuMemAllocManaged 6000 (address: Out<Address>, bytes: u64, flags: u32) => {
        ensure(matches!(flags, ATTACH_GLOBAL | ATTACH_HOST), Error::InvalidValue)?;
        address.put_with(|| memory::allocate(Kind::Managed, bytes, 0))
    };
    cuMemAllocHost_v2 3020 (address: Out<Address>, bytes: u64) =>
        address.put_with(|| memory::allocate(Kind::Pinned, bytes, 0));
    cuMemHostAlloc 2020 (address: Out<Address>, bytes: u64, flags: u32) => {
        ensure(flags & !HOST_ALLOC_FLAGS == 0, Error::InvalidValue)?;
        address.put_with(|| memory::allocate(Kind::Pinned, bytes, flags))
    };
    cuMemHostRegister 4000, cuMemHostRegister_v2 6050
        (address: Address, bytes: u64, flags: u32) => {
        ensure(flags & !HOST_REGISTER_FLAGS == 0, Error::InvalidValue)?;
        memory::register(address, bytes, flags & REGISTER_READ_ONLY != 0, flags)
    };
    cuMemAllocAsync 11020, cuMemAllocAsync_ptsz 11020
        (address: Out<Address>, bytes: u64, stream: Handle) =>
        address.put_with(|| memory::allocate_on(&Stream::get(DEFAULT, stream)?, bytes));

    cuMemFree_v2 3020 (address: Address) => match address {
        0 => Context::current().map(drop),
        _ => memory::free(address, |kind| !kind.is_host(), Error::InvalidValue),
    };
    cuMemFreeHost 2000 (address: Address) =>
        memory::free(address, |kind| kind == Kind::Pinned, Error::InvalidValue);
    cuMemHostUnregister 4000 (address: Address) => {
        let registered = |kind| matches!(kind, Kind::Registered { .. });
        memory::free(address, registered, Error::HostMemoryNotRegistered)
    };
    cuMemFreeAsync 11020, cuMemFreeAsync_ptsz 11020 (address: Address, stream: Handle) =>
        memory::free_on(&Stream::get(DEFAULT, stream)?, address);

    cuMemGetInfo_v2 3020 (free: Out<u64>, total: Out<u64>) => Context::current().map(|context| {
        free.offer(MEMORY_BYTES - context.gpu.used_memory.load(Relaxed));
        total.offer(MEMORY_BYTES);
    });
    cuMemGetAddressRange_v2 3020 (start: Out<Address>, bytes: Out<u64>, address: Address) => {
        Context::current()?;
        let found = Allocation::containing(address).ok_or(Error::SymbolNotFound)?;
        start.offer(found.address);
        bytes.offer(found.bytes);
        Ok(())
    };
    cuMemHostGetDevicePointer_v2 3020 (device: Out<Address>, host: Address, flags: u32) => {
        pinned(host)?;
        ensure(flags == 0, Error::InvalidValue)?;
        device.put(host)
    };
    cuMemHostGetFlags 2030 (flags: Out<u32>, host: Address) => flags.put(pinned(host)?.flags);
    cuPointerGetAttribute 4000 (value: *mut c_void, attribute: u32, address: Address) => {
        Driver::get()?;
        let found = Allocation::containing(address).ok_or(Error::InvalidValue)?;
        // SAFETY: the caller gave room for this attribute.
        unsafe { write_attribute(value, attribute, address, Some(&found)) }
    };
    cuPointerGetAttributes 7000
        (count: u32, attributes: *const u32, values: *const *mut c_void, address: Address) => {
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

    cuMemPrefetchAsync 8000, cuMemPrefetchAsync_ptsz 8000
        (address: Address, bytes: u64, device: i32, stream: Handle) => {
        Stream::get(DEFAULT, stream)?;
        attributes::check_prefetch(address, bytes, Location::of(device))
    };
    cuMemPrefetchAsync_v2 12020, cuMemPrefetchAsync_v2_ptsz 12020
        (address: Address, bytes: u64, location: Location, flags: u32, stream: Handle) => {
        Stream::get(DEFAULT, stream)?;
        ensure(flags == 0, Error::InvalidValue)?;
        attributes::check_prefetch(address, bytes, location)
    };
    cuMemAdvise 8000 (address: Address, bytes: u64, advice: u32, device: i32) =>
        attributes::check_advice(address, bytes, advice, Location::of(device));
    cuMemAdvise_v2 12020 (address: Address, bytes: u64, advice: u32, location: Location) =>
        attributes::check_advice(address, bytes, advice, location);
    cuStreamAttachMemAsync 6000, cuStreamAttachMemAsync_ptsz 7000
        (stream: Handle, address: Address, bytes: u64, flags: u32) => {
        let can_own = !Stream::get(DEFAULT, stream)?.is_legacy();
        let to_all = matches!(flags, ATTACH_GLOBAL | ATTACH_HOST);
        ensure(to_all || flags == ATTACH_SINGLE && can_own, Error::InvalidValue)?;
        // Zero bytes means the whole allocation.
        attributes::check_managed(address, bytes.max(1))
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
    ensure(!place.is_null(), Error::InvalidValue)?;
    let value =
        attributes::pointer_attribute(address, found, PointerAttribute::from_number(attribute)?);
    // SAFETY: the value has the width of the attribute's type.
    unsafe {
        match value {
            Value::Narrow(value) => place.cast::<u32>().write_unaligned(value),
            Value::Wide(value) => place.cast::<u64>().write_unaligned(value),
        }
    }
    Ok(())
}
