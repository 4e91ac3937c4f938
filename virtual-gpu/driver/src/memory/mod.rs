//! Allocations: what the program asked for, by address.

pub mod attributes;
mod chunk;
mod mapping;
pub mod transfer;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::RwLock;
use uvmprof_virtual_abi::{Address, Error, Result, ensure, stop_unsupported};

use crate::context::Context;
use crate::log::Entry;
use crate::work::capture;
use crate::work::stream::Stream;
use chunk::{Block, Pool};

static ALLOCATIONS: RwLock<BTreeMap<Address, Arc<Allocation>>> = RwLock::new(BTreeMap::new());

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Device,
    Managed,
    Pinned,
    Registered { read_only: bool },
}

impl Kind {
    pub fn is_host(self) -> bool {
        matches!(self, Self::Pinned | Self::Registered { .. })
    }

    fn alignment(self) -> u64 {
        if self == Self::Managed { 256 } else { 512 }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Device => "device",
            Self::Managed => "managed",
            Self::Pinned | Self::Registered { .. } => "pinned",
        }
    }
}

/// Its memory lasts while anything holds it, so work still in flight after a free is harmless.
pub struct Allocation {
    pub id: u64,
    pub address: Address,
    pub bytes: u64,
    /// The flags that pinned memory was allocated with.
    pub flags: u32,
    block: Block,
    freed: AtomicBool,
}

impl Allocation {
    /// The allocation that holds `address`.
    pub fn containing(address: Address) -> Option<Arc<Self>> {
        let allocations = ALLOCATIONS.read();
        let (_, allocation) = allocations.range(..=address).next_back()?;
        (address < allocation.end()).then(|| allocation.clone())
    }

    pub fn kind(&self) -> Kind {
        self.pool().kind
    }

    pub fn owner(&self) -> Option<&Arc<Context>> {
        self.pool().owner.as_ref()
    }

    pub fn end(&self) -> Address {
        self.address + self.bytes
    }

    fn pool(&self) -> &Pool {
        &self.block.chunk.pool
    }

    fn list(
        allocations: &mut BTreeMap<Address, Arc<Self>>,
        block: Block,
        bytes: u64,
        flags: u32,
    ) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let address = block.range.start;
        let id = NEXT_ID.fetch_add(1, Ordering::Relaxed);
        let allocation = Arc::new(Self {
            id,
            address,
            bytes,
            flags,
            block,
            freed: false.into(),
        });
        let memory = allocation.kind().name();
        allocation.log(&Entry::Allocate {
            address,
            bytes,
            memory,
        });
        allocations.insert(address, allocation.clone());
        allocation
    }

    fn unlist(&self) {
        let mut allocations = ALLOCATIONS.write();
        if allocations
            .get(&self.address)
            .is_some_and(|listed| listed.id == self.id)
        {
            allocations.remove(&self.address);
            self.log(&Entry::Free {
                address: self.address,
            });
        }
    }

    fn log(&self, entry: &Entry) {
        if !self.pool().internal {
            entry.write();
        }
    }

    /// The program's allocation that starts at `address`, which only one caller gets to free.
    fn claim(address: Address, frees: impl Fn(Kind) -> bool) -> Option<Arc<Self>> {
        Self::containing(address).filter(|found| {
            let freeable =
                found.address == address && !found.pool().internal && frees(found.kind());
            freeable && !found.freed.swap(true, Ordering::Relaxed)
        })
    }
}

/// Memory that the driver holds for itself, until this is dropped: a variable or a workspace.
pub struct Reservation(Arc<Allocation>);

impl Reservation {
    pub fn new(
        kind: Kind,
        owner: Option<Arc<Context>>,
        bytes: u64,
        alignment: u64,
    ) -> Result<Self> {
        let pool = Pool {
            kind,
            owner,
            internal: true,
        };
        let block = Block::take(pool, bytes, alignment.max(kind.alignment()))?;
        Ok(Self(Allocation::list(
            &mut ALLOCATIONS.write(),
            block,
            bytes,
            0,
        )))
    }

