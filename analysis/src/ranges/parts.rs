//! Each range or phase, with its own sharing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use uvmprof_trace::{AllocationId, EventKind, Nanos, RangeKind};

use super::scope::Submissions;
use super::{Phase, Scope, Submission, range_name};
use crate::memory::{Class, span};
use crate::{Sharing, View};

/// Each costs a pass over its epochs.
const MAX_WITH_SHARING: usize = 20;

/// All the selected instances of one range or phase.
pub struct Part<'v> {
    /// What selects it.
    pub name: String,
    /// `None` for a range.
    pub phase: Option<&'v Phase>,
    pub instances: u64,
    pub launches: u64,
    /// Only those with the most launches have it, and only in a trace with accesses.
    pub sharing: Option<(Sharing, BTreeMap<AllocationId, Class>)>,
}

impl View<'_> {
    /// The ranges in the order of their starts. Then the phases, unless the program marks its own:
    /// ranges in a domain may be only a library's.
    pub fn ranges_and_phases(&self) -> Vec<Part<'_>> {
        let submissions = self.submissions();
        let part = |name, phase, instances: usize, scope: Scope| {
            let launches = scope.count(&submissions);
            let part = Part {
                name,
                phase,
                instances: instances as u64,
                launches,
                sharing: None,
            };
            (part, scope)
        };
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for range in self.ranges().filter(|it| it.kind != RangeKind::Mark) {
            (by_name.entry((range.domain, range.name)).or_default()).push(range);
        }
        let mut groups = Vec::from_iter(by_name.into_values());
        groups.sort_by_cached_key(|ranges| ranges.iter().map(|it| (it.start, it.id)).min());
        let mut parts = Vec::from_iter(groups.into_iter().map(|ranges| {
            let name = range_name(self.trace, &ranges[0]).into();
            part(name, None, ranges.len(), Scope::of_ranges(&ranges))
        }));
        let mut ranges = self.trace.ranges.iter();
        if !ranges.any(|it| it.kind != RangeKind::Mark && it.domain.is_none()) {
            let is_selected = |(start, end): &&(Nanos, Option<Nanos>)| {
                let span = span(*start, end.unwrap_or(Nanos(u64::MAX)));
                (self.scope.as_ref()).is_none_or(|scope| scope.open.overlaps(&span))
            };
            let phases = self.phases().iter().map(|phase| {
                let spans = Vec::from_iter(phase.spans.iter().filter(is_selected));
                part(
                    phase.name.clone(),
                    Some(phase),
                    spans.len(),
                    Scope::of_spans(spans),
                )
            });
            parts.extend(phases.filter(|(part, _)| part.launches > 0));
        }
        if self.trace.has(EventKind::KernelAccesses) {
            self.add_sharing(&mut parts);
        }
        parts.into_iter().map(|(part, _)| part).collect()
    }

    /// Launches that other threads made while the selected range was open, and that it lacks.
    pub fn launches_beside_range(&self) -> u64 {
        let Some(scope) = &self.scope else { return 0 };
        let beside = (self.trace.launches.values())
            .map(|launch| Submission::of_launch(self.trace, launch))
            .filter(|it| scope.is_open_at(it.time) && !scope.has(*it));
        beside.count() as u64
    }

    fn add_sharing(&self, parts: &mut [(Part<'_>, Scope)]) {
        let mut busiest = Vec::from_iter(parts.iter_mut().filter(|it| it.0.launches > 0));
        busiest.sort_by_key(|it| Reverse(it.0.launches));
        for (part, scope) in busiest.into_iter().take(MAX_WITH_SHARING) {
            let mut epochs = self.collections.clone();
            epochs.retain(|epoch| {
                let mut launches = epoch.launches().map(|id| &self.trace.launches[&id]);
                launches.any(|it| {
                    self.includes_launch(it) && scope.has(Submission::of_launch(self.trace, it))
                })
            });
            let view = &self.narrowed(epochs);
            let sharing = Sharing::of(view);
            let classes = Class::of_each(view, &sharing);
            part.sharing = Some((sharing, classes));
        }
    }

    /// Of the selected launches.
    fn submissions(&self) -> Submissions {
        let trace = self.trace;
        let closed = (self.collections.iter()).flat_map(|epoch| trace.launches_ending_in(epoch));
        let recorded = (closed.filter(|it| self.includes_launch(it))).chain(self.lost_launches());
        let timed = self.timed_kernels().filter(|_| trace.launches.is_empty());
        let mut all = Vec::from_iter(recorded.map(|it| Submission::of_launch(trace, it)));
        all.extend(timed.map(|it| Submission::of_timing(trace, &it)));
        Submissions::new(all)
    }
}
