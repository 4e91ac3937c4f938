//! A whole trace in memory.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::sync::{Arc, OnceLock};

use crate::faulted::{FaultedEpoch, faulted_epochs};
use crate::job::Job;
use crate::mappings::fold_mappings;
use crate::renaming::rename;
use crate::repeats::{add_epochs, add_launches};
use crate::retime::{measured_spans, retime};
use crate::wire::{Tables, read_chunks, read_version};
use crate::{
    Allocation, AllocationId, Call, CallId, Collection, Contention, Damage, Detail, Epoch, Event,
    EventKind, Fault, FreeMemory, Gpu, GpuId, Hint, HostEpoch, Kernel, KernelId, Launch, LaunchId,
    LineId, Mapping, MemoryId, Migration, NameId, Nanos, PageSize, PeerAccess, Process, Range,
    ReadError, Site, SiteId, Slice, Table, ThreadId, Timing, Topology, Transfer, Window, Work,
};
use crate::{library_calls, pageable, pools};

/// Every id that an entry holds is a key of the matching map, but for threads and calls.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    /// Of the file's format.
    pub version: u32,
    /// In a job, the first.
    pub process: Process,
    /// Set if it was merged from the traces of several processes.
    pub job: Option<Job>,
    pub gpus: BTreeMap<GpuId, Gpu>,
    /// Empty if it was not recorded.
    pub topology: Topology,
    pub sites: BTreeMap<SiteId, Site>,
    /// For each site that has a name of the program's choice, the one that has its variable.
    pub renamed_from: BTreeMap<SiteId, SiteId>,
    pub allocations: BTreeMap<AllocationId, Allocation>,
    pub frees: BTreeMap<AllocationId, Nanos>,
    /// The allocations that others may lie inside.
    pub pools: BTreeSet<AllocationId>,
    /// For each array, its pool.
    pub parents: BTreeMap<AllocationId, AllocationId>,
    /// Those of the allocations that stand for their memory. A second mapping is folded into them.
    pub mappings: Vec<Mapping>,
    /// For the id of each shareable handle that was exported, that of its memory.
    pub exports: BTreeMap<MemoryId, MemoryId>,
    pub kernels: BTreeMap<KernelId, Kernel>,
    pub launches: BTreeMap<LaunchId, Launch>,
    /// Launches that ran, and that the user chose not to record.
    pub skipped: Vec<Launch>,
    pub launch_sites: BTreeMap<LaunchId, NameId>,
    /// For each launch whose evidence is [`crate::Evidence::Arguments`], the function that made it.
    pub library_functions: BTreeMap<LaunchId, NameId>,
    /// See [`Event::Arguments`].
    pub arguments: BTreeMap<LaunchId, Vec<u64>>,
    /// Each launch without an epoch of its own, and the one that closes its epoch.
    pub merged: BTreeMap<LaunchId, LaunchId>,
    /// By the start of some transfers: the first addresses that they read, and that they write.
    pub operands: BTreeMap<Nanos, [Vec<u64>; 2]>,
    pub collections: Vec<Collection>,
    pub transfers: Vec<Transfer>,
    pub windows: Vec<Window>,
    pub lines: BTreeMap<LineId, String>,
    pub details: BTreeMap<(GpuId, Epoch), Arc<Detail>>,
    pub slices: BTreeMap<(GpuId, Epoch), Vec<Slice>>,
    pub host_epochs: Vec<HostEpoch>,
    /// See [`Self::faulted_epochs`].
    pub faulted: OnceLock<Vec<FaultedEpoch>>,
    /// These two are in the order of their starts.
    pub migrations: Table<Migration>,
    pub faults: Table<Fault>,
    pub contentions: Vec<Contention>,
    pub timings: Table<Timing>,
    pub names: BTreeMap<NameId, String>,
    pub thread_names: BTreeMap<ThreadId, String>,
    /// In the order of their ids.
    pub calls: Table<Call>,
    /// In the order of their calls' ids.
    pub overheads: Table<(CallId, Nanos)>,
    /// In the order of their ids.
    pub ranges: Table<Range>,
    pub hints: Vec<Hint>,
    pub peer_accesses: Vec<PeerAccess>,
    pub free_memory: Vec<FreeMemory>,
    pub driver_settings: BTreeMap<String, String>,
    /// Whether each kind of event was recorded, or why not.
    pub recordings: BTreeMap<EventKind, Result<(), String>>,
    pub imported_from: Option<String>,
    pub end: Option<Nanos>,
    pub gaps: Vec<String>,
    /// Set if the trace is incomplete.
    pub damage: Option<Damage>,
}

