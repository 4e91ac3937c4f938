//! Finds phases: groups of kernels that take turns.
//!
//! ```text
//! launches   fill mask  a b a b a b … a b  save  a b a b a b … a b  save
//! phase      ├── 0 ───┤ ├────── 1 ──────┤ ├─2─┤  ├────── 1 ──────┤ ├─2─┤
//! ```
//!
//! Kernels join, the most frequent neighbours first, until a group is a loop that is seldom left.
//! Neighbours are found on each GPU, so threads that run ahead of one another join nothing.

use std::collections::{BTreeSet, HashMap};

use uvmprof_trace::{GpuId, Nanos, Trace, Work};

use super::Submission;
use crate::SymbolName;

/// Twice proves no loop: many programs solve once for reference, and once more.
const LEAST_TURNS: u64 = 3;
/// A group that runs this many times for each time that it is left is a loop of its own.
const WHOLE_LOOP: u64 = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct Phase {
    /// `phase-0`, and so on in the order of first launches.
    pub name: String,
    pub kernels: Vec<SymbolName>,
    /// Each time that the program was in it: from its first submission to the next phase's. The
    /// spans of all phases cover the run.
    pub spans: Vec<(Nanos, Option<Nanos>)>,
}

/// One launch. `kind` numbers its kernel, or its graph's kernels, in the order of first use.
struct Step {
    time: Nanos,
    gpu: GpuId,
    kind: usize,
}

pub(crate) fn find_phases(trace: &Trace) -> Vec<Phase> {
    let (steps, kinds) = steps(trace);
    let groups = group(&steps, kinds.len());
    let (mut phases, mut numbers) = (Vec::<Phase>::new(), HashMap::new());
    for (symbols, group) in kinds.iter().zip(&groups) {
        let number = *numbers.entry(*group).or_insert_with(|| {
            phases.push(Phase {
                name: format!("phase-{}", phases.len()),
                kernels: Vec::new(),
                spans: Vec::new(),
            });
            phases.len() - 1
        });
        for name in symbols.iter().map(|symbol| SymbolName::new(symbol)) {
            if !phases[number].kernels.contains(&name) {
                phases[number].kernels.push(name);
            }
        }
    }
    let mut stays = (steps.chunk_by(|a, b| groups[a.kind] == groups[b.kind])).peekable();
    let mut start = Nanos(0);
    while let Some(stay) = stays.next() {
        let end = stays.peek().map(|next| next[0].time);
        let phase = &mut phases[numbers[&groups[stay[0].kind]]];
        phase.spans.push((start, end));
        start = end.unwrap_or(start);
    }
    phases
}

/// In the order of submission, with the symbols of each kind.
fn steps(trace: &Trace) -> (Vec<Step>, Vec<Vec<&str>>) {
    let mut kernels = Vec::new();
    for launch in trace.launches.values() {
        let time = Submission::of_launch(trace, launch).time;
        let symbols = launch.kernels.iter().map(|id| &*trace.kernels[id].symbol);
        kernels.extend(symbols.map(|symbol| (time, launch.gpu, symbol)));
    }
    for timing in trace.timings.iter().filter(|_| trace.launches.is_empty()) {
        if let Work::Kernel { symbol, .. } = timing.work {
            let time = Submission::of_timing(trace, &timing).time;
            kernels.push((time, timing.gpu, trace.name(symbol)));
        }
    }
    kernels.sort_unstable();
    kernels.dedup();
    let (mut kinds, mut numbers) = (Vec::new(), HashMap::new());
    let steps = kernels.chunk_by(|a, b| a.0 == b.0).map(|together| {
        let symbols = Vec::from_iter(together.iter().map(|it| it.2));
        let kind = *numbers.entry(symbols).or_insert_with_key(|symbols| {
            kinds.push(symbols.clone());
            kinds.len() - 1
        });
        let (time, gpu, _) = together[0];
        Step { time, gpu, kind }
    });
    (steps.collect(), kinds)
}

/// For each kind, the first kind of its group.
fn group(steps: &[Step], kinds: usize) -> Vec<usize> {
    let mut launches = vec![HashMap::<GpuId, u64>::new(); kinds];
    for step in steps {
        *launches[step.kind].entry(step.gpu).or_default() += 1;
    }
    let most = |by_gpu: &HashMap<_, u64>| by_gpu.values().copied().max().unwrap_or(0);
    let repeats = Vec::from_iter(launches.iter().map(most));
    let turns = turns(steps, &launches);

    let mut groups = Groups((0..kinds).collect());
    let most_turns = turns.values().copied().max().unwrap_or(0);
    let levels = (0..(most_turns / LEAST_TURNS)
        .checked_ilog2()
        .map_or(0, |log| log + 1))
        .rev();
    for least in levels.map(|level| LEAST_TURNS << level) {
        let firsts = groups.firsts();
        let (mut runs, mut exits) = (vec![0; kinds], vec![0; kinds]);
        for (&first, &count) in firsts.iter().zip(&repeats) {
            runs[first] = count.max(runs[first]);
        }
        let crossing = || (turns.iter()).filter(|((from, to), _)| firsts[*from] != firsts[*to]);
        crossing().for_each(|(&(from, _), count)| exits[firsts[from]] += count);
        let is_open = |kind: usize| runs[firsts[kind]] < WHOLE_LOOP * exits[firsts[kind]].max(1);
        for (&(from, to), _) in crossing().filter(|(_, count)| **count >= least) {
            if is_open(from) && is_open(to) {
                groups.join(from, to);
            }
        }
    }

    // Beside a loop, a string of kernels that each run once is one phase, such as the set-up.
    if repeats.iter().any(|count| *count >= LEAST_TURNS) {
        for pair in steps.windows(2) {
            if pair.iter().all(|step| repeats[step.kind] == 1) {
                groups.join(pair[0].kind, pair[1].kind);
            }
        }
    }
    groups.firsts()
}

/// How often one kind follows another, on the GPU where it does so most. Kinds with no GPU in
/// common, such as a pipeline's stages, are followed across the process.
fn turns(steps: &[Step], launches: &[HashMap<GpuId, u64>]) -> HashMap<(usize, usize), u64> {
    let gpus = Vec::from_iter(launches.iter().map(|it| BTreeSet::from_iter(it.keys())));
    let (mut latest, mut counts) = (HashMap::new(), HashMap::new());
    for step in steps {
        for place in [Some(step.gpu), None] {
            if let Some(from) = latest.insert(place, step.kind)
                && from != step.kind
                && (place.is_some() || gpus[from].is_disjoint(&gpus[step.kind]))
            {
                *counts.entry((place, from, step.kind)).or_insert(0) += 1;
            }
        }
    }
    let mut turns = HashMap::new();
    for ((_, from, to), count) in counts {
        let most = turns.entry((from, to)).or_insert(0);
        *most = count.max(*most);
    }
    turns
}

/// Each kind points to an earlier one of its group, or to itself.
struct Groups(Vec<usize>);

impl Groups {
    fn first(&mut self, mut kind: usize) -> usize {
        while self.0[kind] != kind {
            self.0[kind] = self.0[self.0[kind]];
            kind = self.0[kind];
        }
        kind
    }

    fn join(&mut self, one: usize, other: usize) {
        let (one, other) = (self.first(one), self.first(other));
        self.0[one.max(other)] = one.min(other);
    }

    fn firsts(&mut self) -> Vec<usize> {
        (0..self.0.len()).map(|kind| self.first(kind)).collect()
    }
}
