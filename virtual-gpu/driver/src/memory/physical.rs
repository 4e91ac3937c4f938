//! Virtual memory management: addresses and physical memory that the program joins itself.

use std::collections::BTreeMap;
use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::PAGE_BYTES;

use super::allocation::{self, Allocation};
use super::chunk::Block;
use super::class::{Class, Origin};
use super::kind::Kind;
use super::mapping::{self, Addresses, GRANULE, Shadow};
use super::rights::gpu_at;
use crate::device::gpu::{Charge, Gpu};
use crate::driver::Driver;
use crate::handles::{self, Table};

/// A handle lasts until it has been released as often as it was given out.
static HANDLES: Table<(Arc<Physical>, Mutex<u32>)> = Table::new(handles::Kind::Physical);
static SPACE: Mutex<Space> = Mutex::new(Space {
    reserved: BTreeMap::new(),
    mapped: BTreeMap::new(),
});

struct Space {
    reserved: BTreeMap<Address, Arc<Reserved>>,
    mapped: BTreeMap<Address, (Arc<Allocation>, Arc<Physical>)>,
}

struct Reserved {
    range: Range<Address>,
    shadow: Shadow,
    _addresses: Addresses,
}

pub struct Physical {
    pub properties: PhysicalProperties,
    gpu: &'static Gpu,
    bytes: u64,
    file: File,
    _charge: Charge,
}

impl Physical {
    pub fn create(bytes: u64, properties: &PhysicalProperties) -> Result<Handle> {
        let gpu = check(properties)?;
        ensure(
            bytes > 0 && bytes.is_multiple_of(GRANULE),
            Error::InvalidValue,
        )?;
        let (charge, file) = (gpu.charge(bytes)?, mapping::memory_file()?);
        file.set_len(bytes).map_err(|_| Error::MemoryAllocation)?;
        let physical = Self {
            properties: *properties,
            gpu,
            bytes,
            file,
            _charge: charge,
        };
        Ok(HANDLES.insert(Arc::new((Arc::new(physical), Mutex::new(1)))))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        Ok(HANDLES
            .get(handle)
            .map_err(|_| Error::InvalidValue)?
            .0
            .clone())
    }

    pub fn release(handle: Handle) -> Result {
        Self::get(handle)?;
        let (_space, entry) = (SPACE.lock(), HANDLES.get(handle)?);
        let mut references = entry.1.lock();
        *references -= 1;
        if *references == 0 {
            HANDLES.remove(handle).map(drop)
        } else {
            Ok(())
        }
    }

    /// The handle of what is mapped at `address`.
    pub fn retain(address: Address) -> Result<Handle> {
        Driver::get()?;
        let space = SPACE.lock();
        let found = space
            .mapped
            .range(..=address)
            .next_back()
            .map(|(_, found)| found);
        let (_, physical) = given(found.filter(|found| address < found.0.end()))?;
        let handle = HANDLES.find(|entry| Arc::ptr_eq(&entry.0, physical));
        let handle =
            handle.unwrap_or_else(|| HANDLES.insert(Arc::new((physical.clone(), Mutex::new(0)))));
        *HANDLES.get(handle)?.1.lock() += 1;
        Ok(handle)
    }
}

impl Drop for Physical {
    /// Shadows still show the file, and would keep its pages.
    fn drop(&mut self) {
        let _ = self.file.set_len(0);
    }
}

/// The GPU that such memory would be on.
pub fn check(properties: &PhysicalProperties) -> Result<&'static Gpu> {
    Driver::get()?;
    ensure(
        properties.allocation_type == allocation_type::PINNED,
        Error::InvalidValue,
    )?;
    let on_host =
        (Location::HOST..=Location::CURRENT_NUMA_NODE).contains(&properties.location.kind);
    ensure(
        !on_host && properties.handle_types == 0,
        Error::NotSupported,
    )?;
    gpu_at(properties.location)
}

