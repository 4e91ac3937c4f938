//! NVTX's entry points, with the tables and structs of `nvtxTypes.h`, `nvToolsExt.h` and `nvToolsExtMem.h`.

#![allow(non_snake_case)]

use std::borrow::Cow;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;

use super::process::{self, JOURNAL};
use crate::os::panics::contain;
use crate::sources::nvtx::text::{Handle, message, narrow, register, wide};
use crate::sources::nvtx::{self, Ranges};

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
const REGIONS_NAME_SLOT: usize = 6;
const REGION_BY_POINTER: u32 = 1;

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

#[repr(C)]
struct RegionNames {
    compatibility_and_size: [u32; 2],
    count: usize,
    element_size: usize,
    elements: *const RegionName,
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
        DOMAINS 6 (_domain: Handle, resource: *const ResourceAttributes) -> Handle = name_resource(resource);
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
            if REGIONS_NAME_SLOT < segment.slot_count {
                (segment.slots.add(REGIONS_NAME_SLOT)).write(name_regions as Function);
            }
        }
    }
    1
}

unsafe fn name_of<'t>(event: *const EventAttributes) -> Cow<'t, str> {
    // SAFETY: it is null, or the program's struct.
    unsafe { (event.as_ref()).map_or("".into(), |it| message(it.message_kind, it.message)) }
}

fn name_allocation(pointer: u64, name: &str) {
    process::session().inspect(|session| nvtx::name_allocation(session, pointer, name));
}

unsafe fn name_resource(resource: *const ResourceAttributes) -> Handle {
    // SAFETY: it is null, or the program's struct.
    unsafe {
        let it = (resource.as_ref()).filter(|it| it.identifier_kind == GENERIC_POINTER)?;
        name_allocation(it.identifier, &message(it.message_kind, it.message));
    }
    None
}

unsafe extern "C" fn name_regions(_domain: Handle, names: Option<&RegionNames>) {
    let Some(names) = names else { return };
    for index in 0..names.count {
        // SAFETY: the program passes that many, that far apart.
        unsafe {
            let it = &*names.elements.byte_add(index * names.element_size);
            if it.reference_kind == REGION_BY_POINTER {
                contain(|| name_allocation(it.reference, &message(it.message_kind, it.message)));
            }
        }
    }
}
