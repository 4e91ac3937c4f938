//! Pools of stream-ordered memory. They belong to no context, and peer access does not open them.
//!
//! As on hardware, a stream gets back what it freed at once, while the kernels that use the old
//! allocation may not even have started.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::attributes::Value;
use super::chunk::Block;
use super::class::{Class, Origin, Rights, gpu_at};
use super::graph_owned::GraphMemory;
use super::usage::Usage;
use super::{Allocation, Kind};
use crate::device::{Gpu, properties};
use crate::driver::Driver;
use crate::handles::{self, Table};
use crate::work::queue::Marker;
use crate::work::stream::Stream;
use crate::work::{Work, capture};

static POOLS: Table<Pool> = Table::new(handles::Kind::Pool);
/// For each location and allocation type, the default pool and then the current one.
type Choices = BTreeMap<(Location, u32), [Arc<Pool>; 2]>;
static CHOICES: Mutex<Choices> = Mutex::new(BTreeMap::new());
static SPARES: Mutex<Vec<Spare>> = Mutex::new(Vec::new());

/// `CUmemPool_attribute`. The three before these are the reuse policies.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

pub struct Pool {
    pub handle: Handle,
    pub rights: Rights,
    properties: PoolProperties,
    kind: Kind,
    gpu: &'static Gpu,
    state: Mutex<State>,
}

struct State {
    reuse_policies: [u32; 3],
    release_threshold: u64,
    usage: Usage,
}

/// A freed block that its pool has kept.
struct Spare {
    pool: Arc<Pool>,
    block: Arc<Block>,
    /// The free, until the host has seen it happen. Meanwhile only its stream may reuse the block.
    pending: Option<Marker>,
}

impl Drop for Spare {
    fn drop(&mut self) {
        self.pool.state.lock().usage.reserved.now -= self.block.bytes();
    }
}

impl Pool {
    pub fn create(wanted: &PoolProperties) -> Result<Arc<Self>> {
        let first_gpu = Gpu::get(0)?;
        let supported = properties::has(DeviceAttribute::MemoryPoolsSupported);
        ensure(supported && wanted.handle_types == 0, Error::NotSupported)?;
        let location = normalized(wanted.location);
        let gpu = match location.kind {
            Location::DEVICE => gpu_at(location)?,
            Location::NONE | Location::HOST | Location::NUMA_NODE => first_gpu,
            _ => return Err(Error::InvalidValue),
        };
        let kind = match (wanted.allocation_type, location.kind) {
            (allocation_type::PINNED, Location::DEVICE) => Kind::Device,
            (allocation_type::PINNED, Location::HOST | Location::NUMA_NODE) => Kind::Pinned,
            (allocation_type::MANAGED, _) if wanted.max_bytes == 0 => Kind::Managed,
            _ => return Err(Error::InvalidValue),
        };
        let concurrent = properties::has(DeviceAttribute::ConcurrentManagedAccess);
        ensure(kind != Kind::Managed || concurrent, Error::NotSupported)?;
        let rights = Rights::default();
        if kind == Kind::Device {
            rights.set(gpu, access::READ_WRITE);
        }
        let state = State {
            reuse_policies: [1; 3],
            release_threshold: 0,
            usage: Usage::default(),
        };
        let properties = PoolProperties {
            location,
            ..*wanted
        };
        Ok(POOLS.insert_with(|handle| Self {
            handle,
            rights,
            properties,
            kind,
            gpu,
            state: Mutex::new(state),
        }))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        POOLS.get(handle).map_err(|_| Error::InvalidValue)
    }

    /// Its allocations live on.
    pub fn destroy(handle: Handle) -> Result {
        let pool = Self::get(handle)?;
        let [default, current] =
            Self::choices(pool.properties.location, pool.properties.allocation_type)?;
        ensure(default.handle != handle, Error::InvalidValue)?;
        if current.handle == handle {
            default.make_current(pool.properties.location, pool.properties.allocation_type)?;
        }
        pool.state.lock().release_threshold = 0;
        pool.trim_to(0);
        POOLS.remove(handle).map(drop)
    }

    /// The default pool and the current one.
    pub fn choices(location: Location, allocation_type: u32) -> Result<[Arc<Self>; 2]> {
        Driver::get()?;
        let (key, mut choices) = ((normalized(location), allocation_type), CHOICES.lock());
        if let Some(found) = choices.get(&key) {
            return Ok(found.clone());
        }
        let pool = Self::create(&PoolProperties {
            allocation_type,
            location,
            ..PoolProperties::default()
        })?;
        Ok(choices.entry(key).or_insert([pool.clone(), pool]).clone())
    }

    pub fn make_current(self: Arc<Self>, location: Location, allocation_type: u32) -> Result {
        let key = (normalized(location), allocation_type);
        let [default, _] = Self::choices(location, allocation_type)?;
        ensure(
            key == (self.properties.location, self.properties.allocation_type),
            Error::InvalidValue,
        )?;
        CHOICES.lock().insert(key, [default, self]);
        Ok(())
    }

    /// A pool's own GPU cannot lose its access.
    pub fn set_access(&self, rules: &[AccessRule]) -> Result {
        let locks_out = |rule: &AccessRule| {
            rule.location == self.properties.location && rule.access != access::READ_WRITE
        };
        ensure(!rules.iter().any(locks_out), Error::InvalidValue)?;
        self.rights.apply(rules)
    }