impl Trace {
    pub fn read(mut file: impl Read) -> Result<Self, ReadError> {
        let version = read_version(&mut file)?.map_err(ReadError::Unreadable)?;
        let mut trace = Self {
            version,
            ..Self::default()
        };
        let mut begun = false;
        let mut allocation_names = Vec::new();
        let (mut library_calls, mut arrays) = (Vec::new(), Vec::new());
        let mut range_ends = BTreeMap::new();
        let (mut repeats, mut repeat_ends) = (Vec::new(), BTreeMap::new());
        let mut tables = Tables::default();
        let mut accept = |event| match event {
            Event::Process(process) => (trace.process, begun) = (process, true),
            Event::Gpu(gpu) => drop(trace.gpus.insert(gpu.id, gpu)),
            Event::Site(id, site) => drop(trace.sites.insert(id, site)),
            Event::Allocate(new) => drop(trace.allocations.insert(new.id, new)),
            Event::Free(id, time) => drop(trace.frees.insert(id, time)),
            Event::Kernel(id, kernel) => drop(trace.kernels.insert(id, kernel)),
            Event::Launch(launch) => drop(trace.launches.insert(launch.id, launch)),
            Event::LaunchSite(id, site) => drop(trace.launch_sites.insert(id, site)),
            Event::Arguments(id, addresses) => drop(trace.arguments.insert(id, addresses)),
            Event::Merged(id, closer) => drop(trace.merged.insert(id, closer)),
            Event::Operands(start, from, to) => {
                let [read, written] = trace.operands.entry(start).or_default();
                read.extend(from);
                written.extend(to);
            }
            Event::Collect(collection) => trace.collections.push(collection),
            Event::Transfer(transfer) => trace.transfers.push(transfer),
            Event::Window(window) => trace.windows.push(window),
            Event::Gap(gap) => trace.gaps.push(gap),
            Event::End(time) => trace.end = Some(time),
            Event::Recording(kind, state) => drop(trace.recordings.insert(kind, state)),
            Event::Line(id, line) => drop(trace.lines.insert(id, line)),
            Event::Detail(gpu, epoch, detail) => {
                drop(trace.details.insert((gpu, epoch), detail.into()))
            }
            Event::Slices(gpu, epoch, slices) => drop(trace.slices.insert((gpu, epoch), slices)),
            Event::Imported(tool) => trace.imported_from = Some(tool),
            Event::HostEpoch(epoch) => trace.host_epochs.push(epoch),
            Event::Contention(contention) => trace.contentions.push(contention),
            Event::FreeMemory(reading) => trace.free_memory.push(reading),
            Event::Hint(hint) => trace.hints.push(hint),
            Event::PeerAccess(access) => trace.peer_accesses.push(access),
            Event::DriverSetting(name, value) => drop(trace.driver_settings.insert(name, value)),
            Event::Name(id, name) => drop(trace.names.insert(id, name)),
            Event::ThreadName(id, name) => drop(trace.thread_names.insert(id, name)),
            Event::AllocationName(at, time, name) => allocation_names.push((at, time, name)),
            Event::Skipped(launch) => trace.skipped.push(launch),
            Event::RangeEnd(id, time) => drop(range_ends.insert(id, time)),
            Event::Repeat(repeat) => repeats.push(repeat),
            Event::Ended(id, time) => drop(repeat_ends.insert(id, time)),
            Event::Mapping(mapping) => trace.mappings.push(mapping),
            Event::Export(memory, handle) => drop(trace.exports.insert(handle, memory)),
            Event::Topology(topology) => trace.topology = topology,
            Event::LibraryCall(call) => library_calls.push(call),
            Event::Pool(id) => drop(trace.pools.insert(id)),
            Event::Array(array) => arrays.push(array),
            Event::Call(_)
            | Event::Timing(_)
            | Event::Migration(_)
            | Event::Fault(_)
            | Event::Range(_)
            | Event::Overhead(..) => unreachable!("they come as tables"),
        };
        let damage = read_chunks(version, file, |events, more| {
            events.into_iter().for_each(&mut accept);
            tables.append(more);
        })?;
        Tables {
            calls: trace.calls,
            timings: trace.timings,
            migrations: trace.migrations,
            faults: trace.faults,
            ranges: trace.ranges,
            overheads: trace.overheads,
        } = tables;
        if !range_ends.is_empty() {
            trace.ranges = Table::from_iter(trace.ranges.iter().map(|range| Range {
                end: range_ends.get(&range.id).copied().or(range.end),
                ..range
            }));
        }
        trace.sort_tables();
        trace.damage = damage.or(trace.end.is_none().then_some(Damage::Unfinished));
        if !begun {
            let damage = trace.damage.unwrap_or(Damage::Corrupt(0));
            return Err(ReadError::Unreadable(damage));
        }
        // A launch can be named as overlapping before the driver refuses it.
        let announced = std::mem::take(&mut trace.merged);
        for collection in &mut trace.collections {
            (collection.overlapping).retain(|id| trace.launches.contains_key(id));
            // If the trace ends before their epoch, merged launches are lost with it.
            let closer = collection.launch;
            let merged = (collection.overlapping.iter())
                .filter(|id| **id != closer && announced.get(id) == Some(&closer));
            trace.merged.extend(merged.map(|id| (*id, closer)));
        }
        add_launches(&mut trace, repeats).map_err(ReadError::Inconsistent)?;
        trace.check().map_err(ReadError::Inconsistent)?;
        pools::add_arrays(&mut trace, &arrays);
        rename(&mut trace, allocation_names);
        let spans = measured_spans(&trace);
        retime(&mut trace, &spans);
        add_epochs(&mut trace, &spans, &repeat_ends);
        library_calls::credit(&mut trace, library_calls).map_err(ReadError::Inconsistent)?;
        pageable::keep_used(&mut trace);
        fold_mappings(&mut trace);
        Ok(trace)
    }

