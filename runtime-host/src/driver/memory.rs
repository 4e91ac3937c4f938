//! Memory, and what the driver knows of an address.

use uvmprof_cuda_abi::{Handle, Location, PointerAttribute, allocation_type, memory_type};
use uvmprof_trace::{GpuId, Memory};

use super::call::{Result, call, output};
use super::handles::Context;

/// `CU_MEMHOSTREGISTER_DEVICEMAP`.
const MAP_FOR_DEVICE: u32 = 2;

pub fn allocate(bytes: u64) -> Result<u64> {
    call!(cuMemAlloc_v2(out, bytes))
}

pub fn free(address: u64) {
    let _ = call!(cuMemFree_v2(address));
}

pub fn register_host_memory(start: u64, bytes: u64) -> Result<()> {
    call!(cuMemHostRegister_v2(start, bytes, MAP_FOR_DEVICE))
}

pub fn unregister_host_memory(start: u64) {
    let _ = call!(cuMemHostUnregister(start));
}

pub fn device_address_of(host: u64) -> Result<u64> {
    call!(cuMemHostGetDevicePointer_v2(out, host, 0))
}

/// From `address` to the end of the allocation that holds it.
pub fn bytes_from(address: u64) -> Result<u64> {
    let (mut start, mut bytes) = (0, 0);
    call!(cuMemGetAddressRange_v2(&mut start, &mut bytes, address))?;
    Ok((start + bytes).saturating_sub(address))
}

/// `T` must be as wide as the attribute.
fn attribute<T: Default>(which: PointerAttribute, address: u64) -> Result<T> {
    output(|value: *mut T| call!(cuPointerGetAttribute(value.cast(), which as u32, address)))
}

pub fn gpu_holding(address: u64) -> Result<GpuId> {
    attribute(PointerAttribute::DeviceOrdinal, address).map(GpuId)
}

pub fn context_holding(address: u64) -> Result<Context> {
    attribute(PointerAttribute::Context, address).map(Context)
}

/// Of memory that is allocated.
pub fn memory_at(address: u64) -> Memory {
    if is_managed(address) {
        Memory::Managed
    } else if is_on_host(address) {
        Memory::Pinned
    } else {
        Memory::Device
    }
}

/// `kind` is a `CUmemAllocationType`.
pub fn memory_of(kind: u32, location: Location) -> Memory {
    match (kind, location.kind) {
        (allocation_type::MANAGED, _) => Memory::Managed,
        (_, Location::HOST | Location::NUMA_NODE | Location::CURRENT_NUMA_NODE) => Memory::Pinned,
        _ => Memory::Device,
    }
}

/// Of what `cuMemCreate` made. A multicast object has no properties.
pub fn memory_behind(handle: Handle) -> Memory {
    call!(cuMemGetAllocationPropertiesFromHandle(out, handle)).map_or(Memory::Device, |it| {
        memory_of(it.allocation_type, it.location)
    })
}

/// Of memory that the driver knows: pinned, as against device or managed.
pub fn is_on_host(address: u64) -> bool {
    attribute::<u32>(PointerAttribute::MemoryType, address)
        .is_ok_and(|kind| kind == memory_type::HOST)
}

pub fn is_managed(address: u64) -> bool {
    attribute::<u32>(PointerAttribute::IsManaged, address).is_ok_and(|managed| managed != 0)
}

/// Never the same for two allocations. Pageable memory has none.
pub fn buffer_id(address: u64) -> Option<u64> {
    attribute(PointerAttribute::BufferId, address).ok()
}
