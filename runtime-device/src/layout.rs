//! The arena: one block of device memory for each context, aligned to [`TAG_BYTES`].
//!
//! ```text
//! 0                 DIRECTORY         CONTROL LAST_USES       UNITS
//! | table, table, … | entry, entry, … | words | generations   | unit 0 (strays) | unit 1 | …
//! ```
//!
//! Each SM has a *table* of *tags*, which name pages that a grid has marked lately.
//!
//! The address space is cut into *granules*. A *unit* is one copy of one granule's bitmap, after a
//! header. The directory has an *entry* for each granule: its first unit, and its last copy. A zero
//! entry therefore leads to unit 0, which catches every stray address without a branch.
//!
//! A bitmap is a row of 16-byte *cells*. Each of a cell's four words covers 16 pages: reads in its
//! low half, writes in its high half. The collector numbers a granule's cells with all copies of a
//! column side by side, and merges neighbouring lanes.
//!
//! Probes are compiled into users' programs. Any change here needs a new [`VERSION`].

use crate::Pool;

pub const VERSION: u32 = 1;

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
pub const BITMAP: u32 = 32;
pub const UNIT_BYTES: u32 = BITMAP + CELLS_PER_UNIT * CELL_BYTES;

pub const TABLE_SHIFT: u32 = 12;
/// SMs whose ids have the same low bits share a table.
pub const TABLE_BITS: u32 = 7;
pub const TAG_BYTES: u32 = 1 << (TABLE_SHIFT + TABLE_BITS);
/// For each [`crate::Access`]: where in a table its tags start, and how many there are.
pub const TAG_PARTS: [(u32, u32); 3] = [(0, 256), (2048, 128), (3072, 128)];

pub const DIRECTORY: u32 = TAG_BYTES;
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
/// Whether probes built with detail report each access (`u32`).
pub const DETAIL_IS_ON: u32 = CONTROL + 12;
/// Where the GPU finds the ring (`u64`).
pub const RING_ADDRESS: u32 = CONTROL + 16;
/// Log2 of a time slice in nanoseconds, or 0 if there are none (`u32`).
pub const SLICE_SHIFT: u32 = CONTROL + 24;
/// For each pool, its anchor, and how many stand-ins were given out (`u32` each).
pub const POOLS: u32 = CONTROL + 32;
/// When the latest launch was opened, on the GPU's clock (`u64`).
pub const OPENED_NS: u32 = CONTROL + 48;
/// Starts at [`FIRST_GENERATION`], and each collector raises it (`u32`). Probes read it, so it has a cache
/// line to itself.
pub const GENERATION: u32 = CONTROL + 128;
pub const FIRST_GENERATION: u32 = 1;
/// For each first unit, the latest [`GENERATION`] in which a probe went there (`u32`).
pub const LAST_USES: u32 = CONTROL + 256;
/// The collector reads up to 160 last uses beyond the last unit's.
pub const UNITS: u32 = LAST_USES + 4 * (MAX_ARENA_BYTES / UNIT_BYTES + 160).next_multiple_of(32);

pub const MIN_ARENA_BYTES: u32 = 6 << 20;
pub const DEFAULT_ARENA_BYTES: u32 = 32 << 20;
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