    pub fn access(&self, location: Location) -> Result<u32> {
        Ok(match (location.kind, self.kind) {
            (Location::DEVICE, Kind::Device | Kind::Pinned) => self.rights.of(gpu_at(location)?),
            (_, Kind::Device) => access::NONE,
            _ => access::READ_WRITE,
        })
    }

    pub fn attribute(&self, attribute: u32) -> Result<Value> {
        let state = self.state.lock();
        Ok(Value::Wide(match attribute {
            1..RELEASE_THRESHOLD => {
                return Ok(Value::Narrow(state.reuse_policies[attribute as usize - 1]));
            }
            RELEASE_THRESHOLD => state.release_threshold,
            RESERVED => state.usage.reserved.now,
            RESERVED_HIGH => state.usage.reserved.high,
            USED => state.usage.used.now,
            USED_HIGH => state.usage.used.high,
            _ => return Err(Error::InvalidValue),
        }))
    }

    pub fn set_attribute(&self, attribute: u32, value: u64) -> Result {
        let mut state = self.state.lock();
        match attribute {
            1..RELEASE_THRESHOLD => {
                state.reuse_policies[attribute as usize - 1] = (value != 0).into()
            }
            RELEASE_THRESHOLD => state.release_threshold = value,
            RESERVED_HIGH => state.usage.reserved.reset_high(value)?,
            USED_HIGH => state.usage.used.reset_high(value)?,
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    pub fn allocate(self: &Arc<Self>, stream: &Stream, bytes: u64) -> Result<Address> {
        ensure(bytes > 0, Error::InvalidValue)?;
        if capture::is_capturing(stream)? {
            let memory = GraphMemory::new(&self.properties, self.rules(), bytes)?;
            return stream
                .submit(Work::Allocate(memory.clone()))
                .map(|_| memory.address());
        }
        let spare = self.take_spare(stream, bytes);
        let block = match &spare {
            Some(spare) => spare.block.clone(),
            None => making_room(|| self.grow(bytes))?.into(),
        };
        let follows_free = spare.is_some_and(|spare| spare.pending.is_some());
        let usage = &mut self.state.lock().usage;
        usage.reserved.add(block.bytes());
        usage.used.add(bytes);
        let allocation = Allocation::new(block, bytes, 0).list();
        let (address, gpu) = (allocation.address, super::current_gpu());
        if follows_free {
            stream.enqueue(move || allocation.log_start(gpu));
        } else {
            allocation.log_start(gpu);
        }
        Ok(address)
    }

    /// Keeps the block of an allocation that is freed at `pending`, or now.
    pub(super) fn take_back(self: &Arc<Self>, allocation: &Allocation, pending: Option<Marker>) {
        self.state.lock().usage.used.now -= allocation.bytes;
        let (pool, block) = (self.clone(), allocation.block.clone());
        SPARES.lock().push(Spare {
            pool,
            block,
            pending,
        });
    }

    pub fn trim_to(&self, bytes: u64) {
        release(|pool| {
            if std::ptr::eq(pool, self) {
                bytes
            } else {
                u64::MAX
            }
        });
    }

    fn take_spare(self: &Arc<Self>, stream: &Stream, bytes: u64) -> Option<Spare> {
        let fitting = bytes..=bytes.saturating_mul(2).max(self.kind.alignment());
        let usable = |spare: &Spare| {
            let ordered = spare
                .pending
                .as_ref()
                .is_none_or(|free| free.is_in(&stream.queue));
            ordered && Arc::ptr_eq(&spare.pool, self) && fitting.contains(&spare.block.bytes())
        };
        let mut spares = SPARES.lock();
        let candidates = spares.iter().enumerate().filter(|(_, spare)| usable(spare));
        let (best, _) = candidates.min_by_key(|(_, spare)| spare.block.bytes())?;
        Some(spares.remove(best))
    }

    fn grow(self: &Arc<Self>, bytes: u64) -> Result<Block> {
        let (limit, reserved) = (
            self.properties.max_bytes,
            self.state.lock().usage.reserved.now,
        );
        ensure(
            limit == 0 || reserved.saturating_add(bytes) <= limit,
            Error::MemoryAllocation,
        )?;
        Block::take(
            Class {
                kind: self.kind,
                gpu: self.gpu,
                origin: Origin::Pool(self.clone()),
            },
            bytes,
            1,
        )
    }

    fn rules(&self) -> Vec<AccessRule> {
        let rule = |gpu: &Gpu| AccessRule {
            location: Location::of(gpu.ordinal),
            access: self.rights.of(gpu),
        };
        let rules = Driver::started().gpus.iter().map(rule);
        rules.filter(|rule| rule.access != access::NONE).collect()
    }
}

/// Only some kinds of location have an id.
fn normalized(location: Location) -> Location {
    match location.kind {
        Location::DEVICE | Location::NUMA_NODE => location,
        kind => Location { kind, id: 0 },
    }
}

/// What every synchronisation does.
pub fn release_spares() {
    release(|pool| pool.state.lock().release_threshold);
}

/// Tries again, after emptying the pools, if there is no memory.
pub(super) fn making_room(take: impl Fn() -> Result<Block>) -> Result<Block> {
    take().or_else(|_| {
        release(|_| 0);
        take()
    })
}

/// Drops spares whose frees have happened, while their pools hold more than `keep` says.
fn release(keep: impl Fn(&Pool) -> u64) {
    SPARES.lock().retain_mut(|spare| {
        spare.pending.take_if(|free| free.is_reached());
        let reserved = spare.pool.state.lock().usage.reserved.now;
        spare.pending.is_some() || reserved <= keep(&spare.pool)
    });
}
