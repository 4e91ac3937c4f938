//! Initialisation, and questions about GPUs.

use uvmprof_virtual_abi::*;

use crate::context::Context;
use crate::device::properties;
use crate::driver::{self, Driver};
use crate::memory::fork;

entry_points! {
    cuInit(flags) => Driver::init(flags).map(|()| fork::watch());
    cuDriverGetVersion(version) => version.put(driver::version());
    cuDeviceGetCount(count) => count.put(Driver::get()?.gpus.len() as i32);
    cuDeviceGet(device, ordinal) => device.put(Driver::gpu(ordinal)?.ordinal);
    cuDeviceGetName(name, capacity, device) => {
        Driver::gpu(device)?;
        // SAFETY: the caller gave the buffer's size.
        unsafe { write_text(name, capacity, properties::name()) }
    };
    cuDeviceGetPCIBusId(id, capacity, device) => {
        let bus = properties::pci_bus(Driver::gpu(device)?.slot);
        // SAFETY: the caller gave the buffer's size.
        unsafe { write_text(id, capacity, &format!("0000:{bus:02X}:00.0")) }
    };
    cuDeviceGetUuid, cuDeviceGetUuid_v2(uuid, device) =>
        uuid.put(properties::uuid(Driver::gpu(device)?.slot));
    cuDeviceTotalMem_v2(bytes, device) =>
        Driver::gpu(device).and_then(|_| bytes.put(properties::memory_bytes()));
    cuDeviceGetAttribute(value, attribute, device) => {
        let slot = Driver::gpu(device)?.slot;
        value.put(properties::attribute(DeviceAttribute::from_number(attribute)?, slot))
    };
    cuDeviceComputeCapability(major, minor, device) => {
        Driver::gpu(device)?;
        major.put(properties::architecture() / 10)?;
        minor.put(properties::architecture() % 10)
    };
    cuDeviceGetByPCIBusId(device, id) =>
        device.put(on_bus(id.name().map_err(|_| Error::InvalidValue)?)?);
    cuDeviceCanAccessPeer(can, device, peer) => can.put(are_peers(device, peer)?.into());
    cuDeviceGetP2PAttribute(value, attribute, device, peer) =>
        value.put(peer_attribute(attribute, device, peer)?);
    cuProfilerStart, cuProfilerStop() => Context::current().map(drop);
}

/// `id` is `domain:bus:device.function` in hex. Its first or last part may be left out.
fn on_bus(id: &str) -> Result<i32> {
    let numbers = id
        .split([':', '.'])
        .map(|part| u32::from_str_radix(part, 16).ok());
    let bus = match (
        &given(numbers.collect::<Option<Vec<_>>>())?[..],
        id.contains('.'),
    ) {
        (&[0, bus, 0, 0] | &[bus, 0, 0], true) | (&[0, bus, 0], false) => bus,
        _ => return Err(Error::InvalidDevice),
    };
    let found = Driver::get()?
        .gpus
        .iter()
        .find(|gpu| properties::pci_bus(gpu.slot) == bus);
    Ok(found.ok_or(Error::InvalidDevice)?.ordinal)
}

fn are_peers(device: i32, peer: i32) -> Result<bool> {
    let slots = (Driver::gpu(device)?.slot, Driver::gpu(peer)?.slot);
    Ok(device != peer && properties::are_peers(slots.0, slots.1))
}

/// By `CUdevice_P2PAttribute`: rank, access, native atomics, arrays, and only partial atomics.
fn peer_attribute(attribute: u32, device: i32, peer: i32) -> Result<i32> {
    let are_peers = are_peers(device, peer)?;
    ensure(device != peer, Error::InvalidDevice)?;
    match attribute {
        2 => Ok(are_peers.into()),
        3 => Ok((are_peers && properties::has_nvlink()).into()),
        1 | 4 | 5 => Ok(0),
        _ => Err(Error::InvalidValue),
    }
}

/// Writes as much of `text` as fits, and a NUL.
///
/// # Safety
///
/// `buffer` must be null, or have `capacity` bytes.
unsafe fn write_text(buffer: *mut u8, capacity: i32, text: &str) -> Result {
    ensure(!buffer.is_null() && capacity > 0, Error::InvalidValue)?;
    let length = text.len().min(capacity as usize - 1);
    // SAFETY: `length` is less than `capacity`.
    unsafe {
        buffer.copy_from(text.as_ptr(), length);
        buffer.add(length).write(0);
    }
    Ok(())
}
