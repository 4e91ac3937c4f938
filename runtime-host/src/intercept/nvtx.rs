//! NVTX's entry points, with the tables and structs of `nvtxTypes.h`, `nvToolsExt.h` and `nvToolsExtMem.h`.

#![allow(non_snake_case)]

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use uvmprof_libraries::PoolChange;

use super::process::{self, JOURNAL};
use crate::os::panics::contain;
use crate::sources::nvtx::Ranges;
use crate::sources::nvtx::text::{Handle, message, narrow, register, wide};

type Function = *const c_void;
type Narrow = *const c_char;
type Wide = *const u32;

static RANGES: Ranges = Ranges {
    journal: &JOURNAL,
    cut_epoch: process::cut_cpu_epoch,
};

const CALLBACKS_TABLE: u32 = 1;
const CORE: u32 = 1;
const DOMAINS: u32 = 5;
const GENERIC_POINTER: u32 = 1 << 16 | 1;
/// The memory extension's id, and that of the version of its interface.
const MEMORY_EXTENSION: (u16, u16) = (1, 0x0102);
const VIRTUAL_ADDRESSES: u32 = 1;

#[repr(C)]
struct Callbacks {
    size: usize,
    get_slots: unsafe extern "C" fn(u32, &mut *const *mut Function, &mut c_uint) -> c_int,
}

#[repr(C)]
struct EventAttributes {
    version: u16,
    size: u16,
    category_colour_and_payload: [u32; 7],
    message_kind: u32,
    message: *const c_void,
}

#[repr(C)]
struct ResourceAttributes {
    version: u16,
    size: u16,
    identifier_kind: u32,
    identifier: u64,
    message_kind: u32,
    message: *const c_void,
}

#[repr(C)]
struct Extension {
    version: u16,
    size: u16,
    id: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut Function,
}

/// Some of the memory extension's elements, as each of its calls passes them.
#[repr(C)]
struct Elements<T> {
    count: usize,
    size: usize,
    first: *const T,
}

impl<T> Elements<T> {
    unsafe fn iter(&self) -> impl Iterator<Item = &T> {
        // SAFETY: the program passes that many, that far apart.
        (0..self.count).map(|index| unsafe { &*self.first.byte_add(index * self.size) })
    }
}

#[repr(C)]
struct Batch<T> {
    compatibility_and_size: u32,
    kind: u32,
    elements: Elements<T>,
}

#[repr(C)]
struct NewRegions {
    compatibility_and_size: u32,
    kind: u32,
    heap: usize,
    elements: Elements<Region>,
    /// Null, or a place for each one's handle. Ours is its address.
    handles: *mut u64,
}

#[repr(C)]
struct Region {
    bytes: u64,
    address: u64,
}

#[repr(C)]
struct RegionName {
    reference_kind: u32,
    message_kind: u32,
    reference: u64,
    message: *const c_void,
}

