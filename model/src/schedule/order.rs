//! Puts steps into an order that follows from the program, and not from how one run was timed.
//!
//! Threads that run the same kernels on their own GPUs race to submit them. Their Nth launches are
//! replayed together, by GPU. Streams of one GPU take each other's pages into their epochs, so
//! launches that nothing orders are replayed as one.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use uvmprof_trace::{
    Agent, Collection, HintKind, LaunchId, Memory, Nanos, PageSet, PageSize, ThreadId, Trace,
};

use super::accesses::Origin;
use super::{Accesses, Action, Step, Work};
use crate::CPU;

/// Parts of the names of calls that wait for a GPU, and of those that make a stream wait.
const HOST_WAITS: [&str; 2] = ["Synchronize", "Query"];
const STREAM_WAITS: [&str; 1] = ["StreamWait"];

/// One thread's launches of one kernel on one GPU, as indices among the accesses.
struct Sequence {
    thread: ThreadId,
    gpu: Agent,
    launches: Vec<usize>,
}

/// Moves launches to the time of their team's first, and with them what prepared their pages.
pub fn align_threads(
    trace: &Trace,
    accesses: &mut Vec<Accesses<'_>>,
    steps: &mut [Step<'_>],
) -> HashMap<LaunchId, Nanos> {
    let mut times = Vec::from_iter(accesses.iter().map(|it| it.issued));
    for team in teams(trace, accesses) {
        for nth in 0..team[0].launches.len() {
            let members = || team.iter().map(|it| it.launches[nth]);
            let first = members()
                .map(|index| accesses[index].issued)
                .min()
                .unwrap_or_default();
            members().for_each(|index| times[index] = first);
        }
    }
    let frees = steps
        .iter()
        .filter(|it| matches!(it.action, Action::Free(it) if it.memory == Memory::Managed));
    let mut frees = Vec::from_iter(frees.map(|it| it.issued));
    frees.sort_unstable();
    // For each GPU, its launches by the times of their submission.
    let mut by_gpu = BTreeMap::<Agent, Vec<(Nanos, Nanos, &Collection)>>::new();
    let mut advanced = HashMap::new();
    for (it, time) in accesses.iter_mut().zip(times) {
        let Some(epoch) = it.kernel() else { continue };
        let earlier = by_gpu.entry(it.by).or_default();
        // It stays behind its GPU's last launch, and behind a free, after which an address may be reused.
        let freed = frees[..frees.partition_point(|freed| *freed < it.issued)].last();
        let barrier = earlier.last().map(|it| it.1).max(freed.copied());
        let time = time
            .max(barrier.map_or(time, |it| Nanos(it.0 + 1)))
            .min(it.issued);
        earlier.push((it.issued, time, epoch));
        if time < it.issued {
            advanced.extend(
                trace
                    .launches_ending_in(epoch)
                    .map(|launch| (launch.id, time)),
            );
            it.issued = time;
        }
    }
    if advanced.is_empty() {
        return advanced;
    }
    // The launches that have overtaken a time, with their new times and their pages.
    let overtaking = |now: Nanos| {
        let next = by_gpu.values().flat_map(move |all| {
            all[all.partition_point(|it| it.0 < now)..]
                .iter()
                .take_while(move |it| it.1 <= now)
        });
        let mut next = Vec::from_iter(next.map(|&(_, time, epoch)| {
            let mut pages = epoch.reads.clone();
            pages |= &epoch.writes;
            (time, pages)
        }));
        next.sort_by_key(|it| it.0);
        next
    };
    for step in steps {
        let pages = match &step.action {
            Action::Allocate(it) => PageSize::KiB4.pages_of(it.address, it.bytes),
            Action::Fill(pages) => pages.clone(),
            Action::Hint(it) => PageSize::KiB4.pages_of(it.address, it.bytes),
            _ => continue,
        };
        let mut next = overtaking(step.issued).into_iter();
        step.issued = next
            .find(|it| !it.1.within(pages.clone()).is_empty())
            .map_or(step.issued, |it| it.0);
    }
    let mut parts = Vec::new();
    for it in accesses
        .iter_mut()
        .filter(|it| matches!(it.origin, Origin::Copy | Origin::Cpu(_)))
    {
        for (issued, pages) in overtaking(it.issued) {
            let [reads, writes] = [&mut it.reads, &mut it.writes].map(|own| take(own, &pages));
            if !reads.is_empty() || !writes.is_empty() {
                // Before the launch, which a copy on its GPU would otherwise follow.
                let issued = if it.by == Agent::Cpu {
                    issued
                } else {
                    Nanos(issued.0.saturating_sub(1))
                };
                parts.push(Accesses {
                    issued,
                    reads,
                    writes,
                    ..*it
                });
            }
        }
    }
    accesses.extend(parts);
    advanced
}

fn take<'t>(from: &mut Cow<'t, PageSet>, pages: &PageSet) -> Cow<'t, PageSet> {
    let taken = &**from & pages;
    *from.to_mut() -= &taken;
    Cow::Owned(taken)
}

