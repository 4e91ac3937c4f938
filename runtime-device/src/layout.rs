//! The arena: one block of device memory for each context.
//!
//! ```text
//!                              DIRECTORY         CONTROL LAST_USES       UNITS
//! … tally, tally | tag, tag, … | entry, entry, … | words | generations   | unit 0 (strays) | unit 1 | …
//! ```
//!
//! Its address is that of the directory, because an instruction's offset reaches only 8 MiB either way.
//! A *tag* names a page that a grid has marked.
//!
//! The address space is cut into *granules*. A *unit* is one copy of one granule's bitmap, after a
//! header. The directory has an *entry* for each granule: its first unit, and its last copy. A zero
//! entry therefore leads to unit 0, which catches every stray address without a branch.
//!
//! A bitmap is a row of 16-byte *cells*. Each of a cell's four words covers 16 pages: reads in its
//! low half, writes in its high half. The collector numbers a granule's cells with all copies of a
//! column side by side, and merges neighbouring lanes.
//!
//! There are *tallies* only while accesses are counted. They are a hash table, whose keys are 32
//! pages and a [`crate::Site`]. Each has a count for each page, and a bit for each four bytes.
//!
//! Probes are compiled into users' programs. Any change here needs a new [`VERSION`].

use crate::Pool;

pub const VERSION: u32 = 2;

pub const PAGE_SHIFT: u32 = 12;
pub const PAGES_PER_WORD: u32 = 16;
pub const WORD_SHIFT: u32 = PAGE_SHIFT + PAGES_PER_WORD.ilog2();
pub const WORDS_PER_CELL: usize = 4;
pub const CELL_BYTES: u32 = 4 * WORDS_PER_CELL as u32;
pub const COLUMN_SHIFT: u32 = WORD_SHIFT + WORDS_PER_CELL.ilog2();
pub const GRANULE_SHIFT: u32 = 27;
pub const COLUMN_BITS: u32 = GRANULE_SHIFT - COLUMN_SHIFT;
pub const CELLS_PER_UNIT: u32 = 1 << COLUMN_BITS;
/// In a granule's first unit: its entry, for the collector (`u32`).
pub const OWN_ENTRY: u32 = 0;
/// A collector skips the *segments* of a granule that were not used.
pub const SEGMENT_SHIFT: u32 = 21;
/// In a granule's first unit: as [`LAST_USES`], for each segment (`u32`).
pub const SEGMENT_USES: u32 = 32;
pub const BITMAP: u32 = SEGMENT_USES + (4 << (GRANULE_SHIFT - SEGMENT_SHIFT));
pub const UNIT_BYTES: u32 = BITMAP + CELLS_PER_UNIT * CELL_BYTES;

pub const TAG_BYTES: u32 = 4 << 20;
/// For each [`crate::Access`]: where its tags start, and log2 of how many there are.
pub const TAG_PARTS: [(i32, u32); 3] = [(-4 << 20, 18), (-2 << 20, 17), (-1 << 20, 17)];

pub const TALLY_SHIFT: u32 = PAGE_SHIFT + 5;
/// After the key, which is 0 in a free tally (`u64` each).
pub const TALLY_COUNTS: u32 = 32;
/// A word for each line of 128 bytes.
pub const TALLY_WORDS: u32 = TALLY_COUNTS + 32 * 8;
pub const TALLY_BYTES: u32 = TALLY_WORDS + (1 << TALLY_SHIFT) / 32;
/// The others are below it.
pub const FIRST_TALLY: i32 = -((TAG_BYTES + TALLY_BYTES) as i32);

pub const DIRECTORY: u32 = 0;
/// User addresses have 47 bits. Higher ones share one more entry, which stays zero.
pub const GRANULES: u32 = 1 << (47 - GRANULE_SHIFT);
/// An entry has the first unit from this bit up, and below it the number of copies less one.
pub const UNIT_SHIFT: u32 = 8;
pub const LAST_COPY_MASK: u32 = (1 << UNIT_SHIFT) - 1;

/// The directory goes on with entries for the stand-ins of each [`Pool`].
pub const FIRST_STAND_IN: u32 = GRANULES + 32;
pub const STAND_INS_PER_POOL: u32 = 1024;

const CONTROL: u32 = DIRECTORY + (FIRST_STAND_IN + Pool::ALL.len() as u32 * STAND_INS_PER_POOL) * 4;
/// How many ring slots were ever reserved (`u64`). PCIe has no atomics on host memory.
pub const RING_HEAD: u32 = CONTROL;
/// The last unit with an [`OWN_ENTRY`] (`u32`).
pub const LAST_FIRST_UNIT: u32 = CONTROL + 8;
/// Where the GPU finds the ring (`u64`).
pub const RING_ADDRESS: u32 = CONTROL + 16;
/// How many tallies there are (`u32`).
pub const TALLY_SLOTS: u32 = CONTROL + 24;
/// Log2 of a time slice in nanoseconds, or 0 if there are none (`u32`).
pub const SLICE_SHIFT: u32 = TALLY_SLOTS + 4;
/// For each pool, its anchor, and how many stand-ins were given out (`u32` each).
pub const POOLS: u32 = CONTROL + 32;
/// When the latest launch was opened, on the GPU's clock (`u64`).
pub const OPENED_NS: u32 = CONTROL + 48;
/// A tail that the host's ring has had (`u64`).
pub const RING_TAIL: u32 = CONTROL + 56;
/// How many openers have run, and in the low half how many blocks are taking tallies (`u64`).
pub const VISITS: u32 = CONTROL + 64;
/// Starts at [`FIRST_GENERATION`], and each collector raises it (`u32`). Probes read it, so it has a cache
/// line to itself.
pub const GENERATION: u32 = CONTROL + 128;
pub const FIRST_GENERATION: u32 = 1;
/// For each first unit, the latest [`GENERATION`] in which a probe went there (`u32`).
pub const LAST_USES: u32 = CONTROL + 256;
/// The collector reads up to 160 last uses beyond the last unit's.
pub const UNITS: u32 = LAST_USES + 4 * (MAX_ARENA_BYTES / UNIT_BYTES + 160).next_multiple_of(32);

/// These sizes leave out the tags and the tallies.
pub const MIN_ARENA_BYTES: u32 = 6 << 20;
pub const DEFAULT_ARENA_BYTES: u32 = 34 << 20;
/// A probe packs a word's offset and a page within it into 32 bits.
pub const MAX_ARENA_BYTES: u32 = 1 << 30;

/// An address divided by the span of one bitmap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Granule(pub u32);

pub fn granule_of(address: u64) -> Granule {
    Granule((address >> GRANULE_SHIFT).min(GRANULES.into()) as u32)
}

/// The granules that hold these bytes and can have a bitmap.
pub fn granules_of(first_address: u64, last_address: u64) -> impl Iterator<Item = Granule> {
    (granule_of(first_address).0..=granule_of(last_address).0.min(GRANULES - 1)).map(Granule)
}

pub const fn units_in(arena_bytes: u32) -> u32 {
    (arena_bytes - UNITS) / UNIT_BYTES
}
