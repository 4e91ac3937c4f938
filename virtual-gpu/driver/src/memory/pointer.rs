//! What a program can ask about a pointer.

use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::*;

use super::advice::NO_DEVICE;
use super::allocation::Allocation;
use super::kind::Kind;
use super::physical;
use super::value::Value;

/// Memory that CUDA does not know has zeros for attributes, and no device.
pub fn attribute(
    address: Address,
    found: Option<&Allocation>,
    attribute: PointerAttribute,
) -> Result<Value> {
    use PointerAttribute::*;
    let wide = |value: &dyn Fn(&Allocation) -> u64| Value::Wide(found.map_or(0, value));
    let narrow = |value: &dyn Fn(&Allocation) -> u32| Value::Narrow(found.map_or(0, value));
    let range = || {
        physical::reserved_range(address)
            .or(found.map(|found| found.address..found.end()))
            .unwrap_or(0..0)
    };
    Ok(match attribute {
        Context => wide(&|found| {
            found
                .class()
                .owner()
                .map_or(0, |owner| owner.handle.0 as u64)
        }),
        DevicePointer => wide(&|_| address),
        HostPointer => wide(&|found| {
            if found.kind() == Kind::Device {
                0
            } else {
                address
            }
        }),
        BufferId => wide(&|found| found.id),
        RangeStartAddr => Value::Wide(range().start),
        RangeSize => Value::Wide(range().end - range().start),
        MappingBaseAddr => wide(&|found| found.block.chunk.range.start),
        MappingSize => wide(&|found| found.block.chunk.range.end - found.block.chunk.range.start),
        MemoryBlockId => wide(&|found| found.block.chunk.id),
        MempoolHandle => wide(&|found| found.class().pool().map_or(0, |pool| pool.handle.0 as u64)),
        MemoryType => narrow(&|found| {
            if found.kind().is_host() {
                memory_type::HOST
            } else {
                memory_type::DEVICE
            }
        }),
        IsManaged => narrow(&|found| (found.kind() == Kind::Managed).into()),
        Mapped => narrow(&|_| 1),
        SyncMemops => narrow(&|found| found.always_waits.load(Relaxed).into()),
        AccessFlags => {
            let current = crate::context::Context::current()?;
            narrow(&|found| found.class().access_from(&current))
        }
        DeviceOrdinal => {
            Value::Narrow(found.map_or(NO_DEVICE, |found| found.class().gpu.ordinal) as u32)
        }
        IsLegacyCudaIpcCapable => narrow(&|found| found.class().is_ipc_capable().into()),
        AllowedHandleTypes => Value::Narrow(physical::handle_types(address)),
        IsGpuDirectRdmaCapable | IsHwDecompressCapable => Value::Narrow(0),
        P2pTokens => return Err(Error::InvalidDevice),
    })
}