    pub fn address(&self) -> Address {
        self.0.address
    }

    /// # Panics
    ///
    /// If `contents` is not the size of the reservation.
    pub fn fill(&self, contents: &[u8]) {
        assert_eq!(contents.len() as u64, self.0.bytes);
        let host = self.0.block.host_address(self.0.address) as *mut u8;
        // SAFETY: the block holds at least that many bytes.
        unsafe { host.copy_from(contents.as_ptr(), contents.len()) };
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.unlist();
    }
}

/// Allocates in the current context.
pub fn allocate(kind: Kind, bytes: u64, flags: u32) -> Result<Address> {
    let context = Context::current()?;
    capture::forbid_unsafe_call()?;
    allocate_in(context, kind, bytes, flags)
}

/// Stream-ordered memory is ready at once, which is never too late.
pub fn allocate_on(stream: &Stream, bytes: u64) -> Result<Address> {
    refuse_memory_node(stream)?;
    allocate_in(stream.context.clone(), Kind::Device, bytes, 0)
}

fn allocate_in(context: Arc<Context>, kind: Kind, bytes: u64, flags: u32) -> Result<Address> {
    ensure(bytes > 0, Error::InvalidValue)?;
    let pool = Pool {
        kind,
        owner: Some(context),
        internal: false,
    };
    let block = Block::take(pool, bytes, kind.alignment())?;
    Ok(Allocation::list(&mut ALLOCATIONS.write(), block, bytes, flags).address)
}

pub fn register(address: Address, bytes: u64, read_only: bool, flags: u32) -> Result {
    let owner = Some(Context::current()?);
    capture::forbid_unsafe_call()?;
    let range = address..address.checked_add(bytes).ok_or(Error::InvalidValue)?;
    let own_memory = !mapping::in_arena(address) && mapping::is_mapped(&range);
    ensure(bytes > 0 && own_memory, Error::InvalidValue)?;

    let mut allocations = ALLOCATIONS.write();
    let below = allocations.range(..range.end).next_back();
    let overlaps = below.is_some_and(|(_, other)| other.end() > address);
    ensure(!overlaps, Error::HostMemoryAlreadyRegistered)?;
    let pool = Pool {
        kind: Kind::Registered { read_only },
        owner,
        internal: false,
    };
    Allocation::list(&mut allocations, Block::register(pool, range), bytes, flags);
    Ok(())
}

/// Frees an allocation of a kind that `frees` accepts, or else fails with `unknown`. It first
/// waits for all the work of the allocation's context and of the current one.
pub fn free(address: Address, frees: impl Fn(Kind) -> bool, unknown: Error) -> Result {
    let current = Context::current()?;
    capture::forbid_unsafe_call()?;
    let allocation = Allocation::claim(address, frees).ok_or(unknown)?;
    for context in allocation.owner().into_iter().chain([&current]) {
        context.schedule.wait_for_everything();
    }
    allocation.unlist();
    current.after_waiting()
}

pub fn free_on(stream: &Stream, address: Address) -> Result {
    refuse_memory_node(stream)?;
    let allocation =
        Allocation::claim(address, |kind| !kind.is_host()).ok_or(Error::InvalidValue)?;
    stream.enqueue(move || allocation.unlist());
    Ok(())
}

fn refuse_memory_node(stream: &Stream) -> Result {
    if capture::is_capturing(stream)? {
        stop_unsupported("allocating or freeing memory in a captured stream");
    }
    Ok(())
}

pub fn free_all(context_id: u64) {
    let allocations: Vec<_> = ALLOCATIONS.read().values().cloned().collect();
    let owned = allocations
        .iter()
        .filter(|found| found.pool().owner_id() == Some(context_id));
    owned.for_each(|allocation| allocation.unlist());
}
