//! One resident block, whose warps take turns.

use super::barriers::Barriers;
use super::cluster::Membership;
use super::grid::Grid;
use super::spin::YieldReason;
use super::warp::Warp;
use crate::row::{ALL_LANES, WARP_SIZE};
use crate::{Fault, RunError};

/// What the warps of a block share.
#[derive(Default)]
pub(crate) struct BlockState {
    /// `%ctaid`
    pub id: [u32; 3],
    pub sm_id: u32,
    pub membership: Membership,
    /// The device runtime's, for each thread up to the last that has asked.
    pub(super) last_errors: Vec<u32>,
    pub(super) barriers: Barriers,
}

#[derive(Default)]
pub(super) struct Block<'a> {
    pub state: Box<BlockState>,
    warps: Vec<Warp<'a>>,
}

/// Why warps gave way.
#[derive(Default, Clone, Copy)]
pub(super) struct SliceOutcome {
    /// One seemed to wait for memory to change.
    pub spun: bool,
    /// One used its time without seeming to wait.
    pub worked: bool,
}

impl<'a> Block<'a> {
    /// Starts a block, in the memory of a finished one if there is one.
    pub fn start(
        grid: &Grid<'a>,
        id: [u32; 3],
        sm_id: u32,
        membership: Membership,
        finished: Option<Self>,
    ) -> Self {
        let mut block = finished.unwrap_or_default();
        let state = &mut block.state;
        (state.id, state.sm_id, state.membership) = (id, sm_id, membership);
        state.last_errors.clear();

        let threads = grid.block_threads as usize;
        let warps = threads.div_ceil(WARP_SIZE);
        let lanes = |warp: usize| ALL_LANES >> ((warp + 1) * WARP_SIZE).saturating_sub(threads);
        state.barriers.reset((0..warps).map(lanes));
        block.warps.resize_with(warps, Warp::default);
        for (index, warp) in block.warps.iter_mut().enumerate() {
            warp.start(index, lanes(index), grid.entry);
        }
        block
    }

    pub fn is_finished(&self) -> bool {
        self.warps.iter().all(Warp::is_finished)
    }

    /// Runs until the block finishes or one of its warps asks to give way.
    pub fn run_slice(&mut self, grid: &mut Grid<'a>) -> Result<SliceOutcome, RunError> {
        loop {
            let (mut slice, mut is_loading) = (SliceOutcome::default(), false);
            for warp in self.warps.iter_mut().filter(|warp| !warp.is_finished()) {
                match warp.run_slice(grid, &mut self.state)? {
                    Some(YieldReason::Spinning) => slice.spun = true,
                    Some(YieldReason::OutOfTime) => slice.worked = true,
                    Some(YieldReason::Loading) => is_loading = true,
                    None => {}
                }
            }
            if slice.spun || slice.worked {
                return Ok(slice);
            } else if is_loading {
                continue;
            }
            let Some(waiting) = self.warps.iter().find_map(Warp::any_place) else {
                return Ok(slice);
            };
            if !self.state.barriers.any_released() {
                return Err(grid.error(self.state.id, waiting.text(grid.program), Fault::Deadlock));
            }
        }
    }
}
