//! Format 1, which is only read. A chunk is its events in postcard's encoding, one after another.
//!
//! The encoding is positional, so the order and types of all fields and variants here are frozen.
//! A `u32` stands for each enumeration that has no fields.

use std::collections::{BTreeMap, HashSet};

use roaring::RoaringTreemap;
use serde::Deserialize;

use super::Tables;
use super::convert::{Load, Loaded, Unreadable};
use crate as model;

#[derive(Default)]
pub(super) struct Decoder {
    /// A launch's evidence was not stored, and follows from these.
    probed: HashSet<model::KernelId>,
}

impl Decoder {
    pub fn decode(
        &mut self,
        mut chunk: &[u8],
        loaded: &mut Vec<model::Event>,
        tables: &mut Tables,
    ) -> Loaded<()> {
        while !chunk.is_empty() {
            let (event, rest) =
                postcard::take_from_bytes::<Event>(chunk).or(Err(Unreadable::Corrupt))?;
            let mut event = event.load()?;
            match &mut event {
                model::Event::Kernel(id, kernel) if kernel.probes != model::Probes::Absent => {
                    self.probed.insert(*id);
                }
                model::Event::Launch(it)
                    if it.kernels.iter().any(|id| self.probed.contains(id)) =>
                {
                    it.evidence = model::Evidence::Probed;
                }
                _ => {}
            }
            if !tables.push(&event) {
                loaded.push(event);
            }
            chunk = rest;
        }
        Ok(())
    }
}

/// Declares structs that become the model's of the same name. After `+` come the model's newer
/// fields, with their values.
macro_rules! structs {
    ($($name:ident { $($field:ident: $type:ty),* } $(+ { $($newer:ident: $value:expr),* })?)*) => {$(
        #[derive(Deserialize)]
        struct $name { $($field: $type),* }

        impl Load<model::$name> for $name {
            fn load(self) -> Loaded<model::$name> {
                Ok(model::$name { $($field: self.$field.load()?,)* $($($newer: $value,)*)? })
            }
        }
    )*};
}

/// Declares enums that become the model's of the same name, variant by variant.
macro_rules! enums {
    ($($name:ident {
        $($variant:ident $(($($item:ident: $item_type:ty),*))? $({ $($field:ident: $type:ty),* })?,)*
    })*) => {$(
        #[derive(Deserialize)]
        enum $name { $($variant $(($($item_type),*))? $({ $($field: $type),* })?,)* }

        impl Load<model::$name> for $name {
            fn load(self) -> Loaded<model::$name> {
                Ok(match self {$(
                    Self::$variant $(($($item),*))? $({ $($field),* })? =>
                        model::$name::$variant $(($($item.load()?),*))? $({ $($field: $field.load()?),* })?,
                )*})
            }
        }
    )*};
}

enums! {
    Event {
        Process(it: Process),
        Gpu(it: Gpu),
        Site(id: u32, it: Site),
        Allocate(it: Allocation),
        Free(id: u64, time: u64),
        Kernel(id: u32, it: Kernel),
        Launch(it: Launch),
        Collect(it: Collection),
        Transfer(it: Transfer),
        Gap(text: String),
        End(time: u64),
        Recording(kind: u32, state: Result<(), String>),
        Imported(tool: String),
        HostEpoch(it: HostEpoch),
        Migration(it: Migration),
        Fault(it: Fault),
        Contention(it: Contention),
        Timing(it: Timing),
        Hint(it: Hint),
        PeerAccess(it: PeerAccess),
        DriverSetting(name: String, value: String),
        Line(id: u32, text: String),
        Detail(gpu: u32, epoch: u64, it: Detail),
        Slices(gpu: u32, epoch: u64, slices: Vec<Slice>),
        Name(id: u32, text: String),
        ThreadName(id: u32, text: String),
        Call(it: Call),
        Range(it: Range),
        RangeEnd(id: u64, time: u64),
        Overhead(call: u64, time: u64),
        AllocationName(address: u64, time: u64, name: String),
        Skipped(it: Launch),
        LaunchSite(launch: u64, site: u32),
    }
    Probes { Absent, Present { except: Vec<String>, unprobed_callees: Vec<String> }, }
    Agent { Cpu, Gpu(id: u32), }
    Work {
        Kernel { symbol: u32, launch: Option<u64> },
        Copy { from: Agent, to: Agent, bytes: u64 },
        Memset { bytes: u64 },
    }
    ContentionKind { Thrashing, Throttling, RemoteMap { from: Agent, to: Agent, cause: u32 }, }
    HintKind {
        Prefetch(to: Agent),
        ReadMostly(on: bool),
        PreferredLocation(at: Option<Agent>),
        AccessedBy(agent: Agent, on: bool),
    }
}

