//! Prefetches and advice. Pages never move here, so they are only checked and remembered.

use std::ops::Range;
use std::sync::Arc;

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::PAGE_BYTES;

use super::allocation::Allocation;
use super::hints::Hints;
use super::kind::Kind;
use super::rights::gpu_at;
use super::{chunk, mapping};
use crate::context::Context;
use crate::device::gpu::MAX_GPUS;
use crate::device::properties;

/// `CU_DEVICE_CPU` and `CU_DEVICE_INVALID`.
const CPU: i32 = -1;
pub const NO_DEVICE: i32 = -2;

/// `CUmem_advise`.
const SET_READ_MOSTLY: u32 = 1;
const UNSET_READ_MOSTLY: u32 = 2;
const SET_PREFERRED_LOCATION: u32 = 3;
const UNSET_PREFERRED_LOCATION: u32 = 4;
const SET_ACCESSED_BY: u32 = 5;
const UNSET_ACCESSED_BY: u32 = 6;

pub fn prefetch(address: Address, bytes: u64, location: Location) -> Result {
    change(address, bytes, || {
        ensure(
            properties::has(DeviceAttribute::ConcurrentManagedAccess),
            Error::InvalidDevice,
        )?;
        let location = checked(location)?;
        Ok(move |hints: &mut Hints| hints.prefetched = location)
    })
}

pub fn advise(address: Address, bytes: u64, advice: u32, location: Location) -> Result {
    Context::current()?;
    change(address, bytes, || {
        let location = match advice {
            SET_READ_MOSTLY | UNSET_READ_MOSTLY | UNSET_PREFERRED_LOCATION => Location::default(),
            SET_PREFERRED_LOCATION | SET_ACCESSED_BY | UNSET_ACCESSED_BY => checked(location)?,
            _ => return Err(Error::InvalidValue),
        };
        Ok(move |hints: &mut Hints| match advice {
            SET_READ_MOSTLY | UNSET_READ_MOSTLY => hints.read_mostly = advice == SET_READ_MOSTLY,
            SET_ACCESSED_BY => hints.accessed_by |= 1 << (device_number(location) + 1),
            UNSET_ACCESSED_BY => hints.accessed_by &= !(1 << (device_number(location) + 1)),
            _ => hints.preferred = location,
        })
    })
}

/// Whether the range is managed, or else pageable on GPUs that can use such memory.
pub fn check_range(address: Address, bytes: u64) -> Result {
    change(address, bytes, || Ok(|_: &mut Hints| {}))
}

/// The `count` integers of a `CUmem_range_attribute`.
pub fn range_attribute(
    attribute: u32,
    address: Address,
    bytes: u64,
    count: usize,
) -> Result<Vec<i32>> {
    Context::current()?;
    let hints = given(managed(address, bytes))?
        .advice
        .lock()
        .common(pages(address, bytes));
    let id = |location: Location| {
        if location.kind == Location::NONE {
            NO_DEVICE
        } else {
            location.id
        }
    };
    let value = match attribute {
        3 if count > 0 => {
            let devices =
                (CPU..MAX_GPUS.into()).filter(|device| hints.accessed_by >> (device + 1) & 1 == 1);
            return Ok(devices
                .chain(std::iter::repeat(NO_DEVICE))
                .take(count)
                .collect());
        }
        _ if count != 1 => return Err(Error::InvalidValue),
        1 => hints.read_mostly.into(),
        2 => device_number(hints.preferred),
        4 => device_number(hints.prefetched),
        5 => hints.preferred.kind as i32,
        6 => id(hints.preferred),
        7 => hints.prefetched.kind as i32,
        8 => id(hints.prefetched),
        _ => return Err(Error::InvalidValue),
    };
    Ok(vec![value])
}

/// The range is checked before `make` checks the rest.
fn change<F: Fn(&mut Hints)>(
    address: Address,
    bytes: u64,
    make: impl FnOnce() -> Result<F>,
) -> Result {
    let Some(allocation) = managed(address, bytes) else {
        let range = address..address.saturating_add(bytes);
        let pageable = bytes > 0 && !chunk::is_reserved(address) && mapping::is_mapped(&range);
        ensure(
            pageable && properties::has(DeviceAttribute::PageableMemoryAccess),
            Error::InvalidValue,
        )?;
        return make().map(drop);
    };
    allocation
        .advice
        .lock()
        .change(pages(address, bytes), make()?);
    Ok(())
}

/// The managed allocation that holds all of a range that is not empty.
fn managed(address: Address, bytes: u64) -> Option<Arc<Allocation>> {
    let found = Allocation::containing(address).filter(|found| found.kind() == Kind::Managed)?;
    (1..=found.end() - address)
        .contains(&bytes)
        .then_some(found)
}

fn pages(address: Address, bytes: u64) -> Range<u64> {
    address / PAGE_BYTES..(address + bytes).div_ceil(PAGE_BYTES)
}

/// Equal locations come out equal. The host has one NUMA node.
fn checked(location: Location) -> Result<Location> {
    match location.kind {
        Location::DEVICE => {
            gpu_at(location)?;
            ensure(
                properties::has(DeviceAttribute::ConcurrentManagedAccess),
                Error::InvalidDevice,
            )?;
            Ok(location)
        }
        Location::HOST => Ok(Location::of(CPU)),
        Location::NUMA_NODE => Ok(location),
        Location::CURRENT_NUMA_NODE => Ok(Location {
            kind: Location::NUMA_NODE,
            id: 0,
        }),
        _ => Err(Error::InvalidValue),
    }
}

fn device_number(location: Location) -> i32 {
    match location.kind {
        Location::NONE => NO_DEVICE,
        Location::DEVICE => location.id,
        _ => CPU,
    }
}
