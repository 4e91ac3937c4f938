//! The allocations that CUDA made.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use parking_lot::Mutex;
use uvmprof_cuda_abi::IpcHandle;
use uvmprof_trace::{
    Allocation, AllocationId, Event, GpuId, MAX_BYTES, Mapping, MemoryId, Nanos, PageSize, SiteId,
    Window, WindowKind,
};

use crate::driver::windows::TO_THE_END;
use crate::driver::{self, ContextId, SUCCESS, Status};
use crate::os::clock;
use crate::recorder::arguments::Words;
use crate::recorder::block::MemoryBlock;
use crate::recorder::identity::{self, Identity};
use crate::sink::Sink;
use crate::sink::sites::Origin;

/// For each allocation. Programs make the same tensor maps for every launch.
const REMEMBERED_WINDOWS: usize = 64;

pub(super) struct Live {
    pub id: AllocationId,
    owner: Option<ContextId>,
    pub gpu: Option<GpuId>,
    pub block: MemoryBlock,
    windows: Vec<(WindowKind, u64, u64)>,
    /// The id that its latest IPC handle has in other processes.
    exported_as: Option<MemoryId>,
    pub pool: Pool,
    _watch: Option<Box<dyn Send>>,
}

/// What an allocation has been divided into.
#[derive(Default)]
pub(super) struct Pool {
    pub is_announced: bool,
    /// By the handle of each that starts in it: its id, and its size if that is known.
    pub arrays: BTreeMap<u64, (AllocationId, Option<u64>)>,
    /// Where and when its first byte was named. That was an array's name if another byte gets one.
    pub first_name: Option<(Origin, Nanos)>,
}

pub struct Allocations {
    pub(super) sink: &'static dyn Sink,
    pub(super) table: Mutex<Table>,
}

#[derive(Default)]
pub(super) struct Table {
    pub made: u64,
    /// By handle.
    pub live: BTreeMap<u64, Live>,
    /// The handles of those that are or were variables.
    variables: BTreeSet<u64>,
    sites: HashMap<Origin, SiteId>,
}

impl Table {
    pub fn site(&mut self, sink: &dyn Sink, origin: Origin) -> SiteId {
        let next = SiteId(self.sites.len() as u32);
        *self.sites.entry(origin).or_insert_with_key(|origin| {
            sink.record_site(next, origin.clone());
            next
        })
    }

    /// The allocation that starts nearest below `handle` or at it, and the distance from there.
    fn below(&mut self, handle: u64) -> Option<(&mut Live, u64)> {
        let (first, live) = self.live.range_mut(..=handle).next_back()?;
        Some((live, handle - first))
    }

    /// The allocation that holds `handle`, and the offset in it.
    pub fn holding(&mut self, handle: u64) -> Option<(&mut Live, u64)> {
        self.below(handle)
            .filter(|(live, offset)| *offset < live.block.bytes)
    }
}

impl Allocations {
    pub fn new(sink: &'static dyn Sink) -> Self {
        Self {
            sink,
            table: Mutex::default(),
        }
    }

    /// Those of `words` that point into allocations, if one of those may share a page.
    pub fn pointers_if_packed(&self, mut words: Words) -> Option<Vec<u64>> {
        let (mut table, mut is_packed) = (self.table.lock(), false);
        words.retain(|&mut word| {
            let found = table
                .below(word)
                .filter(|(live, offset)| *offset <= live.block.bytes);
            is_packed |= found.as_ref().is_some_and(|(it, _)| {
                it.pool.is_announced
                    || (it.block.address | it.block.bytes) % PageSize::KiB4.bytes() != 0
            });
            found.is_some()
        });
        is_packed.then(|| {
            words.sort_unstable();
            words.dedup();
            words.into_vec()
        })
    }

    /// One past the end is still an allocation's own pointer.
    pub fn has_pointer(&self, word: u64) -> bool {
        (self.table.lock().below(word)).is_some_and(|(live, offset)| offset <= live.block.bytes)
    }

    pub fn has_any_of(&self, handles: Range<u64>) -> bool {
        (self.table.lock().below(handles.end - 1))
            .is_some_and(|(live, _)| live.block.handle + live.block.bytes > handles.start)
    }

    pub fn site(&self, origin: Origin) -> SiteId {
        self.table.lock().site(self.sink, origin)
    }

