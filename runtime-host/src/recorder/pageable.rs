//! The process's own memory, on GPUs whose kernels can reach it.
//!
//! Before each launch, all mappings get bitmaps and become pools. The large blocks of the heap,
//! which `heap.c` lists, become allocations in them. A reader keeps those that kernels used.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;

use parking_lot::Mutex;
use uvmprof_trace::{Allocation, AllocationId, Event, Frame, Memory, Site};

use super::allocations::Allocations;
use super::contexts::Contexts;
use crate::driver;
use crate::os::clock;
use crate::os::loader::{self, Scope};
use crate::sink::Sink;
use crate::sink::sites::Origin;

/// Above those of CUDA's allocations, which so keep their numbers.
const FIRST_ID: u64 = 1 << 40;
/// Larger ones are reservations, such as a sanitizer's, and would use up the bitmaps.
const MAX_MAPPING_BYTES: u64 = 128 << 30;
const FRAMES: usize = 16;

/// As in `heap.c`.
#[repr(C)]
struct Block {
    serial: u64,
    bytes: u64,
    frames: [usize; FRAMES],
}

type Visit<'v> = &'v mut dyn FnMut(u64, &Block);

/// As in `heap.c`.
#[repr(C)]
struct Heap {
    changes: extern "C" fn() -> u64,
    each: extern "C" fn(extern "C" fn(&mut Visit<'_>, u64, &Block), &mut Visit<'_>),
    stop: extern "C" fn(),
}

/// By address, size and a number that tells apart those that had both. 0 is for a mapping.
type Known = BTreeMap<(u64, u64, u64), AllocationId>;

#[derive(Default)]
struct State {
    /// The first number in it is the size of all mappings.
    statm: Option<File>,
    /// That size, and the heap's count of changes.
    seen: Option<(u64, u64)>,
    made: u64,
    mappings: Known,
    blocks: Known,
}

pub struct Pageable {
    heap: Option<&'static Heap>,
    state: Mutex<State>,
}

impl Pageable {
    /// The driver must be initialised.
    pub fn new() -> Self {
        // SAFETY: that is the symbol's type, and a preloaded library stays.
        let heap = Scope::GLOBAL
            .symbol(c"uvmprof_heap_v1")
            .map(|it| unsafe { &*it.cast::<Heap>() });
        let gpus = driver::compute_capabilities().map_or(0, |it| it.len() as u32);
        if let Some(heap) = heap.filter(|_| {
            !(0..gpus).any(|it| driver::reaches_pageable_memory(uvmprof_trace::GpuId(it)))
        }) {
            (heap.stop)();
        }
        Self {
            heap,
            state: Mutex::default(),
        }
    }

    pub fn has(&self, address: u64) -> bool {
        let state = self.state.lock();
        let below = state
            .mappings
            .range(..(address.saturating_add(1), 0, 0))
            .next_back();
        below.is_some_and(|((start, bytes, _), _)| address - start < *bytes)
    }

    pub fn catch_up(&self, sink: &dyn Sink, allocations: &Allocations, contexts: &Contexts) {
        let state = &mut *self.state.lock();
        let now = (
            state.mapped_pages().unwrap_or(0),
            self.heap.map_or(0, |it| (it.changes)()),
        );
        let before = state.seen.replace(now);
        let State {
            made,
            mappings,
            blocks,
            ..
        } = state;
        let mut update = |known: &mut Known, mut found: BTreeMap<(u64, u64, u64), Origin>| {
            for (_, id) in known.extract_if(.., |key, _| found.remove(key).is_none()) {
                sink.record(Event::Free(id, clock::now()));
            }
            for (key @ (address, bytes, serial), origin) in found {
                *made += 1;
                let (id, site) = (AllocationId(FIRST_ID + *made), allocations.site(origin));
                contexts.give_bitmaps(address, bytes);
                sink.record(Event::Allocate(Allocation {
                    id,
                    memory: Memory::Pageable,
                    gpu: None,
                    address,
                    bytes,
                    site,
                    start: clock::now(),
                }));
                (serial == 0).then(|| sink.record(Event::Pool(id)));
                known.insert(key, id);
            }
        };
        if before.is_none_or(|it| it.0 != now.0) {
            let is_own = |(address, bytes): (u64, u64)| {
                mappings.contains_key(&(address, bytes, 0)) || driver::buffer_id(address).is_none()
            };
            let found = read_mappings()
                .into_iter()
                .filter(|it| is_own(it.0))
                .map(|((address, bytes), origin)| ((address, bytes, 0), origin));
            let found = found.collect();
            update(mappings, found);
        }
        if let Some(heap) = self.heap.filter(|_| before.is_none_or(|it| it.1 != now.1)) {
            extern "C" fn visit(work: &mut Visit<'_>, address: u64, block: &Block) {
                work(address, block)
            }
            let mut all = Vec::new();
            let mut add: Visit<'_> =
                &mut |address, it| all.push(((address, it.bytes, it.serial), it.frames));
            (heap.each)(visit, &mut add);
            let is_new_and_the_programs = |(address, bytes, _), caller| {
                !is_ours(caller) && !allocations.has_any_of(address..address + bytes)
            };
            all.retain(|(key, frames)| {
                blocks.contains_key(key) || is_new_and_the_programs(*key, frames[0])
            });
            let origin = |frames: [usize; FRAMES]| {
                Origin::of_stack(frames.into_iter().take_while(|it| *it != 0).collect())
            };
            update(
                blocks,
                all.into_iter()
                    .map(|(key, frames)| (key, origin(frames)))
                    .collect(),
            );
        }
    }
}

impl State {
    fn mapped_pages(&mut self) -> Option<u64> {
        if self.statm.is_none() {
            self.statm = File::open("/proc/self/statm").ok();
        }
        let mut text = [0; 32];
        self.statm.as_ref()?.read_at(&mut text, 0).ok()?;
        str::from_utf8(&text).ok()?.split(' ').next()?.parse().ok()
    }
}

fn is_ours(caller: usize) -> bool {
    loader::path_of(caller as *const c_void)
        .is_some_and(|path| path.parent() == loader::own_path().parent())
}

/// The address and size of each that holds data.
fn read_mappings() -> Vec<((u64, u64), Origin)> {
    let maps = fs::read("/proc/self/maps").unwrap_or_default();
    let mapping = |line: &str| {
        let mut fields = line.splitn(6, ' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [start, end].map(|it| u64::from_str_radix(it, 16).ok());
        let (start, bytes, rights, path) = (
            start?,
            end? - start?,
            fields.next()?,
            fields.nth(3).unwrap_or("").trim(),
        );
        let name = path
            .rsplit('/')
            .next()
            .filter(|it| !it.is_empty())
            .unwrap_or("[anonymous]");
        let frames = vec![Frame {
            function: "a mapping".into(),
            source: None,
        }];
        let site = Site {
            variable: Some(name.into()),
            frames,
            expressions: None,
        };
        (rights.starts_with('r')
            && !rights.contains('x')
            && !path.starts_with("/dev/nvidia")
            && bytes <= MAX_MAPPING_BYTES)
            .then_some(((start, bytes), Origin::Known(site)))
    };
    String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(mapping)
        .collect()
}
