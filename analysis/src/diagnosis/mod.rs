//! Says what is wrong: for the memory that costs most, why it does.

mod costs;
mod usage;

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use uvmprof_model::policy::Aligned;
use uvmprof_model::{AddedCalls, Cost, Costs, Interleaving, Model, Owner, Policy};
use uvmprof_trace::{Agent, AllocationId, KernelId, Nanos, PageSize};

use self::costs::Ledger;
use self::usage::Usage;
use crate::memory::{Class, Pattern, Source, Unused};
use crate::{AllocationDetail, AllocationSharing, Sharing, SteadyState, View};

/// A finding must cost a hundredth of the run's stall, and this much.
const MIN_STALL_NS: u64 = 100_000;
const MIN_UNUSED_BYTES: u64 = 256 << 10;

/// Of several, the first explains most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Oversubscription,
    FalseSharing,
    ContendedAtomics,
    /// Several GPUs write the same pages, and no counts tell more.
    MultiWriter,
    Interleaved,
    CpuInEveryStep,
    PackedNeighbours,
    /// A pool hands out memory that lies where its last array was used.
    Recycled,
    ReadByAll,
    Unused,
    /// The program needs the moves, but leaves them to faults.
    HandedOver,
    InitialisedByGpu,
    InitialisedByCpu,
}

#[derive(Debug, PartialEq)]
pub struct Finding {
    /// The costliest first.
    pub allocations: Vec<AllocationId>,
    /// There is at least one.
    pub causes: Vec<Cause>,
    /// The kernel of the loop that writes them most, or else reads them.
    pub kernel: Option<KernelId>,
    /// With [`Cause::InitialisedByGpu`], who did that.
    pub filler: Option<(Agent, Option<KernelId>)>,
    pub pattern: Pattern,
    /// The pages that kernels of the loop touched, and those that several GPUs did.
    pub touched: u64,
    pub shared: u64,
    pub cpu_writes: bool,
    pub cost: Cost,
}

pub struct Diagnosis {
    /// The costliest first.
    pub findings: Vec<Finding>,
    /// Of the migrations in the costs. Their stalls and faults are always modelled.
    pub source: Source,
    pub costs: Costs,
}

/// How the kernels of the steady state use each allocation. Without a loop, it is of all kernels.
pub struct SteadyUse<'t> {
    pub steady: Option<SteadyState<'t>>,
    pub sharing: Sharing,
    pub classes: BTreeMap<AllocationId, Class>,
    pub details: BTreeMap<Vec<AllocationId>, AllocationDetail>,
}

impl<'t> SteadyUse<'t> {
    pub fn of(view: &View<'t>) -> Self {
        let steady = SteadyState::of(view);
        let view = steady.as_ref().map_or(view, |it| &it.view);
        let (sharing, details) = (Sharing::of(view), view.allocation_details());
        let classes = Class::with_details(view, &sharing, &details);
        Self {
            steady,
            sharing,
            classes,
            details,
        }
    }
}

/// What is known of one allocation, or of the users of one packed page.
struct Evidence<'e> {
    ids: &'e [AllocationId],
    row: &'e AllocationSharing,
    class: Class,
    usage: &'e Usage,
    /// With counts: how many GPUs made atomics on it.
    atomics: Option<u64>,
    cost: Cost,
    recurs: bool,
    /// Whether it is an array that was taken from a pool, or given back, during the loop.
    is_temporary: bool,
}

