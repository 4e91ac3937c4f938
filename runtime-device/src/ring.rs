//! The ring in host memory through which the GPU reports.
//!
//! ```text
//! 0      ANCHORS_START     SLOTS_START     PLACEMENTS_START
//! | tail | anchor, anchor | slot, slot, … | placement, placement, …
//! ```
//!
//! A slot has four words, each with 48 bits of a record and then the number of the ring's lap. Only
//! the host writes the tail, and the placements, which the opening kernel copies to the directory.

use crate::Site;
use crate::layout::{PAGE_SHIFT, PAGES_PER_WORD, WORDS_PER_CELL};

pub(crate) const SLOT_BITS: u32 = 14;
pub const SLOTS: u64 = 1 << SLOT_BITS;
pub const SLOT_BYTES: u64 = 32;
pub const ANCHORS_START: u64 = 64;
pub const SLOTS_START: u64 = 128;
pub const PLACEMENTS_START: u64 = SLOTS_START + SLOTS * SLOT_BYTES;

/// Stand where a record otherwise has the index of its cell.
pub(crate) const OPENED: u32 = u32::MAX;
pub(crate) const CLOSED: u32 = u32::MAX - 1;
/// These three are parts of a tally, and have a page or a line of it added.
pub(crate) const COUNT: u32 = 0xffff_0000;
pub(crate) const WORDS: u32 = COUNT + 1024;
pub(crate) const WHOLE_PAGES: u32 = WORDS + 1024;
/// Added too, by a probe that found no room for a tally.
pub(crate) const NO_TICKET: u32 = 4096;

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
    /// A part of a tally. One that comes straight from a probe has no ticket.
    Tally(Site, Tallied),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tallied {
    /// How many accesses the page at `address` had.
    Count { address: u64, count: u64 },
    /// A bit for each four bytes from `address`.
    Words { address: u64, bits: u32 },
    /// A bit for each page from `address`, if all its words were touched.
    WholePages { address: u64, bits: u32 },
}

impl Record {
    /// Gives `None` unless all words of the slot are those of `position`.
    pub fn decode(slot: [u64; 4], position: u64) -> Option<(Option<Ticket>, Self)> {
        let lap = (position / SLOTS + 1) as u16;
        if slot.iter().any(|word| (word >> 48) as u16 != lap) {
            return None;
        }
        let [low, high, tag] =
            [0, 1, 2].map(|at| slot[at] << 16 >> 16 | slot[3] >> (16 * at) << 48);
        let mut ticket = Some(Ticket((tag >> 32) as u32));
        let record = match tag as u32 {
            OPENED => Self::Opened { gpu_ns: low },
            CLOSED => Self::Closed {
                gpu_ns: low,
                began_at: high,
            },
            tag @ COUNT.. => {
                ticket = ticket.filter(|_| tag & NO_TICKET == 0);
                let (site, first) = Site::from_key(high);
                let (index, bits) = (u64::from(tag % 1024), low as u32);
                let tallied = match tag & !NO_TICKET {
                    ..WORDS => Tallied::Count {
                        address: first + (index << PAGE_SHIFT),
                        count: low,
                    },
                    WORDS..WHOLE_PAGES => Tallied::Words {
                        address: first + 128 * index,
                        bits,
                    },
                    _ => Tallied::WholePages {
                        address: first,
                        bits,
                    },
                };
                Self::Tally(site, tallied)
            }
            index => {
                let bits = CellBits([low, low >> 32, high, high >> 32].map(|word| word as u32));
                Self::Cell { index, bits }
            }
        };
        Some((ticket, record))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_taken_only_when_all_its_words_have_arrived() {
        let position = 3 * SLOTS + 7;
        let slot = [1, 2, 9 << 32 | u64::from(CLOSED), 0xc_000b_000a].map(|word| word | 4 << 48);
        let record = Record::Closed {
            gpu_ns: 0xa << 48 | 1,
            began_at: 0xb << 48 | 2,
        };
        let ticket = Some(Ticket(0xc_0009));
        assert_eq!(Record::decode(slot, position), Some((ticket, record)));
        for late in 0..4 {
            let mut slot = slot;
            slot[late] -= 1 << 48;
            assert_eq!(Record::decode(slot, position), None);
        }
    }
}
