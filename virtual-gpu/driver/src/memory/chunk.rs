//! Chunks: the ranges that a GPU maps. Small allocations share one, so, as on hardware, a kernel
//! that overruns an allocation faults only when it leaves the chunk.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use range_alloc::RangeAllocator;
use uvmprof_virtual_abi::{Address, DeviceAttribute, Error, Result, access};
use uvmprof_virtual_machine::{Memory, Region};

use super::class::Class;
use super::kind::Kind;
use super::mapping::{self, Addresses, GRANULE, Shadow};
use super::pages::{Backing, Pages};
use super::watch::{self, Watched};
use crate::context::Context;
use crate::device::properties;
use crate::handles::unique_id;

/// Allocations up to this size are packed.
const PACKED_BYTES: u64 = GRANULE / 2;
/// CUDA promises 256 bytes, and recordings of real GPUs show this.
pub const ALIGNMENT: u64 = 512;

static CHUNKS: RwLock<BTreeMap<Address, Weak<Chunk>>> = RwLock::new(BTreeMap::new());

pub struct Chunk {
    pub id: u64,
    pub class: Class,
    pub range: Range<Address>,
    pub(super) pages: Pages,
    /// Its addresses, and its share of the GPU's memory.
    _claims: Backing,
    /// None unless allocations are packed here.
    free: Option<Mutex<RangeAllocator<Address>>>,
}

impl Chunk {
    fn map(class: Class, bytes: u64, packed: bool) -> Result<Arc<Self>> {
        let (range, pages, claims): (_, _, Backing) = if class.kind == Kind::Device {
            let charge = class.gpu.charge(bytes)?;
            let (addresses, shadow) = (Addresses::take(bytes, GRANULE)?, Shadow::poisoned(bytes)?);
            let pages = Pages::new(shadow.start, Box::new(shadow));
            (
                addresses.range.clone(),
                pages,
                Box::new((addresses, charge)),
            )
        } else if class.kind == Kind::Managed
            && let Some(watched) = Watched::take(bytes)?
        {
            let (range, host) = (watched.range.clone(), watched.for_gpus());
            (range, Pages::new(host, Box::new(watched)), Box::new(()))
        } else {
            let addresses = Addresses::with_pages(bytes)?;
            let (range, host) = (addresses.range.clone(), addresses.range.start);
            (range, Pages::new(host, Box::new(addresses)), Box::new(()))
        };
        let free = packed.then(|| Mutex::new(RangeAllocator::new(range.clone())));
        Ok(Self {
            id: unique_id(),
            class,
            range,
            pages,
            _claims: claims,
            free,
        }
        .publish())
    }

    fn publish(self) -> Arc<Self> {
        let chunk = Arc::new(self);
        let mut chunks = CHUNKS.write();
        // An old entry inside the new range would hide it.
        chunks.retain(|start, old| old.strong_count() > 0 && !chunk.range.contains(start));
        chunks.insert(chunk.range.start, Arc::downgrade(&chunk));
        chunk
    }

    fn containing(address: Address) -> Option<Arc<Self>> {
        let chunk = CHUNKS.read().range(..=address).next_back()?.1.upgrade()?;
        chunk.range.contains(&address).then_some(chunk)
    }
}

/// Keeps a chunk's pages where they are, while a kernel or copy uses them.
pub struct InUse(Arc<Chunk>);

impl InUse {
    pub(super) fn new(chunk: Arc<Chunk>) -> Self {
        chunk.pages.begin_use();
        Self(chunk)
    }
}

impl Drop for InUse {
    fn drop(&mut self) {
        self.0.pages.end_use();
    }
}

/// The part of a chunk that one allocation holds, until it is dropped.
pub struct Block {
    pub chunk: Arc<Chunk>,
    pub range: Range<Address>,
}

impl Block {
    pub fn take(class: Class, bytes: u64, alignment: u64) -> Result<Self> {
        if bytes > PACKED_BYTES {
            return Self::take_alone(class, bytes);
        }
        let alignment = alignment.max(ALIGNMENT);
        let bytes = bytes.max(1).next_multiple_of(alignment);
        let pack = |chunk: Arc<Chunk>| {
            let range = chunk
                .free
                .as_ref()?
                .lock()
                .allocate_range_aligned(bytes, alignment)
                .ok()?;
            Some(Self { chunk, range })
        };
        let chunks: Vec<_> = CHUNKS.read().values().filter_map(Weak::upgrade).collect();
        let mut alike = chunks.into_iter().filter(|chunk| chunk.class == class);
        match alike.find_map(pack) {
            Some(block) => Ok(block),
            None => pack(Chunk::map(class, GRANULE, true)?).ok_or(Error::MemoryAllocation),
        }
    }

    /// A chunk to itself, however few the bytes.
    pub fn take_alone(class: Class, bytes: u64) -> Result<Self> {
        let bytes = bytes
            .checked_next_multiple_of(GRANULE)
            .ok_or(Error::MemoryAllocation)?;
        Chunk::map(class, bytes, false).map(Self::whole)
    }

    /// Lets GPUs reach, at `range`, pages that the host already has at `host`.
    pub fn over(class: Class, range: Range<Address>, host: Address, backing: Backing) -> Self {
        Self::whole(
            Chunk {
                id: unique_id(),
                class,
                range,
                pages: Pages::new(host, backing),
                _claims: Box::new(()),
                free: None,
            }
            .publish(),
        )
    }

    fn whole(chunk: Arc<Chunk>) -> Self {
        Self {
            range: chunk.range.clone(),
            chunk,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn host_address(&self, address: Address) -> Address {
        self.chunk.pages.host() + (address - self.chunk.range.start)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(free) = &self.chunk.free {
            free.lock().free_range(self.range.clone());
        }
    }
}

/// The memory that a context's kernels can reach.
impl Memory for Context {
    fn region(&self, address: Address) -> Option<Region> {
        let Some(chunk) = Chunk::containing(address) else {
            return pageable_region(address);
        };
        let allowed = chunk.class.access_from(self);
        // PCIe carries no atomics to host memory.
        let atomics = !matches!(chunk.class.kind, Kind::Registered { .. })
            || properties::has(DeviceAttribute::HostNativeAtomicSupported);
        let in_use = Arc::new(InUse::new(chunk.clone()));
        let (range, host) = (chunk.range.clone(), chunk.pages.host());
        // SAFETY: the region holds the chunk, which holds its pages. For registered memory, the
        // program promised to keep them. The driver only reaches them through raw pointers.
        let region = unsafe { Region::new(range, host as _, Some(in_use)) };
        (allowed != access::NONE).then(|| {
            region
                .atomics(atomics)
                .writable(allowed == access::READ_WRITE)
        })
    }
}

/// Whether `address` is the driver's to hand out, and so cannot be the program's own memory.
pub fn is_reserved(address: Address) -> bool {
    mapping::in_arena(address) || watch::holds(address)
}

fn pageable_region(address: Address) -> Option<Region> {
    if !properties::has(DeviceAttribute::PageableMemoryAccess) || is_reserved(address) {
        return None;
    }
    let (range, writable) = mapping::pageable_range(address)?;
    // SAFETY: the process has these pages, and a program must keep what its kernels use.
    Some(unsafe { Region::new(range.clone(), range.start as _, None) }.writable(writable))
}
