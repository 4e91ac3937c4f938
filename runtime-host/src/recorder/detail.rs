//! What is recorded beyond pages: counts, and time slices inside a kernel.

use std::collections::BTreeMap;

use uvmprof_runtime_device::Access;
use uvmprof_runtime_device::ring::Touch;
use uvmprof_trace::{Detail, LineId, Nanos, PageSet, PageSize, Slice, WORD_BYTES};

use super::ring::add_pages;

/// How many copies a bitmap gets while slicing, if there is room.
pub const SLICES: u32 = 64;

pub fn count_access(detail: &mut Detail, touch: Touch) {
    let page = PageSize::KiB4.page_at(touch.address);
    let counts = detail
        .counts
        .entry((page, LineId(touch.source)))
        .or_default();
    *match touch.access {
        Access::Read => &mut counts.reads,
        Access::Write => &mut counts.writes,
        Access::Update => &mut counts.atomics,
    } += u64::from(touch.lanes);
    let first = touch.address / WORD_BYTES;
    if touch.access != Access::Write {
        add_pages(&mut detail.words_read, first, touch.words.into());
    }
    if touch.access != Access::Read {
        add_pages(&mut detail.words_written, first, touch.words.into());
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
