//! What steers one replay: the policy, the module parameters, and who can map whose memory.

use std::collections::BTreeSet;

use uvmprof_trace::{Agent, HintKind, Trace};

use crate::policy::AccessCounters;
use crate::settings::BIG_PAGE;
use crate::{BLOCK_PAGES, Policy, Settings};

/// An agent's index: the CPU is first, and the GPUs follow in the order of their ordinals.
pub type Slot = usize;
pub const CPU: Slot = 0;

pub struct Rules<'p> {
    pub policy: Policy<'p>,
    pub settings: Settings,
    /// By slot.
    pub agents: Vec<Agent>,
    /// The first can map the memory of the second.
    pub peers: BTreeSet<(Agent, Agent)>,
}

impl<'p> Rules<'p> {
    pub fn new(trace: &Trace, policy: Policy<'p>) -> Self {
        // A hint can name a GPU on which the program never made a context.
        let hinted = trace.hints.iter().filter_map(|hint| match hint.kind {
            HintKind::Prefetch(agent) | HintKind::AccessedBy(agent, _) => Some(agent),
            HintKind::PreferredLocation(agent) => agent,
            HintKind::ReadMostly(_) => None,
        });
        let gpus = trace.gpus.keys().copied().map(Agent::Gpu);
        let agents: BTreeSet<_> = gpus.chain(hinted).chain([Agent::Cpu]).collect();
        let mut settings = Settings::of(trace);
        match policy.counters {
            AccessCounters::AsRecorded => {}
            AccessCounters::Off => settings.counters = false,
            AccessCounters::For64KiB => {
                (settings.counters, settings.counter_pages) = (true, BIG_PAGE)
            }
            AccessCounters::For2MiB => {
                (settings.counters, settings.counter_pages) = (true, BLOCK_PAGES)
            }
        }
        Self {
            policy,
            settings,
            agents: agents.into_iter().collect(),
            peers: BTreeSet::new(),
        }
    }

    pub fn slot(&self, agent: Agent) -> Slot {
        self.agents.partition_point(|other| *other < agent)
    }

    pub fn can_map(&self, user: Slot, holder: Slot) -> bool {
        let are_peers = || {
            self.policy.all_are_peers
                || (self.peers).contains(&(self.agents[user], self.agents[holder]))
        };
        user == holder || holder == CPU || user != CPU && are_peers()
    }
}
