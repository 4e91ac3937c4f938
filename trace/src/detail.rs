//! What an epoch holds beyond its pages, if the user asked for it.

use std::collections::BTreeMap;
use std::ops::AddAssign;

use crate::{LineId, Nanos, Page, PageSet};

pub const WORD_BYTES: u64 = 4;

/// One for each lane and each page that its access reaches. Here an atomic is not also a read
/// and a write.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub reads: u64,
    pub writes: u64,
    pub atomics: u64,
}

impl Counts {
    pub const fn total(self) -> u64 {
        (self.reads.saturating_add(self.writes)).saturating_add(self.atomics)
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Self) {
        self.reads = self.reads.saturating_add(other.reads);
        self.writes = self.writes.saturating_add(other.writes);
        self.atomics = self.atomics.saturating_add(other.atomics);
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub counts: BTreeMap<(Page, LineId), Counts>,
    /// These two count in "pages" of [`WORD_BYTES`].
    pub words_read: PageSet,
    pub words_written: PageSet,
}

/// The pages of one span of time within an epoch.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub start: Nanos,
    pub end: Nanos,
    pub reads: PageSet,
    pub writes: PageSet,
}