pub fn reserve(bytes: u64, alignment: u64, hint: Address) -> Result<Address> {
    Driver::get()?;
    let aligned = (bytes | hint).is_multiple_of(PAGE_BYTES) && alignment.count_ones() <= 1;
    ensure(bytes > 0 && aligned, Error::InvalidValue)?;
    let hinted = Addresses::take_at(hint, bytes).filter(|_| hint.is_multiple_of(alignment.max(1)));
    let addresses = hinted.map_or_else(|| Addresses::take(bytes, alignment), Ok)?;
    let start = addresses.range.start;
    let reserved = Reserved {
        range: start..start + bytes,
        shadow: Shadow::empty(bytes)?,
        _addresses: addresses,
    };
    SPACE.lock().reserved.insert(start, Arc::new(reserved));
    Ok(start)
}

pub fn unreserve(address: Address, bytes: u64) -> Result {
    let (range, mut space) = (range(address, bytes)?, SPACE.lock());
    let whole = space
        .reserved
        .get(&address)
        .is_some_and(|found| found.range == range);
    ensure(whole && allocation::is_unused(&range), Error::InvalidValue)?;
    space.reserved.remove(&address);
    Ok(())
}

/// The reservation that holds `address`.
pub fn reserved_range(address: Address) -> Option<Range<Address>> {
    SPACE
        .lock()
        .holding(address)
        .map(|found| found.range.clone())
}

/// No GPU may use the memory yet.
pub fn map(address: Address, bytes: u64, physical: Arc<Physical>) -> Result {
    let (range, mut space) = (range(address, bytes)?, SPACE.lock());
    let reserved = given(space.holding(address))?.clone();
    let fits = range.end <= reserved.range.end && bytes <= physical.bytes;
    let aligned = (address | bytes).is_multiple_of(GRANULE);
    ensure(
        fits && aligned && allocation::is_unused(&range),
        Error::InvalidValue,
    )?;
    let offset = address - reserved.range.start;
    reserved.shadow.share(offset, bytes, &physical.file)?;
    let class = Class {
        kind: Kind::Device,
        gpu: physical.gpu,
        origin: Origin::Mapped(Arc::default()),
    };
    let host = reserved.shadow.start + offset;
    let block = Block::over(class, range, host, Box::new((reserved, physical.clone())));
    let allocation = Allocation::new(block, bytes, 0).list();
    allocation.log_start(allocation::current_gpu());
    space.mapped.insert(address, (allocation, physical));
    Ok(())
}

pub fn unmap(address: Address, bytes: u64) -> Result {
    let (range, mut space) = (range(address, bytes)?, SPACE.lock());
    for allocation in space.tiling(range)? {
        allocation.class().rights().inspect(|rights| rights.clear());
        allocation.end_now();
        space.mapped.remove(&allocation.address);
    }
    Ok(())
}

pub fn set_access(address: Address, bytes: u64, rules: &[AccessRule]) -> Result {
    let mappings = SPACE.lock().tiling(range(address, bytes)?)?;
    let mut rights = mappings
        .iter()
        .filter_map(|mapping| mapping.class().rights());
    rights.try_for_each(|rights| rights.apply(rules))
}

pub fn access(address: Address, location: Location) -> Result<u32> {
    Driver::get()?;
    match &given(Allocation::containing(address))?.class().origin {
        Origin::Mapped(rights) => Ok(rights.of(gpu_at(location)?)),
        _ => Err(Error::InvalidValue),
    }
}

fn range(address: Address, bytes: u64) -> Result<Range<Address>> {
    Driver::get()?;
    Ok(address..given(address.checked_add(bytes).filter(|_| bytes > 0))?)
}

impl Space {
    fn holding(&self, address: Address) -> Option<&Arc<Reserved>> {
        let (_, found) = self.reserved.range(..=address).next_back()?;
        found.range.contains(&address).then_some(found)
    }

    /// The whole mappings that make up exactly `range`.
    fn tiling(&self, mut range: Range<Address>) -> Result<Vec<Arc<Allocation>>> {
        let mut mappings = Vec::new();
        while range.start != range.end {
            let (next, _) = given(
                self.mapped
                    .get(&range.start)
                    .filter(|next| next.0.end() <= range.end),
            )?;
            range.start = next.end();
            mappings.push(next.clone());
        }
        Ok(mappings)
    }
}