/// Sequences of one kernel and one length, from different threads to different GPUs, in the same period.
fn teams(trace: &Trace, accesses: &[Accesses<'_>]) -> Vec<Vec<Sequence>> {
    let mut sequences = BTreeMap::<_, Vec<usize>>::new();
    for (index, it) in accesses.iter().enumerate() {
        let Some(launch) = it.kernel().map(|it| &trace.launches[&it.launch]) else {
            continue;
        };
        if let Some(call) = launch.call.and_then(|id| trace.call(id)) {
            let process = trace.process_of_stream(launch.gpu, launch.stream);
            sequences
                .entry((process, &launch.kernels, call.thread, it.by))
                .or_default()
                .push(index);
        }
    }
    let mut sequences = Vec::from_iter(sequences.into_iter().map(
        |((process, kernels, thread, gpu), launches)| {
            (
                (process, kernels, launches.len()),
                Sequence {
                    thread,
                    gpu,
                    launches,
                },
            )
        },
    ));
    sequences.sort_by_key(|(kind, it)| (*kind, it.launches[0]));
    let (mut teams, mut latest) = (Vec::<Vec<Sequence>>::new(), None);
    for (kind, new) in sequences {
        let start = accesses[new.launches[0]].issued;
        // A thread that makes one launch may have ended before the next is started.
        let meets =
            |it: &Sequence| kind.2 == 1 || accesses[it.launches[kind.2 - 1]].span.1 >= start;
        let fits = |team: &&mut Vec<Sequence>| {
            latest == Some(kind)
                && team.iter().any(meets)
                && team
                    .iter()
                    .all(|it| it.thread != new.thread && it.gpu != new.gpu)
        };
        match teams.last_mut().filter(fits) {
            Some(team) => team.push(new),
            None => teams.push(vec![new]),
        }
        latest = Some(kind);
    }
    teams.retain(|it| it.len() > 1);
    teams
}

/// Joins the steps that are replayed as one, and numbers the waves. Also says whether some epoch may
/// still have the pages of a launch in another step.
pub fn group<'t>(
    trace: &Trace,
    agents: &[Agent],
    accesses: &[Accesses<'t>],
    steps: Vec<Step<'t>>,
) -> (Vec<Step<'t>>, bool) {
    let (host_waits, stream_waits) = (
        calls_named(trace, &HOST_WAITS),
        calls_named(trace, &STREAM_WAITS),
    );
    let before = |calls: &[Nanos], time: Nanos| calls.partition_point(|it| *it < time);
    let first = |work: &Work| &accesses[work.members[0] as usize];
    let stream = |index: &u32| {
        accesses[*index as usize]
            .kernel()
            .map(|it| trace.launches[&it.launch].stream)
    };
    // For each slot, the step that another may still join.
    let (mut all, mut open) = (Vec::<Option<Step<'t>>>::new(), vec![None; agents.len()]);
    let mut waits = (0, 0);
    for mut step in steps {
        let now = (
            before(&host_waits, step.issued),
            before(&stream_waits, step.issued),
        );
        let is_kernel =
            matches!(&step.action, Action::Access(work) if first(work).kernel().is_some());
        if std::mem::replace(&mut waits, now) != now || trace.calls.is_empty() {
            open[CPU + 1..].fill(None);
        }
        let kept = match &step.action {
            Action::Access(work) if work.by == CPU => Some(CPU),
            Action::Hint(it) if let HintKind::Prefetch(to @ Agent::Gpu(_)) = it.kind => {
                agents.binary_search(&to).ok()
            }
            _ => None,
        };
        for (slot, open) in open.iter_mut().enumerate() {
            let stays = match &step.action {
                Action::Access(work) if work.by != CPU => slot != CPU,
                _ => Some(slot) == kept,
            };
            *open = open.filter(|_| stays);
        }
        if let Action::Access(work) = &mut step.action
            && (is_kernel || work.by == CPU)
        {
            let joins = |earlier: &mut Step<'_>| match (&earlier.action, first(work).origin) {
                // The recorder's timer cuts a long epoch of the CPU, which only matters if it has no order.
                (Action::Access(other), Origin::Cpu(new)) => matches!(
                    accesses[other.members[other.members.len() - 1] as usize].origin,
                    Origin::Cpu(old) if old.end == new.start && old.order.is_none() && new.order.is_none()
                ),
                (Action::Access(other), _) => other
                    .members
                    .iter()
                    .all(|it| stream(it) != stream(&work.members[0])),
                _ => false,
            };
            let earlier = open[work.by].and_then(|index: usize| all[index].take_if(joins));
            if let Some(Step {
                start,
                action: Action::Access(other),
                ..
            }) = earlier
            {
                work.members = [other.members, std::mem::take(&mut work.members)]
                    .concat()
                    .into();
                step.start = step.start.min(start);
            }
            open[work.by] = Some(all.len());
        }
        all.push(Some(step));
    }
    let mut all = Vec::from_iter(all.into_iter().flatten());

    let (mut wave, mut members, mut phase, mut busy_until, mut is_racy) =
        (0, HashSet::new(), 0, Nanos(0), false);
    for step in &mut all {
        let Action::Access(work) = &mut step.action else {
            continue;
        };
        let epochs = || {
            work.members
                .iter()
                .filter_map(|it| accesses[*it as usize].kernel())
        };
        let Some(end) = epochs().map(|it| it.end).max() else {
            continue;
        };
        if epochs().any(|it| !it.overlapping.is_empty()) {
            let own = HashSet::<_>::from_iter(
                epochs()
                    .flat_map(|it| trace.launches_ending_in(it))
                    .map(|it| it.id),
            );
            is_racy |= !epochs()
                .flat_map(Collection::launches)
                .all(|it| own.contains(&it));
        }
        let now = before(&host_waits, step.issued);
        let is_ordered = if trace.calls.is_empty() {
            step.start >= busy_until
        } else {
            now != phase
        };
        if is_ordered || members.contains(&work.by) {
            wave += 1;
            members.clear();
        }
        members.insert(work.by);
        (phase, busy_until, work.wave) = (now, busy_until.max(end), Some(wave));
    }
    (all, is_racy)
}

/// When they returned, in order.
fn calls_named(trace: &Trace, parts: &[&str]) -> Vec<Nanos> {
    let names = trace
        .names
        .iter()
        .filter(|(_, name)| parts.iter().any(|it| name.contains(it)));
    let names = Vec::from_iter(names.map(|(id, _)| *id));
    let mut ends = Vec::from_iter(
        trace
            .calls
            .iter()
            .filter(|it| names.contains(&it.name))
            .map(|it| it.end),
    );
    ends.sort_unstable();
    ends
}
