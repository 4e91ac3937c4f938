//! The advice and prefetches that the pages of an allocation have had.

use std::collections::BTreeMap;
use std::ops::Range;

use uvmprof_virtual_abi::Location;

/// What holds from each listed page up to the next.
#[derive(Default)]
pub struct Advice(BTreeMap<u64, Hints>);

#[derive(Clone, Copy, Default)]
pub struct Hints {
    pub read_mostly: bool,
    pub preferred: Location,
    pub prefetched: Location,
    /// Bit 0 is the CPU, and the GPUs follow.
    pub accessed_by: u32,
}

impl Advice {
    fn at(&self, page: u64) -> Hints {
        self.0
            .range(..=page)
            .next_back()
            .map(|(_, hints)| *hints)
            .unwrap_or_default()
    }

    pub fn change(&mut self, pages: Range<u64>, change: impl Fn(&mut Hints)) {
        for edge in [pages.start, pages.end] {
            self.0.insert(edge, self.at(edge));
        }
        self.0.range_mut(pages).for_each(|(_, hints)| change(hints));
    }

    /// What all the pages have in common.
    pub fn common(&self, pages: Range<u64>) -> Hints {
        let same = |one, other| {
            if one == other {
                one
            } else {
                Location::default()
            }
        };
        self.0
            .range(pages.clone())
            .fold(self.at(pages.start), |all, (_, next)| Hints {
                read_mostly: all.read_mostly && next.read_mostly,
                preferred: same(all.preferred, next.preferred),
                prefetched: same(all.prefetched, next.prefetched),
                accessed_by: all.accessed_by & next.accessed_by,
            })
    }
}
