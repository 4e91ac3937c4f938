//! Memory that kernels allocate for themselves, whose address no call on the host reveals.
//!
//! The host places bitmaps for stand-in granules. The first pointer that a kernel gets from the
//! pool becomes its *anchor*, and `ptx/claim.ptx` gives those bitmaps to the granules around it:
//!
//! ```text
//! granule    anchor-2  anchor-1  anchor  anchor+1  anchor+2
//! stand-in      3         1        0        2         4
//! ```

use crate::layout::{FIRST_STAND_IN, GRANULE_SHIFT, Granule, STAND_INS_PER_POOL};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Pool {
    /// What `malloc` and `new` draw on.
    Heap,
    /// The buffers in which a kernel passes arguments to its children.
    ChildArguments,
}

/// Each pool's anchor, in the order of [`Pool::ALL`].
pub type Anchors = [Granule; Pool::ALL.len()];

impl Pool {
    pub const ALL: [Self; 2] = [Self::Heap, Self::ChildArguments];

    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Heap => "heap",
            Self::ChildArguments => "child-arguments",
        }
    }

    /// Enough for a pool of this size, wherever in it the anchor lies. One more always stays
    /// unplaced, and ends the list.
    pub fn stand_ins(self, bytes: u64) -> impl Iterator<Item = Granule> {
        let reach = bytes.div_ceil(1 << GRANULE_SHIFT);
        let count = (2 * reach + 1).min(u64::from(STAND_INS_PER_POOL) - 1) as u32;
        (0..count).map(move |index| Granule(self.first_stand_in() + index))
    }

    pub(crate) const fn first_stand_in(self) -> u32 {
        FIRST_STAND_IN + self as u32 * STAND_INS_PER_POOL
    }
}

/// The granule that got a stand-in's bitmap. Any other granule is itself.
pub(crate) fn resolve(granule: Granule, anchors: &Anchors) -> Granule {
    let Some(index) = granule.0.checked_sub(FIRST_STAND_IN) else {
        return granule;
    };
    let (anchor, index) = (
        anchors[(index / STAND_INS_PER_POOL) as usize],
        index % STAND_INS_PER_POOL,
    );
    Granule((anchor.0).wrapping_add((index >> 1) ^ (index & 1).wrapping_neg()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stand_ins_spread_both_ways_from_their_own_anchor() {
        let anchors = [Granule(100), Granule(500)];
        let resolved = |pool: Pool, bytes| -> Vec<_> {
            (pool.stand_ins(bytes))
                .map(|granule| resolve(granule, &anchors).0)
                .collect()
        };
        assert_eq!(resolved(Pool::Heap, 129 << 20), [100, 99, 101, 98, 102]);
        assert_eq!(resolved(Pool::ChildArguments, 1), [500, 499, 501]);
        assert_eq!(resolved(Pool::Heap, u64::MAX).len(), 1023);
        assert_eq!(resolve(Granule(7), &anchors), Granule(7));
    }
}
