//! Finds the hints that would save faults or traffic, by replaying the trace with them added.
//!
//! One replay tries a remedy on all allocations at once, which ranks the remedies for each.
//! Allocations can share a block or a full GPU, so each winner is then replayed on top of only
//! the advice before it. Those are the figures that are reported.

mod gpu_usage;
mod plans;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use uvmprof_model::{AddedCalls, Cost, Costs, Model};
use uvmprof_trace::{
    Agent, Allocation, AllocationId, EventKind, GpuId, Hint, HintKind, Lifetimes, PageSize,
    PeerAccess, Trace,
};

use self::gpu_usage::GpuUsage;
use self::plans::Planner;
pub use self::plans::{Launches, Place, Plan, Remedy};
use crate::{PackedPages, View};

/// An allocation gets at most one remedy of each row.
const STAGES: [&[Remedy]; 3] = [
    &[Remedy::ReadMostly, Remedy::KeepOnGpus, Remedy::KeepOnCpu],
    &[
        Remedy::PrefetchOnce,
        Remedy::PrefetchToAll,
        Remedy::PrefetchEachTime,
    ],
    &[Remedy::FetchBackOnce, Remedy::FetchBackEachTime],
];
const MAX_PER_STAGE: usize = 6;
const MAX_ALLOCATIONS: usize = 1000;

/// These only rank remedies. A fault weighs as much as the 64 KiB that it moves at least, and a
/// remote page weighs more than a migrated one because a kernel may read it many times.
const FAULT_WEIGHT: u64 = 64 << 10;
const REMOTE_WEIGHT: u64 = 4;
const MIN_GAIN: u64 = 4 * FAULT_WEIGHT;

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// All from one site, and of one size. In a job they may be of several processes, which would
    /// each run the same code.
    pub allocations: Vec<AllocationId>,
    /// The others that use their packed pages, and so are advised with them.
    pub packed_with: Vec<AllocationId>,
    /// With the ordinals that their process uses, as is the next.
    pub plan: Plan,
    /// Peer access must be enabled between all GPUs with ordinals below this.
    pub peers_below: Option<u32>,
    /// Of the whole run with all earlier advice, without and with this.
    pub before: Cost,
    pub after: Cost,
}

fn traffic_weight(cost: Cost) -> u64 {
    cost.migrated_bytes + cost.remote_bytes * REMOTE_WEIGHT
}

fn weight(cost: Cost) -> u64 {
    cost.faults * FAULT_WEIGHT + traffic_weight(cost)
}

/// `None` unless the gain is worth an edit. Advice that lasts for an allocation's life must save
/// traffic. A prefetch may add a hundredth, as when it takes a halo to its owner first.
fn gain(plan: &Plan, before: Cost, after: Cost) -> Option<u64> {
    let gain = weight(before).checked_sub(weight(after))?;
    let is_traffic_good = if plan.place == Place::AfterAllocation {
        after.traffic() < before.traffic() && traffic_weight(after) <= traffic_weight(before)
    } else {
        traffic_weight(after) <= traffic_weight(before) + before.traffic() / 100
    };
    (gain >= MIN_GAIN && is_traffic_good).then_some(gain)
}

/// One edit of the program, for the allocations of one site.
struct Proposal<'t> {
    plans: Vec<(&'t Allocation, Plan)>,
    gain: u64,
}

struct Adviser<'a> {
    trace: &'a Trace,
    model: &'a Model<'a>,
    packed: &'a PackedPages,
    planner: Planner<'a>,
    usage: BTreeMap<AllocationId, GpuUsage>,
    accepted: AddedCalls,
    /// With what is accepted.
    costs: Costs,
}

