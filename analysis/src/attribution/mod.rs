//! Gives each touched page to an allocation.
//!
//! ```text
//! pages        │   0   │   1   │   2   │   3   │   4   │
//! allocations   aaaaaaaaaaa bb cccccccccccc
//! run              a    packed     c       c      none
//! ```
//!
//! An access to a packed page is *credited* to those of its allocations that it may have been to
//! ([`credit`]). It is still one page, so all kernels' runs on it are *filed* under one allocation:
//! the oldest that a kernel is known to have touched there.

mod credit;
mod packed;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::RangeInclusive;

use uvmprof_trace::{AddressMap, Allocation, AllocationId, Nanos, Page, PageSize, Trace};

use self::credit::Creditor;
pub use self::packed::{PackedPage, PackedPages};
use crate::{Activity, Via, View};

/// How many of a large page's allocations a run lists.
const MAX_TENANTS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
}

impl Kind {
    pub const ALL: [Self; 2] = [Self::Read, Self::Write];
}

/// Consecutive pages with one owner, in the view's page size.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// `None` outside every known allocation.
    pub allocation: Option<AllocationId>,
    pub pages: RangeInclusive<Page>,
    /// Set if it holds several allocations. The run is then that one page.
    pub packing: Option<Box<Packing>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Packing {
    /// A large page can have thousands, and then these are only some.
    pub tenants: Vec<AllocationId>,
    /// The access was to one or more of these. They are in order.
    pub credited: Vec<AllocationId>,
    /// Whether more than the page is known of the access.
    pub is_told: bool,
}

impl Run {
    const fn plain(allocation: Option<AllocationId>, pages: RangeInclusive<Page>) -> Self {
        Self {
            allocation,
            pages,
            packing: None,
        }
    }

    pub fn page_count(&self) -> u64 {
        self.pages.end().0 - self.pages.start().0 + 1
    }

    /// The access was to one or more of these.
    pub fn credited(&self) -> &[AllocationId] {
        (self.packing.as_ref()).map_or(self.allocation.as_slice(), |it| &it.credited)
    }

    fn is_told(&self) -> bool {
        self.packing.as_ref().is_none_or(|it| it.is_told)
    }

    /// Its first page and its last, each once. Only those can hold another allocation.
    fn edges(&self, size: PageSize) -> impl Iterator<Item = Page> + use<> {
        let (first, last) = size.holding(&self.pages).into_inner();
        std::iter::once(first).chain((last != first).then_some(last))
    }
}

/// The allocations that kernels were credited with on each page at an allocation's edge. Each has
/// `false` before it if that was ever told, so that the foremost comes first.
pub(crate) type Credits =
    HashMap<Page, BTreeSet<(bool, AllocationId)>, foldhash::fast::RandomState>;

/// When packed pages were touched, to find all the allocations that were there.
#[derive(Default)]
pub(crate) struct PackedTouches(BTreeSet<(Page, Nanos)>);

impl PackedTouches {
    pub fn add(&mut self, activity: &Activity<'_>, run: &Run) {
        self.0.insert((*run.pages.start(), activity.submitted));
    }

    pub fn reach(&self, trace: &Trace, allocation: &Allocation, size: PageSize) -> bool {
        let (first, last) = pages_of(allocation, size).into_inner();
        let end = *trace.frees.get(&allocation.id).unwrap_or(&Nanos(u64::MAX));
        let during = |page| self.0.range((page, allocation.start)..(page, end)).next();
        during(first).or(during(last)).is_some()
    }
}

impl<'t> View<'t> {
    /// For each epoch or copy by one of these ways, in the order of submission: the runs of pages
    /// that it read, and then those that it wrote.
    pub fn runs(&self, ways: &[Via]) -> impl Iterator<Item = (Activity<'t>, Kind, Run)> {
        self.runs_by_activity(ways).flat_map(|(activity, kinds)| {
            let kinds = Kind::ALL.into_iter().zip(kinds);
            kinds.flat_map(move |(kind, runs)| {
                runs.into_iter().map(move |run| (activity, kind, run))
            })
        })
    }

    /// Like [`Self::runs`], with each one's reads and writes together.
    pub fn runs_by_activity(
        &self,
        ways: &[Via],
    ) -> impl Iterator<Item = (Activity<'t>, [Vec<Run>; 2])> {
        let mut creditor = Creditor::new(self.trace);
        self.activities(ways).into_iter().map(move |activity| {
            let kinds = creditor.runs_of(&activity).map(|mut runs| {
                // Selecting before regrouping keeps a neighbour's accesses out of a large page.
                if self.selects_allocations() {
                    runs.retain(|run| run.credited().iter().any(|id| self.has_allocation(*id)));
                }
                if self.filter.page_size != PageSize::KiB4 {
                    runs = self.regroup(&runs, creditor.live(), &activity);
                }
                (runs.iter_mut()).for_each(|run| self.file(run, &activity));
                runs
            });
            (activity, kinds)
        })
    }

