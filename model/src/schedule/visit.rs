//! What one step does in one block.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_trace::{Counts, Detail, Page, PageSet, WORD_BYTES};

use crate::block::Needs;
use crate::{BLOCK_PAGES, Mask, PAGE_BYTES, SECTOR_BYTES};

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Visit {
    pub reads: Mask,
    pub writes: Mask,
    /// How many of its pages can fault in one batch.
    pub window: u16,
    /// A copy goes through each page exactly once.
    pub is_copy: bool,
    pub extra: Option<Box<Extra>>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Extra {
    pub atomics: Mask,
    /// Runs of pages, in order, with the bytes that each page's accesses would take to another agent.
    pub counted: Vec<(Range<u16>, u64)>,
    /// The 64 KiB pages in the order of their first touches, unless that is ascending.
    pub order: Vec<u8>,
}

/// A kernel with time slices faults in each of them, and is charged for remote accesses once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Whole,
    FaultsOnly,
    RemoteOnly,
}

impl Visit {
    pub fn needs(&self, allocated: Mask) -> Needs {
        Needs {
            touched: (self.reads | self.writes) & allocated,
            writes: self.writes & allocated,
            atomics: self
                .extra
                .as_ref()
                .map_or(Mask::EMPTY, |it| it.atomics & allocated),
        }
    }

    pub fn order(&self) -> &[u8] {
        self.extra.as_ref().map_or(&[], |it| &it.order)
    }

    pub fn counted(&self) -> impl Iterator<Item = (Range<usize>, u64)> {
        let runs = self.extra.iter().flat_map(|it| &it.counted);
        runs.map(|(pages, bytes)| (pages.start.into()..pages.end.into(), *bytes))
    }

    /// What the accesses to a remote page carry, and whether that is known.
    pub fn bytes_on(&self, page: usize) -> (u64, bool) {
        let ways = u64::from(self.reads.has(page)) + u64::from(self.writes.has(page));
        let counted = self.counted().find(|(pages, _)| pages.contains(&page));
        counted.map_or((ways * PAGE_BYTES, self.is_copy), |(_, bytes)| {
            (bytes, true)
        })
    }
}

/// By the number of each block that has counts.
pub fn from_counts<'d>(details: impl Iterator<Item = &'d Detail>) -> BTreeMap<u64, Extra> {
    let mut all = Detail::default();
    let mut counts = BTreeMap::<Page, Counts>::new();
    for detail in details {
        detail
            .counts
            .iter()
            .for_each(|((page, _), it)| *counts.entry(*page).or_default() += *it);
        all.words_read |= &detail.words_read;
        all.words_written |= &detail.words_written;
    }
    let [read, written] =
        [&all.words_read, &all.words_written].map(|words| footprints(words, &counts));
    let mut extras = BTreeMap::<_, Extra>::new();
    for (((page, counts), read), written) in counts.into_iter().zip(read).zip(written) {
        let extra = extras.entry(page.0 / BLOCK_PAGES as u64).or_default();
        let index = (page.0 % BLOCK_PAGES as u64) as u16;
        if counts.atomics > 0 {
            extra.atomics |= Mask::around(index.into(), 1);
        }
        // Lanes share a sector as far as the words that were touched do. Each atomic goes alone.
        let sectors = |lanes: u64, (words, sectors): (u64, u64)| {
            let shared = lanes.saturating_mul(sectors.max(1)).div_ceil(words.max(1));
            shared.saturating_add(counts.atomics).max(sectors)
        };
        let bytes = sectors(counts.reads, read)
            .saturating_add(sectors(counts.writes, written))
            .saturating_mul(SECTOR_BYTES);
        match extra.counted.last_mut() {
            Some((pages, same)) if (pages.end, *same) == (index, bytes) => pages.end += 1,
            _ => extra.counted.push((index..index + 1, bytes)),
        }
    }
    extras
}

/// How many words and sectors each of the pages has among `words`.
fn footprints(words: &PageSet, pages: &BTreeMap<Page, Counts>) -> Vec<(u64, u64)> {
    const PAGE_WORDS: u64 = PAGE_BYTES / WORD_BYTES;
    const SECTOR_WORDS: u64 = SECTOR_BYTES / WORD_BYTES;
    let mut runs = words.runs().map(|it| (it.start().0, it.end().0)).peekable();
    Vec::from_iter(pages.keys().map(|page| {
        let start = page.0.saturating_mul(PAGE_WORDS);
        let (last, mut words, mut sectors, mut counted_below) = (start | (PAGE_WORDS - 1), 0, 0, 0);
        while let Some(&(low, high)) = runs.peek().filter(|(low, _)| *low <= last) {
            if high >= start {
                let (low, high) = (low.max(start), high.min(last));
                words += high - low + 1;
                sectors += high / SECTOR_WORDS + 1 - (low / SECTOR_WORDS).max(counted_below);
                counted_below = high / SECTOR_WORDS + 1;
            }
            if high > last {
                break;
            }
            runs.next();
        }
        (words, sectors)
    }))
}
