//! What steers one replay: the policy, the module parameters, and who can map whose memory.

use uvmprof_trace::{Agent, PeerAccess};

use crate::policy::AccessCounters;
use crate::{BIG_PAGE, BLOCK_PAGES, Interconnect, Machine, Model, Policy, Settings};

/// An agent's index: the CPU is first, and the GPUs follow in the order of their ordinals.
pub type Slot = usize;
pub const CPU: Slot = 0;

/// How kernels that may run at once take their turns on a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interleaving {
    /// Each has it once.
    InTurn,
    /// They trade it until the driver pins it, and the pin has run out by the next launches.
    Trading,
    /// The same, but the pin lasts where the same kernels meet again.
    Pinned,
}

pub struct Rules<'p> {
    pub policy: Policy<'p>,
    pub settings: Settings,
    pub machine: Machine,
    pub interleaving: Interleaving,
    /// By slot.
    pub agents: &'p [Agent],
    /// For each user and then each holder: their link, and whether peer access is enabled.
    links: Vec<(Interconnect, bool)>,
}

impl<'p> Rules<'p> {
    pub fn new(model: &'p Model<'_>, policy: Policy<'p>, interleaving: Interleaving) -> Self {
        let (agents, mut settings) = (&model.schedule.agents[..], model.settings);
        (settings.counters, settings.counter_pages) = match policy.counters {
            AccessCounters::AsRecorded => (settings.counters, settings.counter_pages),
            AccessCounters::Off => (false, settings.counter_pages),
            AccessCounters::For64KiB => (true, BIG_PAGE),
            AccessCounters::For2MiB => (true, BLOCK_PAGES),
        };
        let mut links = vec![(Interconnect::Pcie, policy.all_are_peers); agents.len().pow(2)];
        let slot = |gpu| agents.binary_search(&Agent::Gpu(gpu)).ok();
        for link in &model.schedule.trace.topology.links {
            if let Some((from, to)) = slot(link.from).zip(slot(link.to)) {
                links[from * agents.len() + to].0 = match (link.peer_access, link.native_atomics) {
                    (false, _) => Interconnect::NoPeers,
                    (true, false) => Interconnect::Pcie,
                    (true, true) => Interconnect::Nvlink,
                };
            }
        }
        for (link, _) in &mut links {
            *link = model.scenario.topology.unwrap_or(*link);
        }
        Self {
            policy,
            settings,
            machine: model.machine,
            interleaving,
            agents,
            links,
        }
    }

    pub fn slot(&self, agent: Agent) -> Slot {
        self.agents.partition_point(|other| *other < agent)
    }

    pub fn set_peer_access(&mut self, access: &PeerAccess) {
        let slot = |gpu| self.agents.binary_search(&Agent::Gpu(gpu)).ok();
        if let Some((from, to)) = slot(access.from).zip(slot(access.to)) {
            self.links[from * self.agents.len() + to].1 =
                access.enabled || self.policy.all_are_peers;
        }
    }

    /// The CPU's is always PCIe.
    pub fn link(&self, user: Slot, holder: Slot) -> Interconnect {
        match user == CPU || holder == CPU {
            true => Interconnect::Pcie,
            false => self.links[user * self.agents.len() + holder].0,
        }
    }

    pub fn can_map(&self, user: Slot, holder: Slot) -> bool {
        user == holder
            || holder == CPU
            || user != CPU
                && matches!(
                    self.links[user * self.agents.len() + holder],
                    (Interconnect::Nvlink, _) | (Interconnect::Pcie, true)
                )
    }

    pub fn has_native_atomics(&self, user: Slot, holder: Slot) -> bool {
        user == holder || self.link(user, holder) == Interconnect::Nvlink
    }

    pub fn fastest_ns_per_byte(&self) -> f64 {
        let has_nvlink = self.links.iter().any(|it| it.0 == Interconnect::Nvlink);
        1.0 / self.machine.pcie_gbps.max(if has_nvlink {
            self.machine.nvlink_gbps
        } else {
            0.0
        })
    }

    pub fn ns_per_byte(&self, user: Slot, holder: Slot) -> f64 {
        match self.link(user, holder) {
            Interconnect::Nvlink => 1.0 / self.machine.nvlink_gbps,
            _ => 1.0 / self.machine.pcie_gbps,
        }
    }
}
