//! Answers from a recording with counts or time slices.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AllocationId, Counts, Detail, Epoch, GpuId, LineId, Page, PageSet, PageSize, Slice, WORD_BYTES,
};

use crate::{Filter, Kind, Run, Via, View};

/// What one source line did to one page in one epoch.
pub struct CountRow {
    pub gpu: GpuId,
    pub epoch: Epoch,
    /// What its 4 KiB pages are filed under.
    pub allocation: Option<AllocationId>,
    /// The accesses were to one or more of these.
    pub credited: Vec<AllocationId>,
    pub page: Page,
    pub line: LineId,
    pub counts: Counts,
}

/// Consecutive pages with one owner, in one slice.
pub struct SliceRow<'t> {
    pub gpu: GpuId,
    pub epoch: Epoch,
    pub slice: &'t Slice,
    /// What the pages are filed under in the view's runs.
    pub allocation: Option<AllocationId>,
    pub credited: Vec<AllocationId>,
    pub pages: RangeInclusive<Page>,
    pub kind: Kind,
}

#[derive(Debug, Default, PartialEq)]
pub struct AllocationDetail {
    pub by_gpu: BTreeMap<GpuId, Counts>,
    pub by_line: BTreeMap<LineId, Counts>,
    /// Pages with a word that one GPU wrote and another touched.
    pub truly_shared: u64,
    /// The other pages that one GPU wrote and another touched.
    pub falsely_shared: u64,
}

/// The 4 KiB pages that one epoch touched of some allocations, and what else the trace has on it.
struct Part<'t, T> {
    gpu: GpuId,
    epoch: Epoch,
    /// What they are filed under.
    allocation: Option<AllocationId>,
    credited: Vec<AllocationId>,
    /// Those whose reads are theirs, and those whose writes are.
    pages: [PageSet; 2],
    extra: &'t T,
}

impl Part<'_, std::sync::Arc<Detail>> {
    fn count_rows(&self, size: PageSize) -> impl Iterator<Item = CountRow> + use<> {
        let mut sums: BTreeMap<_, Counts> = BTreeMap::new();
        for (kind, pages) in Kind::ALL.into_iter().zip(&self.pages) {
            for (first, last) in pages.runs().map(RangeInclusive::into_inner) {
                let keys = (first, LineId(0))..=(last, LineId(u32::MAX));
                for (&(page, line), &counts) in self.extra.counts.range(keys) {
                    let page = size.page_at(PageSize::KiB4.address_of(page));
                    *sums.entry((page, line)).or_default() += match kind {
                        Kind::Read => Counts {
                            reads: counts.reads,
                            ..Counts::default()
                        },
                        Kind::Write => Counts { reads: 0, ..counts },
                    };
                }
            }
        }
        let (gpu, epoch, allocation) = (self.gpu, self.epoch, self.allocation);
        let credited = self.credited.clone();
        let sums = sums.into_iter().filter(|(_, counts)| counts.total() > 0);
        sums.map(move |((page, line), counts)| CountRow {
            gpu,
            epoch,
            allocation,
            credited: credited.clone(),
            page,
            line,
            counts,
        })
    }
}

impl<'t> View<'t> {
    pub fn count_rows(&self) -> impl Iterator<Item = CountRow> {
        let size = self.filter.page_size;
        let parts = self.parts(&self.trace.details);
        (parts.filter(|part| self.has_any(&part.credited)))
            .flat_map(move |part| part.count_rows(size))
    }

