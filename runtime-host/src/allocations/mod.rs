//! The program's live allocations, and the granules that need bitmaps for them.

mod block;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::{Granule, granules_of};
use uvmprof_trace::{
    Allocation, AllocationId, Event, MAX_BYTES, Memory, Nanos, PageSize, SiteId, Window, WindowKind,
};

pub use self::block::Block;
use crate::collectors;
use crate::cpu::Watch;
use crate::driver::{self, Context, ContextId, SUCCESS, Status, Stream};
use crate::output::Output;
use crate::session::{Session, after};
use crate::sites::Origin;
use crate::windows::TO_THE_END;

/// For each allocation. Programs make the same tensor maps for every launch.
const REMEMBERED_WINDOWS: usize = 64;

struct Live {
    id: AllocationId,
    owner: Option<ContextId>,
    block: Block,
    windows: Vec<(WindowKind, u64, u64)>,
    _watch: Option<Watch>,
}

#[derive(Default)]
pub struct Allocations(Mutex<Table>);

#[derive(Default)]
struct Table {
    made: u64,
    /// By handle.
    live: BTreeMap<u64, Live>,
    /// The handles of those that are or were variables.
    variables: BTreeSet<u64>,
    /// The latest address of each handle from `cuMemCreate`.
    mappings: HashMap<u64, u64>,
    sites: HashMap<Origin, SiteId>,
    /// In the order first needed. Like the directories that mirror it, it only grows.
    granules: Vec<Granule>,
    covered: HashSet<Granule>,
}

impl Allocations {
    pub fn granules_after(&self, known: usize) -> Vec<Granule> {
        self.0.lock().granules[known..].to_vec()
    }

    pub fn give_bitmaps(&self, session: &Session, address: u64, bytes: u64) {
        {
            let table = &mut *self.0.lock();
            let granules = granules_of(address, address + bytes.saturating_sub(1));
            (table.granules).extend(granules.filter(|granule| table.covered.insert(*granule)));
        }
        // Also if another thread added them: it may not have got this far.
        for known in session.contexts.matching(|_| true) {
            known
                .recorder()
                .inspect(|it| it.cover_running_kernels(session));
        }
    }

    /// Those of `words` that point into allocations, if one of those may share a page.
    pub fn pointers_if_packed(&self, mut words: Vec<u64>) -> Option<Vec<u64>> {
        let (table, mut is_packed) = (self.0.lock(), false);
        words.retain(|&word| {
            // One past the end is still the allocation's own pointer.
            let below = table
                .live
                .range(..=word)
                .next_back()
                .map(|(_, live)| &live.block);
            let block = below.filter(|block| word - block.handle <= block.bytes);
            is_packed |=
                block.is_some_and(|it| (it.address | it.bytes) % PageSize::KiB4.bytes() != 0);
            block.is_some()
        });
        words.sort_unstable();
        words.dedup();
        is_packed.then_some(words)
    }

    pub fn add_window(&self, session: &Session, kind: WindowKind, address: u64, mut bytes: u64) {
        let mut table = self.0.lock();
        let below = table.live.range_mut(..=address).next_back();
        match below.filter(|(first, live)| address - *first < live.block.bytes) {
            Some((first, live)) => {
                if bytes == TO_THE_END {
                    bytes = live.block.bytes - (address - first);
                }
                let holds = |&(other, start, length): &(_, u64, u64)| {
                    other == kind
                        && start <= address
                        && bytes <= length.saturating_sub(address - start)
                };
                if live.windows.iter().any(holds) {
                    return;
                }
                live.windows.truncate(REMEMBERED_WINDOWS - 1);
                live.windows.insert(0, (kind, address, bytes));
            }
            None if bytes == TO_THE_END => bytes = 1,
            None => {}
        }
        let (bytes, time) = (bytes.clamp(1, MAX_BYTES), session.clock.now());
        (session.output).record(Event::Window(Window {
            kind,
            address,
            bytes,
            time,
        }));
    }

    /// The handle stands for other memory from now on.
    pub fn forget_mapping(&self, physical: u64) {
        self.0.lock().mappings.remove(&physical);
    }

    /// Where kernels find the byte that the program knows as `handle`, if it is allocated.
    pub fn device_address_of(&self, handle: u64) -> Option<u64> {
        let table = self.0.lock();
        let (first, Live { block, .. }) = table.live.range(..=handle).next_back()?;
        (handle - first < block.bytes).then(|| block.address + (handle - first))
    }

