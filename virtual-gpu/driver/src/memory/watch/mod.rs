//! Managed memory, mapped twice so that the CPU's touches show in the page tables.
//!
//! ```text
//! program's view   . . r w . .     what the CPU has faulted in since the last look
//! segment          ███████████
//! GPUs' view       . ███ . . █     kernels and copies
//! ```
//!
//! A look reads the program's view in `/proc/self/pagemap`, and unmaps the pages that it finds. The
//! next touch is then an ordinary minor fault, from any thread or system call, with no signal.
//!
//! The segment is System V's because those have no fault-around: a read of a mapped file or of
//! shared anonymous memory would map its 15 neighbours too.

mod system;
mod tables;
mod writes;

use std::collections::HashMap;
use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::time::Instant;

use parking_lot::Mutex;
use range_alloc::RangeAllocator;
use uvmprof_virtual_abi::{Address, Error, Result};

use self::system::{advise, checked, protect};
use self::tables::{PageTables, resident_mappings};
use self::writes::{Touch, Writes};
use super::mapping::{GRANULE, Shadow};

const SEGMENT_BYTES: u64 = 8 << 40;
/// Reading this much of the page tables takes under a millisecond. Larger memory is split into
/// mappings of this size, so that the kernel's totals for each say which are worth reading.
const SCAN_BYTES: u64 = 1 << 30;
/// Without a page fault in this process, only another process can have touched its pages. A look
/// for that waits this many times as long as the last one took.
const IDLE_FACTOR: u32 = 8;

static SEGMENT: OnceLock<io::Result<Segment>> = OnceLock::new();

struct Segment {
    /// Where each view starts.
    program: Address,
    gpus: Address,
    process: u32,
    writes: Writes,
    state: Mutex<State>,
}

struct State {
    free: RangeAllocator<Address>,
    bytes_taken: u64,
    /// The resident size of each mapping in the GPUs' view, at the last look.
    filled: HashMap<Range<Address>, u64>,
    /// The process's page faults before the last look, and when the next is due without new ones.
    rest: Option<(i64, Instant)>,
}

fn page_faults() -> i64 {
    // SAFETY: zero is a value of this structure, which the call fills.
    let usage = unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage
    };
    usage.ru_minflt + usage.ru_majflt
}

impl Segment {
    fn get() -> Option<&'static Self> {
        SEGMENT.get()?.as_ref().ok()
    }

    fn new() -> io::Result<Self> {
        // This fails under `mlockall`, which would also fill the whole segment.
        let trial = Shadow::empty(GRANULE).map_err(|_| io::ErrorKind::OutOfMemory)?;
        advise(&(trial.start..trial.start + GRANULE), libc::MADV_DONTNEED)?;
        let flags = 0o600 | libc::SHM_NORESERVE;
        // SAFETY: these make a segment, map it where the kernel likes, and have it go with us.
        let [program, gpus] = unsafe {
            let id = checked(libc::shmget(libc::IPC_PRIVATE, SEGMENT_BYTES as _, flags))?;
            let views = [(); 2].map(|()| match libc::shmat(id, std::ptr::null(), 0) {
                libc::MAP_FAILED => Err(io::Error::last_os_error()),
                start => Ok(start as Address),
            });
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            views
        };
        let (program, gpus) = (program?, gpus?);
        for view in [program, gpus].map(|start| start..start + SEGMENT_BYTES) {
            protect(&view, libc::PROT_NONE)?;
            advise(&view, libc::MADV_DONTDUMP)?;
            // It fails only where there are no huge pages.
            let _ = advise(&view, libc::MADV_NOHUGEPAGE);
        }
        let whole = program..program + SEGMENT_BYTES;
        let writes = Writes::find(&whole);
        // SAFETY: the handler is a plain function of this library, which is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(forbid_writes)) };
        let first = program.next_multiple_of(GRANULE) + GRANULE;
        Ok(Self {
            program,
            gpus,
            process: std::process::id(),
            writes,
            state: Mutex::new(State {
                free: RangeAllocator::new(first..first + SEGMENT_BYTES - 2 * GRANULE),
                bytes_taken: 0,
                filled: HashMap::new(),
                rest: None,
            }),
        })
    }

    fn whole(&self) -> Range<Address> {
        self.program..self.program + SEGMENT_BYTES
    }

    fn for_gpus(&self, range: &Range<Address>) -> Range<Address> {
        range.start - self.program + self.gpus..range.end - self.program + self.gpus
    }

    fn open(&self, range: &Range<Address>) -> io::Result<()> {
        for view in [range.clone(), self.for_gpus(range)] {
            protect(&view, libc::PROT_READ | libc::PROT_WRITE)?;
            // Harmless advice on every other piece keeps them from being one mapping.
            let pieces = (view.start.next_multiple_of(2 * SCAN_BYTES)..view.end)
                .step_by(2 * SCAN_BYTES as usize);
            for start in pieces {
                advise(
                    &(start..view.end.min(start + SCAN_BYTES)),
                    libc::MADV_RANDOM,
                )?;
            }
        }
        Ok(())
    }

    fn close(&self, range: &Range<Address>) -> io::Result<()> {
        advise(&self.for_gpus(range), libc::MADV_REMOVE)?;
        for view in [range.clone(), self.for_gpus(range)] {
            protect(&view, libc::PROT_NONE)?;
        }
        Ok(())
    }

    fn take_touches(&self, found: &mut dyn FnMut(Range<Address>, Touch)) -> io::Result<()> {
        let mut state = self.state.lock();
        let (faults, began) = (page_faults(), Instant::now());
        if (state.rest).is_some_and(|(earlier, until)| faults == earlier && began < until) {
            return Ok(());
        }
        let (mut touched, mut filled) = (Vec::new(), HashMap::new());
        if state.bytes_taken <= SCAN_BYTES {
            touched.extend(state.free.allocated_ranges());
        } else {
            for (mapping, bytes) in resident_mappings()? {
                if self.whole().contains(&mapping.start) {
                    touched.push(mapping);
                } else if self.for_gpus(&self.whole()).contains(&mapping.start) {
                    filled.insert(mapping, bytes);
                }
            }
        }
        let tables = PageTables::open()?;
        for range in touched {
            tables.each_run(
                range,
                |entry| self.writes.touch(entry),
                |pages, touch| {
                    advise(&pages, libc::MADV_DONTNEED)?;
                    self.writes.expect(&pages)?;
                    found(pages, touch);
                    Ok(())
                },
            )?;
        }
        // The CPU may read next what the GPUs have filled.
        let grown = (filled.iter()).filter(|(it, bytes)| state.filled.get(it) != Some(bytes));
        for (mapping, _) in grown.filter(|_| self.writes.must_expect()) {
            tables.each_run(
                mapping.clone(),
                |_| (),
                |pages, ()| {
                    let own = |address| address - self.gpus + self.program;
                    self.writes.expect(&(own(pages.start)..own(pages.end)))
                },
            )?;
        }
        state.filled = filled;
        state.rest = Some((faults, Instant::now() + began.elapsed() * IDLE_FACTOR));
        Ok(())
    }
}

