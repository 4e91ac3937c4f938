//! Finds the allocations that an access to a 4 KiB page may have been to.
//!
//! They are those on the page when the work was submitted, and those that came or went before it
//! ended, which a merged launch or a kernel that waits for the host can reach. The first of these
//! that points to some of them narrows them down:
//!
//! 1. the words that a kernel touched, if they were counted;
//! 2. a kernel's arguments, or a copy's operands.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AddressMap, Allocation, AllocationId, Lifetimes, Nanos, Page, PageSize, Trace, WORD_BYTES,
};

use super::{Kind, Packing, Run, pages_of};
use crate::{Activity, Via};

const SIZE: PageSize = PageSize::KiB4;
/// Of one page during one epoch. More are nearly all reuses of the same addresses.
const MAX_CHANGES: usize = 256;

pub(super) struct Creditor<'t> {
    trace: &'t Trace,
    lifetimes: Lifetimes<'t>,
    /// When allocations came to a part of a page, and when they went.
    changes: BTreeMap<(Page, Nanos, AllocationId), &'t Allocation>,
}

impl<'t> Creditor<'t> {
    pub fn new(trace: &'t Trace) -> Self {
        let all = Vec::from_iter(trace.allocations.values());
        let changes = all
            .iter()
            .filter(|it| !trace.pools.contains(&it.id))
            .flat_map(|&it| {
                let times = [Some(it.start), trace.frees.get(&it.id).copied()];
                let on = move |page| {
                    (times.into_iter().flatten()).map(move |time| ((page, time, it.id), it))
                };
                it.partial_pages().flat_map(on)
            });
        Self {
            trace,
            changes: changes.collect(),
            lifetimes: Lifetimes::new(trace, &all),
        }
    }

