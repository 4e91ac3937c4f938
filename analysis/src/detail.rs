//! Answers from a recording with counts or time slices.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use uvmprof_trace::{
    AllocationId, Counts, Detail, Epoch, GpuId, LineId, Page, PageSet, PageSize, Slice, WORD_BYTES,
};

use crate::{Kind, Via, View};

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

/// The pages that one epoch touched of one allocation, and the epoch's detail.
struct Part<'t> {
    gpu: GpuId,
    epoch: Epoch,
    allocation: Option<AllocationId>,
    pages: PageSet,
    detail: &'t Detail,
}

impl<'t> View<'t> {
    pub fn count_rows(&self) -> impl Iterator<Item = CountRow> {
        let size = self.filter.page_size;
        self.parts().flat_map(move |part| {
            let mut sums: BTreeMap<_, Counts> = BTreeMap::new();
            for run in part.pages.runs() {
                let (first, last) = within(run, size, PageSize::KiB4.bytes()).into_inner();
                let entries =
                    (part.detail.counts).range((first, LineId(0))..=(last, LineId(u32::MAX)));
                for (&(page, line), &counts) in entries {
                    let page = size.page_at(PageSize::KiB4.address_of(page));
                    *sums.entry((page, line)).or_default() += counts;
                }
            }
            sums.into_iter()
                .map(move |((page, line), counts)| CountRow {
                    gpu: part.gpu,
                    epoch: part.epoch,
                    allocation: part.allocation,
                    page,
                    line,
                    counts,
                })
        })
    }

    pub fn slice_rows(&self) -> impl Iterator<Item = SliceRow<'t>> {
        let (trace, size) = (self.trace, self.filter.page_size);
        self.runs(&[Via::Kernel])
            .flat_map(move |(activity, kind, run)| {
                let (gpu, epoch) = (activity.gpu(), activity.epoch);
                let slices = trace.slices.get(&(gpu, epoch)).into_iter().flatten();
                slices.flat_map(move |slice| {
                    let pages = if kind == Kind::Read {
                        &slice.reads
                    } else {
                        &slice.writes
                    };
                    let pages =
                        pages.within(within(run.pages.clone(), size, PageSize::KiB4.bytes()));
                    let row = |pages| SliceRow {
                        gpu,
                        epoch,
                        slice,
                        allocation: run.allocation,
                        pages,
                        kind,
                    };
                    pages.regroup(size).runs().map(row).collect::<Vec<_>>()
                })
            })
    }

    pub fn allocation_details(&self) -> BTreeMap<AllocationId, AllocationDetail> {
        let mut details: BTreeMap<_, AllocationDetail> = BTreeMap::new();
        for row in self.count_rows() {
            let Some(id) = row.allocation else { continue };
            let detail = details.entry(id).or_default();
            *detail.by_gpu.entry(row.gpu).or_default() += row.counts;
            *detail.by_line.entry(row.line).or_default() += row.counts;
        }
        let size = self.filter.page_size;
        let mut words: BTreeMap<_, BTreeMap<GpuId, Use>> = BTreeMap::new();
        for part in self.parts() {
            let Some(id) = part.allocation else { continue };
            let mut owned = PageSet::default();
            (part.pages.runs()).for_each(|run| owned.insert_run(within(run, size, WORD_BYTES)));
            let used = words.entry(id).or_default().entry(part.gpu).or_default();
            used.written |= &(&part.detail.words_written & &owned);
            used.touched |= &(&part.detail.words_read & &owned);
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

    fn parts(&self) -> impl Iterator<Item = Part<'t>> + use<'t> {
        let mut parts: BTreeMap<_, PageSet> = BTreeMap::new();
        if !self.trace.details.is_empty() {
            for (activity, _, run) in self.runs(&[Via::Kernel]) {
                let key = (activity.gpu(), activity.epoch, run.allocation);
                parts.entry(key).or_default().insert_run(run.pages);
            }
        }
        let details = &self.trace.details;
        parts
            .into_iter()
            .filter_map(move |((gpu, epoch, allocation), pages)| {
                let detail = details.get(&(gpu, epoch))?;
                Some(Part {
                    gpu,
                    epoch,
                    allocation,
                    pages,
                    detail,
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

/// The units of `bytes` that make up a run of pages.
fn within(run: RangeInclusive<Page>, size: PageSize, bytes: u64) -> RangeInclusive<Page> {
    let each = size.bytes() / bytes;
    Page(run.start().0 * each)..=Page(run.end().0 * each + (each - 1))
}

fn pages_of(words: &PageSet, size: PageSize) -> PageSet {
    let page = |word: &Page| Page(word.0 / (size.bytes() / WORD_BYTES));
    let mut pages = PageSet::default();
    (words.runs()).for_each(|run| pages.insert_run(page(run.start())..=page(run.end())));
    pages
}
