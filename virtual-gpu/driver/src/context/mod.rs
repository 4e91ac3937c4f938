//! Contexts: what owns memory, code and streams on a GPU.

pub mod green;
pub mod stack;

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, Result, ensure};

use crate::device::gpu::Gpu;
use crate::device::properties::{self, DEFAULT_LIMITS};
use crate::driver::Driver;
use crate::handles::{Kind, Table};
use crate::scheduling::schedule::Schedule;

pub static CONTEXTS: Table<Context> = Table::new(Kind::Context);

/// Runs at the end of every wait for work. Memory pools shrink then.
pub static AFTER_WAITING: OnceLock<fn()> = OnceLock::new();

/// `CU_LIMIT_MALLOC_HEAP_SIZE`.
pub const HEAP_LIMIT: u32 = 2;
/// `CU_CTX_FLAGS_MASK`.
pub const KNOWN_FLAGS: u32 = 0xff;

/// Programs with a thread for each GPU count on set-up being slow: some use a neighbour's buffer
/// right after enabling access to it, with no barrier.
const PEER_SET_UP: Duration = Duration::from_millis(20);

pub struct Context {
    /// Unique in the process, unlike the handle.
    pub id: u64,
    pub handle: Handle,
    pub gpu: &'static Gpu,
    pub flags: AtomicU32,
    pub schedule: Schedule,
    /// Set by a fault, to end the context's other kernels.
    pub cancelled: AtomicBool,
    /// What kernels have printed since the last synchronisation.
    pub output: Mutex<Vec<u8>>,
    /// Set once device code has used the heap, whose size is fixed from then on.
    pub has_heap: AtomicBool,
    limits: Mutex<[usize; DEFAULT_LIMITS.len()]>,
    peers: Mutex<HashSet<u64>>,
    loading: Mutex<()>,
    fault: OnceLock<Error>,
    destroyed: AtomicBool,
}

impl Context {
    pub fn new(handle: Handle, gpu: &'static Gpu, flags: u32) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            handle,
            gpu,
            flags: AtomicU32::new(flags),
            schedule: Schedule::new(Driver::started().connections),
            cancelled: AtomicBool::new(false),
            output: Mutex::default(),
            has_heap: AtomicBool::new(false),
            limits: Mutex::new(DEFAULT_LIMITS),
            peers: Mutex::default(),
            loading: Mutex::default(),
            fault: OnceLock::new(),
            destroyed: AtomicBool::new(false),
        }
    }

    pub fn create(gpu: &'static Gpu, flags: u32) -> Result<Arc<Self>> {
        ensure(flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
        Ok(CONTEXTS.insert_with(|handle| Self::new(handle, gpu, flags)))
    }

    /// The context with this handle, even a primary one that is not active.
    pub fn find(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        CONTEXTS.get(handle).map_err(|_| Error::DeviceUninitialized)
    }

    /// The live context with this handle, or the current one for null. It may have faulted.
    pub fn named(handle: Handle) -> Result<Arc<Self>> {
        let context = match handle {
            Handle::NULL => Self::on_top()?,
            _ => Self::find(handle)?,
        };
        ensure(!context.is_destroyed(), Error::ContextIsDestroyed)?;
        Ok(context)
    }

    /// The calling thread's context, if it can still work.
    pub fn current() -> Result<Arc<Self>> {
        let context = Self::on_top()?;
        context.check()?;
        Ok(context)
    }

    fn on_top() -> Result<Arc<Self>> {
        match stack::top()? {
            Handle::NULL => Err(Error::DeviceUninitialized),
            handle => Self::find(handle).map_err(|_| Error::ContextIsDestroyed),
        }
    }

    /// Whether the context can still work. A fault lasts until it is destroyed.
    pub fn check(&self) -> Result {
        ensure(!self.is_destroyed(), Error::ContextIsDestroyed)?;
        self.fault.get().map_or(Ok(()), |&fault| Err(fault))
    }

    pub fn is_destroyed(&self) -> bool {
        self.destroyed.load(Ordering::Acquire)
    }

    pub fn fail(&self, fault: Error) {
        self.fault.get_or_init(|| fault);
        self.cancelled.store(true, Ordering::Release);
    }

    /// Ends any wait for work: prints what kernels printed, shrinks pools, and reports a fault.
    pub fn after_waiting(&self) -> Result {
        self.flush_output();
        AFTER_WAITING.get().inspect(|observer| observer());
        self.check()
    }

    /// Prints through C's buffer, to keep the order with what the host prints.
    pub fn flush_output(&self) {
        unsafe extern "C" {
            static mut stdout: *mut libc::FILE;
        }
        let output = std::mem::take(&mut *self.output.lock());
        if !output.is_empty() {
            // SAFETY: the pointer and length are those of `output`, and libc owns `stdout`.
            unsafe { libc::fwrite(output.as_ptr().cast(), 1, output.len(), stdout) };
        }
    }

    /// What `loaded` gives, or else what `load` makes once the kernels already submitted have
    /// finished: a GPU cannot take new code while it runs any.
    pub fn load_once<T>(
        &self,
        loaded: impl Fn() -> Option<T>,
        load: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(loaded) = loaded() {
            return Ok(loaded);
        }
        let _loading = self.loading.lock();
        if let Some(loaded) = loaded() {
            return Ok(loaded);
        }
        self.schedule.wait_for_kernels();
        self.after_waiting()?;
        load()
    }

    pub fn limit(&self, limit: u32) -> Result<usize> {
        let value = self.limits.lock().get(limit as usize).copied();
        value.ok_or(Error::UnsupportedLimit)
    }

    pub fn set_limit(&self, limit: u32, value: usize) -> Result {
        ensure(
            limit != HEAP_LIMIT || !self.has_heap.load(Ordering::Relaxed),
            Error::InvalidValue,
        )?;
        let mut limits = self.limits.lock();
        *limits
            .get_mut(limit as usize)
            .ok_or(Error::UnsupportedLimit)? = value;
        Ok(())
    }

    pub fn set_flags(&self, flags: u32) -> Result {
        ensure(flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
        self.flags.store(flags, Ordering::Relaxed);
        Ok(())
    }

    /// Lets this context's kernels reach the device memory of `peer`, but not the reverse.
    pub fn enable_peer(&self, peer: &Self) -> Result {
        ensure(self.gpu.ordinal != peer.gpu.ordinal, Error::InvalidDevice)?;
        ensure(
            properties::are_peers(self.gpu.slot, peer.gpu.slot),
            Error::PeerAccessUnsupported,
        )?;
        std::thread::sleep(PEER_SET_UP);
        ensure(
            self.peers.lock().insert(peer.id),
            Error::PeerAccessAlreadyEnabled,
        )
    }

    pub fn disable_peer(&self, peer: &Self) -> Result {
        ensure(
            self.peers.lock().remove(&peer.id),
            Error::PeerAccessNotEnabled,
        )
    }

    pub fn reaches(&self, owner_id: u64) -> bool {
        owner_id == self.id || self.peers.lock().contains(&owner_id)
    }

    pub fn mark_destroyed(&self) {
        self.destroyed.store(true, Ordering::Release);
    }
}
