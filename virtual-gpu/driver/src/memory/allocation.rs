//! Allocations: what the program asked for, by address.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, RwLock};
use uvmprof_virtual_abi::{Address, Result};

use super::chunk::{Block, InUse};
use super::class::{Class, Origin};
use super::hints::Advice;
use super::kind::Kind;
use crate::context::Context;
use crate::handles::unique_id;
use crate::log::Entry;
use crate::shared_file::SharedFile;

pub(super) static ALLOCATIONS: RwLock<BTreeMap<Address, Arc<Allocation>>> =
    RwLock::new(BTreeMap::new());

/// Its memory lasts while anything holds it, so work still in flight after a free is harmless.
pub struct Allocation {
    pub id: u64,
    pub address: Address,
    pub bytes: u64,
    /// The flags that pinned memory was allocated with.
    pub flags: u32,
    /// Whether synchronous copies and memsets always wait.
    pub always_waits: AtomicBool,
    pub(super) advice: Mutex<Advice>,
    pub(super) block: Arc<Block>,
    freed: AtomicBool,
}

impl Allocation {
    pub(super) fn new(block: impl Into<Arc<Block>>, bytes: u64, flags: u32) -> Arc<Self> {
        let block = block.into();
        Arc::new(Self {
            id: unique_id(),
            address: block.range.start,
            bytes,
            flags,
            always_waits: false.into(),
            advice: Mutex::default(),
            block,
            freed: false.into(),
        })
    }

    /// The allocation that holds `address`.
    pub fn containing(address: Address) -> Option<Arc<Self>> {
        let allocations = ALLOCATIONS.read();
        let (_, allocation) = allocations.range(..=address).next_back()?;
        (address < allocation.end()).then(|| allocation.clone())
    }

    pub fn class(&self) -> &Class {
        &self.block.chunk.class
    }

    pub fn kind(&self) -> Kind {
        self.class().kind
    }

    pub fn begin_use(&self) -> InUse {
        InUse::new(self.block.chunk.clone())
    }

    /// It is good only while the allocation is in use.
    pub fn host_address(&self, address: Address) -> Address {
        self.block.host_address(address)
    }

    pub fn end(&self) -> Address {
        self.address + self.bytes
    }

    pub(super) fn list(self: Arc<Self>) -> Arc<Self> {
        ALLOCATIONS.write().insert(self.address, self.clone());
        self
    }

    /// Whether it was still listed.
    pub(super) fn unlist(&self) -> bool {
        let mut allocations = ALLOCATIONS.write();
        let listed = allocations
            .get(&self.address)
            .is_some_and(|listed| listed.id == self.id);
        listed && allocations.remove(&self.address).is_some()
    }

    /// `gpu` is the one that was current when the program asked for it.
    pub(super) fn log_start(&self, gpu: Option<i32>) {
        let (address, bytes, memory) = (self.address, self.bytes, self.kind().name());
        Entry::Allocate {
            address,
            bytes,
            memory,
            gpu,
        }
        .write();
    }

    /// Notes that this shows `file` from `offset` on.
    pub(super) fn log_sharing(&self, file: &SharedFile, offset: u64) {
        Entry::Share {
            address: self.address,
            memory: file.id,
            offset,
            imported: file.process() != std::process::id(),
        }
        .write();
    }

    pub(super) fn log_end(&self) {
        Entry::Free {
            address: self.address,
        }
        .write();
    }

    pub(super) fn end_now(&self) {
        if self.unlist() {
            self.log_end();
        }
    }

    /// The program's allocation that starts at `address`, which only one caller gets to free.
    pub(super) fn claim(address: Address, frees: impl Fn(&Class) -> bool) -> Option<Arc<Self>> {
        Self::containing(address).filter(|found| {
            let own = matches!(found.class().origin, Origin::Program(_) | Origin::Pool(_));
            let freeable = own && found.address == address && frees(found.class());
            freeable && !found.freed.swap(true, Ordering::Relaxed)
        })
    }
}

/// Memory that the driver holds until this is dropped: a variable, an array or a workspace.
pub struct Reservation(Arc<Allocation>);

impl Reservation {
    pub fn new(kind: Kind, context: &Arc<Context>, bytes: u64, alignment: u64) -> Result<Self> {
        let origin = Origin::Driver((kind != Kind::Managed).then(|| context.clone()));
        let block = Block::take(
            Class {
                kind,
                gpu: context.gpu,
                origin,
            },
            bytes,
            alignment,
        )?;
        Ok(Self(Allocation::new(block, bytes, 0).list()))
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

pub fn current_gpu() -> Option<i32> {
    Context::current().ok().map(|context| context.gpu.ordinal)
}

/// Whether no allocation has any of these addresses.
pub fn is_unused(range: &std::ops::Range<Address>) -> bool {
    let allocations = ALLOCATIONS.read();
    let below = allocations.range(..range.end).next_back();
    below.is_none_or(|(_, other)| other.end() <= range.start)
}
