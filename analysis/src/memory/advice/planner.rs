//! The plans that might help an allocation, and the calls that a trace would have with each.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use rangemap::RangeSet;
use uvmprof_model::Model;
use uvmprof_trace::{
    Agent, Allocation, AllocationId, GpuId, Hint, Launch, Nanos, PageSize, ProcessId, Trace,
};

use super::plans::{Call, Device, Launches, Part, Place, Plan, Remedy, Verb};
use super::usage::{Usage, symbol_of};

const BLOCK_BYTES: u64 = PageSize::MiB2.bytes();
/// A partition is told in the simplest fractions that come this close to it.
const SLACK_BYTES: u64 = 2 * PageSize::KiB4.bytes();
const FINEST_FRACTION: u64 = 4096;

type Homes = Vec<(Range<u64>, GpuId)>;

pub struct Planner<'t> {
    trace: &'t Trace,
    model: &'t Model<'t>,
    /// Each process's launches of each kernel, in order.
    launches: BTreeMap<(ProcessId, &'t str), Vec<&'t Launch>>,
    usage: BTreeMap<AllocationId, (Usage<'t>, Homes)>,
    contended_blocks: RangeSet<u64>,
    /// For those that should give way on a full GPU: the bytes that all else takes there.
    overflowing: BTreeMap<AllocationId, u64>,
}

impl<'t> Planner<'t> {
    pub fn new(trace: &'t Trace, model: &'t Model<'t>) -> Self {
        let mut launches = BTreeMap::<_, Vec<_>>::new();
        for it in trace.launches.values() {
            launches
                .entry((
                    trace.process_of_stream(it.gpu, it.stream),
                    symbol_of(trace, it),
                ))
                .or_default()
                .push(it);
        }
        launches
            .values_mut()
            .for_each(|all| all.sort_by_key(|it| it.submitted));
        let usage = BTreeMap::from_iter(Usage::of_each(trace).into_iter().map(|(id, usage)| {
            let homes = usage.homes(&trace.allocations[&id]);
            (id, (usage, homes))
        }));
        let mut planner = Self {
            trace,
            model,
            launches,
            usage,
            contended_blocks: model.contended_blocks(),
            overflowing: BTreeMap::new(),
        };
        for (gpu, capacity) in model.capacities() {
            planner.find_overflow(gpu, capacity);
        }
        planner
    }

    /// The largest allocations give way first.
    fn find_overflow(&mut self, gpu: GpuId, capacity: u64) {
        let mut blocks = BTreeMap::<_, RangeSet<u64>>::new();
        for (id, (_, homes)) in &self.usage {
            for (offsets, _) in homes.iter().filter(|it| it.1 == gpu && !it.0.is_empty()) {
                let own = PageSize::MiB2.pages_of(
                    self.trace.allocations[id].address + offsets.start,
                    offsets.end - offsets.start,
                );
                blocks
                    .entry(*id)
                    .or_default()
                    .insert(own.start().0..own.end().0 + 1);
            }
        }
        let bytes = |blocks: &RangeSet<u64>| {
            blocks
                .iter()
                .map(|it| (it.end - it.start) * BLOCK_BYTES)
                .sum::<u64>()
        };
        let mut held = bytes(&blocks.values().flat_map(|it| it.iter().cloned()).collect());
        let mut sizes = Vec::from_iter(
            blocks
                .iter()
                .map(|(id, blocks)| (Reverse(bytes(blocks)), *id)),
        );
        sizes.sort_unstable();
        for (Reverse(own), id) in sizes {
            if held <= capacity {
                break;
            }
            held = held.saturating_sub(own);
            let is_aligned = self.usage[&id].1.iter().all(|it| {
                (self.trace.allocations[&id].address + it.0.start).is_multiple_of(BLOCK_BYTES)
            });
            let others = self.memory_of(gpu).saturating_sub(capacity)
                + held
                + if is_aligned { 0 } else { BLOCK_BYTES };
            let taken = self.overflowing.entry(id).or_default();
            *taken = others.max(*taken);
        }
    }

    fn memory_of(&self, gpu: GpuId) -> u64 {
        self.model
            .scenario()
            .gpu_memory
            .or(self.trace.gpus.get(&gpu).map(|it| it.memory_bytes))
            .unwrap_or(0)
    }

    /// From the ordinals of an allocation's process to the trace's.
    pub fn gpus_of(&self, allocation: &Allocation) -> BTreeMap<GpuId, GpuId> {
        match self.trace.member(self.process_of(allocation)) {
            Some(member) => member.gpus.clone(),
            None => self.trace.gpus.keys().map(|id| (*id, *id)).collect(),
        }
    }

    /// Whether a loop over the machine's GPUs would reach only those that the process used.
    pub fn uses_all_gpus(&self, allocation: &Allocation) -> bool {
        let gpus = self.gpus_of(allocation);
        gpus.len() >= self.trace.topology.uuids.len()
            && gpus.keys().map(|it| it.0).eq(0..gpus.len() as u32)
    }

    fn process_of(&self, allocation: &Allocation) -> ProcessId {
        self.trace
            .job
            .as_ref()
            .map_or_else(ProcessId::default, |_| {
                self.trace.process_at(allocation.address)
            })
    }

    pub fn plan(&self, remedy: Remedy, allocation: &Allocation) -> Option<Plan> {
        use Remedy::*;
        let ((usage, homes), gpus) = (self.usage.get(&allocation.id)?, self.gpus_of(allocation));
        let ordinal = |gpu: GpuId| gpus.iter().find(|it| *it.1 == gpu).map_or(gpu, |it| *it.0);
        let is_shared = usage.users.len() > 1;
        let is_everywhere =
            is_shared && usage.users.len() == gpus.len() && self.uses_all_gpus(allocation);
        let blocks = PageSize::MiB2.pages_of(allocation.address, allocation.bytes);
        let is_contended = is_shared
            && self
                .contended_blocks
                .overlaps(&(blocks.start().0..blocks.end().0 + 1));

        let whole = |verb, device| vec![Call::new(verb, device, Part::Whole)];
        let for_users = |verb| match is_everywhere {
            true => whole(verb, Device::Each),
            false => usage
                .users
                .iter()
                .flat_map(|it| whole(verb, Device::One(ordinal(*it))))
                .collect(),
        };
        let is_even = is_everywhere
            && homes.len() == gpus.len()
            && homes.iter().zip(0..).all(|((offsets, gpu), nth)| {
                let share = allocation.bytes / gpus.len() as u64;
                ordinal(*gpu).0 == nth
                    && offsets.start.abs_diff(share * u64::from(nth))
                        <= SLACK_BYTES.max(share / 100)
            });
        let at_homes = |verb| match &homes[..] {
            _ if is_even => Some(vec![Call::new(verb, Device::Each, Part::Share)]),
            [(_, gpu)] => Some(whole(verb, Device::One(ordinal(*gpu)))),
            // More ranges than this are no partition, and too many lines to paste.
            _ if homes.is_empty() || homes.len() > 2 * usage.users.len() => None,
            _ => Some(
                fractions(allocation.bytes, homes)
                    .map(|(part, gpu)| Call::new(verb, Device::One(ordinal(gpu)), part))
                    .collect(),
            ),
        };
        let all_of = |symbol: &'t str| self.launches.get(&(self.process_of(allocation), symbol));
        let once = |launch: &Launch| {
            let symbol = symbol_of(self.trace, launch);
            let nth = all_of(symbol)?.partition_point(|it| it.submitted <= launch.submitted);
            Some(Launches {
                symbol: symbol.into(),
                nth: Some(nth),
                only_on: None,
            })
        };
        let each = |symbol: &'t str, on: BTreeSet<GpuId>| {
            let is_on_others = all_of(symbol)?.iter().any(|it| !on.contains(&it.gpu));
            Some(Launches {
                symbol: symbol.into(),
                nth: None,
                only_on: is_on_others.then(|| on.into_iter().map(ordinal).collect()),
            })
        };
        let busiest = || {
            let (symbol, gpus) = usage
                .kernels
                .iter()
                .max_by_key(|(_, gpus)| gpus.values().sum::<u64>())?;
            each(symbol, gpus.keys().copied().collect()).map(Place::Before)
        };
        let anywhere = Device::One(GpuId(0));
        let (place, calls) = match remedy {
            // Atomics over PCIe are not native, so GPUs would revoke each other's rights without end.
            KeepOnCpu if usage.updaters.len() > 1 => return None,
            KeepOnGpus
                if usage.updaters.len() > 1
                    && homes.len() == 1
                    && !self.model.has_only_nvlink() =>
            {
                return None;
            }
            // Beside one GPU's launch, these would take pages from under another's kernel.
            PrefetchEachTime | FetchBackOnce | FetchBackEachTime if is_contended => return None,
            ReadMostly if usage.updaters.len() > 1 => return None,
            PrefetchToAll if !is_shared => return None,
            PrefetchShareEachTime if !is_even => return None,
            FetchBeforeWrites if usage.cpu_writes.len() < 2 => return None,
            OwnBlock => (Place::InPlaceOfAllocation, Vec::new()),
            ReadMostly => (Place::AfterAllocation, whole(Verb::ReadMostly, anywhere)),
            KeepOnGpus => (Place::AfterAllocation, at_homes(Verb::Prefer)?),
            KeepOnCpu => (
                Place::AfterAllocation,
                [
                    whole(Verb::PreferCpu, anywhere),
                    for_users(Verb::AccessedBy),
                ]
                .concat(),
            ),
            KeepRestOnCpu => {
                let beyond = Some(*self.overflowing.get(&allocation.id)?);
                let rests = at_homes(Verb::PreferCpu)?
                    .into_iter()
                    .map(|it| Call { beyond, ..it });
                (
                    Place::AfterAllocation,
                    rests
                        .flat_map(|it| {
                            [
                                it,
                                Call {
                                    verb: Verb::AccessedBy,
                                    ..it
                                },
                            ]
                        })
                        .collect(),
                )
            }
            PrefetchToAll => (Place::Before(once(usage.first)?), for_users(Verb::Prefetch)),
            PrefetchOnce if !is_shared => (
                Place::Before(once(usage.first)?),
                whole(Verb::Prefetch, Device::Current),
            ),
            PrefetchOnce => (Place::Before(once(usage.first)?), at_homes(Verb::Prefetch)?),
            PrefetchEachTime => (busiest()?, whole(Verb::Prefetch, Device::Current)),
            PrefetchShareEachTime => (
                busiest()?,
                vec![Call::new(Verb::Prefetch, Device::Current, Part::Share)],
            ),
            FetchBackOnce => (
                Place::After(once(usage.last)?),
                whole(Verb::PrefetchToCpu, anywhere),
            ),
            FetchBackEachTime => {
                let symbol =
                    usage.before_cpu.iter().map(|it| it.0).max_by_key(|it| {
                        usage.kernels.get(it).map(|it| it.values().sum::<u64>())
                    })?;
                let on = usage
                    .before_cpu
                    .iter()
                    .filter(|it| it.0 == symbol)
                    .map(|it| it.1);
                (
                    Place::After(each(symbol, on.collect())?),
                    whole(Verb::PrefetchToCpu, anywhere),
                )
            }
            FetchBeforeWrites => (Place::BeforeCpuWrites, whole(Verb::PrefetchToCpu, anywhere)),
        };
        Some(Plan {
            remedy,
            place,
            calls,
            wants_peers: remedy == KeepOnGpus && is_shared,
        })
    }

    /// Whether one piece of code at one site carries out both plans.
    pub fn is_same_edit(&self, one: (&Allocation, &Plan), other: (&Allocation, &Plan)) -> bool {
        let site = &self.trace.sites[&one.0.site];
        let has_size = site
            .expressions
            .as_ref()
            .is_some_and(|it| it.bytes.is_some());
        let is_same_site = match self.process_of(one.0) == self.process_of(other.0) {
            true => one.0.site == other.0.site,
            false => *site == self.trace.sites[&other.0.site],
        };
        is_same_site && one.1 == other.1 && (has_size || one.0.bytes == other.0.bytes)
    }

    /// What the trace would hold if the program followed the plan.
    pub fn hints(&self, plan: &Plan, allocation: &Allocation) -> Vec<Hint> {
        let (gpus, freed) = (
            self.gpus_of(allocation),
            *self
                .trace
                .frees
                .get(&allocation.id)
                .unwrap_or(&Nanos(u64::MAX)),
        );
        let beside = |launches: &Launches, delay| {
            let all = &self.launches[&(self.process_of(allocation), launches.symbol.as_str())];
            let until = |end| all.partition_point(|it| it.submitted < end);
            let chosen = all[launches
                .nth
                .map_or(until(allocation.start)..until(freed), |nth| nth - 1..nth)]
            .iter();
            let chosen = chosen.filter(|it| {
                launches
                    .only_on
                    .as_ref()
                    .is_none_or(|on| on.iter().any(|own| gpus.get(own) == Some(&it.gpu)))
            });
            Vec::from_iter(chosen.map(|it| {
                (
                    Nanos(self.model.time_of(it).0.saturating_add(delay)),
                    Some(it.gpu),
                )
            }))
        };
        let moments = match &plan.place {
            Place::InPlaceOfAllocation | Place::AfterAllocation => vec![(allocation.start, None)],
            Place::Before(launches) => beside(launches, 0),
            Place::After(launches) => beside(launches, 1),
            Place::BeforeCpuWrites => self.usage[&allocation.id]
                .0
                .cpu_writes
                .iter()
                .map(|it| (*it, None))
                .collect(),
        };
        let mut hints = Vec::new();
        for (time, current) in moments {
            for call in &plan.calls {
                let is_meant = |(own, gpu): &(&GpuId, &GpuId)| match call.device {
                    Device::One(wanted)
                        if matches!(
                            call.verb,
                            Verb::Prefer | Verb::AccessedBy | Verb::Prefetch
                        ) || call.beyond.is_some() =>
                    {
                        **own == wanted
                    }
                    Device::One(_) => Some(*own) == gpus.keys().next(),
                    Device::Each => true,
                    Device::Current => Some(**gpu) == current,
                };
                for (own, gpu) in gpus.iter().filter(is_meant) {
                    let offsets = call.offsets(
                        allocation.bytes,
                        (own.0.into(), gpus.len() as u64),
                        self.memory_of(*gpu),
                    );
                    let (address, bytes) = (
                        allocation.address + offsets.start,
                        offsets.end - offsets.start,
                    );
                    hints.extend((bytes > 0).then(|| Hint {
                        time,
                        address,
                        bytes,
                        kind: call.kind(Agent::Gpu(*gpu)),
                    }));
                }
            }
        }
        hints
    }
}

fn fractions(bytes: u64, homes: &Homes) -> impl Iterator<Item = (Part, GpuId)> {
    let nearest = move |offset: u64, of: u64| (offset + bytes / of / 2) / (bytes / of).max(1);
    let fits = |of: &u64| {
        homes.iter().all(|(own, _)| {
            (nearest(own.start, *of) * (bytes / of)).abs_diff(own.start) <= SLACK_BYTES
        })
    };
    let of = (2..=64).find(fits).unwrap_or(FINEST_FRACTION);
    let parts = homes.iter().map(move |(own, gpu)| {
        (
            nearest(own.start, of).min(of),
            nearest(own.end, of).min(of),
            *gpu,
        )
    });
    parts
        .filter(|(start, end, _)| start < end)
        .map(move |(start, end, gpu)| (Part::Fraction { start, end, of }, gpu))
}