    pub fn slice_rows(&self) -> impl Iterator<Item = SliceRow<'t>> {
        // A slice has only pages of its epoch, so it takes their allocations from the epoch's runs.
        let runs = (!self.trace.slices.is_empty()).then(|| self.runs_by_activity(&[Via::Kernel]));
        let mut small: BTreeMap<_, [PageSet; 2]> = BTreeMap::new();
        for part in (self.parts(&self.trace.slices)).filter(|part| self.has_any(&part.credited)) {
            let selected = small.entry((part.gpu, part.epoch)).or_default();
            (selected.iter_mut().zip(&part.pages)).for_each(|(all, more)| *all |= more);
        }
        runs.into_iter()
            .flatten()
            .flat_map(move |(activity, kinds)| {
                let (key, mut rows) = ((activity.gpu(), activity.epoch), Vec::new());
                let Some((slices, selected)) = self.trace.slices.get(&key).zip(small.get(&key))
                else {
                    return rows;
                };
                for slice in slices {
                    let touched = [&slice.reads, &slice.writes].into_iter().zip(selected);
                    for ((kind, runs), (pages, selected)) in
                        Kind::ALL.into_iter().zip(&kinds).zip(touched)
                    {
                        for own in (pages & selected).regroup(self.filter.page_size).runs() {
                            let after =
                                &runs[runs.partition_point(|it| it.pages.end() < own.start())..];
                            let within =
                                after.iter().take_while(|it| it.pages.start() <= own.end());
                            rows.extend(within.map(|run: &Run| SliceRow {
                                gpu: key.0,
                                epoch: key.1,
                                slice,
                                allocation: run.allocation,
                                credited: run.credited().into(),
                                pages: *run.pages.start().max(own.start())
                                    ..=*run.pages.end().min(own.end()),
                                kind,
                            }));
                        }
                    }
                }
                rows
            })
    }

    /// For each allocation. Counts that are of several on one page together have their own entry,
    /// without shared pages.
    pub fn allocation_details(&self) -> BTreeMap<Vec<AllocationId>, AllocationDetail> {
        let mut details: BTreeMap<_, AllocationDetail> = BTreeMap::new();
        let size = self.filter.page_size;
        // By what the pages are filed under, so that a neighbour's words count too.
        let mut words: BTreeMap<_, BTreeMap<GpuId, Use>> = BTreeMap::new();
        let mut reaches: BTreeMap<_, (BTreeSet<_>, PageSet)> = BTreeMap::new();
        for part in self.parts(&self.trace.details) {
            let Some(file) = part.allocation else {
                continue;
            };
            let mut owned = PageSet::default();
            (part.pages.iter().flat_map(PageSet::runs))
                .for_each(|run| owned.insert_run(words_of(run)));
            let used = words.entry(file).or_default().entry(part.gpu).or_default();
            used.written |= &(&part.extra.words_written & &owned);
            used.touched |= &(&part.extra.words_read & &owned);
            used.touched |= &used.written;
            for id in part.credited.iter().filter(|id| self.has_allocation(**id)) {
                let (files, reach) = reaches.entry(*id).or_default();
                files.insert(file);
                *reach |= &owned;
            }
            for row in part
                .count_rows(size)
                .filter(|row| self.has_any(&row.credited))
            {
                let detail = details.entry(row.credited).or_default();
                *detail.by_gpu.entry(row.gpu).or_default() += row.counts;
                *detail.by_line.entry(row.line).or_default() += row.counts;
            }
        }
        for (id, (files, reach)) in reaches {
            let mut by_gpu = BTreeMap::<_, Use>::new();
            for (gpu, used) in files.iter().flat_map(|file| &words[file]) {
                let all = by_gpu.entry(gpu).or_default();
                all.touched |= &(&used.touched & &reach);
                all.written |= &(&used.written & &reach);
            }
            let pages = by_gpu.values().map(|words| Use {
                touched: pages_of(&words.touched, size),
                written: pages_of(&words.written, size),
            });
            let contended_pages = contended(&pages.collect::<Vec<_>>()).len();
            let allocation = &self.trace.allocations[&id];
            let own = Page(allocation.address / WORD_BYTES)
                ..=Page(allocation.last_address() / WORD_BYTES);
            let contended_words = contended(&Vec::from_iter(by_gpu.into_values()));
            let own_words = (contended_words.runs())
                .map(|run| *run.start().max(own.start())..=*run.end().min(own.end()));
            let detail = details.entry(vec![id]).or_default();
            detail.truly_shared =
                pages_holding(own_words.filter(|run| !run.is_empty()), size).len();
            detail.falsely_shared = contended_pages - detail.truly_shared;
        }
        details
    }

    fn has_any(&self, credited: &[AllocationId]) -> bool {
        !self.selects_allocations() || credited.iter().any(|id| self.has_allocation(*id))
    }

    /// Of all allocations. They are found at 4 KiB, so that a large page keeps their counts apart.
    fn parts<T>(
        &self,
        extras: &'t BTreeMap<(GpuId, Epoch), T>,
    ) -> impl Iterator<Item = Part<'t, T>> + use<'t, T> {
        let filter = Filter {
            page_size: PageSize::KiB4,
            allocation: None,
            memory: None,
            source: None,
            ..self.filter.clone()
        };
        let fine = (!extras.is_empty()).then(|| View::new(self.trace, filter).ok());
        let fine = fine
            .flatten()
            .map(|it| it.narrowed(self.collections.clone()));
        let mut parts: BTreeMap<_, [PageSet; 2]> = BTreeMap::new();
        for (activity, kind, run) in fine.iter().flat_map(|view| view.runs(&[Via::Kernel])) {
            let key = (
                activity.gpu(),
                activity.epoch,
                run.credited().to_vec(),
                run.allocation,
            );
            for (other, pages) in Kind::ALL.into_iter().zip(parts.entry(key).or_default()) {
                // On a packed page, the reads and the writes may be of different allocations.
                if other == kind || run.packing.is_none() {
                    pages.insert_run(run.pages.clone());
                }
            }
        }
        (parts.into_iter()).filter_map(|((gpu, epoch, credited, allocation), pages)| {
            Some(Part {
                gpu,
                epoch,
                allocation,
                credited,
                pages,
                extra: extras.get(&(gpu, epoch))?,
            })
        })
    }
}

#[derive(Default)]
struct Use {
    touched: PageSet,
    written: PageSet,
}

/// What one GPU wrote and another touched.
fn contended(by_gpu: &[Use]) -> PageSet {
    let mut all = PageSet::default();
    for (index, writer) in by_gpu.iter().enumerate() {
        let others = by_gpu[..index].iter().chain(&by_gpu[index + 1..]);
        others.for_each(|other| all |= &(&writer.written & &other.touched));
    }
    all
}

fn words_of(run: RangeInclusive<Page>) -> RangeInclusive<Page> {
    let each = PageSize::KiB4.bytes() / WORD_BYTES;
    Page(run.start().0 * each)..=Page(run.end().0 * each + (each - 1))
}

fn pages_of(words: &PageSet, size: PageSize) -> PageSet {
    pages_holding(words.runs(), size)
}

fn pages_holding(words: impl Iterator<Item = RangeInclusive<Page>>, size: PageSize) -> PageSet {
    let page = |word: &Page| Page(word.0 / (size.bytes() / WORD_BYTES));
    let mut pages = PageSet::default();
    words.for_each(|run| pages.insert_run(page(run.start())..=page(run.end())));
    pages
}
