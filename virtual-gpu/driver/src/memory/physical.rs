//! Virtual memory management: addresses and physical memory that the program joins itself.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::RawFd;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::PAGE_BYTES;

use super::allocation::{self, Allocation};
use super::chunk::Block;
use super::class::{Class, Origin};
use super::kind::Kind;
use super::mapping::{Addresses, GRANULE};
use super::rights::gpu_at;
use crate::device::gpu::{Charge, Gpu};
use crate::driver::Driver;
use crate::handles::{self, Table};
use crate::shared_file::SharedFile;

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
    _addresses: Addresses,
}

pub struct Physical {
    pub properties: PhysicalProperties,
    gpu: &'static Gpu,
    bytes: u64,
    file: SharedFile,
    /// None if it was imported.
    _charge: Option<Charge>,
}

impl Physical {
    pub fn create(bytes: u64, properties: &PhysicalProperties) -> Result<Handle> {
        let gpu = check(properties)?;
        ensure(
            bytes > 0 && bytes.is_multiple_of(GRANULE),
            Error::InvalidValue,
        )?;
        let physical = Self {
            properties: *properties,
            gpu,
            bytes,
            _charge: Some(gpu.charge(bytes)?),
            file: SharedFile::create(gpu.slot, bytes)?,
        };
        Ok(physical.into_handle())
    }

    /// Only memory that was created with this kind of handle can be exported.
    pub fn export(&self, kind: u32) -> Result<RawFd> {
        let is_allowed = kind == FILE_DESCRIPTOR_HANDLE && self.properties.handle_types == kind;
        ensure(is_allowed, Error::InvalidValue)?;
        self.file.export_descriptor()
    }

    /// Memory of a GPU that this process cannot see counts as being on its first.
    pub fn import(descriptor: RawFd, kind: u32) -> Result<Handle> {
        let first = Driver::gpu(0)?;
        ensure(kind == FILE_DESCRIPTOR_HANDLE, Error::NotSupported)?;
        let file = SharedFile::import_descriptor(descriptor)?;
        let gpu = Driver::gpu_in_slot(file.slot).unwrap_or(first);
        let properties = PhysicalProperties {
            allocation_type: allocation_type::PINNED,
            handle_types: kind,
            location: Location::of(gpu.ordinal),
            ..PhysicalProperties::default()
        };
        Ok(Self {
            properties,
            gpu,
            bytes: file.bytes(),
            file,
            _charge: None,
        }
        .into_handle())
    }

    fn into_handle(self) -> Handle {
        HANDLES.insert(Arc::new((Arc::new(self), Mutex::new(1))))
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
        let physical = given(space.physical_at(address))?;
        let handle = HANDLES.find(|entry| Arc::ptr_eq(&entry.0, physical));
        let handle =
            handle.unwrap_or_else(|| HANDLES.insert(Arc::new((physical.clone(), Mutex::new(0)))));
        *HANDLES.get(handle)?.1.lock() += 1;
        Ok(handle)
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
        !on_host && properties.handle_types <= FILE_DESCRIPTOR_HANDLE,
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
    let mapping = physical.file.map(0, bytes)?;
    let class = Class {
        kind: Kind::Device,
        gpu: physical.gpu,
        origin: Origin::Mapped(Arc::default()),
    };
    let host = mapping.start;
    let block = Block::over(
        class,
        range,
        host,
        Box::new((mapping, reserved, physical.clone())),
    );
    let allocation = Allocation::new(block, bytes, 0).list();
    allocation.log_start(allocation::current_gpu());
    allocation.log_sharing(&physical.file, 0);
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
    let (range, space) = (range(address, bytes)?, SPACE.lock());
    space.tiling(range)?.iter().try_for_each(|mapping| {
        let slot = space.mapped[&mapping.address].1.file.slot;
        given(mapping.class().rights())?.apply(Some(slot), rules)
    })
}

/// The kinds of handle that the memory mapped at `address` can be exported as.
pub fn handle_types(address: Address) -> u32 {
    (SPACE.lock().physical_at(address)).map_or(0, |found| found.properties.handle_types)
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

    fn physical_at(&self, address: Address) -> Option<&Arc<Physical>> {
        let (_, (mapping, physical)) = self.mapped.range(..=address).next_back()?;
        (address < mapping.end()).then_some(physical)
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