    /// When the latest activity was submitted.
    pub fn live(&self) -> &AddressMap<'t> {
        &self.lifetimes.live
    }

    /// Its reads and its writes, in order. Activities must come in the order of submission.
    pub fn runs_of(&mut self, activity: &Activity<'t>) -> [Vec<Run>; 2] {
        self.lifetimes.advance_to(activity.submitted);
        let span = activity.first_submitted..=activity.end.max(activity.first_submitted);
        let passing = LazyCell::new(|| self.lifetimes.changing_within(span.clone()));
        Kind::ALL.map(|kind| {
            let mut runs = Vec::new();
            // The latest allocation, and the pages that it has whole. A gather has many runs in one.
            let mut latest = (None, 0..0);
            for pages in activity.pages(kind).runs() {
                if latest.1.contains(&pages.start().0) && latest.1.contains(&pages.end().0) {
                    runs.push(Run::plain(latest.0, pages));
                    continue;
                }
                for run in split(pages, self.live()) {
                    let Some(id) = run.allocation else {
                        for run in split(run.pages, &passing) {
                            match run.allocation {
                                None if !self.trace.pools.is_empty() => {
                                    runs.extend(split(run.pages, self.live()))
                                }
                                _ => runs.push(run),
                            }
                        }
                        continue;
                    };
                    let own = &self.trace.allocations[&id];
                    let whole = own.address.div_ceil(SIZE.bytes())
                        ..own.last_address().saturating_add(1) / SIZE.bytes();
                    latest = (
                        Some(id),
                        if self.trace.pools.contains(&id) {
                            0..0
                        } else {
                            whole
                        },
                    );
                    self.add_with_newcomers(run, &span, &mut runs);
                }
            }
            let words = LazyCell::new(|| self.words(activity, kind));
            let addresses = LazyCell::new(|| self.addresses(activity, kind));
            for run in &mut runs {
                if let Some(packing) = &mut run.packing {
                    packing.tenants.sort_unstable();
                    self.credit(packing, *run.pages.start(), &words, &addresses);
                    run.allocation = packing.credited.first().copied();
                }
            }
            runs
        })
    }

    /// Cuts off the run's first and last pages, if other allocations were there for a while.
    fn add_with_newcomers(&self, run: Run, span: &RangeInclusive<Nanos>, runs: &mut Vec<Run>) {
        let mut rest = Some(run.pages.clone());
        for page in run.edges(SIZE) {
            let keys = (page, *span.start(), AllocationId(0))
                ..=(page, *span.end(), AllocationId(u64::MAX));
            let mut changes = self.changes.range(keys).take(MAX_CHANGES).peekable();
            if changes.peek().is_none() {
                continue;
            }
            let mut tenants =
                Vec::from_iter(self.live().overlapping(SIZE.addresses_of(&(page..=page))));
            let settled = tenants.len();
            for (_, new) in changes {
                let is_apart = |it: &&Allocation| {
                    it.last_address() < new.address || new.last_address() < it.address
                };
                if tenants.iter().all(is_apart) {
                    tenants.push(new);
                }
            }
            if let Some(pages) = rest.take_if(|_| tenants.len() > settled) {
                if *pages.start() < page {
                    runs.push(Run::plain(
                        run.allocation,
                        *pages.start()..=Page(page.0 - 1),
                    ));
                }
                runs.push(packed(page, tenants.iter().map(|it| it.id).collect()));
                rest = (page < *pages.end()).then(|| Page(page.0 + 1)..=*pages.end());
            }
        }
        runs.extend(rest.map(|pages| Run { pages, ..run }));
    }

    fn credit(
        &self,
        packing: &mut Packing,
        page: Page,
        words: &LazyCell<Vec<RangeInclusive<Page>>, impl FnOnce() -> Vec<RangeInclusive<Page>>>,
        addresses: &LazyCell<Vec<u64>, impl FnOnce() -> Vec<u64>>,
    ) {
        let on_page = SIZE.addresses_of(&(page..=page));
        let has_word = |it: &Allocation| {
            let first = it.address.max(*on_page.start()) / WORD_BYTES;
            let last = it.last_address().min(*on_page.end()) / WORD_BYTES;
            let next = words.get(words.partition_point(|run| run.end().0 < first));
            next.is_some_and(|run| run.start().0 <= last)
        };
        let has_address = |it: &Allocation| {
            let next = addresses.get(addresses.partition_point(|at| *at < it.address));
            // A pointer just past an array belongs to it, unless another starts there.
            let is_end = |at: u64| {
                at - 1 == it.last_address() && self.live().overlapping(at..=at).next().is_none()
            };
            next.is_some_and(|at| *at <= it.last_address() || is_end(*at))
        };
        let clues: [&dyn Fn(&Allocation) -> bool; 2] = [&has_word, &has_address];
        let told = clues.into_iter().find_map(|clue| {
            let found =
                (packing.tenants.iter().copied()).filter(|id| clue(&self.trace.allocations[id]));
            Some(Vec::from_iter(found)).filter(|it| !it.is_empty())
        });
        packing.is_told = told.is_some();
        packing.credited = told.unwrap_or_else(|| packing.tenants.clone());
    }

    /// Empty unless they were counted.
    fn words(&self, activity: &Activity<'_>, kind: Kind) -> Vec<RangeInclusive<Page>> {
        let detail = (activity.collection).and_then(|it| {
            self.trace
                .details
                .get(&(it.gpu, it.epoch))
                .map(AsRef::as_ref)
        });
        let words = detail.map(|it| match kind {
            Kind::Read => &it.words_read,
            Kind::Write => &it.words_written,
        });
        words.into_iter().flat_map(|it| it.runs()).collect()
    }

    /// In order. Empty unless all that it may have used are known.
    fn addresses(&self, activity: &Activity<'_>, kind: Kind) -> Vec<u64> {
        let lists: Option<Vec<&Vec<u64>>> = match (activity.collection, activity.via) {
            (Some(epoch), _) => epoch
                .launches()
                .map(|id| self.trace.arguments.get(&id))
                .collect(),
            (None, Via::Copy) => (self.trace.operands.get(&activity.start))
                .map(|sides| vec![&sides[usize::from(kind == Kind::Write)]]),
            (None, _) => None,
        };
        let mut addresses = Vec::from_iter(lists.into_iter().flatten().flatten().copied());
        addresses.sort_unstable();
        addresses
    }
}

fn packed(page: Page, tenants: Vec<AllocationId>) -> Run {
    Run {
        allocation: tenants.first().copied(),
        pages: page..=page,
        packing: Some(Box::new(Packing {
            tenants,
            credited: Vec::new(),
            is_told: false,
        })),
    }
}

/// Cuts 4 KiB pages where their allocations change. Nobody is credited yet.
fn split(pages: RangeInclusive<Page>, map: &AddressMap<'_>) -> Vec<Run> {
    let run = |allocation, first: u64, last: u64| Run::plain(allocation, Page(first)..=Page(last));
    let (first, last) = pages.clone().into_inner();
    let mut runs: Vec<Run> = Vec::new();
    let mut next = first.0;
    for allocation in map.overlapping(SIZE.addresses_of(&pages)) {
        let (own_first, own_last) = pages_of(allocation, SIZE).into_inner();
        let (own_first, own_last) = (own_first.max(first).0, own_last.min(last).0);
        if own_first > next {
            runs.push(run(None, next, own_first - 1));
        } else if let Some(lower) = runs.pop_if(|_| own_first < next) {
            if lower.page_count() > 1 {
                runs.push(run(lower.allocation, lower.pages.start().0, own_first - 1));
            }
            let mut tenants =
                (lower.packing).map_or(Vec::from_iter(lower.allocation), |it| it.tenants);
            tenants.push(allocation.id);
            runs.push(packed(Page(own_first), tenants));
        }
        if own_last >= next {
            runs.push(run(Some(allocation.id), own_first.max(next), own_last));
            next = own_last + 1;
        }
    }
    if next <= last.0 {
        runs.push(run(None, next, last.0));
    }
    runs
}
