//! Which 2 MiB block a full GPU gives up.

/// A GPU has just received pages of a block, or hit on pages that it had.
#[derive(Clone, Copy, Debug)]
pub struct BlockUse {
    /// Grows with each epoch, copy and call, and within a kernel that evicts.
    pub step: u64,
    /// `None` if the GPU had no page of the block before.
    pub rank: Option<u64>,
    /// Grows with the time of the GPU's next use of the block. `None` if there is none, or unless
    /// the policy [foresees](Eviction::foresees).
    pub next_use: Option<u64>,
}

pub trait Eviction: Sync {
    /// The block's new rank. The lowest is evicted first, and of equals the lowest address.
    fn rank(&self, used: BlockUse) -> u64;

    /// Whether hits are ranked too. The driver cannot see them, and they slow a replay.
    fn sees_hits(&self) -> bool {
        false
    }

    /// Whether it is told of next uses. Of equal ranks, the highest address then goes first.
    fn foresees(&self) -> bool {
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

/// What a driver could do if it saw every access.
pub struct LeastRecentlyUsed;

impl Eviction for LeastRecentlyUsed {
    fn rank(&self, used: BlockUse) -> u64 {
        used.step
    }

    fn sees_hits(&self) -> bool {
        true
    }
}

/// The block that is needed last goes. No rule evicts fewer blocks, and no driver can follow it.
pub struct Belady;

impl Eviction for Belady {
    fn rank(&self, used: BlockUse) -> u64 {
        used.next_use.map_or(0, |next| u64::MAX / 2 - next)
    }

    fn sees_hits(&self) -> bool {
        true
    }

    fn foresees(&self) -> bool {
        true
    }
}
