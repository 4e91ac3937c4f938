//! Questions and hints about memory. Pages never move here, so hints are only checked.

use uvmprof_virtual_abi::{
    Address, Error, Location, PointerAttribute, Result, ensure, memory_type, stop_unsupported,
};

use super::{Allocation, Kind};
use crate::context::Context;
use crate::device::Gpu;

/// `CU_DEVICE_INVALID`.
const NO_DEVICE: i32 = -2;

/// The last `CUmemLocationType`.
const CURRENT_NUMA_NODE: u32 = 4;

/// `CUmem_advise`: the first two concern read-mostly, and the fourth unsets the preferred location.
const ADVICE: std::ops::RangeInclusive<u32> = 1..=6;
const ADVICE_WITHOUT_LOCATION: [u32; 3] = [1, 2, 4];

/// An attribute's value, in the width that the caller has room for.
pub enum Value {
    Narrow(u32),
    Wide(u64),
}

/// Memory that CUDA does not know has zeros for attributes, and no device.
pub fn pointer_attribute(
    address: Address,
    found: Option<&Allocation>,
    attribute: PointerAttribute,
) -> Value {
    use PointerAttribute::*;
    let wide = |value: &dyn Fn(&Allocation) -> u64| Value::Wide(found.map_or(0, value));
    let narrow =
        |value: &dyn Fn(Kind) -> u32| Value::Narrow(found.map(Allocation::kind).map_or(0, value));
    match attribute {
        Context => wide(&|found| found.owner().map_or(0, |owner| owner.handle.0 as u64)),
        DevicePointer => wide(&|_| address),
        HostPointer => wide(&|found| {
            if found.kind() == Kind::Device {
                0
            } else {
                address
            }
        }),
        BufferId => wide(&|found| found.id),
        RangeStartAddr => wide(&|found| found.address),
        RangeSize => wide(&|found| found.bytes),
        MemoryType => narrow(&|kind| {
            if kind.is_host() {
                memory_type::HOST
            } else {
                memory_type::DEVICE
            }
        }),
        IsManaged => narrow(&|kind| (kind == Kind::Managed).into()),
        Mapped => narrow(&|_| 1),
        DeviceOrdinal => {
            let ordinal = |found: &Allocation| found.owner().map_or(0, |owner| owner.gpu.ordinal);
            Value::Narrow(found.map_or(NO_DEVICE, ordinal) as u32)
        }
        other => stop_unsupported(format_args!("the pointer attribute {other:?}")),
    }
}

pub fn check_prefetch(address: Address, bytes: u64, location: Location) -> Result {
    check_managed(address, bytes)?;
    check_location(location)
}

pub fn check_advice(address: Address, bytes: u64, advice: u32, location: Location) -> Result {
    Context::current()?;
    ensure(ADVICE.contains(&advice), Error::InvalidValue)?;
    check_managed(address, bytes)?;
    if ADVICE_WITHOUT_LOCATION.contains(&advice) {
        return Ok(());
    }
    check_location(location)
}

/// Whether the range is not empty, and lies in one managed allocation.
pub fn check_managed(address: Address, bytes: u64) -> Result {
    let found = Allocation::containing(address).filter(|found| found.kind() == Kind::Managed);
    let room = found.map_or(0, |found| found.end() - address);
    ensure((1..=room).contains(&bytes), Error::InvalidValue)
}

fn check_location(location: Location) -> Result {
    match location.kind {
        Location::DEVICE => Gpu::get(location.id).map(drop),
        Location::HOST..=CURRENT_NUMA_NODE => Ok(()),
        _ => Err(Error::InvalidValue),
    }
}
