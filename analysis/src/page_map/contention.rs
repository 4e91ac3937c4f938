//! The pages that kernels on several GPUs touched while they ran together.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::Range;

use uvmprof_trace::{Agent, EventKind, Nanos, ThreadId};

use super::Mark;
use super::rows::union;
use crate::View;

/// Of one GPU's kernels, the latest so many are looked at.
const MAX_RUNNING: usize = 8;

/// One epoch's accesses, or one time slice's.
struct Piece<'m> {
    first: &'m Mark,
    positions: Vec<Range<u64>>,
}

pub(super) fn marks(view: &View<'_>, accesses: &[Mark]) -> Vec<Mark> {
    let pieces = accesses.chunk_by(|one, other| {
        (one.agent, &one.time, one.is_kernels()) == (other.agent, &other.time, other.is_kernels())
    });
    let mut pieces = Vec::from_iter(pieces.filter(|it| it[0].is_kernels()));
    pieces.sort_by_key(|it| it[0].time.start);
    let (waits, mut running, mut all) = (
        Waits::of(view),
        BTreeMap::<_, VecDeque<Piece<'_>>>::new(),
        Vec::new(),
    );
    for marks in pieces {
        let new = Piece {
            first: &marks[0],
            positions: union(marks.iter().map(|it| it.positions.clone()).collect()),
        };
        let others = running
            .iter()
            .filter(|it| *it.0 != new.first.agent)
            .flat_map(|it| it.1);
        for old in others.filter(|it| {
            it.first.time.end > new.first.time.start && !waits.separate(it.first, new.first)
        }) {
            let time = new.first.time.start..new.first.time.end.min(old.first.time.end);
            let mark = |positions| Mark {
                time: time.clone(),
                positions,
                ..*new.first
            };
            all.extend(common(&old.positions, &new.positions).map(mark));
        }
        let own = running.entry(new.first.agent).or_default();
        own.truncate(MAX_RUNNING - 1);
        own.push_front(new);
    }
    all
}

fn common<'r>(
    one: &'r [Range<u64>],
    other: &'r [Range<u64>],
) -> impl Iterator<Item = Range<u64>> + 'r {
    one.iter().flat_map(|run| {
        let after = other[other.partition_point(|it| it.end <= run.start)..].iter();
        after
            .take_while(|it| it.start < run.end)
            .map(|it| it.start.max(run.start)..it.end.min(run.end))
    })
}

/// Estimated times are only bounds, so they can overlap though the program waited in between.
#[derive(Default)]
struct Waits {
    /// By an epoch's agent and start.
    submissions: HashMap<(Agent, Nanos), (ThreadId, Nanos)>,
    /// In order.
    calls: Vec<(ThreadId, Nanos)>,
}

impl Waits {
    fn of(view: &View<'_>) -> Self {
        let trace = view.trace;
        if trace.has(EventKind::Times) {
            return Self::default();
        }
        let is_wait = |name: &str| {
            ["Synchronize", "StreamWait", "Query"]
                .iter()
                .any(|it| name.contains(it))
        };
        let waits = trace.calls.iter().filter(|it| is_wait(trace.name(it.name)));
        let mut calls = Vec::from_iter(waits.map(|it| (it.thread, it.start)));
        calls.sort_unstable();
        let submissions = view.collections.iter().filter_map(|epoch| {
            let call = trace.call(trace.launches[&epoch.launch].call?)?;
            Some((
                (Agent::Gpu(epoch.gpu), epoch.start),
                (call.thread, call.start),
            ))
        });
        Self {
            submissions: submissions.collect(),
            calls,
        }
    }

    /// Whether one thread launched both, and waited in between.
    fn separate(&self, one: &Mark, other: &Mark) -> bool {
        let submission = |it: &Mark| self.submissions.get(&(it.agent, it.time.start));
        let before = |it| self.calls.partition_point(|call| call < it);
        submission(one)
            .zip(submission(other))
            .is_some_and(|(one, other)| one.0 == other.0 && before(one) != before(other))
    }
}
