//! The times and threads that some instances of a range or phase cover.

use std::collections::{BTreeSet, HashMap};

use rangemap::RangeSet;
use uvmprof_trace::{Nanos, Range, RangeKind, ThreadId, Trace, parse_span};

use super::{Phase, Submission, range_name};
use crate::NoMatch;
use crate::memory::span;

const MAX_NAMES: usize = 20;

#[derive(Clone, Default)]
pub(crate) struct Scope {
    /// Under `None` are the times that hold for every thread.
    by_thread: HashMap<Option<ThreadId>, RangeSet<u64>>,
    /// When an instance is open on any thread.
    pub open: RangeSet<u64>,
}

/// Their times, in order.
#[derive(Default)]
pub(super) struct Submissions {
    by_thread: HashMap<Option<ThreadId>, Vec<u64>>,
    with_thread: Vec<u64>,
}

impl Submissions {
    pub fn new(mut all: Vec<Submission>) -> Self {
        all.sort_by_key(|it| it.time);
        let mut sorted = Self::default();
        for Submission { time, thread } in all {
            sorted.by_thread.entry(thread).or_default().push(time.0);
            sorted.with_thread.extend(thread.map(|_| time.0));
        }
        sorted
    }
}

/// A pushed range holds its own thread's work; a started one, that of all.
fn thread_of(range: &Range) -> Option<ThreadId> {
    (range.kind == RangeKind::PushPop).then_some(range.thread)
}

impl Scope {
    pub fn of_ranges<'r>(ranges: impl IntoIterator<Item = &'r Range>) -> Self {
        let mut scope = Self::default();
        for range in ranges {
            scope.add(thread_of(range), range.start, range.end);
        }
        scope
    }

    pub fn of_spans<'s>(spans: impl IntoIterator<Item = &'s (Nanos, Option<Nanos>)>) -> Self {
        let mut scope = Self::default();
        for &(start, end) in spans {
            scope.add(None, start, end);
        }
        scope
    }

    /// `wanted` is a name, perhaps followed by `#` and the instances to take.
    pub fn select<'p>(
        trace: &Trace,
        phases: impl Fn() -> &'p [Phase],
        wanted: &str,
    ) -> Result<Self, NoMatch> {
        let numbered = (wanted.rsplit_once('#'))
            .and_then(|(name, numbers)| Some((name, parse_span(numbers)?)));
        // A name may itself end like that.
        for (name, numbers) in [(wanted, 0..=u64::MAX)].into_iter().chain(numbered) {
            let is_taken = |number: &usize| numbers.contains(&(*number as u64));
            let ranges = numbered_instances(trace, name);
            let (scope, last) = if let Some(last) = ranges.iter().map(|it| it.0).max() {
                let taken = ranges.iter().filter(|it| is_taken(&it.0));
                (Self::of_ranges(taken.map(|it| &it.1)), last)
            } else if let Some(phase) = phases().iter().find(|phase| phase.name == name) {
                let taken = phase.spans.iter().enumerate().filter(|it| is_taken(&it.0));
                (Self::of_spans(taken.map(|it| it.1)), phase.spans.len() - 1)
            } else {
                continue;
            };
            return match scope.open.is_empty() {
                true => Err(NoMatch::Instance(name.into(), last)),
                false => Ok(scope),
            };
        }
        let names: BTreeSet<_> = selectable(trace).map(|it| range_name(trace, &it)).collect();
        let names = names.iter().map(AsRef::as_ref).take(MAX_NAMES);
        let phases = phases().iter().map(|phase| phase.name.as_str());
        let known = names.chain(phases.take(MAX_NAMES));
        let known = Vec::from_iter(known.map(|name: &str| format!("{name:?}")));
        let known = if known.is_empty() {
            "none".into()
        } else {
            known.join(", ")
        };
        Err(NoMatch::Range(wanted.into(), known))
    }

    pub fn has(&self, Submission { time, thread }: Submission) -> bool {
        let holds = |key| (self.by_thread.get(&key)).is_some_and(|it| it.contains(&time.0));
        match thread {
            Some(_) => holds(thread) || holds(None),
            None => self.is_open_at(time),
        }
    }

    /// How many of these it has. The time does not grow with that number.
    pub(super) fn count(&self, submissions: &Submissions) -> u64 {
        fn within(times: &[u64], spans: impl Iterator<Item = std::ops::Range<u64>>) -> usize {
            let index = |time| times.partition_point(|it| *it < time);
            spans.map(|it| index(it.end) - index(it.start)).sum()
        }
        let of = |thread| {
            submissions
                .by_thread
                .get(&thread)
                .map_or(&[][..], Vec::as_slice)
        };
        let nothing = RangeSet::new();
        let for_all = self.by_thread.get(&None).unwrap_or(&nothing);
        let for_one = (self.by_thread.iter().filter(|(thread, _)| thread.is_some())).map(
            |(thread, spans)| within(of(*thread), spans.iter().flat_map(|it| for_all.gaps(it))),
        );
        let count = within(of(None), self.open.iter().cloned())
            + within(&submissions.with_thread, for_all.iter().cloned())
            + for_one.sum::<usize>();
        count as u64
    }

    pub fn is_open_at(&self, time: Nanos) -> bool {
        self.open.contains(&time.0)
    }

    fn add(&mut self, thread: Option<ThreadId>, start: Nanos, end: Option<Nanos>) {
        let span = span(start, end.unwrap_or(Nanos(u64::MAX)));
        (self.by_thread.entry(thread).or_default()).insert(span.clone());
        self.open.insert(span);
    }
}

fn selectable(trace: &Trace) -> impl Iterator<Item = Range> {
    trace
        .ranges
        .iter()
        .filter(|range| range.kind != RangeKind::Mark)
}

/// Each thread numbers its own pushed ranges, so that one number is the same step on all.
fn numbered_instances(trace: &Trace, name: &str) -> Vec<(usize, Range)> {
    let named = |is_it: &dyn Fn(&Range) -> bool| {
        Vec::from_iter(selectable(trace).filter(|range| is_it(range)))
    };
    let mut ranges = named(&|range| range_name(trace, range) == name);
    if ranges.is_empty() {
        ranges = named(&|range| trace.name(range.name) == name);
    }
    ranges.sort_by_key(|range| range.start);
    let mut counts = HashMap::new();
    let number = |range: Range| {
        let count = counts.entry(thread_of(&range)).or_insert(0);
        (std::mem::replace(count, *count + 1), range)
    };
    ranges.into_iter().map(number).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn counting_by_spans_agrees_with_asking_of_each(
            spans in prop::collection::vec((prop::option::of(0..3u32), 0..50u64, prop::option::of(0..9u64)), 0..6),
            launches in prop::collection::vec((prop::option::of(0..3u32), 0..60u64), 0..40),
        ) {
            let mut scope = Scope::default();
            for (thread, start, length) in spans {
                scope.add(thread.map(ThreadId), Nanos(start), length.map(|it| Nanos(start + it)));
            }
            let all = Vec::from_iter(launches.into_iter().map(|(thread, time)| {
                Submission { time: Nanos(time), thread: thread.map(ThreadId) }
            }));
            let expected = all.iter().filter(|it| scope.has(**it)).count();
            prop_assert_eq!(scope.count(&Submissions::new(all)), expected as u64);
        }
    }
}
