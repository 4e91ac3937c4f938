//! Blocks that start together, see each other's shared memory and have a barrier in common. In a
//! launch without clusters, each block is one.
//!
//! Bits 24 to 30 of a shared address name its block: 0 for the block that uses the address, and
//! otherwise one more than the rank.

use std::cell::Cell;
use std::rc::Rc;

use super::block::BlockState;
use super::context::Context;
use crate::Fault;
use crate::row::{Lanes, POISON};
use crate::view::View;
use crate::window::{BLOCK_TAG, Window};

/// A GPU hands out shared memory in pieces of this size, and faults only beyond the last.
const SHARED_GRANULE: u64 = 128;
const TAG_SHIFT: u32 = BLOCK_TAG.trailing_zeros();

#[derive(Default)]
pub(super) struct Cluster {
    /// Each block's in turn.
    shared: Vec<Cell<u64>>,
    block_words: usize,
    live_threads: Cell<u32>,
    /// The live threads that have not arrived at the barrier.
    pending: Cell<u32>,
    /// All ones after an odd number of completed barriers.
    phase: Cell<Lanes>,
}

impl Cluster {
    pub fn new(blocks: u32, block_threads: u32, shared_bytes: u64) -> Rc<Self> {
        let block_words = shared_bytes.next_multiple_of(SHARED_GRANULE) as usize / 8;
        Rc::new(Self {
            shared: vec![Cell::new(POISON); block_words * blocks as usize],
            block_words,
            live_threads: Cell::new(blocks * block_threads),
            pending: Cell::new(blocks * block_threads),
            phase: Cell::new(0),
        })
    }

    fn stop_waiting_for(&self, lanes: Lanes) {
        self.pending.update(|pending| pending - lanes.count_ones());
        if self.pending.get() == 0 {
            self.phase.update(|phase| !phase);
            self.pending.set(self.live_threads.get());
        }
    }
}

/// A block's part in its cluster.
#[derive(Default)]
pub(crate) struct Membership {
    cluster: Rc<Cluster>,
    /// `%cluster_ctarank`
    pub rank: u32,
    /// For each warp, the lanes that have arrived an odd number of times.
    arrivals: [Lanes; 32],
}

impl Membership {
    pub(super) fn new(cluster: Rc<Cluster>, rank: u32) -> Self {
        Self {
            cluster,
            rank,
            arrivals: [0; 32],
        }
    }

    /// The lanes of `warp` that have arrived at a barrier that is not complete.
    pub fn awaiting(&self, warp: usize) -> Lanes {
        self.arrivals[warp] ^ self.cluster.phase.get()
    }

    pub(super) fn exit(&self, warp: usize, lanes: Lanes) {
        (self.cluster.live_threads).update(|live| live - lanes.count_ones());
        self.cluster.stop_waiting_for(lanes & !self.awaiting(warp));
    }
}

impl Context<'_, '_> {
    pub fn arrive_in_cluster(&mut self, lanes: Lanes) {
        let membership = &mut self.block.membership;
        let new = lanes & !membership.awaiting(self.warp);
        membership.arrivals[self.warp] ^= new;
        membership.cluster.stop_waiting_for(new);
        self.grid.wrote = true;
    }
}

impl BlockState {
    /// The rank of the block that holds a shared or generic `address`.
    #[inline(always)]
    pub fn rank_of(&self, address: u64) -> u32 {
        let tag = ((address & BLOCK_TAG) >> TAG_SHIFT) as u32;
        tag.checked_sub(1).unwrap_or(self.membership.rank)
    }

    /// The same place as `address`, in the block of that `rank`.
    pub fn map_to(&self, address: u64, rank: u32) -> u64 {
        let tag = if rank == self.membership.rank {
            0
        } else {
            u64::from(rank) + 1
        };
        address & !BLOCK_TAG | (tag << TAG_SHIFT).min(BLOCK_TAG)
    }

    /// The shared memory of the block that holds a generic `address`.
    #[inline(always)]
    pub(super) fn shared_view(&self, address: u64) -> Result<View<'_>, Fault> {
        let cluster = &*self.membership.cluster;
        let start = self.rank_of(address) as usize * cluster.block_words;
        match cluster.shared.get(start..start + cluster.block_words) {
            Some(words) => Ok(View::of_words(
                Window::Shared.base() | address & BLOCK_TAG,
                words,
                true,
            )),
            None => Err(Fault::IllegalAddress(address)),
        }
    }
}