/// A forked child has no managed memory on hardware. Here it must not change its parent's.
extern "C" fn forbid_writes() {
    if let Some(segment) = Segment::get() {
        let _ = protect(&segment.whole(), libc::PROT_READ);
    }
}

/// Whether `address` is kept for managed memory.
pub fn holds(address: Address) -> bool {
    Segment::get().is_some_and(|segment| segment.whole().contains(&address))
}

/// Zeroed memory whose pages are watched, until it is dropped. They cost nothing until touched.
pub struct Watched {
    pub range: Range<Address>,
    segment: &'static Segment,
}

impl Watched {
    /// `bytes` is a multiple of [`GRANULE`]. `None` if this process can watch nothing.
    pub fn take(bytes: u64) -> Result<Option<Self>> {
        let Ok(segment) = SEGMENT.get_or_init(Segment::new) else {
            return Ok(None);
        };
        let mut state = segment.state.lock();
        let range = (state.free.allocate_range(bytes)).map_err(|_| Error::MemoryAllocation)?;
        state.bytes_taken += bytes;
        let is_small = state.bytes_taken <= SCAN_BYTES;
        drop(state);
        let watched = Self { range, segment };
        (segment.open(&watched.range)).map_err(|_| Error::MemoryAllocation)?;
        // Expecting takes page tables, so large memory waits until a page has contents. If this
        // fails, so does the next look.
        if is_small {
            let _ = segment.writes.expect(&watched.range);
        }
        Ok(Some(watched))
    }

    /// Where kernels and copies find the first byte, without being taken for the CPU.
    pub fn for_gpus(&self) -> Address {
        self.segment.for_gpus(&self.range).start
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        // A forked child that exits must leave its parent's pages alone.
        if self.segment.process == std::process::id() {
            let mut state = self.segment.state.lock();
            // Addresses that keep their old contents are not given out again.
            if self.segment.close(&self.range).is_ok() {
                state.bytes_taken -= self.range.end - self.range.start;
                state.free.free_range(self.range.clone());
            }
        }
    }
}

/// For tools: gives `found` each run of managed pages that the CPU has touched since the last call,
/// as its address, its bytes and a [`Touch`]. Returns 0, or the `errno` that prevents watching.
#[unsafe(export_name = "uvmprof_virtual_take_cpu_touches")]
pub extern "C" fn take_cpu_touches(
    found: extern "C" fn(*mut c_void, Address, u64, u32),
    context: *mut c_void,
) -> i32 {
    let number = |error: &io::Error| error.raw_os_error().unwrap_or(libc::EIO);
    let found = &mut |pages: Range<Address>, touch: Touch| {
        found(context, pages.start, pages.end - pages.start, touch as u32);
    };
    match SEGMENT.get() {
        None => 0,
        Some(Err(error)) => number(error),
        Some(Ok(segment)) => (segment.take_touches(found)).map_or_else(|it| number(&it), |()| 0),
    }
}
