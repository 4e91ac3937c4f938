//! Lays allocations end to end, so that a reused address is another page.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::{Range, RangeInclusive};

use rangemap::{RangeMap, RangeSet};
use uvmprof_trace::{AllocationId, Memory, Nanos, Page, PageSize, Trace};

use super::lasting;
use crate::attribution::{PackedTouches, pages_of};
use crate::memory::Source;
use crate::{Activity, Run, Via, View};

/// Unknown pages that lie this close are one band.
const UNKNOWN_GAP: u64 = 512;

#[derive(Clone, Debug, PartialEq)]
pub struct Band {
    /// `None` for pages outside every known allocation.
    pub allocation: Option<AllocationId>,
    /// The others that kernels may have touched on its packed pages.
    pub packed_with: Vec<AllocationId>,
    /// In the view's page size.
    pub first: Page,
    pub positions: Range<u64>,
}

impl Band {
    pub fn page_at(&self, position: u64) -> Page {
        Page(self.first.0 + (position - self.positions.start))
    }

    fn pages(&self) -> Range<u64> {
        self.first.0..self.page_at(self.positions.end).0
    }

    fn place(&self, pages: Range<u64>) -> Range<u64> {
        let own = self.pages();
        let at = |page: u64| self.positions.start + (page.clamp(own.start, own.end) - own.start);
        at(pages.start)..at(pages.end)
    }
}

/// Where each band begins on a map and where the last ends, as fractions of its height. Heights
/// follow the cube root of the size, down to a sixth of the tallest, so that small ones show.
pub fn band_edges(bands: &[Band]) -> Vec<f64> {
    let roots = (bands.iter()).map(|it| libm::cbrt((it.positions.end - it.positions.start) as f64));
    let floor = roots.clone().fold(0.0, f64::max) / 6.0;
    let mut total = 0.0;
    let ends = Vec::from_iter(roots.map(|root| {
        total += root.max(floor);
        total
    }));
    (std::iter::once(0.0).chain(ends.iter().map(|end| end / total))).collect()
}

/// Who is on packed pages, which are drawn once.
#[derive(Default)]
pub(super) struct Neighbours {
    touches: PackedTouches,
    /// By the allocation that kernels' runs are filed under.
    credited: HashMap<AllocationId, BTreeSet<AllocationId>>,
    /// Those allocations, by the page and by when they were made.
    files: BTreeMap<(Page, Nanos), AllocationId>,
}

impl Neighbours {
    pub fn add(&mut self, trace: &Trace, activity: &Activity<'_>, run: &Run) {
        self.touches.add(activity, run);
        if let Some(file) = run.allocation.filter(|_| activity.via == Via::Kernel) {
            (self.files).insert((*run.pages.start(), trace.allocations[&file].start), file);
            let others = run.credited().iter().filter(|id| **id != file);
            self.credited.entry(file).or_default().extend(others);
        }
    }

    /// For a copy's or the CPU's run: the band in which the kernels' runs on its page are.
    pub fn band_of(&self, trace: &Trace, run: &Run, time: Nanos) -> Option<AllocationId> {
        let page = *run.pages.start();
        let latest = self
            .files
            .range((page, Nanos(0))..=(page, time))
            .next_back();
        let is_live = |id: &AllocationId| trace.frees.get(id).is_none_or(|freed| *freed > time);
        latest.map(|(_, id)| *id).filter(is_live).or(run.allocation)
    }
}

/// A band, and when it had its pages.
type BandLifetime = (Range<Nanos>, usize);

pub(super) struct Bands {
    pub all: Vec<Band>,
    size: PageSize,
    known: HashMap<AllocationId, usize>,
    unknown: RangeMap<u64, usize>,
    /// From each page to the next one listed: the bands that may have holders there, oldest first.
    tenants: Vec<(u64, Vec<BandLifetime>)>,
}

fn numbers(pages: &RangeInclusive<Page>) -> Range<u64> {
    pages.start().0..pages.end().0 + 1
}