    pub fn add_window(&self, kind: WindowKind, address: u64, mut bytes: u64) {
        let mut table = self.table.lock();
        match table.holding(address) {
            Some((live, offset)) => {
                if bytes == TO_THE_END {
                    bytes = live.block.bytes - offset;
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
        let (bytes, time) = (bytes.clamp(1, MAX_BYTES), clock::now());
        self.sink.record(Event::Window(Window {
            kind,
            address,
            bytes,
            time,
        }));
    }

    /// The program has made an IPC handle for the allocation that holds `address`.
    pub fn exported(&self, address: u64, handle: &IpcHandle) {
        let mut table = self.table.lock();
        let Some((live, _)) = table.holding(address) else {
            return;
        };
        let (memory, _) = *live.block.physical.get_or_insert_with(|| {
            let physical = (Identity::new(), 0);
            self.record_mapping(live.id, physical);
            physical
        });
        // MPI libraries ask again for each message.
        let public = identity::id_of(handle);
        if live.exported_as.replace(public) != Some(public) {
            self.sink.record(Event::Export(memory.id, public));
        }
    }

    /// Takes back one opening of an IPC handle, unless it is the last. Says whether it did.
    pub fn close_unless_last(&self, address: u64) -> bool {
        let mut table = self.table.lock();
        let live = table
            .live
            .get_mut(&address)
            .filter(|live| live.block.opens > 1);
        live.map(|live| live.block.opens -= 1).is_some()
    }

    /// The memory that is mapped at `address`.
    pub fn identity_at(&self, address: u64) -> Option<Identity> {
        Some(self.table.lock().holding(address)?.0.block.physical?.0)
    }

    fn record_mapping(&self, allocation: AllocationId, (memory, offset): (Identity, u64)) {
        self.sink.record(Event::Mapping(Mapping {
            allocation,
            memory: memory.id,
            offset,
            is_imported: memory.is_imported,
        }));
    }

    /// Where kernels find the byte that the program knows as `handle`, if it is allocated.
    pub fn device_address_of(&self, handle: u64) -> Option<u64> {
        let mut table = self.table.lock();
        table
            .holding(handle)
            .map(|(live, offset)| live.block.address + offset)
    }

    pub fn free_all_of(&self, context: ContextId, now: Nanos) {
        self.table.lock().live.retain(|_, live| {
            let dies = live.owner == Some(context);
            if dies {
                self.sink.record(Event::Free(live.id, now));
            }
            !dies
        });
    }

    pub fn free_unloaded_variables(&self) {
        let mut variables = Vec::new();
        {
            let table = &mut *self.table.lock();
            table.variables.retain(|address| {
                let buffer = table.live.get(address).and_then(|live| live.block.variable);
                variables.extend(buffer.map(|buffer| (*address, buffer)));
                buffer.is_some()
            });
        }
        for (address, buffer) in variables {
            if driver::buffer_id(address) != buffer {
                self.remove(address);
            }
        }
    }

    pub fn remove(&self, handle: u64) {
        if let Some(live) = self.table.lock().live.remove(&handle) {
            self.sink.record(Event::Free(live.id, clock::now()));
        }
    }

    /// `context` is the current one. `watch` is called only for memory that is new.
    pub fn add(
        &self,
        block: MemoryBlock,
        origin: Origin,
        context: Option<(ContextId, GpuId)>,
        watch: impl FnOnce(&MemoryBlock) -> Option<Box<dyn Send>>,
    ) {
        let MemoryBlock {
            memory,
            address,
            bytes,
            physical,
            ..
        } = block;
        let table = &mut *self.table.lock();
        if let Some(Live { block: known, .. }) = table.live.get_mut(&block.handle) {
            // A variable is met again with each kernel that names it.
            if known.variable.is_some() && (known.variable, known.bytes) == (block.variable, bytes)
            {
                return;
            }
            // A handle that is opened again gives the same pointer.
            if known.opens > 0 && block.opens > 0 {
                known.opens += 1;
                return;
            }
        }
        let site = table.site(self.sink, origin);

        table.variables.extend(block.variable.map(|_| block.handle));
        table.made += 1;
        let id = AllocationId(table.made);
        let owner = context
            .filter(|_| block.dies_with_context)
            .map(|(id, _)| id);
        let _watch = watch(&block);
        let live = Live {
            id,
            owner,
            gpu: context.map(|(_, gpu)| gpu),
            block,
            windows: Vec::new(),
            exported_as: None,
            pool: Pool::default(),
            _watch,
        };
        // The address is in use again, so whatever had it was freed in a way that we do not see.
        if let Some(earlier) = table.live.insert(live.block.handle, live) {
            self.sink.record(Event::Free(earlier.id, clock::now()));
        }
        let (gpu, start) = (context.map(|(_, gpu)| gpu), clock::now());
        self.sink.record(Event::Allocate(Allocation {
            id,
            memory,
            gpu,
            address,
            bytes,
            site,
            start,
        }));
        physical.inspect(|physical| self.record_mapping(id, *physical));
    }

    /// Frees those that start in `handles`, if `call` succeeds. Their lifetimes end before the call:
    /// from then on, another thread may be given the addresses.
    pub fn free(&self, handles: Range<u64>, call: impl FnOnce() -> Status) -> Status {
        let ending: Vec<_> = {
            let live = &mut self.table.lock().live;
            let handles: Vec<_> = live.range(handles).map(|(handle, _)| *handle).collect();
            handles
                .iter()
                .filter_map(|handle| live.remove_entry(handle))
                .collect()
        };
        let now = clock::now();
        let status = call();
        if status == SUCCESS {
            (ending.iter()).for_each(|(_, live)| self.sink.record(Event::Free(live.id, now)));
        } else {
            self.table.lock().live.extend(ending);
        }
        status
    }
}

#[cfg(test)]
mod tests {
    use uvmprof_trace::{Memory, Site};

    use super::*;

    #[test]
    fn only_an_argument_may_point_one_past_the_end_and_a_failed_free_frees_nothing() {
        static EVENTS: Mutex<Vec<Event>> = Mutex::new(Vec::new());
        let allocations = Allocations::new(&EVENTS);
        let block = MemoryBlock::new(Memory::Device, 4096, 100);
        allocations.add(block, Origin::Known(Site::default()), None, |_| None);
        let found = [4095, 4195, 4196].map(|at| allocations.device_address_of(at));
        assert_eq!(found, [None, Some(4195), None]);
        let pointers = allocations.pointers_if_packed([4197, 4196, 4095, 4096][..].into());
        assert_eq!(pointers, Some(vec![4096, 4196]));

        for (status, frees) in [(Status(1), 0), (SUCCESS, 1), (SUCCESS, 1)] {
            assert_eq!(allocations.free(4096..4097, || status), status);
            let events = EVENTS.lock();
            assert_eq!(
                events
                    .iter()
                    .filter(|it| matches!(it, Event::Free(..)))
                    .count(),
                frees
            );
        }
    }
}
