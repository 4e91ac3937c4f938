//! Which pages a fault brings along.

use super::PageFault;
use crate::{BIG_PAGE, BLOCK_PAGES, Mask, Slot};

const BIG_PAGES: usize = BLOCK_PAGES / BIG_PAGE;

pub trait Prefetch: Sync {
    /// Chooses among `eligible`: the pages around the batch that have its advice, padding included.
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
        let resident = fault.resident_on(destination) & eligible;
        let has_fault = |index: &usize| fault.batch.big_page(*index) != 0;
        // For each big page, the eligible pages below it, and those of them that are present.
        let mut below = [(0, 0); BIG_PAGES + 1];
        for index in 0..BIG_PAGES {
            let count = |pages: &Mask| match pages.big_page(index) {
                0 => 0,
                u16::MAX => BIG_PAGE as u64,
                bits => bits.count_ones().into(),
            };
            let all = count(&eligible);
            let present = if has_fault(&index) {
                all
            } else {
                count(&resident)
            };
            below[index + 1] = (below[index].0 + all, below[index].1 + present);
        }
        let (origin, threshold) = (
            eligible.first().unwrap_or(0) / BIG_PAGE,
            fault.settings().prefetch_threshold,
        );
        let region = |index: usize| {
            (0..=BIG_PAGES.ilog2()).rev().find_map(|order| {
                let start = origin + ((index - origin) >> order << order);
                let end = (start + (1 << order)).min(BIG_PAGES);
                let (all, present) = (below[end].0 - below[start].0, below[end].1 - below[start].1);
                (present * 100 > all * threshold)
                    .then(|| Mask::of(start * BIG_PAGE..end * BIG_PAGE))
            })
        };
        (origin..BIG_PAGES)
            .filter(has_fault)
            .filter_map(region)
            .collect()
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
