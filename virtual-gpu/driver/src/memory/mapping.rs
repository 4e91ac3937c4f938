//! Address ranges and the host pages behind them.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd};
use std::sync::LazyLock;

use parking_lot::Mutex;
use range_alloc::RangeAllocator;
use uvmprof_virtual_abi::{Address, Error, Result, ensure, stop};
use uvmprof_virtual_machine::PAGE_BYTES;

/// The unit in which the driver takes address space.
pub const GRANULE: u64 = 2 << 20;
/// What fresh device memory holds. As a float it is small, and as a pointer it faults.
const POISON: u8 = 0xa5;

const READ_WRITE: i32 = libc::PROT_READ | libc::PROT_WRITE;
const ANONYMOUS: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;

/// All the addresses that the driver hands out. Managing them here makes their reuse predictable.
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

/// Whether `address` is the driver's to hand out, and so cannot be the program's own memory.
pub fn in_arena(address: Address) -> bool {
    ARENA.whole.contains(&address)
}

/// Whether the process has memory at every page of `range`.
pub fn is_mapped(range: &Range<Address>) -> bool {
    let start = range.start - range.start % PAGE_BYTES;
    // SAFETY: an asynchronous `msync` only checks the range.
    unsafe { libc::msync(start as _, (range.end - start) as usize, libc::MS_ASYNC) == 0 }
}

/// A range of the arena with pages behind it, until it is dropped.
pub struct Mapping {
    pub range: Range<Address>,
    /// Where the host finds the first byte.
    pub host: Address,
}

impl Mapping {
    /// Zeroed memory that the host sees at its device address. Pages cost nothing until touched.
    pub fn shared_with_host(bytes: u64) -> Result<Self> {
        let mapping = Self::take_addresses(bytes)?;
        // SAFETY: the range was just taken from the arena, so nothing else uses it.
        unsafe {
            map(Some(mapping.host), bytes, READ_WRITE, None)?;
            libc::madvise(mapping.host as _, bytes as usize, libc::MADV_NOHUGEPAGE);
        }
        Ok(mapping)
    }

    /// Poisoned memory whose device address faults on the host.
    pub fn hidden_from_host(bytes: u64) -> Result<Self> {
        let mut mapping = Self::take_addresses(bytes)?;
        mapping.host = reserve(bytes)?;
        // Private views of one small file poison any amount of memory without touching it.
        let tile = (bytes / 1024).next_multiple_of(GRANULE);
        let poison = poisoned_file(tile).map_err(|_| Error::MemoryAllocation)?;
        for offset in (0..bytes).step_by(tile as usize) {
            let (start, length) = (mapping.host + offset, tile.min(bytes - offset));
            // SAFETY: the tile lies in the range that was just reserved.
            unsafe { map(Some(start), length, READ_WRITE, Some(&poison))? };
        }
        Ok(mapping)
    }

    fn take_addresses(bytes: u64) -> Result<Self> {
        let range = ARENA.free.lock().allocate_range(bytes);
        let range = range.map_err(|_| Error::MemoryAllocation)?;
        Ok(Self {
            host: range.start,
            range,
        })
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let bytes = self.range.end - self.range.start;
        // SAFETY: these pages are this mapping's own, and whatever uses them keeps it alive.
        unsafe {
            if self.host == self.range.start {
                // If this fails the old pages stay, until the next mapping here replaces them.
                let _ = map(Some(self.host), bytes, libc::PROT_NONE, None);
            } else {
                libc::munmap(self.host as _, bytes as usize);
            }
        }
        ARENA.free.lock().free_range(self.range.clone());
    }
}

fn reserve(bytes: u64) -> Result<Address> {
    // SAFETY: the kernel picks an unused range.
    unsafe { map(None, bytes, libc::PROT_NONE, None) }
}

/// # Safety
///
/// Whatever is mapped at `fixed` is replaced, so it must be the caller's and unused.
unsafe fn map(
    fixed: Option<Address>,
    bytes: u64,
    protection: i32,
    file: Option<&File>,
) -> Result<Address> {
    let flags = file.map_or(ANONYMOUS, |_| ANONYMOUS & !libc::MAP_ANONYMOUS);
    let flags = fixed.map_or(flags, |_| flags | libc::MAP_FIXED);
    let (start, descriptor) = (fixed.unwrap_or(0), file.map_or(-1, File::as_raw_fd));
    // SAFETY: the caller vouches for a fixed range.
    let start = unsafe { libc::mmap(start as _, bytes as usize, protection, flags, descriptor, 0) };
    ensure(start != libc::MAP_FAILED, Error::MemoryAllocation)?;
    Ok(start as Address)
}

fn poisoned_file(bytes: u64) -> std::io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"uvmprof-device".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(std::io::Error::last_os_error());
    }
    // SAFETY: the descriptor is open, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(&vec![POISON; bytes as usize])?;
    Ok(file)
}