/// For the view's allocations, over the whole run, in the order in which to apply it. `None` unless
/// the CPU's part is known: each remedy can do harm, depending on what the CPU does.
pub fn advise(view: &View<'_>, model: &Model<'_>) -> Option<Vec<Advice>> {
    if !view.knows_cpu() {
        return None;
    }
    let (costs, packed) = (model.costs().clone(), view.packed_pages());
    let cost_weight = |it: &Allocation| weight(packed.cost_of([it], &costs));
    let mut costly = view.allocations.clone();
    let unseen = unseen_on_cpu(view);
    costly.retain(|it| !unseen.contains(&it.id) && cost_weight(it) >= MIN_GAIN);
    costly.sort_by_cached_key(|it| Reverse(cost_weight(it)));
    costly.truncate(MAX_ALLOCATIONS);
    costly.sort_by_key(|it| it.id);
    if costly.is_empty() {
        return Some(Vec::new());
    }
    let mut adviser = Adviser {
        trace: view.trace,
        model,
        packed,
        planner: Planner::new(view.trace),
        usage: GpuUsage::of_each(view.trace),
        accepted: AddedCalls::default(),
        costs,
    };
    let mut advice = Vec::new();
    for remedies in STAGES {
        let proposals = adviser
            .propose(remedies, &costly)
            .into_iter()
            .take(MAX_PER_STAGE);
        advice.extend(proposals.filter_map(|proposal| adviser.confirm(proposal)));
    }
    Some(advice)
}

/// The selected allocations that get no advice because only the driver's events show the CPU's
/// part, and the program's hints let the CPU use them without any.
pub fn unseen_on_cpu(view: &View<'_>) -> BTreeSet<AllocationId> {
    let hides = |hint: &&Hint| match hint.kind {
        _ if view.trace.has(EventKind::HostAccesses) => false,
        HintKind::Prefetch(agent) | HintKind::PreferredLocation(Some(agent)) => agent == Agent::Cpu,
        HintKind::AccessedBy(agent, on) => on && agent != Agent::Cpu,
        // A write to the CPU's own copy faults, but moves nothing.
        HintKind::ReadMostly(on) => on && !view.completeness(EventKind::CpuFaults).is_whole(),
        HintKind::PreferredLocation(None) => false,
    };
    let mut hints = Vec::from_iter(view.trace.hints.iter().filter(hides));
    hints.sort_by_key(|hint| hint.time);
    let (mut lifetimes, mut unseen) = (
        Lifetimes::new(view.trace, &view.allocations),
        BTreeSet::new(),
    );
    for hint in hints {
        lifetimes.advance_to(hint.time);
        // It is for whole pages.
        let within = PageSize::KiB4.bytes() - 1;
        let reached = hint.address & !within..=(hint.address + (hint.bytes - 1)) | within;
        unseen.extend(lifetimes.live.overlapping(reached).map(|it| it.id));
    }
    unseen
}

