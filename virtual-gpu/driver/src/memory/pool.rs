//! Pools of stream-ordered memory. They belong to no context, and peer access does not open them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::kind::Kind;
use super::rights::{Rights, gpu_at};
use super::value::Value;
use crate::device::gpu::Gpu;
use crate::device::properties;
use crate::device::usage::Usage;
use crate::driver::Driver;
use crate::handles::{self, Table};

static POOLS: Table<Pool> = Table::new(handles::Kind::Pool);
/// For each location and allocation type, the default pool and then the current one.
type Choices = BTreeMap<(Location, u32), [Arc<Pool>; 2]>;
static CHOICES: Mutex<Choices> = Mutex::new(BTreeMap::new());

/// `CUmemPool_attribute`. The three before these are the reuse policies.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const RESERVED_HIGH: u32 = 6;
const USED: u32 = 7;
const USED_HIGH: u32 = 8;

pub struct Pool {
    pub handle: Handle,
    pub rights: Rights,
    pub properties: PoolProperties,
    pub(super) kind: Kind,
    pub(super) gpu: &'static Gpu,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    reuse_policies: [u32; 3],
    pub(super) release_threshold: u64,
    pub(super) usage: Usage,
}

impl Pool {
    pub fn create(requested: &PoolProperties) -> Result<Arc<Self>> {
        let first_gpu = Driver::gpu(0)?;
        let supported = properties::has(DeviceAttribute::MemoryPoolsSupported);
        ensure(
            supported && requested.handle_types == 0,
            Error::NotSupported,
        )?;
        let location = normalized(requested.location);
        let gpu = match location.kind {
            Location::DEVICE => gpu_at(location)?,
            Location::NONE | Location::HOST | Location::NUMA_NODE => first_gpu,
            _ => return Err(Error::InvalidValue),
        };
        let kind = match (requested.allocation_type, location.kind) {
            (allocation_type::PINNED, Location::DEVICE) => Kind::Device,
            (allocation_type::PINNED, Location::HOST | Location::NUMA_NODE) => Kind::Pinned,
            (allocation_type::MANAGED, _) if requested.max_bytes == 0 => Kind::Managed,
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
            ..*requested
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

    pub(super) fn remove(handle: Handle) -> Result<Arc<Self>> {
        let pool = Self::get(handle)?;
        let [default, current] =
            Self::choices(pool.properties.location, pool.properties.allocation_type)?;
        ensure(default.handle != handle, Error::InvalidValue)?;
        if current.handle == handle {
            default.make_current(pool.properties.location, pool.properties.allocation_type)?;
        }
        pool.state.lock().release_threshold = 0;
        POOLS.remove(handle)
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
        self.rights
            .apply((self.kind == Kind::Device).then_some(self.gpu.slot), rules)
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

    pub fn rules(&self) -> Vec<AccessRule> {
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