    pub fn free_all_of(&self, context: ContextId, now: Nanos, output: &Output) {
        self.0.lock().live.retain(|_, live| {
            let dies = live.owner == Some(context);
            if dies {
                output.record(Event::Free(live.id, now));
            }
            !dies
        });
    }

    pub fn free_unloaded_variables(&self, session: &Session) {
        let mut variables = Vec::new();
        {
            let table = &mut *self.0.lock();
            table.variables.retain(|address| {
                let buffer = table.live.get(address).and_then(|live| live.block.variable);
                variables.extend(buffer.map(|buffer| (*address, buffer)));
                buffer.is_some()
            });
        }
        for (address, buffer) in variables {
            if driver::buffer_id(address) != buffer {
                self.remove(session, address);
            }
        }
    }

    pub fn remove(&self, session: &Session, handle: u64) {
        if let Some(live) = self.0.lock().live.remove(&handle) {
            (session.output).record(Event::Free(live.id, session.clock.now()));
        }
    }

    pub fn add(&self, session: &Session, block: Block, origin: Origin) {
        let Block {
            memory,
            address,
            bytes,
            ..
        } = block;
        if bytes == 0 {
            return;
        }
        if bytes > MAX_BYTES {
            return session.output.gap(format_args!(
                "an allocation of over {} TiB is not recorded",
                MAX_BYTES >> 40
            ));
        }
        let context = Context::current()
            .and_then(|current| session.contexts.get(session, current))
            .ok();
        self.give_bitmaps(session, address, bytes);

        let table = &mut *self.0.lock();
        let next_site = SiteId(table.sites.len() as u32);
        // A variable is met again with each kernel that names it.
        let twin = table.live.get(&block.handle).map(|live| &live.block);
        if twin.is_some_and(|twin| {
            twin.variable.is_some() && (twin.variable, twin.bytes) == (block.variable, bytes)
        }) {
            return;
        }
        let site = *table.sites.entry(origin).or_insert_with_key(|origin| {
            session.output.record_site(next_site, origin.clone());
            next_site
        });

        if let Some(physical) = block.physical
            && let Some(earlier) = table.mappings.insert(physical, address)
            && (table.live.get(&earlier)).is_some_and(|it| it.block.physical == Some(physical))
        {
            session.output.gap(
                "some memory is mapped at two addresses; they count as two allocations, and no sharing between them shows",
            );
        }
        table.variables.extend(block.variable.map(|_| block.handle));
        table.made += 1;
        let id = AllocationId(table.made);
        let owner = context
            .as_ref()
            .filter(|_| block.dies_with_context)
            .map(|known| known.id);
        let reaches_cpu = memory != Memory::Device;
        let _watch = reaches_cpu.then(|| Watch::new(block.handle, address, bytes));
        let live = Live {
            id,
            owner,
            block,
            windows: Vec::new(),
            _watch,
        };
        // The address is in use again, so whatever had it was freed in a way that we do not see.
        if let Some(earlier) = table.live.insert(live.block.handle, live) {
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
    after(call, |session| {
        session.allocations.add(session, made(), Origin::here())
    })
}

/// A captured allocation is a graph's memory node, and is recorded when the graph runs.
pub fn allocate_in(
    stream: Stream,
    call: impl FnOnce() -> Status,
    made: impl FnOnce() -> Block,
) -> Status {
    if stream.executes() {
        collectors::before_work(stream);
        allocate(call, made)
    } else {
        call()
    }
}

pub fn free_in(stream: Stream, handle: u64, call: impl FnOnce() -> Status) -> Status {
    if stream.executes() {
        collectors::before_work(stream);
        free(handle, call)
    } else {
        call()
    }
}

pub fn free(handle: u64, call: impl FnOnce() -> Status) -> Status {
    free_range(handle..handle.saturating_add(1), call)
}

/// The lifetimes end before the call: from then on, another thread may be given the addresses.
pub fn free_range(handles: Range<u64>, call: impl FnOnce() -> Status) -> Status {
    let Some(session) = Session::get() else {
        return call();
    };
    let ending: Vec<_> = {
        let live = &mut session.allocations.0.lock().live;
        let handles: Vec<_> = live.range(handles).map(|(handle, _)| *handle).collect();
        handles
            .iter()
            .filter_map(|handle| live.remove_entry(handle))
            .collect()
    };
    let now = session.clock.now();
    let status = call();
    if status == SUCCESS {
        (ending.iter()).for_each(|(_, live)| session.output.record(Event::Free(live.id, now)));
    } else {
        session.allocations.0.lock().live.extend(ending);
    }
    status
}