impl Bands {
    /// One for each allocation that is touched or managed, then some for the pages of none.
    pub fn new<'r>(
        view: &View<'_>,
        touched: impl Iterator<Item = (Option<AllocationId>, &'r RangeInclusive<Page>)>,
        neighbours: &Neighbours,
    ) -> Self {
        let size = view.filter.page_size;
        let mut bands = Self {
            all: Vec::new(),
            size,
            known: HashMap::new(),
            unknown: RangeMap::new(),
            tenants: Vec::new(),
        };
        let (mut owners, mut unowned) = (HashSet::new(), RangeSet::new());
        for (allocation, pages) in touched {
            match allocation {
                Some(id) => drop(owners.insert(id)),
                None => unowned.insert(numbers(pages)),
            }
        }
        let (mut managed, mut tenancies) = (RangeSet::new(), Vec::new());
        for it in &view.allocations {
            let pages = numbers(&pages_of(it, size));
            let is_drawn_elsewhere =
                pages.end - pages.start == 1 && neighbours.touches.reach(view.trace, it, size);
            if it.memory == Memory::Managed && !is_drawn_elsewhere || owners.contains(&it.id) {
                let index = bands.add(Some(it.id), pages.clone());
                let others = neighbours.credited.get(&it.id).into_iter().flatten();
                bands.all[index].packed_with.extend(others);
                bands.known.insert(it.id, index);
                if it.memory == Memory::Managed {
                    let freed = view.trace.frees.get(&it.id).unwrap_or(&Nanos(u64::MAX));
                    tenancies.push((pages.clone(), (lasting(it.start, *freed), index)));
                    managed.insert(pages);
                }
            }
        }
        // The driver may report memory whose allocation is not known, as in an import.
        if view.filter.source != Some(Source::Modelled) && !view.selects_allocations() {
            let moved = view
                .trace
                .migrations
                .iter()
                .map(|it| (it.address, it.bytes));
            for (address, bytes) in moved.chain(view.trace.faults.iter().map(|it| (it.address, 1)))
            {
                unowned.extend(managed.gaps(&numbers(&size.pages_of(address, bytes))));
            }
        }
        for pages in clusters(unowned) {
            let index = bands.add(None, pages.clone());
            let always = (Nanos(0)..Nanos(u64::MAX), index);
            tenancies.extend(managed.gaps(&pages).map(|gap| (gap, always.clone())));
            bands.unknown.insert(pages, index);
        }
        bands.tenants = by_page(tenancies);
        bands
    }

    fn add(&mut self, allocation: Option<AllocationId>, pages: Range<u64>) -> usize {
        let start = self.all.last().map_or(0, |band| band.positions.end);
        self.all.push(Band {
            allocation,
            packed_with: Vec::new(),
            first: Page(pages.start),
            positions: start..start + (pages.end - pages.start),
        });
        self.all.len() - 1
    }

    /// Of a run that [`Self::new`] was given.
    pub fn of_run(&self, owner: Option<AllocationId>, pages: RangeInclusive<Page>) -> Range<u64> {
        let index = match owner {
            Some(id) => self.known.get(&id),
            None => self.unknown.get(&pages.start().0),
        };
        self.all[*index.expect("every run has a band")].place(numbers(&pages))
    }

    /// Where some 4 KiB pages lie in each band that had them during that time.
    pub fn each_part(
        &self,
        small: &RangeInclusive<Page>,
        time: &Range<Nanos>,
        mut visit: impl FnMut(Range<u64>),
    ) {
        let pages = numbers(&self.size.holding(small));
        let first = self.tenants.partition_point(|it| it.0 <= pages.start);
        let runs = self.tenants[first.saturating_sub(1)..].windows(2);
        for pair in runs.take_while(|pair| pair[0].0 < pages.end) {
            let common = pair[0].0.max(pages.start)..pair[1].0.min(pages.end);
            for (life, band) in &pair[0].1 {
                if life.start >= time.end {
                    break;
                } else if life.end > time.start {
                    visit(self.all[*band].place(common.clone()));
                }
            }
        }
    }
}

fn clusters(pages: RangeSet<u64>) -> Vec<Range<u64>> {
    let mut clusters: Vec<Range<u64>> = Vec::new();
    for run in pages {
        match clusters.last_mut() {
            Some(last) if run.start - last.end <= UNKNOWN_GAP => last.end = run.end,
            _ => clusters.push(run),
        }
    }
    clusters
}

fn by_page(mut tenancies: Vec<(Range<u64>, BandLifetime)>) -> Vec<(u64, Vec<BandLifetime>)> {
    let edges = tenancies.iter().flat_map(|(it, _)| [it.start, it.end]);
    let mut tenants = BTreeMap::from_iter(edges.map(|page| (page, Vec::new())));
    tenancies.sort_by_key(|(_, (life, _))| life.start);
    for (pages, tenancy) in tenancies {
        (tenants.range_mut(pages)).for_each(|(_, tenants)| tenants.push(tenancy.clone()));
    }
    tenants.into_iter().collect()
}
