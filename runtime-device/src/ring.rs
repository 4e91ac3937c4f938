//! The ring in host memory through which the GPU reports.
//!
//! ```text
//! 0      ANCHORS_START     SLOTS_START     PLACEMENTS_START
//! | tail | anchor, anchor | slot, slot, … | placement, placement, …
//! ```
//!
//! The GPU fills a slot and then releases its last word, the slot's position plus one. Only the
//! host writes the tail, and the placements, which the opening kernel copies to the directory.

use crate::layout::{PAGES_PER_WORD, WORDS_PER_CELL};

pub const SLOTS: u64 = 1 << 14;
pub const SLOT_BYTES: u64 = 32;
pub const ANCHORS_START: u64 = 64;
pub const SLOTS_START: u64 = 128;
pub const PLACEMENTS_START: u64 = SLOTS_START + SLOTS * SLOT_BYTES;

/// Stand where a record otherwise has the index of its cell.
pub(crate) const OPENED: u32 = u32::MAX;
pub(crate) const CLOSED: u32 = u32::MAX - 1;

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
