//! Address ranges and the host pages behind them.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use parking_lot::Mutex;
use range_alloc::RangeAllocator;
use uvmprof_virtual_abi::{Address, Error, Result, ensure, stop};
use uvmprof_virtual_machine::PAGE_BYTES;

use crate::shared_file::memory_file;

/// The unit in which the driver takes address space.
pub const GRANULE: u64 = 2 << 20;
/// What fresh device memory holds. As a float it is small, and as a pointer it faults.
const POISON: u8 = 0xa5;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// All addresses but watched memory's. Managing them here makes their reuse predictable.
struct Arena {
    whole: Range<Address>,
    free: Mutex<RangeAllocator<Address>>,
}

static ARENA: LazyLock<Arena> = LazyLock::new(|| {
    // From 8 TiB down, in case the process's address space is limited.
    let reserved = (28..=43)
        .rev()
        .find_map(|log| Some((reserve(1 << log).ok()?, 1 << log)));
    let (start, bytes) = reserved.unwrap_or_else(|| {
        stop("cannot reserve address space for virtual GPUs; raise the limit of `ulimit -v`")
    });
    let start = start.next_multiple_of(GRANULE);
    let whole = start..start + bytes - GRANULE;
    Arena {
        free: Mutex::new(RangeAllocator::new(whole.clone())),
        whole,
    }
});

pub fn in_arena(address: Address) -> bool {
    ARENA.whole.contains(&address)
}

/// Whether the process has memory at every page of `range`.
pub fn is_mapped(range: &Range<Address>) -> bool {
    let start = range.start - range.start % PAGE_BYTES;
    // SAFETY: an asynchronous `msync` only checks the range.
    unsafe { libc::msync(start as _, (range.end - start) as usize, libc::MS_ASYNC) == 0 }
}

/// The whole mapping of the program's own that holds `address`, and whether it is writable.
pub fn pageable_range(address: Address) -> Option<(Range<Address>, bool)> {
    let maps = std::fs::read("/proc/self/maps").ok()?;
    String::from_utf8_lossy(&maps).lines().find_map(|line| {
        let (range, rights) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let range =
            Address::from_str_radix(start, 16).ok()?..Address::from_str_radix(end, 16).ok()?;
        (range.contains(&address) && rights.starts_with('r'))
            .then(|| (range, rights.starts_with("rw")))
    })
}

/// A range of the arena, until it is dropped.
pub struct Addresses {
    pub range: Range<Address>,
    has_pages: bool,
}

impl Addresses {
    /// Addresses on which the host faults.
    pub fn take(bytes: u64, alignment: u64) -> Result<Self> {
        let bytes = bytes
            .checked_next_multiple_of(GRANULE)
            .ok_or(Error::MemoryAllocation)?;
        let range = ARENA
            .free
            .lock()
            .allocate_range_aligned(bytes, alignment.max(GRANULE));
        let range = range.map_err(|_| Error::MemoryAllocation)?;
        Ok(Self {
            range,
            has_pages: false,
        })
    }

    /// Exactly these addresses, if they are free.
    pub fn take_at(start: Address, bytes: u64) -> Option<Self> {
        let requested = start..start.checked_add(bytes.checked_next_multiple_of(GRANULE)?)?;
        let mut free = ARENA.free.lock();
        let taken: Vec<_> = free.allocated_ranges().collect();
        let overlaps =
            |other: &Range<Address>| other.start < requested.end && requested.start < other.end;
        let inside = ARENA.whole.start <= start && requested.end <= ARENA.whole.end;
        if !inside || !start.is_multiple_of(GRANULE) || taken.iter().any(overlaps) {
            return None;
        }
        // The allocator cannot be told where, so start it full and give back all the other gaps.
        let mut rebuilt = RangeAllocator::new(ARENA.whole.clone());
        rebuilt
            .allocate_range(ARENA.whole.end - ARENA.whole.start)
            .ok()?;
        let mut kept = [
            &taken[..],
            &[requested.clone(), ARENA.whole.end..ARENA.whole.end],
        ]
        .concat();
        kept.sort_by_key(|range| range.start);
        let mut gap_start = ARENA.whole.start;
        for range in kept {
            if gap_start < range.start {
                rebuilt.free_range(gap_start..range.start);
            }
            gap_start = range.end;
        }
        *free = rebuilt;
        Some(Self {
            range: requested,
            has_pages: false,
        })
    }

