//! A model of the `nvidia-uvm` driver, which replays a trace's accesses to managed memory.

mod assumptions;
mod block;
mod driver;
mod error;
mod journal;
mod mask;
mod room;
mod rules;
mod script;
mod span;
mod touches;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::iter::Sum;

use uvmprof_trace::{Allocation, EventKind, Hint, Memory, PeerAccess, Trace};

use self::driver::Driver;
pub use self::error::{Compared, ModelError};
use self::journal::Reader;
use self::rules::Settings;
use self::script::{Action, Script, Step};
use super::{Policy, Residence, Row};
use crate::{Owner, PackedPages};

/// A history has rows for each block, so a damaged size must not be taken at its word.
const LARGEST_ALLOCATION: u64 = 4 << 40;
/// An allocation is replayed a GPU's worth at a time.
const MOST_GPUS_WORTH: u64 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// The CPU's and the GPUs'.
    pub faults: u64,
    pub migrated_bytes: u64,
    /// Accessed in another agent's memory: 4 KiB a page and epoch, unless accesses were counted.
    pub remote_bytes: u64,
}

impl Cost {
    pub const fn traffic(self) -> u64 {
        self.migrated_bytes + self.remote_bytes
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), |sum, cost| Self {
            faults: sum.faults + cost.faults,
            migrated_bytes: sum.migrated_bytes + cost.migrated_bytes,
            remote_bytes: sum.remote_bytes + cost.remote_bytes,
        })
    }
}

/// An owner that cost nothing may be absent.
pub type Costs = BTreeMap<Owner, Cost>;

impl Cost {
    /// Of some allocations together, with the packed pages that they use.
    pub fn of<'a>(
        allocations: impl IntoIterator<Item = &'a Allocation>,
        costs: &Costs,
        packed: &PackedPages,
    ) -> Self {
        let owners =
            BTreeSet::from_iter(allocations.into_iter().flat_map(|it| packed.owners_for(it)));
        owners.iter().filter_map(|it| costs.get(it)).copied().sum()
    }
}

/// Calls that the program did not make.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Additions {
    pub hints: Vec<Hint>,
    pub peers: Vec<PeerAccess>,
}

/// A trace that is ready to be replayed, any number of times.
pub struct Model<'t> {
    script: Script<'t>,
    as_recorded: OnceCell<Costs>,
}

impl<'t> Model<'t> {
    pub fn can_replay(trace: &Trace) -> bool {
        let known = trace.gpus.values().filter(|gpu| gpu.memory_bytes > 0);
        let worths = known.map(|gpu| gpu.memory_bytes.saturating_mul(MOST_GPUS_WORTH));
        let largest = worths.fold(LARGEST_ALLOCATION, u64::min);
        let is_absurd = |it: &Allocation| it.memory == Memory::Managed && it.bytes > largest;
        let activities = trace.collections.len() + trace.transfers.len() + trace.host_epochs.len();
        trace.has(EventKind::KernelAccesses)
            && activities > 0
            && !trace.allocations.values().any(is_absurd)
    }

    pub fn of(trace: &'t Trace) -> Option<Self> {
        Self::can_replay(trace).then(|| Self {
            script: Script::of(trace),
            as_recorded: OnceCell::new(),
        })
    }

    pub(super) fn each_row(&self, accept: &mut dyn FnMut(Row)) {
        Driver::tell(&self.script, Reader::Rows(&mut |row| accept(row)));
    }

    pub(super) fn each_residence(&self, accept: &mut dyn FnMut(Residence)) {
        Driver::tell(&self.script, Reader::Residency(&mut |it| accept(it)));
    }

    pub fn costs_under(&self, policy: Policy) -> Costs {
        let trace = self.script.trace;
        let is_unguided = trace.hints.is_empty() && !Settings::of(trace).counters;
        if policy == Policy::AsRecorded || policy == Policy::OnTouch && is_unguided {
            let replay = || self.costs_with(&Additions::default());
            return self.as_recorded.get_or_init(replay).clone();
        }
        Driver::new(&self.script, policy)
            .replay(&self.script.steps)
            .costs
    }

    /// The hints must name only the trace's own GPUs.
    pub(super) fn costs_with(&self, additions: &Additions) -> Costs {
        let hints = (additions.hints.iter()).map(|it| Step::at(it.time, Action::Hint(*it)));
        let peers = (additions.peers.iter()).map(|it| Step::at(it.time, Action::Peer(*it)));
        let added: Vec<_> = hints.chain(peers).collect();
        let mut steps: Vec<_> = self.script.steps.iter().chain(&added).collect();
        steps.sort_by_key(|step| step.order());
        Driver::new(&self.script, Policy::AsRecorded)
            .replay(steps)
            .costs
    }
}
