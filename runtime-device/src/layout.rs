//! The arena: one block of device memory for each context.
//!
//! ```text
//! 0          CONTROL      COPY_BITS       BITMAPS
//! | directory | head, units | a byte a unit | unit 0 (stray) | unit 1 | unit 2 | …
//! ```
//!
//! The address space is cut into *granules*. A *unit* is one copy of one granule's bitmap. The
//! directory has a word for each granule: the offset of its first unit, plus log2 of its copies.
//! A zero word therefore leads to unit 0, which catches every stray address without a branch.
//!
//! A granule's units are a matrix of 16-byte *cells*, with all copies of a column side by side,
//! so the collector reads them in order and merges neighbouring lanes. Each of a cell's four
//! words covers 16 pages: reads in its low half, writes in its high half.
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
pub const UNIT_BYTES: u32 = CELLS_PER_UNIT * CELL_BYTES;

/// User addresses have 47 bits. Higher ones share one more directory word, which stays zero.
pub const GRANULES: u32 = 1 << (47 - GRANULE_SHIFT);
/// The bits of a directory word that hold log2 of the copies.
pub const COPY_BITS_MASK: u32 = 31;

/// The directory goes on with words for the stand-ins of each [`Pool`].
pub const FIRST_STAND_IN: u32 = GRANULES + 32;
pub const STAND_INS_PER_POOL: u32 = 1024;

const CONTROL: u32 = (FIRST_STAND_IN + Pool::ALL.len() as u32 * STAND_INS_PER_POOL) * 4;
/// How many ring slots were ever reserved (`u64`). PCIe has no atomics on host memory.
pub const RING_HEAD: u32 = CONTROL;
/// How many units the collector must scan (`u32`).
pub const UNITS_IN_USE: u32 = CONTROL + 8;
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
pub const COPY_BITS: u32 = CONTROL + 128;
pub const BITMAPS: u32 = (COPY_BITS + MAX_ARENA_BYTES / UNIT_BYTES).next_multiple_of(UNIT_BYTES);

pub const MIN_ARENA_BYTES: u32 = 5 << 20;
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
    (arena_bytes - BITMAPS) / UNIT_BYTES
}