    /// Zeroed memory that the host sees at its device address. Pages cost nothing until touched.
    pub fn with_pages(bytes: u64) -> Result<Self> {
        let mut addresses = Self::take(bytes, GRANULE)?;
        addresses.has_pages = true;
        let start = addresses.range.start;
        // SAFETY: the range was just taken from the arena, so nothing else uses it.
        unsafe {
            map(Some(start), bytes, READ_WRITE, ANONYMOUS, None)?;
            libc::madvise(start as _, bytes as usize, libc::MADV_NOHUGEPAGE);
        }
        Ok(addresses)
    }
}

impl Drop for Addresses {
    fn drop(&mut self) {
        if self.has_pages {
            let (start, bytes) = (self.range.start, self.range.end - self.range.start);
            // SAFETY: these pages are this range's own, and whatever uses them keeps it alive.
            // If this fails the old pages stay, until the next mapping here replaces them.
            let _ = unsafe { map(Some(start), bytes, libc::PROT_NONE, ANONYMOUS, None) };
        }
        ARENA.free.lock().free_range(self.range.clone());
    }
}

/// Where the host keeps device memory: at addresses that the program never learns.
pub struct Shadow {
    pub start: Address,
    bytes: u64,
}

impl Shadow {
    pub fn empty(bytes: u64) -> Result<Self> {
        Ok(Self {
            start: reserve(bytes)?,
            bytes,
        })
    }

    pub fn poisoned(bytes: u64) -> Result<Self> {
        let shadow = Self::empty(bytes)?;
        // Private views of one small file poison any amount of memory without touching it.
        let tile = (bytes / 1024).next_multiple_of(GRANULE);
        let mut poison = memory_file(c"uvmprof-device")?;
        poison
            .write_all(&vec![POISON; tile as usize])
            .map_err(|_| Error::MemoryAllocation)?;
        for offset in (0..bytes).step_by(tile as usize) {
            let (part, flags) = (
                tile.min(bytes - offset),
                libc::MAP_PRIVATE | libc::MAP_NORESERVE,
            );
            // SAFETY: the part lies in this shadow, which nothing uses yet.
            unsafe {
                map(
                    Some(shadow.start + offset),
                    part,
                    READ_WRITE,
                    flags,
                    Some(&poison),
                )
            }?;
        }
        Ok(shadow)
    }
}

impl Drop for Shadow {
    fn drop(&mut self) {
        // SAFETY: these pages are this shadow's own, and whatever uses them keeps it alive.
        unsafe { libc::munmap(self.start as _, self.bytes as usize) };
    }
}

fn reserve(bytes: u64) -> Result<Address> {
    // SAFETY: the kernel picks an unused range.
    unsafe { map(None, bytes, libc::PROT_NONE, ANONYMOUS, None) }
}

/// # Safety
///
/// Whatever is mapped at `fixed` is replaced, so it must be the caller's and unused.
unsafe fn map(
    fixed: Option<Address>,
    bytes: u64,
    protection: i32,
    flags: i32,
    file: Option<&File>,
) -> Result<Address> {
    let flags = fixed.map_or(flags, |_| flags | libc::MAP_FIXED);
    let (start, descriptor) = (fixed.unwrap_or(0), file.map_or(-1, File::as_raw_fd));
    // SAFETY: the caller vouches for a fixed range.
    let start = unsafe { libc::mmap(start as _, bytes as usize, protection, flags, descriptor, 0) };
    ensure(start != libc::MAP_FAILED, Error::MemoryAllocation)?;
    Ok(start as Address)
}
