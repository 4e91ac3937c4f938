//! Which migrations and faults a range caused. Each follows the work behind it:
//!
//! | What | Belongs to the range if |
//! |---|---|
//! | a prefetch | it was asked for in the range |
//! | a GPU's fault, migration or eviction | the range's work was running on that GPU |
//! | the CPU's fault or migration | the range was open |

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeSet;
use uvmprof_trace::{Agent, Cause, GpuId, Hint, HintKind, Migration, Nanos};

use crate::View;
use crate::memory::span;

/// How many later prefetches may be asked for before one runs.
const MAX_QUEUED_PREFETCHES: usize = 1024;

pub(crate) struct Projection {
    open: RangeSet<u64>,
    running: BTreeMap<GpuId, RangeSet<u64>>,
    /// Of the whole run, in order.
    prefetches: Vec<Hint>,
}

impl Projection {
    /// `None` if no range is selected.
    pub fn of(view: &View<'_>) -> Option<Self> {
        let open = view.scope.as_ref()?.open.clone();
        let timed = view.timed_kernels().chain(view.timed_copies());
        let work = (view.collections.iter().map(|it| (it.gpu, it.start, it.end)))
            .chain(view.copies.iter().map(|it| (it.gpu(), it.start, it.end)))
            .chain(timed.map(|it| (it.gpu, it.start, it.end)));
        let mut running = BTreeMap::<_, RangeSet<_>>::new();
        for (gpu, start, end) in work {
            running.entry(gpu).or_default().insert(span(start, end));
        }
        let mut prefetches = view.trace.hints.clone();
        prefetches.retain(|hint| matches!(hint.kind, HintKind::Prefetch(_)));
        prefetches.sort_by_key(|hint| hint.time);
        Some(Self {
            open,
            running,
            prefetches,
        })
    }

    pub fn has_fault(&self, agent: Agent, time: Nanos) -> bool {
        match agent {
            Agent::Cpu => self.open.contains(&time.0),
            Agent::Gpu(gpu) => (self.running.get(&gpu)).is_some_and(|it| it.contains(&time.0)),
        }
    }

    pub fn has_migration(&self, it: &Migration) -> bool {
        match (it.cause, it.to) {
            (Cause::UserPrefetch, _) => match self.request_for(it) {
                Some(hint) => self.open.contains(&hint.time.0),
                None => self.overlaps(&span(it.start, it.start)),
            },
            (Cause::Eviction, _) => self.has_fault(it.from, it.start),
            // Without peer access, a page goes from GPU to GPU through the host.
            (_, Agent::Cpu) => self.overlaps(&span(it.start, it.start)),
            (_, gpu) => self.has_fault(gpu, it.start),
        }
    }

    /// Whether the range is open, or its work running, at some point of `time`.
    pub fn overlaps(&self, time: &Range<u64>) -> bool {
        self.open.overlaps(time) || self.running.values().any(|it| it.overlaps(time))
    }

    /// An imported trace has none.
    fn request_for(&self, migration: &Migration) -> Option<&Hint> {
        let earlier = (self.prefetches).partition_point(|hint| hint.time <= migration.start);
        let latest = self.prefetches[..earlier].iter().rev();
        latest.take(MAX_QUEUED_PREFETCHES).find(|hint| {
            hint.kind == HintKind::Prefetch(migration.to)
                && hint.address < migration.address + migration.bytes
                && migration.address < hint.address + hint.bytes
        })
    }
}