/// Each entry is a module, a slot in it, and the function that goes there.
macro_rules! slots {
    ($($module:ident $slot:literal ($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $body:expr;)*) => {
        [$(($module, $slot, {
            #[allow(unused_unsafe)]
            unsafe extern "C" fn function($($parameter: $type),*) $(-> $result)? {
                // SAFETY: the program passes what NVTX's documentation asks for.
                contain(|| unsafe { $body }).unwrap_or_default()
            }
            function as Function
        })),*]
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    get_table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> c_int {
    let functions = slots! {
        CORE 1 (event: *const EventAttributes) = RANGES.mark(None, name_of(event));
        CORE 2 (name: Narrow) = RANGES.mark(None, narrow(name));
        CORE 3 (name: Wide) = RANGES.mark(None, wide(name));
        CORE 4 (event: *const EventAttributes) -> u64 = RANGES.start(None, name_of(event));
        CORE 5 (name: Narrow) -> u64 = RANGES.start(None, narrow(name));
        CORE 6 (name: Wide) -> u64 = RANGES.start(None, wide(name));
        CORE 7 (id: u64) = RANGES.end(id);
        CORE 8 (event: *const EventAttributes) -> c_int = RANGES.push(None, name_of(event));
        CORE 9 (name: Narrow) -> c_int = RANGES.push(None, narrow(name));
        CORE 10 (name: Wide) -> c_int = RANGES.push(None, wide(name));
        CORE 11 () -> c_int = RANGES.pop(None);
        CORE 14 (thread: u32, name: Narrow) = RANGES.name_thread(thread, narrow(name));
        CORE 15 (thread: u32, name: Wide) = RANGES.name_thread(thread, wide(name));
        DOMAINS 1 (domain: Handle, event: *const EventAttributes) = RANGES.mark(domain, name_of(event));
        DOMAINS 2 (domain: Handle, event: *const EventAttributes) -> u64 = RANGES.start(domain, name_of(event));
        DOMAINS 3 (_domain: Handle, id: u64) = RANGES.end(id);
        DOMAINS 4 (domain: Handle, event: *const EventAttributes) -> c_int = RANGES.push(domain, name_of(event));
        DOMAINS 5 (domain: Handle) -> c_int = RANGES.pop(domain);
        DOMAINS 6 (_domain: Handle, resource: *const ResourceAttributes) -> u64 = name_resource(resource).unwrap_or(0);
        DOMAINS 7 (resource: u64) = _ = process::session().inspect(|it| it.allocations.remove_array(resource, false));
        DOMAINS 10 (_domain: Handle, text: Narrow) -> Handle = register(&narrow(text));
        DOMAINS 11 (_domain: Handle, text: Wide) -> Handle = register(&wide(text));
        DOMAINS 12 (name: Narrow) -> Handle = register(&narrow(name));
        DOMAINS 13 (name: Wide) -> Handle = register(&wide(name));
    };
    // SAFETY: NVTX passes this function, and a table has as many slots as it says.
    unsafe {
        let Some(callbacks) = get_table(CALLBACKS_TABLE) else {
            return 0;
        };
        for (module, index, function) in functions {
            let (mut slots, mut count) = (ptr::null(), 0);
            if (callbacks.get_slots)(module, &mut slots, &mut count) != 0 && index < count {
                slots.add(index as usize).read().write(function);
            }
        }
    }
    1
}

/// Succeeds for every extension, since NVTX turns the slots that stay empty off.
#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtxExtension(extension: &Extension) -> c_int {
    if (extension.id, extension.compatibility) == MEMORY_EXTENSION && extension.segment_count > 0 {
        // SAFETY: there is a segment, with as many slots as it says.
        unsafe {
            let segment = &*extension.segments;
            let functions = [
                register_regions as Function,
                resize_regions as Function,
                unregister_regions as Function,
                name_regions as Function,
            ];
            for (slot, function) in (3..segment.slot_count).zip(functions) {
                segment.slots.add(slot).write(function);
            }
        }
    }
    1
}

unsafe fn name_of<'t>(event: *const EventAttributes) -> Cow<'t, str> {
    // SAFETY: it is null, or the program's struct.
    unsafe { (event.as_ref()).map_or("".into(), |it| message(it.message_kind, it.message)) }
}

fn name_memory(address: u64, name: &str) {
    process::session()
        .filter(|_| !name.is_empty())
        .inspect(|it| it.name_memory(address, name));
}

fn change_pool(change: PoolChange) {
    contain(|| process::session().inspect(|it| it.change_pool(change)));
}

/// Its handle is its address.
unsafe fn name_resource(resource: *const ResourceAttributes) -> Option<u64> {
    // SAFETY: it is null, or the program's struct.
    unsafe {
        let it = (resource.as_ref()).filter(|it| it.identifier_kind == GENERIC_POINTER)?;
        name_memory(it.identifier, &message(it.message_kind, it.message));
        Some(it.identifier)
    }
}

unsafe extern "C" fn register_regions(_domain: Handle, batch: Option<&NewRegions>) {
    let Some(batch) = batch.filter(|it| it.kind == VIRTUAL_ADDRESSES) else {
        return;
    };
    // SAFETY: it is the program's struct, with room for the handles.
    unsafe {
        for (index, &Region { address, bytes }) in batch.elements.iter().enumerate() {
            change_pool(PoolChange::Taken { address, bytes });
            if !batch.handles.is_null() {
                batch.handles.add(index).write(address);
            }
        }
    }
}

/// Each becomes a new array.
unsafe extern "C" fn resize_regions(_domain: Handle, batch: Option<&Batch<Region>>) {
    // SAFETY: it is the program's struct.
    let regions = batch
        .filter(|it| it.kind == VIRTUAL_ADDRESSES)
        .into_iter()
        .flat_map(|it| unsafe { it.elements.iter() });
    regions
        .for_each(|&Region { address, bytes }| change_pool(PoolChange::Taken { address, bytes }));
}

unsafe extern "C" fn unregister_regions(_domain: Handle, batch: Option<&Batch<u64>>) {
    // SAFETY: it is the program's struct.
    let addresses = batch
        .into_iter()
        .flat_map(|it| unsafe { it.elements.iter() });
    addresses.for_each(|&address| change_pool(PoolChange::Returned { address }));
}

unsafe extern "C" fn name_regions(_domain: Handle, batch: Option<&Batch<RegionName>>) {
    // SAFETY: it is the program's struct.
    unsafe {
        for it in batch.into_iter().flat_map(|it| it.elements.iter()) {
            contain(|| name_memory(it.reference, &message(it.message_kind, it.message)));
        }
    }
}
