//! The ring in host memory through which the GPU reports.
//!
//! ```text
//! 0      ANCHORS_START     SLOTS_START     PLACEMENTS_START
//! | tail | anchor, anchor | slot, slot, … | placement, placement, …
//! ```
//!
//! The GPU fills a slot and then releases its last word, the slot's position plus one. Only the
//! host writes the tail, and the placements, which the opening kernel copies to the directory.

use crate::Access;
use crate::layout::{PAGES_PER_WORD, WORDS_PER_CELL};

pub const SLOTS: u64 = 1 << 14;
pub const SLOT_BYTES: u64 = 32;
pub const ANCHORS_START: u64 = 64;
pub const SLOTS_START: u64 = 128;
pub const PLACEMENTS_START: u64 = SLOTS_START + SLOTS * SLOT_BYTES;

/// Stand where a record otherwise has the index of its cell.
pub(crate) const OPENED: u32 = u32::MAX;
pub(crate) const CLOSED: u32 = u32::MAX - 1;
pub(crate) const TOUCHED: u32 = u32::MAX - 2;

/// Ties records to the launch that they follow. It wraps around.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Ticket(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Record {
    /// The launch is next in its stream.
    Opened { gpu_ns: u64 },
    /// What the collector took from one column of a bitmap.
    Cell { index: u32, bits: CellBits },
    /// One block of the collector is done. It began when the ring's head was at `began_at`.
    Closed { gpu_ns: u64, began_at: u64 },
    /// From a probe with detail, which does not know its launch's ticket.
    Touched(Touch),
}

/// What some lanes of a warp did to one 128-byte line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Touch {
    pub address: u64,
    pub access: Access,
    /// None if their accesses were counted in an earlier line of the page.
    pub lanes: u8,
    /// A bit for each four bytes.
    pub words: u32,
    pub source: u32,
}

impl Record {
    /// Reads a slot's first three words.
    pub fn decode([low, high, tag]: [u64; 3]) -> (Ticket, Self) {
        let record = match tag as u32 {
            OPENED => Self::Opened { gpu_ns: low },
            CLOSED => Self::Closed {
                gpu_ns: low,
                began_at: high,
            },
            TOUCHED => Self::Touched(Touch {
                address: (low & ((1 << 40) - 1)) << 7,
                access: match low >> 48 & 3 {
                    0 => Access::Read,
                    1 => Access::Write,
                    _ => Access::Update,
                },
                lanes: (low >> 56) as u8,
                words: high as u32,
                source: (high >> 32) as u32,
            }),
            index => {
                let bits = CellBits([low, low >> 32, high, high >> 32].map(|word| word as u32));
                Self::Cell { index, bits }
            }
        };
        (Ticket((tag >> 32) as u32), record)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CellBits(pub [u32; WORDS_PER_CELL]);

impl CellBits {
    /// A bit for each of the cell's 64 pages.
    pub fn reads(self) -> u64 {
        self.halves(0)
    }

    pub fn writes(self) -> u64 {
        self.halves(PAGES_PER_WORD)
    }

    fn halves(self, shift: u32) -> u64 {
        let half = |word: &u32| u64::from((word >> shift) as u16);
        (self.0.iter().rev()).fold(0, |pages, word| pages << PAGES_PER_WORD | half(word))
    }
}
