//! Which 2 MiB block a full GPU gives up.

/// A GPU has just received pages of a block, or hit on pages that it had.
#[derive(Clone, Copy, Debug)]
pub struct BlockUse {
    /// Counts the replay's epochs, copies and calls.
    pub step: u64,
    /// `None` if the GPU had no page of the block before.
    pub rank: Option<u64>,
}

pub trait Eviction: Sync {
    /// The block's new rank. The lowest is evicted first, and of equals the lowest address.
    fn rank(&self, used: BlockUse) -> u64;

    /// Whether hits are ranked too. The driver cannot see them, and they slow a replay.
    fn sees_hits(&self) -> bool {
        false
    }
}

/// The driver's rule: the block that received a page longest ago goes.
pub struct LeastRecentlyMigrated;

impl Eviction for LeastRecentlyMigrated {
    fn rank(&self, used: BlockUse) -> u64 {
        used.step
    }
}
