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
mod cost;
mod machine;
mod mask;
pub mod observer;
mod owners;
pub mod policy;
mod replay;
mod rules;
mod scenario;
mod schedule;
mod settings;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use uvmprof_trace::{
    Agent, Allocation, AllocationId, EventKind, GpuId, Hint, Launch, Nanos, PageSize, PeerAccess,
    Trace,
};

pub use self::cost::{Cost, Costs, Estimate};
pub use self::machine::Machine;
pub use self::mask::{BIG_PAGE, BLOCK_PAGES, Mask};
pub use self::observer::{Observer, Repeated, Residence, Row};
use self::observer::{Residency, Rows};
pub use self::owners::{Owner, Owners};
use self::policy::Duplication;
pub use self::policy::Policy;
use self::replay::{Replay, floor};
use self::rules::Rules;
pub use self::rules::{CPU, Interleaving, Slot};
pub use self::scenario::{BadParameter, Interconnect, Parameter, Scenario};
use self::schedule::{Layout, Schedule};
pub use self::settings::Settings;

const PAGE_BYTES: u64 = PageSize::KiB4.bytes();
/// The least that an access to another agent's memory carries.
const SECTOR_BYTES: u64 = 32;
/// 16 TiB. A replay has arrays of blocks, so a damaged size must not be taken at its word.
const MAX_BLOCKS: u64 = 8 << 20;
/// An allocation's blocks over a GPU's. It is replayed one GPU-sized part at a time.
const MAX_OVERSUBSCRIPTION: u64 = 4096;

/// Calls that the program did not make. They must name only the trace's own GPUs.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddedCalls {
    pub hints: Vec<Hint>,
    pub peers: Vec<PeerAccess>,
}

/// A trace that is ready to be replayed, any number of times and on any number of threads.
pub struct Model<'t> {
    schedule: Arc<Schedule<'t>>,
    scenario: Scenario,
    settings: Settings,
    machine: Machine,
    as_recorded: OnceLock<Costs>,
}

impl<'t> Model<'t> {
    pub fn can_replay(trace: &Trace) -> bool {
        let known = trace.gpus.values().filter(|gpu| gpu.memory_bytes > 0);
        let smallest = known.map(|gpu| gpu.memory_bytes).min().unwrap_or(u64::MAX);
        let is_absurd = |it: &Allocation| {
            it.memory == uvmprof_trace::Memory::Managed
                && it.bytes / MAX_OVERSUBSCRIPTION > smallest
        };
        let activities = trace.collections.len() + trace.transfers.len() + trace.host_epochs.len();
        trace.has(EventKind::KernelAccesses)
            && activities > 0
            && !trace.allocations.values().any(is_absurd)
            && Layout::regions(trace)
                .iter()
                .map(|it| it.end - it.start)
                .sum::<u64>()
                <= MAX_BLOCKS
    }

    pub fn of(trace: &'t Trace) -> Option<Self> {
        Self::in_scenario(trace, Scenario::default())
    }

    pub fn in_scenario(trace: &'t Trace, scenario: Scenario) -> Option<Self> {
        let schedule = || Schedule::of(trace, scenario.settings(trace).batch_faults).into();
        Self::can_replay(trace)
            .then(schedule)
            .map(|it| Self::new(it, scenario))
    }

    /// The same trace in another scenario, which is quicker than starting again.
    pub fn with(&self, scenario: Scenario) -> Self {
        let (trace, batch_faults) = (
            self.schedule.trace,
            scenario.settings(self.schedule.trace).batch_faults,
        );
        match batch_faults == self.settings.batch_faults {
            true => Self::new(self.schedule.clone(), scenario),
            false => Self::new(Schedule::of(trace, batch_faults).into(), scenario),
        }
    }

