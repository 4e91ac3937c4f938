//! What a replay tells its observer, and the observers of costs, rows and residency over time.

mod costs;
mod residency;
mod rows;

use std::ops::Range;

use uvmprof_trace::{Agent, Cause, Nanos, Page};

pub use self::costs::{Cost, Costs};
pub use self::residency::{Residence, Residency};
pub use self::rows::{Placed, Repeated, Row, Rows};
use crate::block::Block;
use crate::{BLOCK_PAGES, Mask, Owner, Slot};

pub trait Observer {
    /// What it remembers of each block. Neighbours are replayed as one only while theirs are equal.
    type State: Clone + Default + PartialEq;

    /// Every fault, migration and remote access is charged here, at the start of its step.
    fn on_cost(&mut self, _time: Nanos, _owner: Owner, _cost: Cost) {}

    /// Not called for accesses to blocks that are already mapped whole, which change nothing.
    fn on_change(&mut self, _change: &Change<'_>, _state: &mut Self::State) {}

    /// With the latest time in the trace, and the state of every block that was ever allocated.
    fn on_end(&mut self, _end: Nanos, _blocks: Vec<(Range<u64>, Self::State)>) {}
}

/// The same has just happened in each of some blocks.
pub struct Change<'c> {
    /// When its step began. Kernels can begin in another order than they are replayed in.
    pub time: Nanos,
    /// A block's number is its address over 2 MiB.
    pub blocks: Range<u64>,
    /// By slot.
    pub agents: &'c [Agent],
    pub(crate) block: &'c Block,
}

impl Change<'_> {
    pub fn effects(&self) -> &[Effect] {
        &self.block.effects
    }

    /// After the change.
    pub fn resident_on(&self, agent: Slot) -> Mask {
        self.block.agents[agent].resident
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Fault {
        by: Slot,
        page: usize,
        write: bool,
    },
    Copy {
        pages: Mask,
        from: Slot,
        to: Slot,
        cause: Cause,
    },
    /// Pages became resident, whether copied or new.
    Arrival(Slot),
    /// An agent used its own pages. Only if the policy's eviction sees hits.
    Hit(Slot),
    /// `each` is the number of accesses to each page.
    RemoteAccess {
        pages: Mask,
        each: u64,
    },
}

/// When a block last changed. It never goes back, so that a page's rows are in order.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Clock(Nanos);

impl Clock {
    fn next(self) -> Nanos {
        Nanos(self.0.0.saturating_add(1))
    }

    fn advance(&mut self, to: Nanos) -> Nanos {
        self.0 = to.max(self.next());
        self.0
    }
}

fn page(block: u64, index: usize) -> Page {
    Page(block * BLOCK_PAGES as u64 + index as u64)
}

/// The same pages in each of some blocks, as the longest runs.
fn each_run(blocks: Range<u64>, pages: Mask, mut accept: impl FnMut(Range<Page>)) {
    if pages == Mask::FULL {
        return accept(page(blocks.start, 0)..page(blocks.end, 0));
    }
    for run in pages.runs() {
        (blocks.clone()).for_each(|block| accept(page(block, run.start)..page(block, run.end)));
    }
}
