//! Which pages a fault brings along.

use super::PageFault;
use crate::settings::BIG_PAGE;
use crate::{BLOCK_PAGES, Mask, Slot};

pub trait Prefetch: Sync {
    /// Chooses among `eligible`: the block's pages that have the faulted page's advice. It is asked
    /// only when the driver's settings allow a prefetch.
    fn pages(&self, fault: &PageFault<'_>, destination: Slot, eligible: Mask) -> Mask;
}

/// The driver's rule: the largest aligned region around the fault that is mostly at the
/// destination already, once the fault has been widened to 64 KiB.
pub struct TreePrefetcher;

impl Prefetch for TreePrefetcher {
    fn pages(&self, fault: &PageFault<'_>, destination: Slot, eligible: Mask) -> Mask {
        let is_first_touch = || (eligible & fault.populated()).is_empty();
        if fault.preferred_location() == Some(destination) && is_first_touch() {
            return eligible;
        }
        let present = fault.resident_on(destination) | Mask::around(fault.page, BIG_PAGE);
        let threshold = fault.settings().prefetch_threshold;
        (BIG_PAGE.ilog2()..=BLOCK_PAGES.ilog2())
            .rev()
            .map(|order| Mask::around(fault.page, 1 << order) & eligible)
            .find(|region| (present & *region).len() * 100 > region.len() * threshold)
            .unwrap_or_default()
    }
}
