//! A model of the `nvidia-uvm` driver, which replays a trace's accesses to managed memory.

mod assumptions;
mod block;
mod driver;
mod error;
mod journal;
mod mask;
mod rules;
mod script;
mod touches;

use std::collections::BTreeMap;
use std::iter::Sum;

use uvmprof_trace::{AllocationId, Hint, PeerAccess, Trace};

use self::driver::Driver;
pub use self::error::{Compared, ModelError};
use self::script::{Action, Script, Step};
use super::{History, Policy};

/// What the driver would have done. `None` if the trace has no accesses to replay.
pub fn modelled(trace: &Trace) -> Option<History> {
    Some(Model::of(trace)?.history())
}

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

/// An allocation that cost nothing may be absent.
pub type Costs = BTreeMap<AllocationId, Cost>;

/// Calls that the program did not make.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Additions {
    pub hints: Vec<Hint>,
    pub peers: Vec<PeerAccess>,
}

/// A trace that is ready to be replayed, any number of times.
pub struct Model<'t> {
    script: Script<'t>,
}

impl<'t> Model<'t> {
    pub fn of(trace: &'t Trace) -> Option<Self> {
        Script::of(trace).map(|script| Self { script })
    }

    pub fn history(&self) -> History {
        Driver::history(&self.script)
    }

    pub fn costs_under(&self, policy: Policy) -> Costs {
        let mut driver = Driver::new(&self.script, policy);
        self.script.steps.iter().for_each(|step| driver.take(step));
        driver.costs
    }

    /// The hints must name only the trace's own GPUs.
    pub(super) fn costs_with(&self, additions: &Additions) -> Costs {
        let hints = (additions.hints.iter()).map(|it| Step::at(it.time, Action::Hint(*it)));
        let peers = (additions.peers.iter()).map(|it| Step::at(it.time, Action::Peer(*it)));
        let added: Vec<_> = hints.chain(peers).collect();
        let mut steps: Vec<_> = self.script.steps.iter().chain(&added).collect();
        steps.sort_by_key(|step| step.order());
        let mut driver = Driver::new(&self.script, Policy::AsRecorded);
        steps.into_iter().for_each(|step| driver.take(step));
        driver.costs
    }
}
