//! Which pages a fault brings along.

use super::PageFault;
use crate::{BIG_PAGE, BLOCK_PAGES, Mask, Slot};

const BIG_PAGES: usize = BLOCK_PAGES / BIG_PAGE;

pub trait Prefetch: Sync {
    /// Chooses among `eligible`: the run of pages around the batch that have its advice, padding included.
    /// It is asked only when the driver's settings allow a prefetch.
    fn pages(&self, fault: &PageFault<'_>, destination: Slot, eligible: Mask) -> Mask;
}

/// The driver's rule: for each fault, the largest aligned region around it that is mostly at the
/// destination already, once the batch's faults have been widened to 64 KiB.
pub struct TreePrefetcher;

impl Prefetch for TreePrefetcher {
    fn pages(&self, fault: &PageFault<'_>, destination: Slot, eligible: Mask) -> Mask {
        if fault.preferred_location() == Some(destination)
            && (eligible & fault.populated()).is_empty()
        {
            return eligible;
        }
        let (Some(first), Some(last)) = (eligible.first(), eligible.last()) else {
            return Mask::EMPTY;
        };
        let present = (fault.resident_on(destination) | fault.batch.big_pages()) & eligible;
        let (present_below, origin) = (present.running_count(), first / BIG_PAGE);
        let region = |index: usize| {
            (0..=BIG_PAGES.ilog2()).rev().find_map(|order| {
                let start = origin + ((index - origin) >> order << order);
                let end = (start + (1 << order)).min(BIG_PAGES);
                let all = (end * BIG_PAGE).min(last + 1) - (start * BIG_PAGE).max(first);
                let present = present_below(end) - present_below(start);
                (present * 100 > all as u64 * fault.settings().prefetch_threshold)
                    .then_some(start..end)
            })
        };
        let (mut pages, mut left) = (Mask::EMPTY, fault.batch & eligible);
        // Regions nest, so a fault inside the last one would give the same.
        while let Some(page) = left.first() {
            let found =
                region(page / BIG_PAGE).map(|it| Mask::of(it.start * BIG_PAGE..it.end * BIG_PAGE));
            pages |= found.unwrap_or_default();
            left &= !found.unwrap_or_else(|| Mask::around(page, BIG_PAGE));
        }
        pages
    }
}

/// The aligned group of so many 4 KiB pages around each fault.
pub struct Aligned(pub usize);

impl Prefetch for Aligned {
    fn pages(&self, fault: &PageFault<'_>, _: Slot, _: Mask) -> Mask {
        let widen = |run: std::ops::Range<usize>| {
            Mask::of(run.start - run.start % self.0..run.end.next_multiple_of(self.0))
        };
        fault.batch.runs().map(widen).collect()
    }
}
