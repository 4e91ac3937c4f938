//! Answers from a recording with counts or time slices.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AllocationId, Counts, Detail, Epoch, GpuId, LineId, Page, PageSet, PageSize, Slice, WORD_BYTES,
};

use crate::{Filter, Kind, Via, View};

/// What one source line did to one page in one epoch.
pub struct CountRow {
    pub gpu: GpuId,
    pub epoch: Epoch,
    pub allocation: Option<AllocationId>,
    pub page: Page,
    pub line: LineId,
    pub counts: Counts,
}

/// Consecutive pages with one owner, in one slice.
pub struct SliceRow<'t> {
    pub gpu: GpuId,
    pub epoch: Epoch,
    pub slice: &'t Slice,
    pub allocation: Option<AllocationId>,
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

/// The 4 KiB pages that one epoch touched of one allocation, and what else the trace has on it.
struct Part<'t, T> {
    gpu: GpuId,
    epoch: Epoch,
    allocation: Option<AllocationId>,
    pages: PageSet,
    extra: &'t T,
}

impl Part<'_, Detail> {
    fn count_rows(&self, size: PageSize) -> impl Iterator<Item = CountRow> + use<> {
        let mut sums: BTreeMap<_, Counts> = BTreeMap::new();
        for (first, last) in self.pages.runs().map(RangeInclusive::into_inner) {
            let keys = (first, LineId(0))..=(last, LineId(u32::MAX));
            for (&(page, line), &counts) in self.extra.counts.range(keys) {
                let page = size.page_at(PageSize::KiB4.address_of(page));
                *sums.entry((page, line)).or_default() += counts;
            }
        }
        let Self {
            gpu,
            epoch,
            allocation,
            ..
        } = *self;
        sums.into_iter()
            .map(move |((page, line), counts)| CountRow {
                gpu,
                epoch,
                allocation,
                page,
                line,
                counts,
            })
    }
}

impl<'t> View<'t> {
    pub fn count_rows(&self) -> impl Iterator<Item = CountRow> {
        let size = self.filter.page_size;
        self.parts(&self.trace.details)
            .flat_map(move |part| part.count_rows(size))
    }

    pub fn slice_rows(&self) -> impl Iterator<Item = SliceRow<'t>> {
        let size = self.filter.page_size;
        self.parts(&self.trace.slices).flat_map(move |part| {
            let mut rows = Vec::new();
            for slice in part.extra {
                for (kind, pages) in [(Kind::Read, &slice.reads), (Kind::Write, &slice.writes)] {
                    let own = (pages & &part.pages).regroup(size);
                    rows.extend(own.runs().map(|pages| SliceRow {
                        gpu: part.gpu,
                        epoch: part.epoch,
                        slice,
                        allocation: part.allocation,
                        pages,
                        kind,
                    }));
                }
            }
            rows
        })
    }

    pub fn allocation_details(&self) -> BTreeMap<AllocationId, AllocationDetail> {
        let mut details: BTreeMap<_, AllocationDetail> = BTreeMap::new();
        let size = self.filter.page_size;
        let mut words: BTreeMap<_, BTreeMap<GpuId, Use>> = BTreeMap::new();
        for part in self.parts(&self.trace.details) {
            let Some(id) = part.allocation else { continue };
            for row in part.count_rows(size) {
                let detail = details.entry(id).or_default();
                *detail.by_gpu.entry(row.gpu).or_default() += row.counts;
                *detail.by_line.entry(row.line).or_default() += row.counts;
            }
            let mut owned = PageSet::default();
            (part.pages.runs()).for_each(|run| owned.insert_run(words_of(run)));
            let used = words.entry(id).or_default().entry(part.gpu).or_default();
            used.written |= &(&part.extra.words_written & &owned);
            used.touched |= &(&part.extra.words_read & &owned);
            used.touched |= &used.written;
        }
        for (id, by_gpu) in words {
            let pages = by_gpu.values().map(|words| Use {
                touched: pages_of(&words.touched, size),
                written: pages_of(&words.written, size),
            });
            let detail = details.entry(id).or_default();
            let contended_pages = contended(&pages.collect::<Vec<_>>()).len();
            detail.truly_shared =
                pages_of(&contended(&Vec::from_iter(by_gpu.into_values())), size).len();
            detail.falsely_shared = contended_pages - detail.truly_shared;
        }
        details
    }

    /// Owners are found at 4 KiB, so that a large page keeps each allocation's counts apart.
    fn parts<T>(
        &self,
        extras: &'t BTreeMap<(GpuId, Epoch), T>,
    ) -> impl Iterator<Item = Part<'t, T>> + use<'t, T> {
        let filter = Filter {
            page_size: PageSize::KiB4,
            ..self.filter.clone()
        };
        let fine = (!extras.is_empty()).then(|| View::new(self.trace, filter).ok());
        let mut parts: BTreeMap<_, PageSet> = BTreeMap::new();
        for (activity, _, run) in fine
            .iter()
            .flatten()
            .flat_map(|view| view.runs(&[Via::Kernel]))
        {
            let key = (activity.gpu(), activity.epoch, run.allocation);
            parts.entry(key).or_default().insert_run(run.pages);
        }
        parts
            .into_iter()
            .filter_map(|((gpu, epoch, allocation), pages)| {
                let extra = extras.get(&(gpu, epoch))?;
                Some(Part {
                    gpu,
                    epoch,
                    allocation,
                    pages,
                    extra,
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
    let page = |word: &Page| Page(word.0 / (size.bytes() / WORD_BYTES));
    let mut pages = PageSet::default();
    (words.runs()).for_each(|run| pages.insert_run(page(run.start())..=page(run.end())));
    pages
}
