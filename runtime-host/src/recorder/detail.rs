//! What is recorded beyond pages: counts, and time slices inside a kernel.

use std::collections::BTreeMap;

use uvmprof_runtime_device::ring::Tallied;
use uvmprof_runtime_device::{Access, Site};
use uvmprof_trace::{Detail, LineId, Nanos, Page, PageSet, PageSize, Slice, WORD_BYTES};

use super::ring::add_pages;

/// How many copies a bitmap gets while slicing, if there is room.
pub const SLICES: u32 = 64;

pub fn add_tallied(detail: &mut Detail, Site { access, source }: Site, tallied: Tallied) {
    const PAGE_WORDS: u64 = PageSize::KiB4.bytes() / WORD_BYTES;
    let sets = [
        (&mut detail.words_read, Access::Write),
        (&mut detail.words_written, Access::Read),
    ];
    let sets = sets
        .into_iter()
        .filter(|(_, unless)| access != *unless)
        .map(|(words, _)| words);
    match tallied {
        Tallied::Count { address, count } => {
            let page = PageSize::KiB4.page_at(address);
            let counts = detail.counts.entry((page, LineId(source))).or_default();
            *match access {
                Access::Read => &mut counts.reads,
                Access::Write => &mut counts.writes,
                Access::Update => &mut counts.atomics,
            } += count;
        }
        Tallied::Words { address, bits } => {
            sets.for_each(|words| add_pages(words, address / WORD_BYTES, bits.into()))
        }
        Tallied::WholePages { address, bits } => sets.for_each(|words| {
            for page in (0..32).filter(|page| bits >> page & 1 == 1) {
                let first = address / WORD_BYTES + page * PAGE_WORDS;
                words.insert_run(Page(first)..=Page(first + PAGE_WORDS - 1));
            }
        }),
    }
}

/// Adds `more` to an epoch's detail, and the pages that it counts to those read and written.
pub fn finish_detail(detail: &mut Detail, more: Detail, reads: &mut PageSet, writes: &mut PageSet) {
    for (key, counts) in more.counts {
        *detail.counts.entry(key).or_default() += counts;
    }
    for (own, more) in [
        (&mut detail.words_read, more.words_read),
        (&mut detail.words_written, more.words_written),
    ] {
        *own |= &more;
        own.compact();
    }
    for (&(page, _), counts) in &detail.counts {
        if counts.reads + counts.atomics > 0 {
            reads.insert(page);
        }
        if counts.writes + counts.atomics > 0 {
            writes.insert(page);
        }
    }
}

/// One launch's pages by slice. The last copy of a bitmap takes all later slices too.
pub struct Slicer {
    shift: u32,
    /// By number, and whether it has no end.
    slices: BTreeMap<(u32, bool), [PageSet; 2]>,
}

impl Slicer {
    pub fn new(shift: u32) -> Self {
        let slices = BTreeMap::new();
        Self { shift, slices }
    }

    /// The pages read and written.
    pub fn slice(&mut self, copy: u32, copies: u32) -> &mut [PageSet; 2] {
        self.slices.entry((copy, copy + 1 == copies)).or_default()
    }

    pub fn finish(self, start: Nanos, end: Nanos) -> Vec<Slice> {
        let begins = |slice: u32| Nanos(start.0 + (u64::from(slice) << self.shift)).min(end);
        let slices = self
            .slices
            .into_iter()
            .map(|((number, endless), mut pages)| {
                pages.iter_mut().for_each(PageSet::compact);
                let [reads, writes] = pages;
                Slice {
                    start: begins(number),
                    end: if endless { end } else { begins(number + 1) },
                    reads,
                    writes,
                }
            });
        slices.collect()
    }
}
