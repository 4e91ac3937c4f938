//! A model of the `nvidia-uvm` driver, which replays a trace's accesses to managed memory.
//!
//! A [`Policy`] decides where pages go, and an [`Observer`] is told what happens. Both are yours to
//! replace. This policy leaves every page with the first agent that touches it:
//!
//! ```
//! use uvmprof_model::policy::{Decision, PageFault, Placement};
//! use uvmprof_model::{Cost, Model, Policy};
//! use uvmprof_trace::{Builder, GpuId, Memory};
//!
//! struct NeverMove;
//!
//! impl Placement for NeverMove {
//!     fn place(&self, _: &PageFault<'_>) -> Decision {
//!         Decision::MapInPlace
//!     }
//! }
//!
//! let mut builder = Builder::new(1);
//! builder.allocate("table", Memory::Managed, 0x20_0000, 4096);
//! builder.launch(GpuId(0), "look_up", &[0x200], &[]);
//! let trace = builder.build();
//! let model = Model::of(&trace).expect("the trace has accesses");
//!
//! let policy = Policy { name: "never-move", placement: &NeverMove, ..Policy::ON_TOUCH };
//! let cost: Cost = model.costs_under(policy).into_values().sum();
//! assert_eq!((cost.migrated_bytes, cost.remote_bytes), (0, 4096));
//! ```

#![forbid(unsafe_code)]

mod assumptions;
mod block;
mod driver;
mod mask;
mod memory;
pub mod observer;
mod owners;
pub mod policy;
mod rules;
mod settings;
mod span;
mod steps;
mod touches;

use std::sync::OnceLock;

use rayon::prelude::*;
use uvmprof_trace::{Allocation, EventKind, Hint, Memory, PeerAccess, Trace};

use self::driver::Driver;
pub use self::mask::{BLOCK_PAGES, Mask};
pub use self::observer::{Cost, Costs, Observer, Repeated, Residence, Row};
use self::observer::{Residency, Rows};
pub use self::owners::{Owner, Owners};
pub use self::policy::Policy;
pub use self::rules::{CPU, Slot};
pub use self::settings::Settings;
use self::steps::{Action, Schedule, Step};

/// A history has rows for each block, so a damaged size must not be taken at its word.
const MAX_ALLOCATION_BYTES: u64 = 4 << 40;
/// An allocation's size over a GPU's. It is replayed one GPU-sized part at a time.
const MAX_OVERSUBSCRIPTION: u64 = 4096;

/// Calls that the program did not make. They must name only the trace's own GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddedCalls {
    pub hints: Vec<Hint>,
    pub peers: Vec<PeerAccess>,
}

/// A trace that is ready to be replayed, any number of times and on any number of threads.
pub struct Model<'t> {
    schedule: Schedule<'t>,
    as_recorded: OnceLock<Costs>,
}

impl<'t> Model<'t> {
    pub fn can_replay(trace: &Trace) -> bool {
        let known = trace.gpus.values().filter(|gpu| gpu.memory_bytes > 0);
        let limits = known.map(|gpu| gpu.memory_bytes.saturating_mul(MAX_OVERSUBSCRIPTION));
        let largest = limits.fold(MAX_ALLOCATION_BYTES, u64::min);
        let is_absurd = |it: &Allocation| it.memory == Memory::Managed && it.bytes > largest;
        let activities = trace.collections.len() + trace.transfers.len() + trace.host_epochs.len();
        trace.has(EventKind::KernelAccesses)
            && activities > 0
            && !trace.allocations.values().any(is_absurd)
    }

    pub fn of(trace: &'t Trace) -> Option<Self> {
        Self::can_replay(trace).then(|| Self {
            schedule: Schedule::of(trace),
            as_recorded: OnceLock::new(),
        })
    }

    /// Replays the whole trace once, and gives the observer back.
    pub fn replay<O: Observer>(&self, policy: Policy<'_>, added: &AddedCalls, observer: O) -> O {
        let hints = (added.hints.iter()).map(|it| Step::at(it.time, Action::Hint(*it)));
        let peers = (added.peers.iter()).map(|it| Step::at(it.time, Action::Peer(*it)));
        let mut added = Vec::from_iter(hints.chain(peers));
        added.sort_by_key(Step::order);
        let mut added = added.iter().peekable();
        let mut driver = Driver::new(&self.schedule, policy, observer);
        for step in &self.schedule.steps {
            while let Some(earlier) = added.next_if(|it| it.order() < step.order()) {
                driver.apply(earlier);
            }
            driver.apply(step);
        }
        added.for_each(|step| driver.apply(step));
        driver.finish(self.schedule.end)
    }

    /// Of the program as it was recorded. It is replayed only once.
    pub fn costs(&self) -> &Costs {
        (self.as_recorded).get_or_init(|| self.costs_under(Policy::AS_RECORDED))
    }

    pub fn costs_under(&self, policy: Policy<'_>) -> Costs {
        self.replay(policy, &AddedCalls::default(), Costs::new())
    }

    pub fn costs_with(&self, added: &AddedCalls) -> Costs {
        self.replay(Policy::AS_RECORDED, added, Costs::new())
    }

    /// Under each of [`Policy::ALL`], in that order. They are replayed in parallel.
    pub fn costs_under_each(&self) -> Vec<Costs> {
        let trace = self.schedule.trace;
        let has_no_guidance = trace.hints.is_empty() && !Settings::of(trace).counters;
        let is_as_recorded = |policy: &Policy<'_>| {
            policy.name == Policy::AS_RECORDED.name
                || policy.name == Policy::ON_TOUCH.name && has_no_guidance
        };
        let others = Policy::ALL.par_iter().with_max_len(1);
        let others = others.map(|it| (!is_as_recorded(it)).then(|| self.costs_under(*it)));
        // Last, since it may have to wait for another thread that is replaying it.
        let (others, as_recorded) = rayon::join(|| others.collect::<Vec<_>>(), || self.costs());
        let fill = |costs: Option<Costs>| costs.unwrap_or_else(|| as_recorded.clone());
        others.into_iter().map(fill).collect()
    }

    /// The faults and migrations of the program as it was recorded.
    pub fn each_row(&self, accept: &mut dyn FnMut(Row)) {
        self.replay(Policy::AS_RECORDED, &AddedCalls::default(), Rows(accept));
    }

    pub fn each_residence(&self, accept: &mut dyn FnMut(Residence)) {
        let observer = Residency(accept);
        self.replay(Policy::AS_RECORDED, &AddedCalls::default(), observer);
    }
}
