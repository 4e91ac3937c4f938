//! The host's copy of a context's directory, which leads from an address to its bitmap.

use std::collections::HashSet;

use uvmprof_runtime_device::layout::Granule;
use uvmprof_runtime_device::{Placement, Planner};
use uvmprof_settings::ARENA_MIB;

use super::drain::{Message, SharedRing};
use super::services::Services;

pub struct Directory {
    planner: Planner,
    granules_seen: usize,
    stand_ins: HashSet<Granule>,
    placements: Vec<Placement>,
    /// How many of those the host has written into the arena itself.
    written: usize,
}

impl Directory {
    pub fn new(planner: Planner) -> Self {
        Self {
            planner,
            granules_seen: 0,
            stand_ins: HashSet::new(),
            placements: Vec::new(),
            written: 0,
        }
    }

    /// Gives bitmaps to memory allocated since the last call, whichever GPU it is on, and to the
    /// stand-ins of kernels' pools. Returns how many placements there now are.
    pub fn plan(
        &mut self,
        services: &Services,
        shared: &SharedRing,
        stand_ins: impl Iterator<Item = Granule>,
    ) -> usize {
        let mut granules = services.granules_after(self.granules_seen);
        self.granules_seen += granules.len();
        granules.extend(stand_ins.filter(|granule| self.stand_ins.insert(*granule)));
        if !granules.is_empty() {
            let placements = self.planner.place(&granules);
            if placements.len() < granules.len() {
                services.sink.gap(format_args!(
                    "the arena of {} is full, so some allocations count as unknown addresses; raise {ARENA_MIB}",
                    shared.gpu
                ));
            }
            for placement in &placements {
                shared.ring.set_placement(self.placements.len(), placement);
                self.placements.push(*placement);
            }
            services
                .drain
                .send(Message::Placed(shared.context, placements));
        }
        self.placements.len()
    }

    /// Those that only openers have been given so far.
    pub fn take_unwritten(&mut self) -> &[Placement] {
        let first = std::mem::replace(&mut self.written, self.placements.len());
        &self.placements[first..]
    }
}
