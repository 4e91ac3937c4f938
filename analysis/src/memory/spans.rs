//! Residences as rectangles of pages by time.

use std::collections::BTreeMap;
use std::ops::Range;

use rangemap::RangeMap;
use uvmprof_trace::{Agent, Nanos, Page, PageSize};

use super::Residence;

/// The 4 KiB pages that some bytes lie on.
pub(super) fn page_numbers(address: u64, bytes: u64) -> Range<u64> {
    let pages = PageSize::KiB4.pages_of(address, bytes.max(1));
    pages.start().0..pages.end().0 + 1
}

/// Changes the value of each run within `pages`. Those that have none start from the default.
pub(crate) fn update<V: Clone + Default + Eq>(
    map: &mut RangeMap<u64, V>,
    pages: Range<u64>,
    mut change: impl FnMut(&Range<u64>, &mut V),
) {
    if pages.is_empty() {
        return;
    }
    // Most often they lie within one run.
    if let Some((_, value)) =
        (map.get_key_value(&pages.start)).filter(|(run, _)| pages.end <= run.end)
    {
        let mut value = value.clone();
        change(&pages, &mut value);
        return map.insert(pages, value);
    }
    let known = (map.overlapping(&pages)).map(|(run, value)| (common(run, &pages), value.clone()));
    let new = map.gaps(&pages).map(|run| (run, V::default()));
    for (run, mut value) in known.chain(new).collect::<Vec<_>>() {
        change(&run, &mut value);
        map.insert(run, value);
    }
}

pub(super) fn common(one: &Range<u64>, other: &Range<u64>) -> Range<u64> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Makes one of those that differ only in their adjacent pages, and sorts by start and address.
pub(super) fn join_neighbours(mut residency: Vec<Residence>) -> Vec<Residence> {
    let span = |it: &Residence| (it.start, it.end, it.agent);
    residency.sort_by_key(|it| (span(it), *it.pages.start()));
    residency.dedup_by(|next, run| {
        let joins = span(next) == span(run) && run.pages.end().0 + 1 == next.pages.start().0;
        if joins {
            run.pages = *run.pages.start()..=*next.pages.end();
        }
        joins
    });
    residency.sort_by_key(|it| (it.start, *it.pages.start()));
    residency
}

/// In pages of `size`. An agent holds a large page for as long as it holds any part of it.
pub fn regroup(residency: &[Residence], size: PageSize) -> Vec<Residence> {
    if size == PageSize::KiB4 {
        return residency.to_vec();
    }
    let residence = |agent, run: Range<u64>, (start, end)| Residence {
        start,
        end,
        pages: Page(run.start)..=Page(run.end - 1),
        agent,
    };
    let mut in_order: Vec<_> = residency.iter().collect();
    in_order.sort_by_key(|it| it.start);
    let mut open: BTreeMap<Agent, RangeMap<u64, (Nanos, Nanos)>> = BTreeMap::new();
    let mut closed = Vec::new();
    for next in in_order {
        let large = size.holding(&next.pages);
        let pages = large.start().0..large.end().0 + 1;
        let held = open.entry(next.agent).or_default();
        let earlier = (held.overlapping(&pages)).map(|(run, span)| (common(run, &pages), *span));
        let earlier: Vec<_> = earlier.collect();
        held.insert(pages, (next.start, next.end));
        for (run, (start, end)) in earlier {
            if end < next.start {
                closed.push(residence(next.agent, run, (start, end)));
            } else {
                held.insert(run, (start, end.max(next.end)));
            }
        }
    }
    for (agent, held) in open {
        closed.extend((held.into_iter()).map(|(run, span)| residence(agent, run, span)));
    }
    join_neighbours(closed)
}
