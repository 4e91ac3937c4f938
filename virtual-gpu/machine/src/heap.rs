//! An allocator over device memory. It keeps its lists on the host, so it touches no page.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// What device `malloc` promises.
const ALIGNMENT: u64 = 16;

/// A range of device addresses from which kernels allocate. Grids on any threads may share one.
pub struct Heap {
    blocks: Mutex<Blocks>,
    strings: Mutex<BTreeMap<&'static str, u64>>,
}

/// Each map goes from a block's start to its end.
struct Blocks {
    free: BTreeMap<u64, u64>,
    used: BTreeMap<u64, u64>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Heap {
    /// A heap that is all free. Its [`Memory`](crate::Memory) must map `addresses`.
    pub fn new(addresses: Range<u64>) -> Self {
        let blocks = Blocks {
            free: BTreeMap::from([(addresses.start, addresses.end)]),
            used: BTreeMap::new(),
        };
        Self {
            blocks: Mutex::new(blocks),
            strings: Mutex::default(),
        }
    }

    /// The one block that is kept for `text` and its terminator.
    pub(crate) fn place_of(&self, text: &'static str) -> Option<u64> {
        let mut strings = lock(&self.strings);
        if !strings.contains_key(text) {
            strings.insert(text, self.allocate(text.len() as u64 + 1, 1)?);
        }
        Some(strings[text])
    }

    /// The lowest block that fits.
    pub(crate) fn allocate(&self, bytes: u64, alignment: u64) -> Option<u64> {
        let bytes = bytes.max(1).checked_next_multiple_of(ALIGNMENT)?;
        let mut blocks = lock(&self.blocks);
        let (gap, block) = blocks.free.iter().find_map(|(&start, &end)| {
            let first = start.checked_next_multiple_of(alignment.max(ALIGNMENT))?;
            let last = first.checked_add(bytes).filter(|&last| last <= end)?;
            Some((start..end, first..last))
        })?;
        blocks.free.remove(&gap.start);
        let rest = [(gap.start, block.start), (block.end, gap.end)];
        (blocks.free).extend(rest.into_iter().filter(|(start, end)| start < end));
        blocks.used.insert(block.start, block.end);
        Some(block.start)
    }

    /// Returns whether a block started at `address`.
    pub(crate) fn release(&self, address: u64) -> bool {
        let mut blocks = lock(&self.blocks);
        let Some(end) = blocks.used.remove(&address) else {
            return false;
        };
        let end = blocks.free.remove(&end).unwrap_or(end);
        let start = match blocks.free.range(..address).next_back() {
            Some((&start, &end)) if end == address => start,
            _ => address,
        };
        blocks.free.insert(start, end);
        true
    }
}
