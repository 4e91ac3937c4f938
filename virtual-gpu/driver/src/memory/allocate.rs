//! Allocating, registering and freeing in a context.

use parking_lot::Mutex;
use uvmprof_virtual_abi::*;

use super::allocation::{self, ALLOCATIONS, Allocation};
use super::chunk::{self, Block};
use super::class::{Class, Origin};
use super::graph_owned::GraphMemory;
use super::kind::Kind;
use super::{mapping, pooled};
use crate::context::Context;
use crate::device::properties;
use crate::streams::capture;
use crate::streams::stream::Stream;

/// Allocates in the current context.
pub fn allocate(kind: Kind, bytes: u64, flags: u32) -> Result<Address> {
    let class = Class::of_program(kind, Context::current()?);
    capture::forbid_unsafe_call()?;
    let supported = kind != Kind::Managed || properties::has(DeviceAttribute::ManagedMemory);
    ensure(supported, Error::NotSupported)?;
    ensure(bytes > 0, Error::InvalidValue)?;
    let block = pooled::trimming_if_full(|| Block::take(class.clone(), bytes, 1))?;
    let allocation = Allocation::new(block, bytes, flags).list();
    allocation.log_start(allocation::current_gpu());
    Ok(allocation.address)
}

pub fn register(address: Address, bytes: u64, read_only: bool, flags: u32) -> Result {
    static REGISTERING: Mutex<()> = Mutex::new(());
    let class = Class::of_program(Kind::Registered { read_only }, Context::current()?);
    capture::forbid_unsafe_call()?;
    ensure(
        properties::has(DeviceAttribute::HostRegisterSupported),
        Error::NotSupported,
    )?;
    let range = address..address.checked_add(bytes).ok_or(Error::InvalidValue)?;
    let own_memory = !chunk::is_reserved(address) && mapping::is_mapped(&range);
    ensure(bytes > 0 && own_memory, Error::InvalidValue)?;

    let _alone = REGISTERING.lock();
    ensure(
        allocation::is_unused(&range),
        Error::HostMemoryAlreadyRegistered,
    )?;
    let block = Block::over(class, range, address, Box::new(()));
    Allocation::new(block, bytes, flags)
        .list()
        .log_start(allocation::current_gpu());
    Ok(())
}

/// Frees an allocation of a class that `frees` accepts, or else fails with `unknown`. Unless it
/// is stream-ordered, this first waits for all the work of its context and of the current one.
pub fn free(address: Address, frees: impl Fn(&Class) -> bool, unknown: Error) -> Result {
    let current = Context::current()?;
    capture::forbid_unsafe_call()?;
    if let Some(memory) = GraphMemory::at(address).filter(|memory| frees(memory.class())) {
        return memory.claim().map(|()| memory.free());
    }
    let allocation = Allocation::claim(address, frees).ok_or(unknown)?;
    match (allocation.class().pool(), allocation.class().owner()) {
        (Some(pool), _) => pooled::take_back(pool, &allocation, None),
        (_, owner) => {
            for context in owner.into_iter().chain([&current]) {
                context.schedule.wait_for_everything();
            }
        }
    }
    allocation.end_now();
    current.after_waiting()
}

/// For a stream that is not capturing.
pub fn free_on(stream: &Stream, address: Address) -> Result {
    if let Some(memory) = GraphMemory::at(address) {
        memory.claim()?;
        stream.enqueue(move || memory.free());
        return Ok(());
    }
    let allocation = Allocation::claim(address, is_device_pointer).ok_or(Error::InvalidValue)?;
    allocation.unlist();
    let ending = allocation.clone();
    let marker = stream.enqueue(move || ending.log_end());
    if let Some(pool) = allocation.class().pool() {
        pooled::take_back(pool, &allocation, Some(marker));
    }
    Ok(())
}

/// Whether `cuMemFree` is the way to free it.
pub fn is_device_pointer(class: &Class) -> bool {
    !class.kind.is_host() || class.pool().is_some()
}

/// Frees what the program allocated in a context.
pub fn free_all(context_id: u64) {
    let allocations: Vec<_> = ALLOCATIONS.read().values().cloned().collect();
    for allocation in allocations {
        match &allocation.class().origin {
            Origin::Program(owner) if owner.id == context_id => allocation.end_now(),
            Origin::Driver(Some(owner)) if owner.id == context_id => _ = allocation.unlist(),
            _ => {}
        }
    }
}
