//! A trace as the steps that the driver sees. It is worked out once, for any number of replays.

mod accesses;
mod contests;
mod layout;
mod order;
mod patterns;
mod visit;

use std::collections::{BTreeSet, HashMap};
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

use rangemap::RangeMap;
use uvmprof_trace::{
    Agent, Allocation, EventKind, FreeMemory, Hint, HintKind, LaunchId, Nanos, Page, PeerAccess,
    Trace,
};

pub use self::accesses::Accesses;
pub use self::contests::{Contest, Contests};
pub use self::layout::{Layout, pieces};
pub use self::patterns::{Lane, Pattern, Patterns, Touch};
pub use self::visit::{Mode, Visit};
use crate::{Owners, Slot};

pub enum Action<'t> {
    Allocate(&'t Allocation),
    /// Stands for the CPU's first writes, where they were not recorded.
    Fill(RangeInclusive<Page>),
    FreeMemory(&'t FreeMemory),
    Peer(PeerAccess),
    Hint(Hint),
    Access(Work),
    Free(&'t Allocation),
}

/// One epoch or copy, or several epochs of one agent that are replayed as one.
pub struct Work {
    pub by: Slot,
    /// Among [`Schedule::accesses`].
    pub members: Box<[u32]>,
    /// Among [`Schedule::patterns`]: one for each time slice if there are any, and one for the whole.
    pub patterns: Range<u32>,
    /// Consecutive kernels with one number may run at once.
    pub wave: Option<u32>,
}

pub struct Step<'t> {
    /// When the program asked for it, or earlier if it was [moved](order).
    pub issued: Nanos,
    /// When it began to happen.
    pub start: Nanos,
    pub action: Action<'t>,
}

impl<'t> Step<'t> {
    pub fn at(time: Nanos, action: Action<'t>) -> Self {
        Self {
            issued: time,
            start: time,
            action,
        }
    }

    pub fn order(&self) -> (Nanos, u8, Slot, Nanos) {
        let (rank, slot) = match &self.action {
            Action::Allocate(_) => (0, 0),
            Action::Fill(_) | Action::FreeMemory(_) => (1, 0),
            Action::Peer(_) => (2, 0),
            Action::Hint(_) => (3, 0),
            Action::Access(work) => (4, work.by),
            Action::Free(_) => (5, 0),
        };
        (self.issued, rank, slot, self.start)
    }
}

pub struct Schedule<'t> {
    pub trace: &'t Trace,
    /// By slot.
    pub agents: Vec<Agent>,
    pub owners: Owners,
    pub layout: Layout,
    pub accesses: Vec<Accesses<'t>>,
    pub steps: Vec<Step<'t>>,
    pub patterns: Patterns,
    /// The launches that are replayed earlier than they were submitted, and when.
    pub advanced: HashMap<LaunchId, Nanos>,
    /// Whether another run of the program could give other steps.
    pub is_racy: bool,
    /// The latest time in the trace.
    pub end: Nanos,
    contests: OnceLock<Contests>,
    next_uses: OnceLock<Vec<NextUses>>,
}

/// For the blocks of one step, the index of the next in which its agent uses them.
pub type NextUses = Box<[(Range<u32>, u32)]>;

impl<'t> Schedule<'t> {
    pub fn of(trace: &'t Trace, batch_faults: u64) -> Self {
        let (agents, layout, ends) = (
            agents_of(trace),
            Layout::of(trace),
            accesses::free_times(trace),
        );
        let mut accesses = accesses::all(trace);
        let mut steps = Vec::new();
        for allocation in trace.allocations.values() {
            steps.push(Step::at(allocation.start, Action::Allocate(allocation)));
            steps.extend(
                ends.get(&allocation.id)
                    .map(|time| Step::at(*time, Action::Free(allocation))),
            );
        }
        steps.extend(
            trace
                .hints
                .iter()
                .map(|it| Step::at(it.time, Action::Hint(*it))),
        );
        steps.extend(
            trace
                .peer_accesses
                .iter()
                .map(|it| Step::at(it.time, Action::Peer(*it))),
        );
        steps.extend(
            trace
                .free_memory
                .iter()
                .map(|it| Step::at(it.time, Action::FreeMemory(it))),
        );
        if !Self::has_first_touches(trace) {
            steps.extend(accesses::presumed_fills(trace, &ends, &accesses));
        }
        let advanced = order::align_threads(trace, &mut accesses, &mut steps);
        steps.extend(accesses.iter().zip(0..).map(|(it, index)| {
            let by = agents.partition_point(|agent| *agent < it.by);
            let work = Work {
                by,
                members: [index].into(),
                patterns: 0..0,
                wave: None,
            };
            Step {
                issued: it.issued,
                start: it.span.0,
                action: Action::Access(work),
            }
        }));
        steps.sort_by_key(Step::order);
        let (mut steps, is_racy) = order::group(trace, &agents, &accesses, steps);
        let times = steps
            .iter()
            .map(|step| step.start)
            .chain(accesses.iter().map(|it| it.span.1));
        Self {
            trace,
            owners: Owners::of(trace),
            end: times.max().unwrap_or_default(),
            patterns: Patterns::of(trace, &layout, &accesses, &mut steps, batch_faults),
            agents,
            layout,
            accesses,
            steps,
            advanced,
            is_racy,
            contests: OnceLock::new(),
            next_uses: OnceLock::new(),
        }
    }

    /// Whether the CPU's first touch of a page shows, which moves nothing.
    pub fn has_first_touches(trace: &Trace) -> bool {
        trace.has(EventKind::HostAccesses)
            || trace.has(EventKind::CpuFaults)
                && trace.faults.iter().any(|it| it.agent == Agent::Cpu)
    }

    pub fn members<'s>(
        &'s self,
        work: &'s Work,
    ) -> impl DoubleEndedIterator<Item = &'s Accesses<'t>> {
        work.members
            .iter()
            .map(|index| &self.accesses[*index as usize])
    }

    pub fn contests(&self) -> &Contests {
        self.contests.get_or_init(|| Contests::of(self))
    }

    /// By step.
    pub fn next_uses(&self) -> &[NextUses] {
        self.next_uses.get_or_init(|| {
            let mut later = vec![RangeMap::new(); self.agents.len()];
            let mut all =
                Vec::from_iter(self.steps.iter().enumerate().rev().map(|(index, step)| {
                    let Action::Access(work) = &step.action else {
                        return NextUses::default();
                    };
                    let (later, mut uses) = (&mut later[work.by], Vec::new());
                    for Range { start, end } in
                        self.patterns.whole(work).touches.iter().map(Touch::blocks)
                    {
                        uses.extend(
                            later
                                .overlapping(start..end)
                                .map(|(run, next)| (run.start.max(start)..run.end.min(end), *next)),
                        );
                        later.insert(start..end, index as u32);
                    }
                    uses.into()
                }));
            all.reverse();
            all
        })
    }
}

/// A hint can name a GPU on which the program never made a context.
fn agents_of(trace: &Trace) -> Vec<Agent> {
    let hinted = trace.hints.iter().filter_map(|hint| match hint.kind {
        HintKind::Prefetch(agent) | HintKind::AccessedBy(agent, _) => Some(agent),
        HintKind::PreferredLocation(agent) => agent,
        HintKind::ReadMostly(_) => None,
    });
    let gpus = trace.gpus.keys().copied().map(Agent::Gpu);
    Vec::from_iter(BTreeSet::from_iter(gpus.chain(hinted).chain([Agent::Cpu])))
}
