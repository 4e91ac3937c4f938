//! Numbers the 2 MiB blocks that ever hold managed memory, so that a replay can keep them in arrays.

use std::ops::{Range, RangeInclusive};

use rangemap::RangeSet;
use uvmprof_trace::{Memory, Page, PageSize, Trace};

use crate::{BLOCK_PAGES, Mask};

const PAGES: u64 = BLOCK_PAGES as u64;

/// A block's *number* is its address over 2 MiB, and its *index* is its place in the arrays.
pub struct Layout {
    /// The numbers of consecutive blocks, and the first one's index. One index is left out between two.
    regions: Vec<(Range<u64>, u32)>,
    pub length: usize,
}

impl Layout {
    pub fn regions(trace: &Trace) -> RangeSet<u64> {
        let managed = trace
            .allocations
            .values()
            .filter(|it| it.memory == Memory::Managed);
        let blocks = managed.map(|it| PageSize::MiB2.pages_of(it.address, it.bytes));
        blocks.map(|it| it.start().0..it.end().0 + 1).collect()
    }

    pub fn of(trace: &Trace) -> Self {
        let mut length = 0;
        let regions = Vec::from_iter(Self::regions(trace).into_iter().map(|numbers| {
            let first = length as u32;
            length += (numbers.end - numbers.start) as usize + 1;
            (numbers, first)
        }));
        Self { regions, length }
    }

    /// Of those of the blocks that it has.
    pub fn indices(&self, numbers: Range<u64>) -> impl Iterator<Item = Range<u32>> {
        let from = self
            .regions
            .partition_point(|(own, _)| own.end <= numbers.start);
        let overlapping = self.regions[from..]
            .iter()
            .take_while(move |(own, _)| own.start < numbers.end);
        overlapping.map(move |(own, first)| {
            let index = |number: u64| first + (number.clamp(own.start, own.end) - own.start) as u32;
            index(numbers.start)..index(numbers.end)
        })
    }

    /// The same pages in each of some blocks.
    pub fn pieces(&self, pages: RangeInclusive<Page>) -> impl Iterator<Item = (Range<u32>, Mask)> {
        pieces(pages)
            .flat_map(|(numbers, mask)| self.indices(numbers).map(move |indices| (indices, mask)))
    }

    pub fn number(&self, index: u32) -> u64 {
        let (numbers, first) =
            &self.regions[self.regions.partition_point(|(_, first)| *first <= index) - 1];
        numbers.start + u64::from(index - first)
    }
}

/// At most three, by their blocks' numbers: the whole blocks, and the part of a block at each end.
pub fn pieces(pages: RangeInclusive<Page>) -> impl Iterator<Item = (Range<u64>, Mask)> {
    let (mut next, end) = (pages.start().0, pages.end().0 + 1);
    std::iter::from_fn(move || {
        let (block, offset) = (next / PAGES, next % PAGES);
        let left = end.checked_sub(next).filter(|left| *left > 0)?;
        if offset == 0 && left >= PAGES {
            next += left - left % PAGES;
            return Some((block..next / PAGES, Mask::FULL));
        }
        let length = left.min(PAGES - offset);
        next += length;
        Some((
            block..block + 1,
            Mask::of(offset as usize..(offset + length) as usize),
        ))
    })
}
