//! The host's side of the ring.

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};

use memmap2::MmapRaw;
use uvmprof_runtime_device::layout::Granule;
use uvmprof_runtime_device::ring::{
    ANCHORS_START, PLACEMENTS_START, Record, SLOT_BYTES, SLOTS, SLOTS_START, Ticket,
};
use uvmprof_runtime_device::{Anchors, Placement};
use uvmprof_trace::{Page, PageSet};

use crate::driver::pinned;

pub struct Ring(MmapRaw);

impl Ring {
    pub fn new(max_placements: u32) -> io::Result<Self> {
        let bytes = PLACEMENTS_START as usize + max_placements as usize * size_of::<u64>();
        pinned::map(bytes).map(Self)
    }

    pub fn memory(&self) -> &MmapRaw {
        &self.0
    }

    pub fn set_placement(&self, index: usize, placement: &Placement) {
        let offset = PLACEMENTS_START + (index * size_of::<u64>()) as u64;
        self.word(offset)
            .store(placement.encode(), Ordering::Release);
    }

    /// Takes the next record, with its position, if the GPU has published it. For one reader only.
    pub fn pop(&self) -> Option<(u64, Option<Ticket>, Record)> {
        let tail = self.word(0);
        let position = tail.load(Ordering::Relaxed);
        let (ticket, record) = self.read(position)?;
        tail.store(position + 1, Ordering::Release);
        Some((position, ticket, record))
    }

    /// Whether half of it is unread, so that a collector may be waiting for the reader.
    pub fn is_backed_up(&self) -> bool {
        self.read(self.word(0).load(Ordering::Relaxed) + SLOTS / 2)
            .is_some()
    }

    fn read(&self, position: u64) -> Option<(Option<Ticket>, Record)> {
        let slot = SLOTS_START + position % SLOTS * SLOT_BYTES;
        let words = [0, 8, 16, 24].map(|offset| self.word(slot + offset).load(Ordering::Acquire));
        Record::decode(words, position)
    }

    /// Good for all records taken so far.
    pub fn anchors(&self) -> Anchors {
        let anchor = |pool| {
            self.word(ANCHORS_START + 8 * pool as u64)
                .load(Ordering::Relaxed)
        };
        std::array::from_fn(|pool| Granule(anchor(pool) as u32))
    }

    fn word(&self, offset: u64) -> &AtomicU64 {
        // SAFETY: the mapping is page-aligned, lives as long as `self`, and is only accessed a
        // whole word at a time.
        let words = unsafe {
            std::slice::from_raw_parts(self.0.as_ptr().cast::<AtomicU64>(), self.0.len() / 8)
        };
        &words[offset as usize / 8]
    }
}

/// Adds the page `first + n` for each bit `n` of a record.
pub fn add_pages(pages: &mut PageSet, first: u64, mut bits: u64) {
    while bits != 0 {
        let skipped = bits.trailing_zeros();
        let end = skipped + (bits >> skipped).trailing_ones();
        pages.insert_run(Page(first + u64::from(skipped))..=Page(first + u64::from(end) - 1));
        bits &= u64::MAX.checked_shl(end).unwrap_or(0);
    }
}
