//! The passes over a view that a whole report needs. They are independent, and run in parallel.

use std::collections::BTreeMap;

use uvmprof_analysis::memory::{Class, Movement, Unused};
use uvmprof_analysis::statistics::Statistics;
use uvmprof_analysis::{AllocationDetail, Part, Sharing, View};
use uvmprof_trace::AllocationId;

use crate::modelled::Modelled;

/// Of one allocation, or of several on one page together.
pub type DetailEntry = (Vec<AllocationId>, AllocationDetail);

pub struct Answers<'v> {
    pub movement: Option<Movement>,
    pub modelled: Option<Modelled>,
    pub unused: Option<BTreeMap<Option<AllocationId>, Unused>>,
    pub statistics: Statistics,
    pub ranges: Vec<Part<'v>>,
    pub classes: BTreeMap<AllocationId, Class>,
    pub details: Vec<DetailEntry>,
}

impl<'v> Answers<'v> {
    pub fn of(view: &'v View<'v>, sharing: &Sharing) -> Self {
        let replays = || rayon::join(|| Modelled::of(view), || Movement::of(view));
        let of_accesses = || {
            let details = Vec::from_iter(view.allocation_details());
            (
                view.ranges_and_phases(),
                Class::of_each(view, sharing),
                details,
            )
        };
        let ((modelled, movement), (statistics, (ranges, classes, details))) =
            rayon::join(replays, || {
                rayon::join(|| Statistics::of(view), of_accesses)
            });
        Self {
            movement,
            modelled,
            unused: Unused::of_each(view),
            statistics,
            ranges,
            classes,
            details,
        }
    }
}
