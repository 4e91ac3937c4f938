//! The CPU's touches of managed memory, which a virtual driver can see in the page tables.

use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;

use uvmprof_trace::{PageSet, PageSize};

use super::pages::{READ, WRITE};
use crate::driver;
use crate::os::panics::contain;

type Found = extern "C" fn(*mut c_void, u64, u64, u32);
type Take = unsafe extern "C" fn(Found, *mut c_void) -> i32;

#[derive(Default)]
pub struct Touches {
    pub reads: PageSet,
    pub writes: PageSet,
    /// Some pages are in both sets only because the kernel cannot tell a read from a write.
    pub has_ambiguous_pages: bool,
}

#[derive(Clone, Copy)]
pub struct Watcher(Take);

impl Watcher {
    /// To be called only once the program has loaded its driver. NVIDIA's has none.
    pub fn get() -> Option<Self> {
        static WATCHER: OnceLock<Option<Watcher>> = OnceLock::new();
        // Not within `get_or_init`: a library's constructor may come here with the loader's lock.
        WATCHER.get().copied().unwrap_or_else(|| {
            let found = driver::symbol(c"uvmprof_virtual_take_cpu_touches");
            // SAFETY: the virtual driver's function has this type.
            let found =
                found.map(|at| Self(unsafe { std::mem::transmute::<*mut c_void, Take>(at) }));
            *WATCHER.get_or_init(|| found)
        })
    }

    /// Adds the pages that were touched since the last call.
    pub fn take(self, touches: &mut Touches) -> io::Result<()> {
        // SAFETY: `add` is the only user of the pointer, and only during the call.
        match unsafe { (self.0)(add, (&raw mut *touches).cast()) } {
            0 => Ok(()),
            number => Err(io::Error::from_raw_os_error(number)),
        }
    }
}

extern "C" fn add(touches: *mut c_void, address: u64, bytes: u64, kinds: u32) {
    // SAFETY: this is the pointer that `take` gave.
    let touches = unsafe { &mut *touches.cast::<Touches>() };
    for (kind, pages) in [(READ, &mut touches.reads), (WRITE, &mut touches.writes)] {
        if kinds & u32::from(kind) != 0 {
            contain(|| pages.insert_run(PageSize::KiB4.pages_of(address, bytes)));
        }
    }
    touches.has_ambiguous_pages |= kinds == u32::from(READ | WRITE);
}
