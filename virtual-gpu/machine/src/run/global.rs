//! One run's knowledge of global memory: the regions that it has met and the pages it has touched.

use crate::row::{Lanes, Row, each_lane};
use crate::view::{AccessKind, View};
use crate::{Fault, Memory, PAGE_BYTES, PageLog, Region};

pub(super) struct GlobalMemory<'a> {
    memory: &'a dyn Memory,
    /// Ascending and disjoint.
    regions: Vec<Region>,
    pub log: Option<PageLog>,
}

impl<'a> GlobalMemory<'a> {
    pub fn new(memory: &'a dyn Memory, log_pages: bool) -> Self {
        Self {
            memory,
            regions: Vec::new(),
            log: log_pages.then(PageLog::default),
        }
    }

    pub fn into_log(self) -> PageLog {
        self.log.unwrap_or_default()
    }

    /// Each is asked for again when it is next used, and may have moved by then.
    pub fn release_regions(&mut self) {
        self.regions.clear();
    }

    /// The region that holds `address`, and the log.
    #[inline(always)]
    pub fn view(&mut self, address: u64) -> Result<(View<'_>, Option<&mut PageLog>), Fault> {
        let mut index = self
            .regions
            .partition_point(|region| region.device.end <= address);
        if self
            .regions
            .get(index)
            .is_none_or(|region| region.device.start > address)
        {
            index = self.fetch(address)?;
        }
        Ok((View::of_region(&self.regions[index]), self.log.as_mut()))
    }

    #[cold]
    fn fetch(&mut self, address: u64) -> Result<usize, Fault> {
        let region = self
            .memory
            .region(address)
            .filter(|each| each.device.contains(&address));
        let region = region.ok_or(Fault::IllegalAddress(address))?;
        let first = self
            .regions
            .partition_point(|each| each.device.end <= region.device.start);
        let end = self
            .regions
            .partition_point(|each| each.device.start < region.device.end);
        self.regions.splice(first..end, [region]);
        Ok(first)
    }
}

impl PageLog {
    /// No access crosses a page, because each is aligned to its size.
    pub(super) fn record(
        &mut self,
        addresses: &Row,
        lanes: Lanes,
        access_kind: AccessKind,
        bytes: u32,
    ) {
        let mut pages = each_lane(lanes)
            .map(|lane| addresses[lane] / PAGE_BYTES)
            .peekable();
        while let Some(page) = pages.next() {
            let more = std::iter::from_fn(|| pages.next_if_eq(&page)).count();
            self.insert(page, Some(access_kind), 1 + more as u64, bytes.into());
        }
    }

    /// `length` is not zero. An access with no `access_kind` is indirect.
    pub(super) fn record_span(
        &mut self,
        address: u64,
        length: usize,
        access_kind: Option<AccessKind>,
    ) {
        let end = address + length as u64;
        for page in address / PAGE_BYTES..=(end - 1) / PAGE_BYTES {
            let bytes = end.min((page + 1) * PAGE_BYTES) - address.max(page * PAGE_BYTES);
            self.insert(page, access_kind, 1, bytes);
        }
    }

    fn insert(&mut self, page: u64, access_kind: Option<AccessKind>, lanes: u64, bytes: u64) {
        let Some(access_kind) = access_kind else {
            self.indirect.insert(page);
            return;
        };
        let kind = match access_kind {
            AccessKind::Read => 0,
            AccessKind::Write => 1,
            _ => 2,
        };
        self.counts.entry(page).or_default()[kind] += lanes;
        if access_kind != AccessKind::Write {
            self.read.insert(page);
        }
        if access_kind != AccessKind::Read {
            self.written.insert(page);
            *self.bytes_written.entry(page).or_default() += lanes * bytes;
        }
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.read.extend(other.read);
        self.written.extend(other.written);
        self.indirect.extend(other.indirect);
        for (page, bytes) in other.bytes_written {
            *self.bytes_written.entry(page).or_default() += bytes;
        }
        for (page, counts) in other.counts {
            let sums = self.counts.entry(page).or_default();
            sums.iter_mut()
                .zip(counts)
                .for_each(|(sum, count)| *sum += count);
        }
    }
}