    fn new(schedule: Arc<Schedule<'t>>, scenario: Scenario) -> Self {
        let (settings, machine) = (
            scenario.settings(schedule.trace),
            scenario.machine(schedule.trace),
        );
        Self {
            schedule,
            scenario,
            settings,
            machine,
            as_recorded: OnceLock::new(),
        }
    }

    pub const fn scenario(&self) -> &Scenario {
        &self.scenario
    }

    pub const fn machine(&self) -> Machine {
        self.machine
    }

    /// Replays the whole trace once, and gives the observer back.
    pub fn replay<O: Observer>(
        &self,
        policy: Policy<'_>,
        added: &AddedCalls,
        interleaving: Interleaving,
        observer: O,
    ) -> O {
        self.replay_and_tell(policy, added, interleaving, observer)
            .0
    }

    /// Also says whether kernels traded any page.
    fn replay_and_tell<O: Observer>(
        &self,
        policy: Policy<'_>,
        added: &AddedCalls,
        interleaving: Interleaving,
        observer: O,
    ) -> (O, bool) {
        let (policies, choices) = match policy.is_per_allocation {
            true => self.choose_policies(policy),
            false => (vec![policy], HashMap::new()),
        };
        let rules = policies
            .into_iter()
            .map(|it| Rules::new(self, it, interleaving))
            .collect();
        let mut replay = Replay::new(self, rules, &choices, observer);
        replay.run(added);
        let has_traded = replay.has_traded;
        (replay.finish(), has_traded)
    }

