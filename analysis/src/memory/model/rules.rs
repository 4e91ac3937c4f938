//! What steers the driver: its module parameters, the policy, and who can map whose memory.

use std::collections::BTreeSet;

use uvmprof_trace::{Agent, HintKind, Trace};

use super::mask::{BLOCK_PAGES, Mask};
use crate::memory::Policy;

/// An agent's place in [`Rules::agents`].
pub type Slot = usize;
pub const CPU: Slot = 0;

const BIG_PAGE: usize = 16;

/// The `uvm_perf_*` parameters that the model follows. As in the driver, one that is out of range
/// has its default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Settings {
    pub prefetch: bool,
    /// In percent.
    pub prefetch_threshold: u64,
    pub prefetch_min_faults: u64,
    pub counters: bool,
    pub counter_threshold: u64,
    /// How many 4 KiB pages share an access counter.
    pub counter_pages: usize,
    /// Whether a GPU that has access counters goes on mapping the pages that it evicts.
    pub map_on_eviction: bool,
}

impl Settings {
    pub fn of(trace: &Trace) -> Self {
        let text = |name: &str| {
            let value = trace.driver_settings.get(&format!("uvm_perf_{name}"));
            value.map(|value| value.trim())
        };
        let number = |name| text(name)?.parse::<u64>().ok();
        let up_to = |most, name| number(name).filter(|value| (1..=most).contains(value));
        let counters = number("access_counter_migration_enable")
            .or(number("access_counter_mimc_migration_enable"));
        Self {
            prefetch: number("prefetch_enable") != Some(0),
            prefetch_threshold: up_to(100, "prefetch_threshold").unwrap_or(51),
            prefetch_min_faults: up_to(20, "prefetch_min_faults").unwrap_or(1),
            counters: counters.is_some_and(|value| value > 0),
            counter_threshold: number("access_counter_threshold")
                .map_or(256, |value| value.clamp(1, 65535)),
            map_on_eviction: number("map_remote_on_eviction") != Some(0),
            counter_pages: match text("access_counter_granularity") {
                Some("64k") => BIG_PAGE,
                _ => BLOCK_PAGES,
            },
        }
    }

    /// The pages that a fault brings along: the largest aligned region around it that is mostly
    /// `present` already, once the fault has been widened to 64 KiB.
    pub fn prefetch_region(&self, page: usize, present: Mask, zone: Mask) -> Mask {
        let present = present | Mask::around(page, BIG_PAGE);
        let sizes = (BIG_PAGE.ilog2()..=BLOCK_PAGES.ilog2()).rev();
        sizes
            .map(|order| Mask::around(page, 1 << order) & zone)
            .find(|region| (present & *region).len() * 100 > region.len() * self.prefetch_threshold)
            .unwrap_or_default()
    }
}

pub struct Rules {
    pub policy: Policy,
    pub settings: Settings,
    /// The CPU, then the GPUs.
    pub agents: Vec<Agent>,
    /// The first can map the memory of the second.
    pub peers: BTreeSet<(Agent, Agent)>,
}

impl Rules {
    pub fn new(trace: &Trace, policy: Policy) -> Self {
        // A hint can name a GPU on which the program never made a context.
        let hinted = trace.hints.iter().filter_map(|hint| match hint.kind {
            HintKind::Prefetch(agent) | HintKind::AccessedBy(agent, _) => Some(agent),
            HintKind::PreferredLocation(agent) => agent,
            HintKind::ReadMostly(_) => None,
        });
        let gpus = trace.gpus.keys().copied().map(Agent::Gpu);
        let agents: BTreeSet<_> = gpus.chain(hinted).chain([Agent::Cpu]).collect();
        let mut settings = Settings::of(trace);
        match policy {
            Policy::AsRecorded => {}
            Policy::Counters2MiB => {
                (settings.counters, settings.counter_pages) = (true, BLOCK_PAGES)
            }
            Policy::Counters64KiB => (settings.counters, settings.counter_pages) = (true, BIG_PAGE),
            _ => settings.counters = false,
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

    /// Whether a page stays on the first GPU that gets it.
    pub fn pins_to_first_gpu(&self) -> bool {
        use Policy::*;
        matches!(self.policy, FirstTouch | Counters2MiB | Counters64KiB)
    }

    pub fn duplicates_all(&self) -> bool {
        matches!(self.policy, Policy::Duplication | Policy::Ideal)
    }

    pub fn can_map(&self, user: Slot, holder: Slot) -> bool {
        let are_peers = || {
            self.peers
                .contains(&(self.agents[user], self.agents[holder]))
        };
        user == holder || holder == CPU || user != CPU && (self.pins_to_first_gpu() || are_peers())
    }
}