    fn activities(&self, ways: &[Via]) -> Vec<Activity<'t>> {
        let epochs =
            (self.collections.iter()).map(|collection| Activity::of_epoch(self.trace, collection));
        let others = self.copies.iter().copied().chain(self.host_epochs());
        let mut activities: Vec<_> = epochs.chain(others).collect();
        activities.retain(|activity| ways.contains(&activity.via));
        activities.sort_by_key(|activity| activity.submitted);
        activities
    }

    fn credits(&self) -> &Credits {
        self.credits.get_or_init(|| {
            let (size, mut credits) = (self.filter.page_size, Credits::default());
            let mut creditor = Creditor::new(self.trace);
            let kernels = self.activities(&[Via::Kernel]);
            for run in kernels.iter().flat_map(|it| creditor.runs_of(it)).flatten() {
                for id in run.credited().iter().filter(|id| self.has_allocation(**id)) {
                    let (first, last) = pages_of(&self.trace.allocations[id], size).into_inner();
                    for page in run.edges(size).filter(|it| [first, last].contains(it)) {
                        credits
                            .entry(page)
                            .or_default()
                            .insert((!run.is_told(), *id));
                    }
                }
            }
            credits
        })
    }

    /// Of the allocations that kernels were credited with on a page, the one that stands for it.
    fn foremost(
        &self,
        tenants: &[AllocationId],
        page: Page,
        activity: &Activity<'_>,
    ) -> Option<AllocationId> {
        let ranks = self.credits().get(&page)?;
        let is_present = |id: &AllocationId| {
            let is_freed = (self.trace.frees.get(id)).is_some_and(|it| *it <= activity.submitted);
            !is_freed && self.trace.allocations[id].start <= activity.submitted
        };
        let among_all = || ranks.iter().map(|it| it.1).find(is_present);
        (tenants.len() >= MAX_TENANTS)
            .then(among_all)
            .flatten()
            .or_else(|| {
                let ranked = tenants.iter().flat_map(|id| [(false, *id), (true, *id)]);
                let ranked = ranked.filter(|rank| ranks.contains(rank));
                Some(ranked.min_by_key(|rank| (!is_present(&rank.1), *rank))?.1)
            })
    }

    fn file(&self, run: &mut Run, activity: &Activity<'_>) {
        let Some(packing) = &run.packing else { return };
        let foremost = self.foremost(&packing.tenants, *run.pages.start(), activity);
        // Sharing is counted for kernels alone, so other runs need not keep to one allocation.
        let fits = |id: &AllocationId| activity.via == Via::Kernel || packing.credited.contains(id);
        let first = || (packing.credited.iter().copied()).find(|id| self.has_allocation(*id));
        run.allocation = foremost.filter(fits).or_else(first);
    }

    /// From runs of 4 KiB pages to runs of the view's.
    fn regroup(&self, small: &[Run], live: &AddressMap<'_>, activity: &Activity<'_>) -> Vec<Run> {
        let size = self.filter.page_size;
        let (mut runs, mut edges) = (Vec::new(), BTreeMap::new());
        for run in small {
            for page in run.edges(size) {
                let (credited, is_told) = edges.entry(page).or_insert((BTreeSet::new(), true));
                credited.extend(run.credited().iter().copied());
                *is_told &= run.is_told();
            }
            let (first, last) = size.holding(&run.pages).into_inner();
            if last.0 - first.0 > 1 {
                runs.push(Run::plain(
                    run.allocation,
                    Page(first.0 + 1)..=Page(last.0 - 1),
                ));
            }
        }
        runs.extend(edges.into_iter().map(|(page, (credited, is_told))| {
            let on_page = live
                .overlapping(size.addresses_of(&(page..=page)))
                .take(MAX_TENANTS);
            let mut tenants =
                Vec::from_iter(on_page.map(|it| it.id).chain(credited.iter().copied()));
            tenants.sort_unstable();
            tenants.dedup();
            let mut credited = Vec::from_iter(credited);
            // What lies between allocations is on the same large page as they are.
            if credited.is_empty() {
                credited.extend(self.foremost(&tenants, page, activity));
            }
            Run {
                allocation: credited.first().copied(),
                pages: page..=page,
                packing: (tenants.len() > 1 && !credited.is_empty()).then(|| {
                    Box::new(Packing {
                        tenants,
                        credited,
                        is_told,
                    })
                }),
            }
        }));
        runs.sort_by_key(|run| *run.pages.start());
        runs.dedup_by(|next, run| {
            let joins = (run.packing.is_none() && next.packing.is_none())
                && (run.allocation, run.pages.end().0 + 1)
                    == (next.allocation, next.pages.start().0);
            if joins {
                run.pages = *run.pages.start()..=*next.pages.end();
            }
            joins
        });
        runs
    }
}

/// The pages that an allocation lies on.
pub(crate) fn pages_of(allocation: &Allocation, size: PageSize) -> RangeInclusive<Page> {
    size.pages_of(allocation.address, allocation.bytes)
}
