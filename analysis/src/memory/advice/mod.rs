//! Finds the edits that would save time, by replaying the trace with them made.
//!
//! One replay tries a remedy on all allocations at once, which ranks the remedies for each.
//! Allocations can share a block or a full GPU, so each winner is then replayed on top of only
//! the advice before it. Those are the figures that are reported.

mod planner;
mod plans;
mod separation;
mod usage;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use uvmprof_model::{AddedCalls, Cost, Costs, Interleaving, Model};
use uvmprof_trace::{
    Agent, Allocation, AllocationId, EventKind, Hint, HintKind, Lifetimes, PageSize, PeerAccess,
    Trace,
};

use self::planner::Planner;
pub use self::plans::{Call, Device, Launches, Part, Place, Plan, Remedy, Verb};
use crate::{PackedPages, View};

/// An allocation gets at most one remedy of each row. Of equals, it gets the first.
const STAGES: [&[Remedy]; 4] = [
    &[
        Remedy::ReadMostly,
        Remedy::KeepOnGpus,
        Remedy::KeepRestOnCpu,
        Remedy::KeepOnCpu,
    ],
    &[
        Remedy::PrefetchOnce,
        Remedy::PrefetchToAll,
        Remedy::PrefetchShareEachTime,
        Remedy::PrefetchEachTime,
    ],
    &[Remedy::FetchBeforeWrites],
    &[Remedy::FetchBackOnce, Remedy::FetchBackEachTime],
];
const PINNING: [Remedy; 2] = [Remedy::KeepOnGpus, Remedy::KeepOnCpu];
const MAX_PER_STAGE: usize = 6;
const MAX_ALLOCATIONS: usize = 1000;
/// How many small allocations are tried in blocks of their own, and how many may get one.
const MAX_SEPARATIONS: usize = 3;

/// Without counts, advice must still pay if a remote page is gone through so many times.
const REUSE: u64 = 4;
const MIN_GAIN_NS: u64 = 50_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Advice {
    /// All from one site. In a job they may be of several processes, which would each run the same code.
    pub allocations: Vec<AllocationId>,
    /// The others that use their packed pages, and so are advised with them.
    pub packed_with: Vec<AllocationId>,
    pub plan: Plan,
    /// Peer access must be enabled between all GPUs with ordinals below this.
    pub peers_below: Option<u32>,
    /// Whether the process used all the GPUs that it could see.
    pub uses_all_gpus: bool,
    /// Of the whole run with all earlier advice, without and with this.
    pub before: Cost,
    pub after: Cost,
}

/// In nanoseconds.
fn weight(cost: Cost) -> u64 {
    cost.stall_ns
        .saturating_add(cost.assumed_ns.saturating_mul(REUSE - 1))
}

/// A prefetch may add a hundredth to the traffic, as when it takes a halo to its owner first.
fn is_no_worse(before: Cost, after: Cost) -> bool {
    weight(after) <= weight(before)
        && after.stall_ns <= before.stall_ns
        && after.faults <= before.faults
        && after.traffic() <= before.traffic().saturating_add(before.traffic() / 100)
}

/// `None` unless the gain is worth an edit. Advice that lasts for an allocation's life must save traffic.
/// Any other must save that or faults, or it would only do the driver's work at another time.
fn gain(plan: &Plan, before: Cost, after: Cost) -> Option<u64> {
    let saves_faults = plan.place != Place::AfterAllocation && after.faults < before.faults;
    let is_good =
        is_no_worse(before, after) && (saves_faults || after.traffic() < before.traffic());
    Some(weight(before).saturating_sub(weight(after)))
        .filter(|gain| is_good && *gain >= MIN_GAIN_NS)
}

fn total(costs: &Costs) -> Cost {
    costs.values().copied().sum()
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
}

/// For the view's allocations, over the whole run. Changes of allocations come first, and then what
/// saves most. `None` unless the CPU's part is known: each remedy can do harm, depending on what the CPU does.
pub fn advise(view: &View<'_>, model: &Model<'_>) -> Option<Vec<Advice>> {
    let mut allocations = Vec::from_iter(view.allocations.iter().map(|it| it.id));
    let unseen = view.knows_cpu().then(|| unseen_on_cpu(view))?;
    allocations.retain(|id| !unseen.contains(id));
    Some(advise_on(
        view.trace,
        view.packed_pages(),
        model,
        &allocations,
        MAX_SEPARATIONS,
    ))
}