structs! {
    Process {
        pid: u32, command: Vec<String>, started_unix_ns: u64, virtual_gpus: bool,
        settings: Vec<(String, String)>, uvmprof_version: String, host: String, rank: Option<u32>
    } + { ranks: None, job: None, host_clock: None }
    Gpu { id: u32, uuid: [u8; 16], name: String, sm_count: u32, memory_bytes: u64 }
    Site { variable: Option<String>, frames: Vec<Frame> } + { expressions: None }
    Frame { function: String, source: Option<(String, u32)> }
    Allocation {
        id: u64, memory: u32, gpu: Option<u32>, address: u64, bytes: u64, site: u32, start: u64
    }
    Kernel { symbol: String, probes: Probes }
    Launch { id: u64, gpu: u32, stream: u64, kernels: Vec<u32>, submitted: u64, call: Option<u64> }
        + { shapes: Vec::new(), evidence: model::Evidence::None, repeats: None }
    Collection {
        gpu: u32, epoch: u64, start: u64, end: u64, launch: u64, launch_start: u64,
        overlapping: Vec<u64>, reads: RoaringTreemap, writes: RoaringTreemap, stray_pages: u64
    }
    Transfer {
        gpu: u32, stream: u64, start: u64, end: u64, reads: RoaringTreemap, writes: RoaringTreemap,
        call: Option<u64>, work: Option<Work>
    }
    HostEpoch { epoch: u64, start: u64, end: u64, reads: RoaringTreemap, writes: RoaringTreemap }
        + { order: None }
    Migration { start: u64, end: u64, address: u64, bytes: u64, from: Agent, to: Agent, cause: u32 }
    Fault { start: u64, end: u64, agent: Agent, address: u64, count: u64, access_type: u32 }
    Contention { start: u64, end: u64, address: u64, bytes: u64, kind: ContentionKind }
    Timing { gpu: u32, stream: u64, start: u64, end: u64, work: Work, call: Option<u64> }
    Hint { time: u64, address: u64, bytes: u64, kind: HintKind }
    PeerAccess { time: u64, from: u32, to: u32, enabled: bool }
    Detail {
        counts: BTreeMap<(u64, u32), Counts>, words_read: RoaringTreemap,
        words_written: RoaringTreemap
    }
    Counts { reads: u64, writes: u64, atomics: u64 }
    Slice { start: u64, end: u64, reads: RoaringTreemap, writes: RoaringTreemap }
    Call { id: u64, thread: u32, name: u32, start: u64, end: u64 }
    Range {
        id: u64, kind: u32, name: u32, domain: Option<u32>, thread: u32, start: u64,
        end: Option<u64>
    }
}

impl Load<model::PageSet> for RoaringTreemap {
    fn load(self) -> Loaded<model::PageSet> {
        Ok(self.into())
    }
}

impl Load<Self> for Result<(), String> {
    fn load(self) -> Loaded<Self> {
        Ok(self)
    }
}

impl<A: Load<MA>, B: Load<MB>, MA, MB> Load<(MA, MB)> for (A, B) {
    fn load(self) -> Loaded<(MA, MB)> {
        Ok((self.0.load()?, self.1.load()?))
    }
}

impl<K: Load<MK>, V: Load<MV>, MK: Ord, MV> Load<BTreeMap<MK, MV>> for BTreeMap<K, V> {
    fn load(self) -> Loaded<BTreeMap<MK, MV>> {
        self.into_iter().map(Load::load).collect()
    }
}
