//! A block's sixteen barriers, and one for each warpgroup. As on hardware they count warps, and a warp has arrived once all
//! its lanes that have not exited have.

use crate::Fault;
use crate::row::{Lanes, WARP_SIZE, each_lane};

const BARRIERS: usize = 16;
const MAX_WARPS: usize = 32;

/// Of the threads at a barrier, how many brought a true predicate and how many there were.
#[derive(Default, Clone, Copy)]
pub(super) struct Votes {
    pub yes: u32,
    pub threads: u32,
}

pub(super) struct Arrival {
    pub warp: usize,
    pub lanes: Lanes,
    /// Those of them with a true predicate.
    pub yes: Lanes,
    /// `None` for the whole block.
    pub expected_threads: Option<u32>,
    pub waits: bool,
}

#[derive(Default)]
struct Barrier {
    arrived: [Lanes; MAX_WARPS],
    waiting: [Lanes; MAX_WARPS],
    /// A bit for each warp that has wholly arrived.
    complete: u32,
    expected_threads: Option<u32>,
    votes: Votes,
}

#[derive(Default)]
pub(super) struct Barriers {
    barriers: [Barrier; BARRIERS + MAX_WARPS / 4],
    /// A bit for each barrier at which a lane has arrived.
    in_use: u32,
    live: [Lanes; MAX_WARPS],
    /// A bit for each warp with live lanes.
    live_warps: u32,
    released: [(Lanes, Votes); MAX_WARPS],
}

impl Barriers {
    /// Starts a block whose warps have these lanes.
    pub fn reset(&mut self, warps: impl Iterator<Item = Lanes>) {
        for id in each_lane(std::mem::take(&mut self.in_use)) {
            self.barriers[id] = Barrier::default();
        }
        for (warp, lanes) in warps.enumerate() {
            self.live[warp] = lanes;
            self.live_warps |= 1 << warp;
        }
    }

    /// The lanes of `warp` that have not exited.
    pub fn live(&self, warp: usize) -> Lanes {
        self.live[warp]
    }

    /// With no `id`, at the barrier of the warp's group.
    pub fn arrive(&mut self, id: Option<u32>, arrival: &Arrival) -> Result<(), Fault> {
        let id = match id {
            Some(id) if id as usize >= BARRIERS => {
                return Err(Fault::IllegalInstruction("a block has 16 barriers"));
            }
            Some(id) => id as usize,
            None => BARRIERS + arrival.warp / 4,
        };
        let barrier = &mut self.barriers[id];
        self.in_use |= 1 << id;
        barrier.arrived[arrival.warp] |= arrival.lanes;
        if arrival.waits {
            barrier.waiting[arrival.warp] |= arrival.lanes;
        }
        barrier.expected_threads = arrival.expected_threads;
        barrier.votes.yes += arrival.yes.count_ones();
        barrier.votes.threads += arrival.lanes.count_ones();
        self.settle(id, arrival.warp);
        Ok(())
    }

    /// Nothing waits for lanes that have exited.
    pub fn exit(&mut self, warp: usize, lanes: Lanes) {
        self.live[warp] &= !lanes;
        if self.live[warp] == 0 {
            self.live_warps &= !(1 << warp);
        }
        for id in each_lane(self.in_use) {
            self.settle(id, warp);
        }
    }

    /// Opens barrier `id` if a change in `warp` has completed it.
    fn settle(&mut self, id: usize, warp: usize) {
        let barrier = &mut self.barriers[id];
        if barrier.arrived[warp] != 0 && self.live[warp] & !barrier.arrived[warp] == 0 {
            barrier.complete |= 1 << warp;
        }
        let threads = barrier.complete.count_ones() * WARP_SIZE as u32;
        let enough = barrier
            .expected_threads
            .is_some_and(|expected| threads >= expected);
        if barrier.complete == 0 || !enough && self.live_warps & !barrier.complete != 0 {
            return;
        }
        let votes = std::mem::take(&mut barrier.votes);
        for warp in each_lane(std::mem::take(&mut barrier.complete)) {
            barrier.arrived[warp] = 0;
            let lanes = self.released[warp].0 | std::mem::take(&mut barrier.waiting[warp]);
            self.released[warp] = (lanes, votes);
        }
        if barrier.arrived == [0; MAX_WARPS] {
            self.in_use &= !(1 << id);
        }
    }

    /// The lanes of `warp` whose barrier has opened since it last asked.
    pub fn take_released(&mut self, warp: usize) -> (Lanes, Votes) {
        std::mem::take(&mut self.released[warp])
    }

    pub fn any_released(&self) -> bool {
        self.released.iter().any(|&(lanes, _)| lanes != 0)
    }
}
