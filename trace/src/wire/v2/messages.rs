//! The messages that events hold, with the tag and the Protocol Buffers type of each field.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;

use crate as model;
use crate::table::{Number, Row};
use crate::wire::convert::{Load, Loaded, Store, Unreadable, convert};

macro_rules! messages {
    ($($(#[$doc:meta])* $name:ident { $($tag:literal $field:ident: $type:ty as ($($proto:tt)*),)* })*) => {$(
        $(#[$doc])*
        #[derive(prost::Message)]
        pub(super) struct $name {
            $(#[prost($($proto)*, tag = $tag)] pub $field: $type,)*
        }
    )*};
}

/// Messages that have the name and the fields of a struct of the model, but for those after a `+`.
macro_rules! mirrors {
    ($($(#[$doc:meta])* $name:ident { $($tag:literal $field:ident: $type:ty as $proto:tt,)* } $(+ { $($unstored:tt)* })?)*) => {
        messages! { $($(#[$doc])* $name { $($tag $field: $type as $proto,)* })* }
        convert! {$(
            $name as model::$name:
                |it| model::$name { $($field: it.$field.load()?,)* $($($unstored)*)? },
                |it| Self { $($field: Store::store(&it.$field)),* };
        )*}
    };
}

mirrors! {
    Process {
        1 pid: u32 as (uint32),
        2 command: Vec<String> as (string, repeated),
        3 started_unix_ns: u64 as (uint64),
        4 virtual_gpus: bool as (bool),
        5 settings: Vec<Setting> as (message, repeated),
        6 uvmprof_version: String as (string),
        7 host: String as (string),
        8 rank: Option<u32> as (uint32, optional),
        9 ranks: Option<u32> as (uint32, optional),
        10 job: Option<String> as (string, optional),
        11 host_clock: Option<HostClock> as (message, optional),
    }
    HostClock {
        1 boot_id: String as (string),
        2 start_ns: u64 as (uint64),
    }
    Gpu {
        1 id: u32 as (uint32),
        2 uuid: Vec<u8> as (bytes),
        3 name: String as (string),
        4 sm_count: u32 as (uint32),
        5 memory_bytes: u64 as (uint64),
    }
    Topology {
        1 uuids: Vec<Vec<u8>> as (bytes, repeated),
        2 links: Vec<Link> as (message, repeated),
    }
    Link {
        1 from: u32 as (uint32),
        2 to: u32 as (uint32),
        3 peer_access: bool as (bool),
        4 native_atomics: bool as (bool),
        5 performance_rank: u32 as (uint32),
    }
    Site {
        1 variable: Option<String> as (string, optional),
        2 frames: Vec<Frame> as (message, repeated),
        3 expressions: Option<Expressions> as (message, optional),
    }
    Expressions {
        1 address: String as (string),
        2 bytes: Option<String> as (string, optional),
        3 frame: u32 as (uint32),
        4 variable: String as (string),
    }
    FreeMemory {
        1 gpu: u32 as (uint32),
        2 time: u64 as (uint64),
        3 bytes: u64 as (uint64),
    }
    LibraryCall {
        1 function: u32 as (uint32),
        2 launches: Vec<u64> as (uint64, repeated),
        3 reads: Vec<u8> as (bytes),
        4 writes: Vec<u8> as (bytes),
        5 operands: Vec<u64> as (uint64, repeated),
    }
    Array {
        1 allocation: u64 as (uint64),
        2 pool: u64 as (uint64),
        3 has_size: bool as (bool),
    }
    Frame {
        1 function: String as (string),
        2 source: Option<Source> as (message, optional),
    }
    Allocation {
        1 id: u64 as (uint64),
        2 memory: u32 as (uint32),
        3 gpu: Option<u32> as (uint32, optional),
        4 address: u64 as (uint64),
        5 bytes: u64 as (uint64),
        6 site: u32 as (uint32),
        7 start: u64 as (uint64),
    }
    Mapping {
        1 allocation: u64 as (uint64),
        2 memory: Vec<u8> as (bytes),
        3 offset: u64 as (uint64),
        4 is_imported: bool as (bool),
    }
    Window {
        1 kind: u32 as (uint32),
        2 address: u64 as (uint64),
        3 bytes: u64 as (uint64),
        4 time: u64 as (uint64),
    }
    Kernel {
        1 symbol: String as (string),
        2 probes: Option<Probes> as (message, optional),
    }
    Launch {
        1 id: u64 as (uint64),
        2 gpu: u32 as (uint32),
        3 stream: u64 as (uint64),
        4 kernels: Vec<u32> as (uint32, repeated),
        5 submitted: u64 as (uint64),
        6 call: Option<u64> as (uint64, optional),
        7 shapes: Vec<Shape> as (message, repeated),
        8 evidence: u32 as (uint32),
    } + { repeats: None }
    Repeat {
        1 id: u64 as (uint64),
        2 original: u64 as (uint64),
        3 stream: u64 as (uint64),
        4 submitted: u64 as (uint64),
        5 call: Option<u64> as (uint64, optional),
    }
    Shape {
        1 grid: Vec<u32> as (uint32, repeated),
        2 block: Vec<u32> as (uint32, repeated),
    }
    /// In the file, `overlapping` is a change: see `overlaps.rs`.
    Collection {
        1 gpu: u32 as (uint32),
        2 epoch: u64 as (uint64),
        3 start: u64 as (uint64),
        4 end: u64 as (uint64),
        5 launch: u64 as (uint64),
        6 launch_start: u64 as (uint64),
        7 overlapping: Vec<u64> as (uint64, repeated),
        8 reads: Vec<u8> as (bytes),
        9 writes: Vec<u8> as (bytes),
        10 stray_pages: u64 as (uint64),
    }
    Transfer {
        1 gpu: u32 as (uint32),
        2 stream: u64 as (uint64),
        3 start: u64 as (uint64),
        4 end: u64 as (uint64),
        5 reads: Vec<u8> as (bytes),
        6 writes: Vec<u8> as (bytes),
        7 call: Option<u64> as (uint64, optional),
        8 work: Option<Work> as (message, optional),
    }
    HostEpoch {
        1 epoch: u64 as (uint64),
        2 start: u64 as (uint64),
        3 end: u64 as (uint64),
        4 reads: Vec<u8> as (bytes),
        5 writes: Vec<u8> as (bytes),
        6 order: Option<Vec<u8>> as (bytes, optional),
    }
    Detail {
        1 counts: Vec<PageCounts> as (message, repeated),
        2 words_read: Vec<u8> as (bytes),
        3 words_written: Vec<u8> as (bytes),
    }
    Slice {
        1 start: u64 as (uint64),
        2 end: u64 as (uint64),
        3 reads: Vec<u8> as (bytes),
        4 writes: Vec<u8> as (bytes),
    }
    Contention {
        1 start: u64 as (uint64),
        2 end: u64 as (uint64),
        3 address: u64 as (uint64),
        4 bytes: u64 as (uint64),
        5 kind: ContentionKind as (message, required),
    }
    Hint {
        1 time: u64 as (uint64),
        2 address: u64 as (uint64),
        3 bytes: u64 as (uint64),
        4 kind: HintKind as (message, required),
    }
    PeerAccess {
        1 time: u64 as (uint64),
        2 from: u32 as (uint32),
        3 to: u32 as (uint32),
        4 enabled: bool as (bool),
    }
}

messages! {
    Setting {
        1 name: String as (string),
        2 value: String as (string),
    }
    Source {
        1 file: String as (string),
        2 line: u32 as (uint32),
    }
    Probes {
        1 except: Vec<String> as (string, repeated),
        2 unprobed_callees: Vec<String> as (string, repeated),
    }
    PageCounts {
        1 page: u64 as (uint64),
        2 line: u32 as (uint32),
        3 reads: u64 as (uint64),
        4 writes: u64 as (uint64),
        5 atomics: u64 as (uint64),
    }
    /// The last columns of a timing's row.
    Work {
        1 numbers: Vec<u64> as (uint64, repeated),
    }
    ContentionKind {
        1 kind: u32 as (uint32),
        2 from: u64 as (uint64),
        3 to: u64 as (uint64),
        4 cause: u32 as (uint32),
    }
    HintKind {
        1 kind: u32 as (uint32),
        2 agent: Option<u64> as (uint64, optional),
        3 on: bool as (bool),
    }
}

convert! {
    Setting as (String, String):
        |it| (it.name, it.value),
        |(name, value)| Self { name: name.clone(), value: value.clone() };
    Source as (String, u32):
        |it| (it.file, it.line),
        |(file, line)| Self { file: file.clone(), line: *line };
    Option<String> as Result<(), String>:
        |why_not| why_not.map_or(Ok(()), Err),
        |state| state.clone().err();
    Vec<u32> as [u32; 3]: |it| it.try_into().or(Err(Unreadable::Corrupt))?, |it| it.into();
    Vec<u8> as [u8; 16]: |it| it.try_into().or(Err(Unreadable::Corrupt))?, |it| it.into();
    Vec<u8> as model::MemoryId:
        |it| model::MemoryId(u128::from_le_bytes(it.load()?)),
        |it| it.0.to_le_bytes().into();
    Vec<u8> as model::PageSet:
        |bytes| match &bytes[..] {
            [] => RoaringTreemap::new().into(),
            bytes => RoaringTreemap::deserialize_from(bytes).or(Err(Unreadable::Corrupt))?.into(),
        },
        |pages| {
            let mut bytes = Vec::new();
            if !pages.is_empty() {
                pages.bitmap().serialize_into(&mut bytes).expect("a vector takes any write");
            }
            bytes
        };
    Option<Probes> as model::Probes:
        |probes| probes.map_or(model::Probes::Absent, |Probes { except, unprobed_callees }| {
            model::Probes::Present { except, unprobed_callees }
        }),
        |probes| match probes.clone() {
            model::Probes::Absent => None,
            model::Probes::Present { except, unprobed_callees } => {
                Some(Probes { except, unprobed_callees })
            }
        };
    Vec<PageCounts> as BTreeMap<(model::Page, model::LineId), model::Counts>:
        |all| BTreeMap::from_iter(all.into_iter().map(|it| {
            let PageCounts { page, line, reads, writes, atomics } = it;
            ((model::Page(page), model::LineId(line)), model::Counts { reads, writes, atomics })
        })),
        |all| Self::from_iter(all.iter().map(|((page, line), counts)| {
            let model::Counts { reads, writes, atomics } = *counts;
            PageCounts { page: page.0, line: line.0, reads, writes, atomics }
        }));
    Work as model::Work:
        |it| {
            let number = |column: usize| it.numbers.get(column).map_or(0, |it| *it);
            let work = model::Work::is_known(number).then(|| model::Work::from_numbers(number));
            work.ok_or(Unreadable::Newer)?
        },
        |it| Self { numbers: it.numbers().into_iter().collect() };
    ContentionKind as model::ContentionKind:
        |ContentionKind { kind, from, to, cause }| match kind {
            0 => model::ContentionKind::Thrashing,
            1 => model::ContentionKind::Throttling,
            2 => model::ContentionKind::RemoteMap { from: Number::of(from), to: Number::of(to), cause },
            _ => return Err(Unreadable::Newer),
        },
        |kind| match *kind {
            model::ContentionKind::Thrashing => Self::default(),
            model::ContentionKind::Throttling => Self { kind: 1, ..Self::default() },
            model::ContentionKind::RemoteMap { from, to, cause } => {
                Self { kind: 2, from: from.number(), to: to.number(), cause }
            }
        };
    HintKind as model::HintKind:
        |HintKind { kind, agent, on }| match (kind, agent.map(model::Agent::of)) {
            (0, Some(agent)) => model::HintKind::Prefetch(agent),
            (1, _) => model::HintKind::ReadMostly(on),
            (2, agent) => model::HintKind::PreferredLocation(agent),
            (3, Some(agent)) => model::HintKind::AccessedBy(agent, on),
            _ => return Err(Unreadable::Newer),
        },
        |kind| {
            let (kind, agent, on) = match *kind {
                model::HintKind::Prefetch(agent) => (0, Some(agent), true),
                model::HintKind::ReadMostly(on) => (1, None, on),
                model::HintKind::PreferredLocation(agent) => (2, agent, true),
                model::HintKind::AccessedBy(agent, on) => (3, Some(agent), on),
            };
            Self { kind, agent: agent.map(Number::number), on }
        };
}
