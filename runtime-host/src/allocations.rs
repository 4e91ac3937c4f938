//! The program's live allocations, and the granules that need bitmaps for them.

use std::collections::{HashMap, HashSet};
use std::ffi::c_void;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::{Granule, granules_of};
use uvmprof_trace::{Allocation, AllocationId, Event, Memory, Nanos, SiteId};

use crate::driver::{self, Context, ContextId, SUCCESS, Status, Stream};
use crate::output::Output;
use crate::session::{Session, after};
use crate::sites::CallStack;

pub struct Block {
    memory: Memory,
    /// What the program frees it by.
    handle: u64,
    /// What kernels reach it by.
    address: u64,
    bytes: u64,
    dies_with_context: bool,
}

impl Block {
    pub fn new(memory: Memory, address: u64, bytes: usize) -> Self {
        Self {
            memory,
            handle: address,
            address,
            bytes: bytes as u64,
            dies_with_context: true,
        }
    }

    pub fn pinned(host: *mut c_void, bytes: usize) -> Self {
        let address = driver::device_address_of(host).unwrap_or(host as u64);
        Self {
            address,
            ..Self::new(Memory::Pinned, host as u64, bytes)
        }
    }

    pub fn pooled(address: u64, bytes: usize) -> Self {
        Self {
            dies_with_context: false,
            ..Self::new(Memory::Device, address, bytes)
        }
    }
}

struct Live {
    id: AllocationId,
    owner: Option<ContextId>,
}

#[derive(Default)]
pub struct Allocations(Mutex<Table>);

#[derive(Default)]
struct Table {
    made: u64,
    live: HashMap<u64, Live>,
    sites: HashMap<CallStack, SiteId>,
    /// In the order first needed. Like the directories that mirror it, it only grows.
    granules: Vec<Granule>,
    covered: HashSet<Granule>,
}

impl Allocations {
    pub fn granules_after(&self, known: usize) -> Vec<Granule> {
        self.0.lock().granules[known..].to_vec()
    }

    pub fn free_all_of(&self, context: ContextId, now: Nanos, output: &Output) {
        for (_, live) in self
            .0
            .lock()
            .live
            .extract_if(|_, live| live.owner == Some(context))
        {
            output.record(Event::Free(live.id, now));
        }
    }

    fn add(&self, session: &Session, block: Block) {
        let Block {
            memory,
            address,
            bytes,
            ..
        } = block;
        if bytes == 0 {
            return;
        }
        let context = Context::current()
            .and_then(|current| session.contexts.get(session, current))
            .ok();
        let stack = CallStack::capture();

        let table = &mut *self.0.lock();
        let next_site = SiteId(table.sites.len() as u32);
        let site = *table.sites.entry(stack).or_insert_with_key(|stack| {
            session.output.record_site(next_site, stack.clone());
            next_site
        });
        let granules = granules_of(address, address + (bytes - 1));
        table
            .granules
            .extend(granules.filter(|granule| table.covered.insert(*granule)));

        table.made += 1;
        let id = AllocationId(table.made);
        let owner = context
            .as_ref()
            .filter(|_| block.dies_with_context)
            .map(|known| known.id);
        // The address is in use again, so whatever had it was freed in a way that we do not see.
        if let Some(earlier) = table.live.insert(block.handle, Live { id, owner }) {
            session
                .output
                .record(Event::Free(earlier.id, session.clock.now()));
        }
        let (gpu, start) = (context.map(|known| known.gpu), session.clock.now());
        session.output.record(Event::Allocate(Allocation {
            id,
            memory,
            gpu,
            address,
            bytes,
            site,
            start,
        }));
    }
}

pub fn allocate(call: impl FnOnce() -> Status, made: impl FnOnce() -> Block) -> Status {
    after(call, |session| session.allocations.add(session, made()))
}

/// A captured allocation is a graph's memory node, whose lifetime no call of the program marks.
pub fn allocate_in(
    stream: Stream,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> Block,
) -> Status {
    if stream.executes() {
        allocate(call, made)
    } else {
        call()
    }
}

/// The lifetime ends before the call: from then on, another thread may be given the address.
pub fn free(handle: u64, call: impl FnOnce() -> Status) -> Status {
    let Some(session) = Session::get() else {
        return call();
    };
    let live = session.allocations.0.lock().live.remove(&handle);
    let now = session.clock.now();
    let status = call();
    match live {
        Some(live) if status == SUCCESS => session.output.record(Event::Free(live.id, now)),
        Some(live) => drop(session.allocations.0.lock().live.insert(handle, live)),
        None => {}
    }
    status
}