    pub(crate) fn sort_tables(&mut self) {
        self.ranges.sort_by_key(|range| range.id);
        self.migrations.sort_by_key(|migration| migration.start);
        self.faults.sort_by_key(|fault| fault.start);
        self.calls.sort_by_key(|call| (call.id, call.start));
        self.overheads.sort_by_key(|overhead| overhead);
    }

    /// They follow from the faults and migrations, and are worked out when first needed.
    pub fn faulted_epochs(&self) -> &[FaultedEpoch] {
        self.faulted.get_or_init(|| faulted_epochs(self))
    }

    /// Those that CUDA made, which never overlap while they live.
    pub fn driver_allocations(&self) -> impl Iterator<Item = &Allocation> + Clone {
        (self.allocations.values())
            .filter(|it| it.memory != crate::Memory::Pageable && !self.parents.contains_key(&it.id))
    }

    pub fn has(&self, kind: EventKind) -> bool {
        let state = self.recordings.get(&kind);
        state.map_or(kind == EventKind::KernelAccesses, Result::is_ok)
    }

    /// The launches that end in an epoch: those merged into it, and then the one that closes it.
    pub fn launches_ending_in<'t>(
        &'t self,
        epoch: &'t Collection,
    ) -> impl Iterator<Item = &'t Launch> {
        let is_merged = |id: &&LaunchId| self.merged.get(id) == Some(&epoch.launch);
        let ids = epoch.overlapping.iter().filter(is_merged);
        ids.chain([&epoch.launch]).map(|id| &self.launches[id])
    }

    pub fn name(&self, id: NameId) -> &str {
        &self.names[&id]
    }

    /// The outermost with that id. `None` if it had not returned when the trace ended.
    #[inline]
    pub fn call(&self, id: CallId) -> Option<Call> {
        let first = self.calls.first_from(id.0, |call| call.id.0);
        first.filter(|call| call.id == id)
    }

    /// The part of a call's time that was uvmprof's own work.
    #[inline]
    pub fn overhead(&self, call: CallId) -> Nanos {
        let first = self.overheads.first_from(call.0, |(id, _)| id.0);
        (first.filter(|(id, _)| *id == call)).map_or(Nanos(0), |(_, time)| time)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        let of_kernels = self.timings.iter().filter_map(|timing| match timing.work {
            Work::Kernel { symbol, .. } => Some(symbol),
            _ => None,
        });
        let of_ranges = (self.ranges.iter()).flat_map(|range| [Some(range.name), range.domain]);
        let mut names = (self.calls.iter().map(|call| call.name))
            .chain(of_kernels)
            .chain(self.launch_sites.values().copied())
            .chain(of_ranges.flatten());
        let unbroken = (0..)
            .zip(self.names.keys())
            .take_while(|(n, id)| *n == id.0)
            .count();
        if let Some(id) = names.find(|id| id.0 as usize >= unbroken && !self.names.contains_key(id))
        {
            return Err(format!("name {id} has no text"));
        }
        for (id, allocation) in &self.allocations {
            let end = allocation.address.checked_add(allocation.bytes);
            if allocation.bytes == 0 || end.is_none() {
                return Err(format!("allocation {id} has an impossible size"));
            }
            if !self.sites.contains_key(&allocation.site) {
                return Err(format!("allocation {id} has no site"));
            }
        }
        for (id, freed) in &self.frees {
            if (self.allocations.get(id)).is_none_or(|allocation| allocation.start > *freed) {
                return Err(format!("allocation {id} is freed before it is made"));
            }
        }
        if let Some(it) =
            (self.mappings.iter()).find(|it| !self.allocations.contains_key(&it.allocation))
        {
            return Err(format!(
                "allocation {} is mapped, but never made",
                it.allocation
            ));
        }
        for launch in self.launches.values().chain(&self.skipped) {
            let id = launch.id;
            let kernels_known = launch.kernels.iter().all(|k| self.kernels.contains_key(k));
            if !kernels_known || !self.gpus.contains_key(&launch.gpu) {
                return Err(format!("launch {id} has no kernel or no GPU"));
            }
        }
        let highest = Some(PageSize::KiB4.page_at(u64::MAX));
        for collection in &self.collections {
            let Collection { gpu, epoch, .. } = collection;
            if (self.launches.get(&collection.launch)).is_none_or(|launch| launch.gpu != *gpu) {
                return Err(format!("epoch {epoch} of {gpu} has no launch"));
            }
            if collection.reads.last().max(collection.writes.last()) > highest {
                return Err(format!("epoch {epoch} of {gpu} has an impossible page"));
            }
        }
        for transfer in &self.transfers {
            let last = transfer.reads.last().max(transfer.writes.last());
            if last > highest || !self.gpus.contains_key(&transfer.gpu) {
                return Err("a copy has an impossible page or no GPU".into());
            }
        }
        if (self.host_epochs.iter())
            .any(|epoch| epoch.reads.last().max(epoch.writes.last()) > highest)
        {
            return Err("an epoch of the CPU has an impossible page".into());
        }
        let mut slices = self.slices.values().flatten();
        if slices.any(|slice| slice.reads.last().max(slice.writes.last()) > highest) {
            return Err("a time slice has an impossible page".into());
        }
        let migrated = self.migrations.iter().map(|it| (it.address, it.bytes));
        let mut ranges = migrated.chain(self.hints.iter().map(|it| (it.address, it.bytes)));
        if ranges.any(|(address, bytes)| bytes == 0 || address.checked_add(bytes).is_none()) {
            return Err("a migration or hint has an impossible size".into());
        }
        Ok(())
    }
}