fn advise_on(
    trace: &Trace,
    packed: &PackedPages,
    model: &Model<'_>,
    ids: &[AllocationId],
    separations: usize,
) -> Vec<Advice> {
    let costs = model.costs_with(&AddedCalls::default(), Interleaving::InTurn);
    let cost_weight = |it: &Allocation| weight(packed.cost_of([it], &costs));
    let mut costly = Vec::from_iter(
        ids.iter()
            .map(|id| &trace.allocations[id])
            .filter(|it| cost_weight(it) >= MIN_GAIN_NS),
    );
    costly.sort_by_cached_key(|it| Reverse(cost_weight(it)));
    costly.truncate(MAX_ALLOCATIONS);
    if costly.is_empty() {
        return Vec::new();
    }
    let adviser = Adviser {
        trace,
        model,
        packed,
        planner: Planner::new(trace, model),
    };
    let before = total(&costs);

    let small = costly
        .iter()
        .take_while(|it| cost_weight(it) >= weight(before) / 20)
        .filter(|it| separation::can_be_separated(trace, it));
    for allocation in small.take(separations) {
        let Some((plan, changed)) = adviser
            .planner
            .plan(Remedy::OwnBlock, allocation)
            .zip(separation::separated(trace, allocation))
        else {
            continue;
        };
        let Some(model) = Model::in_scenario(&changed, model.scenario().clone()) else {
            continue;
        };
        let after = total(&model.costs_with(&AddedCalls::default(), Interleaving::InTurn));
        if let Some(gain) = gain(&plan, before, after) {
            let first = adviser.describe(
                &Proposal {
                    plans: vec![(allocation, plan)],
                    gain,
                },
                false,
                before,
                after,
            );
            let rest = advise_on(
                &changed,
                &PackedPages::of(&changed),
                &model,
                ids,
                separations - 1,
            );
            return std::iter::once(first).chain(rest).collect();
        }
    }
    costly.sort_by_key(|it| it.id);
    let mut best = adviser.choose(&costly, costs.clone(), &[]);
    // Keeping memory in place is tried first, and so may have stood in the way of better prefetches.
    if best
        .0
        .iter()
        .any(|it| PINNING.contains(&it.plans[0].1.remedy))
    {
        let other = adviser.choose(&costly, costs, &PINNING);
        let left = |it: &(_, Vec<Cost>)| weight(*it.1.last().unwrap_or(&before));
        best = std::cmp::min_by_key(best, other, left);
    }
    let (accepted, after) = best;
    adviser.rank(accepted, before, after)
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
    /// Each with the time that it saves after those before it, and what the run costs after each.
    fn choose(
        &self,
        allocations: &[&'a Allocation],
        mut costs: Costs,
        left_out: &[Remedy],
    ) -> (Vec<Proposal<'a>>, Vec<Cost>) {
        let (mut accepted, mut totals, mut added) = (Vec::new(), Vec::new(), AddedCalls::default());
        let when_trading = |added: &AddedCalls| {
            self.model
                .has_contention()
                .then(|| weight(total(&self.model.costs_with(added, Interleaving::Trading))))
        };
        let mut trading = None;
        for stage in STAGES {
            let remedies =
                &Vec::from_iter(stage.iter().copied().filter(|it| !left_out.contains(it)));
            for proposal in self
                .propose(remedies, allocations, &added, &costs)
                .into_iter()
                .take(MAX_PER_STAGE)
            {
                let more = self.with(&added, &proposal.plans);
                let (new, new_trading) = rayon::join(
                    || self.model.costs_with(&more, Interleaving::InTurn),
                    || when_trading(&more),
                );
                let (before, after) = (total(&costs), total(&new));
                if gain(&proposal.plans[0].1, before, after).is_some()
                    && new_trading <= *trading.get_or_insert_with(|| when_trading(&added))
                {
                    accepted.push(Proposal {
                        gain: before.stall_ns - after.stall_ns,
                        ..proposal
                    });
                    totals.push(after);
                    (added, costs, trading) = (more, new, Some(new_trading));
                }
            }
        }
        (accepted, totals)
    }

    /// Puts what saves most first, as far as each piece still pays after only those before it.
    fn rank(
        &self,
        accepted: Vec<Proposal<'a>>,
        before: Cost,
        mut totals: Vec<Cost>,
    ) -> Vec<Advice> {
        const MAX_ATTEMPTS: usize = 3;
        let mut order = Vec::from_iter(&accepted);
        let steps = |totals: &[Cost]| {
            Vec::from_iter(
                std::iter::once(before)
                    .chain(totals.iter().copied())
                    .zip(totals.iter().copied()),
            )
        };
        let calls = |order: &[&Proposal<'_>]| {
            order.iter().fold(AddedCalls::default(), |added, it| {
                self.with(&added, &it.plans)
            })
        };
        for _ in 0..MAX_ATTEMPTS {
            let mut ranked = Vec::from_iter(
                steps(&totals)
                    .into_iter()
                    .map(|(before, after)| before.stall_ns - after.stall_ns)
                    .enumerate(),
            );
            ranked.sort_by_key(|it| Reverse(it.1));
            // A piece may build on another for the same allocation, so those keep their order.
            for late in 0..ranked.len() {
                let needs = |it: &(usize, u64)| {
                    it.0 < ranked[late].0
                        && order[it.0].plans[0].0.id == order[ranked[late].0].plans[0].0.id
                        && order[it.0].plans[0].1.place == Place::AfterAllocation
                };
                if let Some(early) = ranked[late..].iter().position(needs) {
                    ranked[late..=late + early].rotate_right(1);
                }
            }
            let sorted = Vec::from_iter(ranked.iter().map(|it| order[it.0]));
            let after = |count: usize| match ranked[..count].iter().all(|it| it.0 < count) {
                true => totals[count - 1],
                false => total(
                    &self
                        .model
                        .costs_with(&calls(&sorted[..count]), Interleaving::InTurn),
                ),
            };
            let new: Vec<_> = (1..=sorted.len()).into_par_iter().map(after).collect();
            if ranked.iter().map(|it| it.0).is_sorted()
                || !steps(&new)
                    .into_iter()
                    .all(|(before, after)| is_no_worse(before, after))
            {
                break;
            }
            (order, totals) = (sorted, new);
        }
        let peers = |count| calls(&order[..count]).peers.len();
        let described = steps(&totals)
            .into_iter()
            .enumerate()
            .map(|(index, (before, after))| {
                let adds_peers =
                    order[index].plans[0].1.wants_peers && peers(index + 1) > peers(index);
                self.describe(order[index], adds_peers, before, after)
            });
        described.collect()
    }

    /// The most gainful first.
    fn propose(
        &self,
        remedies: &[Remedy],
        allocations: &[&'a Allocation],
        added: &AddedCalls,
        costs: &Costs,
    ) -> Vec<Proposal<'a>> {
        let try_on_all = |remedy: &Remedy| {
            let plans = Vec::from_iter(
                allocations
                    .iter()
                    .filter_map(|it| Some((*it, self.planner.plan(*remedy, it)?))),
            );
            let costs = (!plans.is_empty()).then(|| {
                self.model
                    .costs_with(&self.with(added, &plans), Interleaving::InTurn)
            })?;
            Some((plans, costs))
        };
        let trials: Vec<_> = remedies.par_iter().filter_map(try_on_all).collect();
        let mut best = BTreeMap::<AllocationId, (u64, Plan)>::new();
        for (plans, tried) in trials {
            for (allocation @ Allocation { id, .. }, plan) in plans {
                let [before, after] =
                    [costs, &tried].map(|it| self.packed.cost_of([allocation], it));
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
                self.planner
                    .is_same_edit((it.plans[0].0, &it.plans[0].1), (allocation, &plan))
            };
            if let Some(same) = proposals.iter_mut().find(is_same) {
                same.plans.push((allocation, plan));
                same.gain += gain;
            } else {
                proposals.push(Proposal {
                    plans: vec![(allocation, plan)],
                    gain,
                });
            }
        }
        proposals.sort_by_key(|it| Reverse(it.gain));
        proposals
    }

    fn describe(
        &self,
        Proposal { plans, .. }: &Proposal<'_>,
        adds_peers: bool,
        before: Cost,
        after: Cost,
    ) -> Advice {
        let owners = BTreeSet::from_iter(plans.iter().flat_map(|it| self.packed.owners_for(it.0)));
        let users = BTreeSet::from_iter(owners.into_iter().flat_map(|it| self.packed.users_of(it)));
        let (allocations, (first, plan)) =
            (Vec::from_iter(plans.iter().map(|it| it.0.id)), &plans[0]);
        Advice {
            packed_with: users
                .into_iter()
                .filter(|id| !allocations.contains(id))
                .collect(),
            allocations,
            plan: plan.clone(),
            peers_below: self
                .planner
                .gpus_of(first)
                .into_keys()
                .max()
                .filter(|_| adds_peers)
                .map(|it| it.0 + 1),
            uses_all_gpus: self.planner.uses_all_gpus(first),
            before,
            after,
        }
    }

    fn with(&self, added: &AddedCalls, plans: &[(&Allocation, Plan)]) -> AddedCalls {
        let mut added = added.clone();
        for (allocation, plan) in plans {
            added.hints.extend(self.planner.hints(plan, allocation));
            let gpus = Vec::from_iter(self.planner.gpus_of(allocation).into_values());
            // Enabling it twice is an error, so a program that does it at all is left to it.
            let mut known = added.peers.iter().chain(&self.trace.peer_accesses);
            if plan.wants_peers
                && !known.any(|it| self.trace.job.is_none() || gpus.contains(&it.from))
            {
                let pairs = gpus
                    .iter()
                    .flat_map(|from| gpus.iter().map(move |to| (*from, *to)));
                let enable = |(from, to)| PeerAccess {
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
