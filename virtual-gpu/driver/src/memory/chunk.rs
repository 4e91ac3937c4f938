//! Chunks: the ranges that a GPU maps. Small allocations share one, so, as on hardware, a kernel
//! that overruns an allocation faults only when it leaves the chunk.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::{Mutex, RwLock};
use range_alloc::RangeAllocator;
use uvmprof_virtual_abi::{Address, Error, Result};
use uvmprof_virtual_machine::{Memory, Region};

use super::Kind;
use super::mapping::{GRANULE, Mapping};
use crate::context::Context;
use crate::device::properties::MEMORY_BYTES;

/// Allocations up to this size are packed.
const PACKED_BYTES: u64 = GRANULE / 2;

static CHUNKS: RwLock<BTreeMap<Address, Weak<Chunk>>> = RwLock::new(BTreeMap::new());

/// What allocations must have in common to share a chunk.
#[derive(Clone)]
pub struct Pool {
    pub kind: Kind,
    /// None for a library's managed variables, which outlive any context.
    pub owner: Option<Arc<Context>>,
    /// Module variables and workspaces, which the program neither allocates nor frees.
    pub internal: bool,
}

impl Pool {
    pub fn owner_id(&self) -> Option<u64> {
        self.owner.as_ref().map(|owner| owner.id)
    }

    fn key(&self) -> (Kind, Option<u64>, bool) {
        (self.kind, self.owner_id(), self.internal)
    }

    /// The context whose GPU's memory this takes.
    fn device_owner(&self) -> Option<&Context> {
        self.owner.as_deref().filter(|_| self.kind == Kind::Device)
    }
}

pub struct Chunk {
    pub pool: Pool,
    range: Range<Address>,
    /// None for registered memory, which is the program's own.
    mapping: Option<Mapping>,
    /// None unless allocations are packed here.
    free: Option<Mutex<RangeAllocator<Address>>>,
}

impl Chunk {
    fn map(pool: Pool, bytes: u64, packed: bool) -> Result<Arc<Self>> {
        let mapping = match pool.device_owner() {
            Some(owner) => {
                let used = &owner.gpu.used_memory;
                let fits = |used: u64| used.checked_add(bytes).filter(|&sum| sum <= MEMORY_BYTES);
                used.fetch_update(Relaxed, Relaxed, fits)
                    .map_err(|_| Error::MemoryAllocation)?;
                Mapping::hidden_from_host(bytes).inspect_err(|_| {
                    used.fetch_sub(bytes, Relaxed);
                })?
            }
            None => Mapping::shared_with_host(bytes)?,
        };
        let range = mapping.range.clone();
        let free = packed.then(|| Mutex::new(RangeAllocator::new(range.clone())));
        Ok(Self {
            pool,
            range,
            mapping: Some(mapping),
            free,
        }
        .publish())
    }

    fn publish(self) -> Arc<Self> {
        let chunk = Arc::new(self);
        let mut chunks = CHUNKS.write();
        // A dead entry inside the new range would hide it.
        chunks.retain(|_, chunk| chunk.strong_count() > 0);
        chunks.insert(chunk.range.start, Arc::downgrade(&chunk));
        chunk
    }

    fn host_address(&self, address: Address) -> Address {
        let mapping = self.mapping.as_ref();
        mapping.map_or(address, |mapping| {
            mapping.host + (address - self.range.start)
        })
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Some(owner) = self.pool.device_owner() {
            owner
                .gpu
                .used_memory
                .fetch_sub(self.range.end - self.range.start, Relaxed);
        }
    }
}

/// The part of a chunk that one allocation holds, until it is dropped.
pub struct Block {
    pub chunk: Arc<Chunk>,
    pub range: Range<Address>,
}

impl Block {
    pub fn take(pool: Pool, bytes: u64, alignment: u64) -> Result<Self> {
        let round = |unit| {
            bytes
                .max(1)
                .checked_next_multiple_of(unit)
                .ok_or(Error::MemoryAllocation)
        };
        if bytes > PACKED_BYTES {
            return Ok(Self::whole(Chunk::map(pool, round(GRANULE)?, false)?));
        }
        let bytes = round(alignment)?;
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
        let mut alike = chunks
            .into_iter()
            .filter(|chunk| chunk.pool.key() == pool.key());
        match alike.find_map(pack) {
            Some(block) => Ok(block),
            None => pack(Chunk::map(pool, GRANULE, true)?).ok_or(Error::MemoryAllocation),
        }
    }

    /// Lets GPUs reach a range of the program's own memory.
    pub fn register(pool: Pool, range: Range<Address>) -> Self {
        Self::whole(
            Chunk {
                pool,
                range,
                mapping: None,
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

    pub fn host_address(&self, address: Address) -> Address {
        self.chunk.host_address(address)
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
        let chunk = CHUNKS.read().range(..=address).next_back()?.1.upgrade()?;
        let reachable = chunk
            .pool
            .device_owner()
            .is_none_or(|owner| self.reaches(owner.id));
        if !reachable || !chunk.range.contains(&address) {
            return None;
        }
        let (kind, range) = (chunk.pool.kind, chunk.range.clone());
        let host = chunk.host_address(range.start) as *mut u8;
        // SAFETY: the region holds the chunk, which holds its pages. For registered memory, the
        // program promised to keep them. The driver only reaches them through raw pointers.
        let region = unsafe { Region::new(range, host, Some(chunk)) };
        Some(match kind {
            // PCIe carries no atomics to host memory.
            Kind::Registered { read_only } => region.atomics(false).writable(!read_only),
            _ => region,
        })
    }
}
