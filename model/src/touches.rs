//! Sets of pages, cut into blocks.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use uvmprof_trace::{Detail, LineId, Page};

use crate::mask::{BLOCK_PAGES, Mask};

const PAGES: u64 = BLOCK_PAGES as u64;
const WARP_LANES: u64 = 32;
/// What one access to another agent's memory carries.
pub const ACCESS_BYTES: u64 = 128;
/// Without counts, a page that an epoch touched is taken to be read through once.
pub const ACCESSES_PER_PAGE: u64 = 32;

/// The same pages in each of some blocks. A block's number is its address over 2 MiB.
#[derive(Clone, Debug, PartialEq)]
pub struct Touch {
    pub blocks: Range<u64>,
    pub reads: Mask,
    pub writes: Mask,
    /// How many lanes accessed each page, where that was counted.
    pub lanes: BTreeMap<usize, u32>,
}

impl Touch {
    pub fn accesses(&self, page: usize) -> u64 {
        (self.lanes.get(&page)).map_or(ACCESSES_PER_PAGE, |lanes| {
            u64::from(*lanes).div_ceil(WARP_LANES)
        })
    }
}

/// Gives each block that has counts a touch of its own.
pub fn with_counts(touches: Vec<Touch>, detail: Option<&Detail>) -> Vec<Touch> {
    let Some(detail) = detail else {
        return touches;
    };
    let mut counted: Vec<Touch> = Vec::new();
    for touch in touches {
        let part = |blocks| Touch {
            blocks,
            ..touch.clone()
        };
        let key = |block| (Page(block * PAGES), LineId(0));
        let mut next = touch.blocks.start;
        for ((page, _), counts) in detail.counts.range(key(next)..key(touch.blocks.end)) {
            let block = page.0 / PAGES;
            if block >= next {
                counted.extend((block > next).then(|| part(next..block)));
                next = block + 1;
                counted.push(part(block..next));
            }
            if let Some(last) = counted.last_mut() {
                let lanes = last.lanes.entry((page.0 % PAGES) as usize).or_default();
                *lanes = lanes.saturating_add(counts.total().try_into().unwrap_or(u32::MAX));
            }
        }
        counted.extend((next < touch.blocks.end).then(|| part(next..touch.blocks.end)));
    }
    counted
}

/// At most three pieces: the whole blocks, and the part of a block at each end.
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

pub fn touches(
    reads: impl IntoIterator<Item = RangeInclusive<Page>>,
    writes: impl IntoIterator<Item = RangeInclusive<Page>>,
) -> Vec<Touch> {
    let mut kinds = [by_block(reads), by_block(writes)].map(|kind| kind.into_iter().peekable());
    let (mut touches, mut next) = (Vec::<Touch>::new(), 0);
    loop {
        let heads = kinds.each_mut().map(|kind| {
            kind.next_if(|(blocks, _)| blocks.end <= next);
            kind.peek().cloned()
        });
        let ranges = || heads.iter().flatten().map(|(blocks, _)| blocks);
        let Some(start) = ranges().map(|blocks| blocks.start.max(next)).min() else {
            return touches;
        };
        let edges = ranges().flat_map(|blocks| [blocks.start, blocks.end]);
        next = edges.filter(|edge| *edge > start).min().unwrap_or(u64::MAX);
        let [reads, writes] = heads.map(|head| {
            head.filter(|(blocks, _)| blocks.contains(&start))
                .map_or(Mask::EMPTY, |(_, mask)| mask)
        });
        match touches.last_mut() {
            Some(last) if (last.blocks.end, last.reads, last.writes) == (start, reads, writes) => {
                last.blocks.end = next;
            }
            _ => touches.push(Touch {
                blocks: start..next,
                reads,
                writes,
                lanes: BTreeMap::new(),
            }),
        }
    }
}

fn by_block(runs: impl IntoIterator<Item = RangeInclusive<Page>>) -> Vec<(Range<u64>, Mask)> {
    let mut merged: Vec<(Range<u64>, Mask)> = Vec::new();
    for (blocks, mask) in runs.into_iter().flat_map(pieces) {
        match merged.last_mut() {
            Some((same, pages)) if *same == blocks => *pages |= mask,
            _ => merged.push((blocks, mask)),
        }
    }
    merged
}