    /// Those to choose from, with this one's prefetcher and eviction, and each allocation's choice.
    fn choose_policies<'p>(
        &self,
        base: Policy<'p>,
    ) -> (Vec<Policy<'p>>, HashMap<AllocationId, u8>) {
        let policies = Vec::from(Policy::CHOICES.map(|it| Policy {
            prefetch: base.prefetch,
            eviction: base.eviction,
            ..it
        }));
        let costs: Vec<_> = policies
            .par_iter()
            .map(|it| self.costs_under(*it))
            .collect();
        let choose = |allocation: &Allocation| {
            let stall = |costs: &Costs| {
                let own = self
                    .schedule
                    .owners
                    .parts_of(allocation)
                    .filter_map(|(owner, _)| costs.get(&owner));
                own.copied().sum::<Cost>().stall_ns
            };
            (
                allocation.id,
                (0..)
                    .zip(&costs)
                    .min_by_key(|(_, it)| stall(it))
                    .map_or(0, |it| it.0),
            )
        };
        (
            policies,
            self.schedule
                .trace
                .allocations
                .values()
                .map(choose)
                .collect(),
        )
    }

    /// Under the scenario's policy, which is replayed only once.
    pub fn costs(&self) -> &Costs {
        self.as_recorded
            .get_or_init(|| self.costs_under(self.scenario.policy()))
    }

    pub fn costs_under(&self, policy: Policy<'_>) -> Costs {
        if policy.duplication == Duplication::Ideal && !self.schedule.trace.details.is_empty() {
            return floor::costs(
                &self.schedule,
                Rules::new(self, policy, Interleaving::InTurn).fastest_ns_per_byte(),
            );
        }
        self.replay(
            policy,
            &AddedCalls::default(),
            Interleaving::InTurn,
            Costs::new(),
        )
    }

    /// Under the driver's own policy.
    pub fn costs_with(&self, added: &AddedCalls, interleaving: Interleaving) -> Costs {
        self.replay(Policy::AS_RECORDED, added, interleaving, Costs::new())
    }

    /// `sum` adds up the costs that are of interest.
    pub fn estimate(&self, policy: Policy<'_>, sum: impl Fn(&Costs) -> Cost + Sync) -> Estimate {
        if policy.duplication == Duplication::Ideal || !self.has_contention() {
            return Estimate::new(sum(&self.costs_under(policy)), []);
        }
        let under = |interleaving| {
            self.replay_and_tell(policy, &AddedCalls::default(), interleaving, Costs::new())
        };
        let (trading, has_traded) = under(Interleaving::Trading);
        if !has_traded {
            return Estimate::new(sum(&trading), []);
        }
        let (in_turn, pinned) = rayon::join(
            || under(Interleaving::InTurn).0,
            || under(Interleaving::Pinned).0,
        );
        Estimate::new(sum(&in_turn), [sum(&trading), sum(&pinned)])
    }

    /// Under each of [`Policy::ALL`], in that order. They are replayed in parallel.
    pub fn estimate_each(&self, sum: impl Fn(&Costs) -> Cost + Sync) -> Vec<Estimate> {
        let (trace, counters) = (self.schedule.trace, self.settings.counters);
        let has_no_guidance = trace.hints.is_empty() && trace.peer_accesses.is_empty() && !counters;
        let is_new =
            |policy: &&Policy<'_>| policy.name != Policy::ON_TOUCH.name || !has_no_guidance;
        let all: Vec<_> = Policy::ALL
            .par_iter()
            .with_max_len(1)
            .map(|it| is_new(&it).then(|| self.estimate(*it, &sum)))
            .collect();
        all.iter().filter_map(|it| it.or(all[0])).collect()
    }

    /// Whether kernels that may run at once have pages in common.
    pub fn has_contention(&self) -> bool {
        !self.schedule.contests().all().is_empty()
    }

    /// The numbers of the 2 MiB blocks in which they do.
    pub fn contended_blocks(&self) -> rangemap::RangeSet<u64> {
        let indices = rangemap::RangeSet::from_iter(
            self.schedule.contests().all().iter().map(|it| it.blocks()),
        );
        indices
            .into_iter()
            .map(|it| {
                self.schedule.layout.number(it.start)..self.schedule.layout.number(it.end - 1) + 1
            })
            .collect()
    }

    /// Whether NVLink joins every two GPUs.
    pub fn has_only_nvlink(&self) -> bool {
        let (rules, gpus) = (
            Rules::new(self, Policy::AS_RECORDED, Interleaving::InTurn),
            CPU + 1..self.schedule.agents.len(),
        );
        gpus.clone().all(|user| {
            gpus.clone()
                .all(|holder| rules.has_native_atomics(user, holder))
        })
    }

    /// Whether identical runs could give other figures, because streams took each other's pages.
    pub fn is_racy(&self) -> bool {
        self.schedule.is_racy
    }

    /// A call at this time is replayed just before the launch.
    pub fn time_of(&self, launch: &Launch) -> Nanos {
        *self
            .schedule
            .advanced
            .get(&launch.id)
            .unwrap_or(&launch.submitted)
    }

    /// For each GPU with a known size, the fewest bytes of managed memory that fit it while kernels ran.
    pub fn capacities(&self) -> BTreeMap<GpuId, u64> {
        let (choices, rules) = (
            HashMap::new(),
            vec![Rules::new(self, Policy::AS_RECORDED, Interleaving::InTurn)],
        );
        let blocks = Replay::new(self, rules, &choices, Costs::new()).least_capacities();
        let gpus = self
            .schedule
            .agents
            .iter()
            .zip(blocks)
            .filter_map(|it| match it {
                (Agent::Gpu(gpu), blocks) => {
                    Some((*gpu, blocks.checked_mul(PageSize::MiB2.bytes())?))
                }
                _ => None,
            });
        gpus.collect()
    }

    /// The faults and migrations under the scenario's policy.
    pub fn each_row(&self, accept: &mut dyn FnMut(Row)) {
        self.replay(
            self.scenario.policy(),
            &AddedCalls::default(),
            Interleaving::InTurn,
            Rows(accept),
        );
    }

    pub fn each_residence(&self, accept: &mut dyn FnMut(Residence)) {
        self.replay(
            self.scenario.policy(),
            &AddedCalls::default(),
            Interleaving::InTurn,
            Residency::new(accept),
        );
    }
}