impl<'a> Adviser<'a> {
    /// The most gainful first.
    fn propose(&self, remedies: &[Remedy], allocations: &[&'a Allocation]) -> Vec<Proposal<'a>> {
        let trials: Vec<_> = (remedies.par_iter())
            .map(|remedy| self.try_on_all(*remedy, allocations))
            .collect();
        let mut best = BTreeMap::<AllocationId, (u64, Plan)>::new();
        for (plans, costs) in trials.into_iter().flatten() {
            for (allocation @ Allocation { id, .. }, plan) in plans {
                let [before, after] =
                    [&self.costs, &costs].map(|it| self.packed.cost_of([allocation], it));
                let to_beat = best.get(id).map_or(weight(before) / 100, |(gain, _)| *gain);
                if let Some(gain) = gain(&plan, before, after).filter(|gain| *gain > to_beat) {
                    best.insert(*id, (gain, plan));
                }
            }
        }
        let mut proposals: Vec<Proposal<'a>> = Vec::new();
        for (id, (gain, plan)) in best {
            let allocation = &self.trace.allocations[&id];
            let is_same = |it: &&mut Proposal<'_>| {
                let (first, its_plan) = &it.plans[0];
                self.planner
                    .is_same_edit((first, its_plan), (allocation, &plan))
            };
            if let Some(same) = proposals.iter_mut().find(is_same) {
                same.plans.push((allocation, plan));
                same.gain += gain;
            } else {
                let plans = vec![(allocation, plan)];
                proposals.push(Proposal { plans, gain });
            }
        }
        proposals.sort_by_key(|it| Reverse(it.gain));
        proposals
    }

    /// The allocations that the remedy fits, with the costs if all of them get it.
    fn try_on_all(
        &self,
        remedy: Remedy,
        allocations: &[&'a Allocation],
    ) -> Option<(Vec<(&'a Allocation, Plan)>, Costs)> {
        let plan = |it: &Allocation| self.planner.plan(remedy, it, self.usage.get(&it.id)?);
        let plans = Vec::from_iter(allocations.iter().filter_map(|it| Some((*it, plan(it)?))));
        if plans.is_empty() {
            return None;
        }
        let added = self.with(plans.iter().map(|(it, plan)| (*it, plan)));
        Some((plans, self.model.costs_with(&added)))
    }

    fn confirm(&mut self, Proposal { plans, .. }: Proposal<'_>) -> Option<Advice> {
        let added = self.with(plans.iter().map(|(it, plan)| (*it, plan)));
        let (allocations, plans): (Vec<_>, Vec<_>) = plans.into_iter().unzip();
        let plan = self.planner.in_own_ordinals(allocations[0], &plans[0]);
        let costs = self.model.costs_with(&added);
        let [before, after] = [&self.costs, &costs].map(|it| it.values().copied().sum());
        gain(&plan, before, after)?;
        let adds_peers = added.peers.len() > self.accepted.peers.len();
        let ordinals = self.gpus_of(allocations[0]).into_keys();
        let peers_below = (ordinals.max().filter(|_| adds_peers)).map(|it| it.0 + 1);
        (self.accepted, self.costs) = (added, costs);
        let owners =
            BTreeSet::from_iter(allocations.iter().flat_map(|it| self.packed.owners_for(it)));
        let users = BTreeSet::from_iter(owners.into_iter().flat_map(|it| self.packed.users_of(it)));
        let allocations = Vec::from_iter(allocations.iter().map(|it| it.id));
        Some(Advice {
            packed_with: users
                .into_iter()
                .filter(|id| !allocations.contains(id))
                .collect(),
            allocations,
            plan,
            peers_below,
            before,
            after,
        })
    }

    /// Those of its process, by the process's own ordinals.
    fn gpus_of(&self, allocation: &Allocation) -> BTreeMap<GpuId, GpuId> {
        match self.trace.member(self.trace.process_at(allocation.address)) {
            Some(member) => member.gpus.clone(),
            None => self.trace.gpus.keys().map(|id| (*id, *id)).collect(),
        }
    }

    /// What is accepted, and these plans too.
    fn with<'p>(&self, plans: impl Iterator<Item = (&'p Allocation, &'p Plan)>) -> AddedCalls {
        let mut added = self.accepted.clone();
        for (allocation, plan) in plans {
            added.hints.extend(self.planner.hints(plan, allocation));
            if !plan.wants_peers {
                continue;
            }
            let gpus = Vec::from_iter(self.gpus_of(allocation).into_values());
            // Enabling it twice is an error, so a program that does it at all is left to it.
            let mut known = added.peers.iter().chain(&self.trace.peer_accesses);
            if !known.any(|it| self.trace.job.is_none() || gpus.contains(&it.from)) {
                let gpus = || gpus.iter().copied();
                let pairs = gpus().flat_map(|from| gpus().map(move |to| (from, to)));
                let enable = |(from, to): (GpuId, GpuId)| PeerAccess {
                    time: allocation.start,
                    from,
                    to,
                    enabled: true,
                };
                added
                    .peers
                    .extend(pairs.filter(|(from, to)| from != to).map(enable));
            }
        }
        added
    }
}
