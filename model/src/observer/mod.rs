//! What a replay tells its observer, and the observers of costs, rows and residency over time.

mod residency;
mod rows;

use std::ops::Range;

use uvmprof_trace::{Agent, Cause, Fault, Nanos, Page};

pub use self::residency::{Residence, Residency};
pub use self::rows::{Placed, Repeated, Row, Rows};
use crate::block::Block;
use crate::rules::Rules;
use crate::{BLOCK_PAGES, Cost, Costs, Mask, Owner, Slot};

pub trait Observer {
    /// Whether it wants [`Self::on_change`], which slows a replay.
    const FOLLOWS_CHANGES: bool = false;

    /// Every fault, migration and remote access is charged here, at the start of its step.
    fn on_cost(&mut self, _time: Nanos, _owner: Owner, _cost: Cost) {}

    fn on_change(&mut self, _change: &Change<'_>) {}

    /// A step's faults took `count` batches. The address is that of a block in which some were.
    fn on_batches(&mut self, _batches: Fault) {}

    /// With a time after all others.
    fn on_end(&mut self, _end: Nanos) {}
}

impl Observer for Costs {
    fn on_cost(&mut self, _: Nanos, owner: Owner, cost: Cost) {
        *self.entry(owner).or_default() += cost;
    }
}

/// The same has just happened in each of some blocks.
pub struct Change<'c> {
    /// When its step began, or just after the blocks' last change if that is later.
    pub time: Nanos,
    /// A block's number is its address over 2 MiB.
    pub blocks: Range<u64>,
    pub effects: &'c [Effect],
    pub(crate) rules: &'c Rules<'c>,
    pub(crate) block: &'c Block,
}

impl Change<'_> {
    /// By slot.
    pub fn agents(&self) -> &[Agent] {
        self.rules.agents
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
        pages: Mask,
        is_write: bool,
    },
    Copy {
        pages: Mask,
        from: Slot,
        to: Slot,
        cause: Cause,
    },
    /// Pages became resident, whether copied or new.
    Arrival(Slot),
    /// A fault on this page made a GPU set the block up.
    NewBlock { page: usize },
    RemoteAccess {
        by: Slot,
        holder: Slot,
        pages: Mask,
        bytes_each: u64,
        is_counted: bool,
    },
    /// The driver held GPUs back, since they were trading pages.
    Throttle,
}

impl Effect {
    pub fn pages(&self) -> Mask {
        match *self {
            Self::Fault { pages, .. }
            | Self::Copy { pages, .. }
            | Self::RemoteAccess { pages, .. } => pages,
            Self::NewBlock { page } => Mask::around(page, 1),
            Self::Arrival(_) | Self::Throttle => Mask::EMPTY,
        }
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
