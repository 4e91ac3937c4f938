//! The memory of a graph's allocation node. Its address is fixed, but kernels reach it only from
//! the node's execution until it is freed.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::allocation::Allocation;
use super::chunk::Block;
use super::class::{Class, Origin};
use super::kind::Kind;
use super::rights::{Rights, gpu_at};

static BY_ADDRESS: Mutex<BTreeMap<Address, Weak<GraphMemory>>> = Mutex::new(BTreeMap::new());

pub struct GraphMemory {
    allocation: Arc<Allocation>,
    properties: PoolProperties,
    rules: Vec<AccessRule>,
    rights: Arc<Rights>,
    /// The ids of the graph that allocates it, then of each graph that has a node to free it.
    pub graphs: Mutex<Vec<u64>>,
    /// Itself, while the work submitted so far leaves it allocated, since it outlives its graph.
    promised: Mutex<Option<Arc<Self>>>,
    /// Whether the work executed so far does.
    live: Mutex<bool>,
}

impl GraphMemory {
    pub fn new(
        properties: &PoolProperties,
        rules: Vec<AccessRule>,
        bytes: u64,
    ) -> Result<Arc<Self>> {
        let plain =
            properties.allocation_type == allocation_type::PINNED && properties.handle_types == 0;
        ensure(plain && bytes > 0, Error::InvalidValue)?;
        let (gpu, rights) = (gpu_at(properties.location)?, Arc::<Rights>::default());
        Rights::default().apply(Some(gpu.slot), &rules)?;
        let class = Class {
            kind: Kind::Device,
            gpu,
            origin: Origin::Graph(rights.clone()),
        };
        let memory = Arc::new(Self {
            allocation: Allocation::new(Block::take_alone(class, bytes)?, bytes, 0).list(),
            properties: *properties,
            rules,
            rights,
            graphs: Mutex::default(),
            promised: Mutex::default(),
            live: Mutex::default(),
        });
        BY_ADDRESS
            .lock()
            .insert(memory.address(), Arc::downgrade(&memory));
        Ok(memory)
    }

    pub fn at(address: Address) -> Option<Arc<Self>> {
        BY_ADDRESS.lock().get(&address)?.upgrade()
    }

    pub fn address(&self) -> Address {
        self.allocation.address
    }

    pub fn class(&self) -> &Class {
        self.allocation.class()
    }

    /// The rules in these last as long as the memory.
    pub fn node_parameters(&self) -> AllocateNodeParams {
        AllocateNodeParams {
            properties: self.properties,
            rules: self.rules.as_ptr(),
            rule_count: self.rules.len(),
            bytes: self.allocation.bytes,
            address: self.address(),
        }
    }

    pub fn is_promised(&self) -> bool {
        self.promised.lock().is_some()
    }

    /// Notes that work was submitted to allocate it.
    pub fn promise(self: &Arc<Self>) {
        *self.promised.lock() = Some(self.clone());
    }

    /// Notes that work was submitted to free it, which only one caller may do.
    pub fn claim(&self) -> Result {
        self.promised
            .lock()
            .take()
            .map(drop)
            .ok_or(Error::InvalidValue)
    }

    /// Frees it first if the previous launch left it allocated.
    pub fn allocate(&self) {
        self.free();
        *self.live.lock() = true;
        let gpu = self.class().gpu;
        self.rights
            .apply(Some(gpu.slot), &self.rules)
            .expect("the rules were checked");
        self.rights.set(gpu, access::READ_WRITE);
        let usage = &mut *gpu.graph_memory.lock();
        usage.used.add(self.allocation.block.bytes());
        usage.reserved.set(usage.reserved.now.max(usage.used.now));
        self.allocation.log_start(None);
    }

    pub fn free(&self) {
        if std::mem::take(&mut *self.live.lock()) {
            self.rights.clear();
            self.class().gpu.graph_memory.lock().used.now -= self.allocation.block.bytes();
            self.allocation.log_end();
        }
    }
}

impl Drop for GraphMemory {
    fn drop(&mut self) {
        self.free();
        BY_ADDRESS.lock().remove(&self.address());
        self.allocation.unlist();
    }
}
