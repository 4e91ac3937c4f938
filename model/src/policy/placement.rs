//! Where a faulted page goes.

use super::PageFault;
use crate::{CPU, Mask, Slot};

/// If the agent that faulted cannot map the place that is chosen, the page moves to that agent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// It stays where it is, and is accessed remotely.
    MapInPlace,
    MoveTo(Slot),
}

pub trait Placement: Sync {
    /// Not asked about a page that is duplicated, or whose holder or preferred location faulted.
    /// The answer holds for all pages of the batch that have the same holders.
    fn place(&self, fault: &PageFault<'_>) -> Decision;

    /// The pages of the block that the prefetcher may move along with it.
    fn movable(&self, _fault: &PageFault<'_>) -> Mask {
        Mask::FULL
    }

    /// The block's next [`PageFault::note`], after a batch. Few distinct notes keep a replay fast.
    fn remember(&self, fault: &PageFault<'_>) -> u32 {
        fault.note()
    }
}

/// The driver's rule: a page moves to whoever touches it, unless advice says otherwise.
pub struct OnTouch;

impl Placement for OnTouch {
    fn place(&self, fault: &PageFault<'_>) -> Decision {
        if fault.is_accessed_by() && fault.holder().is_some_and(|it| fault.can_map(it)) {
            return Decision::MapInPlace;
        }
        Decision::MoveTo(fault.preferred_location().unwrap_or(fault.by))
    }
}

/// A page stays on the first GPU that gets it, until the CPU takes it.
pub struct FirstTouch;

impl Placement for FirstTouch {
    fn place(&self, fault: &PageFault<'_>) -> Decision {
        match fault.holder() {
            None | Some(CPU) => OnTouch.place(fault),
            Some(_) => Decision::MapInPlace,
        }
    }

    fn movable(&self, fault: &PageFault<'_>) -> Mask {
        match fault.by {
            CPU => Mask::FULL,
            _ => fault.resident_on(CPU) | !fault.populated(),
        }
    }
}