impl Diagnosis {
    pub fn of(
        view: &View<'_>,
        model: &Model<'_>,
        used: &SteadyUse<'_>,
        unused: Option<&BTreeMap<Option<AllocationId>, Unused>>,
    ) -> Self {
        let (trace, packed) = (view.trace, view.packed_pages());
        let epochs = used
            .steady
            .as_ref()
            .map_or(&view.collections, |it| &it.view.collections);
        let later = used
            .steady
            .as_ref()
            .map_or(Nanos(1)..=Nanos(0), SteadyState::second_half);
        let span = [epochs.first(), epochs.last()]
            .map(|it| it.map_or(Nanos(0), |it| trace.launches[&it.launch].submitted));
        let (ledger, usages) = rayon::join(
            || Ledger::of(view, model, later),
            || Usage::of_each(view, span),
        );
        let touched_only = Policy {
            prefetch: &Aligned(1),
            ..model.scenario().policy()
        };
        let needed = LazyCell::new(|| {
            model.replay(
                touched_only,
                &AddedCalls::default(),
                Interleaving::InTurn,
                Costs::new(),
            )
        });
        let rows = BTreeMap::from_iter(used.sharing.allocations.iter().map(|it| (it.id, it)));

        let mut merged = BTreeMap::<_, Finding>::new();
        let mut costs = Vec::from_iter(&ledger.whole);
        costs.sort_by_key(|it| Reverse(it.1.stall_ns));
        for (owner, &cost) in costs {
            let ids = packed.users_of(*owner);
            let known = ids
                .iter()
                .filter_map(|id| Some((*rows.get(id)?, *used.classes.get(id)?, usages.get(id)?)));
            let Some((row, class, usage)) = known.max_by_key(|it| (it.1.pattern, it.2.cpu_turns))
            else {
                continue;
            };
            let own = used.details.get(&[row.id][..]);
            let evidence = Evidence {
                ids: &ids,
                row,
                class,
                usage,
                atomics: own
                    .map(|it| it.by_gpu.values().filter(|it| it.atomics > 0).count() as u64),
                cost,
                is_temporary: used.steady.is_some()
                    && trace.parents.contains_key(&row.id)
                    && [
                        Some(&trace.allocations[&row.id].start),
                        trace.frees.get(&row.id),
                    ]
                    .into_iter()
                    .flatten()
                    .any(|it| (span[0]..span[1]).contains(it)),
                // Without a loop, more than a round trip must do as a sign.
                recurs: match used.steady {
                    Some(_) => ledger.recurring.contains_key(owner),
                    None => {
                        cost.faults > 0
                            && cost.migrated_bytes
                                > 3 * trace.allocations[&row.id]
                                    .bytes
                                    .max(PageSize::KiB64.bytes())
                    }
                },
            };
            let is_unused = || match (unused.and_then(|it| it.get(&Some(row.id))), owner) {
                (Some(it), _) => {
                    it.unused_bytes >= MIN_UNUSED_BYTES && 2 * it.unused_bytes > it.moved_bytes
                }
                (None, Owner::Packed(_)) => false,
                (None, _) => {
                    cost.migrated_bytes
                        >= MIN_UNUSED_BYTES
                            + 2 * needed.get(owner).map_or(0, |it| it.migrated_bytes)
                }
            };
            let causes = evidence.causes(is_unused);
            if causes.is_empty() {
                continue;
            }
            let filler = usage
                .fillers
                .iter()
                .find(|it| *it.0 != Agent::Cpu)
                .map(|(agent, kernel)| (*agent, *kernel));
            let filler = filler.filter(|_| causes.contains(&Cause::InitialisedByGpu));
            // These have one fix for all, whichever kernel uses them.
            let is_general = matches!(
                causes[..],
                [Cause::Oversubscription] | [Cause::InitialisedByCpu]
            );
            let key = (
                causes.clone(),
                usage.main_kernel().filter(|_| !is_general),
                filler,
                usage.cpu_writes && !is_general,
            );
            let finding = merged.entry(key).or_insert_with(|| Finding {
                allocations: Vec::new(),
                causes,
                kernel: usage.main_kernel(),
                filler,
                pattern: class.pattern,
                touched: 0,
                shared: 0,
                cpu_writes: usage.cpu_writes,
                cost: Cost::default(),
            });
            let is_page = matches!(owner, Owner::Packed(_));
            finding.touched += if is_page { 1 } else { row.touched };
            finding.shared += if is_page {
                row.shared.min(1)
            } else {
                row.shared
            };
            finding.cost += cost;
            finding.allocations.extend(ids);
        }

        let least = MIN_STALL_NS.max(ledger.whole.values().copied().sum::<Cost>().stall_ns / 100);
        let mut findings =
            Vec::from_iter(merged.into_values().filter(|it| it.cost.stall_ns >= least));
        findings.sort_by_key(|it| Reverse(it.cost.stall_ns));
        for finding in &mut findings {
            let mut seen = BTreeSet::new();
            finding.allocations.retain(|id| seen.insert(*id));
        }
        Self {
            findings,
            source: ledger.source,
            costs: ledger.whole,
        }
    }

    /// Data that the CPU makes must reach the GPUs once in any program.
    pub fn is_healthy(&self) -> bool {
        self.findings
            .iter()
            .all(|it| it.causes == [Cause::InitialisedByCpu])
    }
}

impl Evidence<'_> {
    fn causes(&self, is_unused: impl Fn() -> bool) -> Vec<Cause> {
        if self.cost.evicted_bytes > 0 && 4 * self.cost.evicted_bytes >= self.cost.migrated_bytes {
            return vec![Cause::Oversubscription];
        }
        if self.is_temporary
            && self.ids.len() == 1
            && self.row.shared == 0
            && self.cost.migrated_bytes > 0
        {
            let is_cpus = self.usage.fillers.contains_key(&Agent::Cpu) || self.usage.cpu_turns > 0;
            return vec![if is_cpus {
                Cause::CpuInEveryStep
            } else {
                Cause::Recycled
            }];
        }
        let mut causes = Vec::new();
        if self.recurs {
            causes.extend(self.among_gpus());
            causes.extend((self.usage.cpu_turns >= 2).then_some(Cause::CpuInEveryStep));
            causes.extend((self.ids.len() > 1).then_some(Cause::PackedNeighbours));
        }
        if causes.iter().all(|it| *it == Cause::CpuInEveryStep)
            && self.cost.migrated_bytes > 0
            && is_unused()
        {
            causes.push(Cause::Unused);
        }
        if causes.is_empty() && self.recurs && self.row.shared > 0 {
            causes.push(Cause::HandedOver);
        }
        if causes.is_empty() && self.cost.faults > 0 && self.cost.migrated_bytes > 0 {
            causes.extend(self.initialisation());
        }
        causes.sort();
        causes
    }

    fn among_gpus(&self) -> Option<Cause> {
        let has_writers = 2 * self.row.multi_writer > self.row.shared_written;
        Some(match self.class.pattern {
            Pattern::FalselyShared
                if self.ids.len() == 1 || self.atomics.is_some() && has_writers =>
            {
                Cause::FalseSharing
            }
            Pattern::ReadOnlyShared => Cause::ReadByAll,
            _ if has_writers && self.atomics > Some(1) => Cause::ContendedAtomics,
            Pattern::Migratory if self.atomics.is_none() => Cause::MultiWriter,
            _ if self.class.is_interleaved => Cause::Interleaved,
            _ => return None,
        })
    }

    fn initialisation(&self) -> Option<Cause> {
        let mut gpus = self.usage.fillers.keys().filter(|it| **it != Agent::Cpu);
        match (gpus.next(), gpus.next()) {
            (None, _) => self.usage.may_be_cpus.then_some(Cause::InitialisedByCpu),
            (Some(_), None) if self.is_used_by_others() => Some(Cause::InitialisedByGpu),
            _ => None,
        }
    }

    fn is_used_by_others(&self) -> bool {
        self.usage
            .users
            .iter()
            .any(|it| !self.usage.fillers.contains_key(it))
    }
}
