//! One GPU's memory: how full it is, and what it would evict first.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use uvmprof_trace::PageSize;

/// The GPU's page tables take a 2 MiB chunk of their own.
const PAGE_TABLE_BLOCKS: u64 = 1;

/// A rank, a key that orders equal ranks, and the blocks that were given it.
type Entry = Reverse<(u64, u32, u32, u32)>;

#[derive(Default)]
pub struct GpuMemory {
    /// `None` if there is no known limit.
    pub bytes: Option<u64>,
    /// What `cudaMalloc` and its like have taken.
    pub device_bytes: u128,
    /// What contexts and other processes have taken.
    pub reserved_bytes: u64,
    pub used_blocks: u64,
    /// Whether managed memory has been here, which a reading of free memory would count.
    pub has_been_used: bool,
    pub evicts_highest_first: bool,
    /// By block: one more than its rank, or 0 if it has no page here.
    pub ranks: Vec<u64>,
    /// Made when it is first needed. Its entries may be out of date.
    queue: Option<BinaryHeap<Entry>>,
}

impl GpuMemory {
    pub fn new(bytes: Option<u64>, blocks: usize, evicts_highest_first: bool) -> Self {
        let ranks = vec![0; if bytes.is_some() { blocks } else { 0 }];
        Self {
            bytes,
            ranks,
            evicts_highest_first,
            ..Self::default()
        }
    }

    /// How many blocks of managed memory fit.
    pub fn capacity(&self) -> u64 {
        self.bytes.map_or(u64::MAX, |bytes| {
            let left = u128::from(bytes.saturating_sub(self.reserved_bytes))
                .saturating_sub(self.device_bytes) as u64;
            (left / PageSize::MiB2.bytes())
                .saturating_sub(PAGE_TABLE_BLOCKS)
                .max(1)
        })
    }

    /// Gives the blocks the rank that follows from their last, or `None` if they are not here.
    pub fn rank(&mut self, blocks: Range<u32>, new: impl Fn(Option<u64>) -> Option<u64>) {
        let mut start = blocks.start;
        while start < blocks.end {
            let ranks = &mut self.ranks[start as usize..blocks.end as usize];
            let (old, count) = (ranks[0], super::run_length(ranks));
            let (rank, end) = (
                new(old.checked_sub(1)).map_or(0, |it| it.saturating_add(1)),
                start + count as u32,
            );
            ranks[..count].fill(rank);
            self.used_blocks = self.used_blocks + u64::from(rank > 0) * count as u64
                - u64::from(old > 0) * count as u64;
            let entry = self.entry(rank, start..end);
            if let Some(queue) = self.queue.as_mut().filter(|_| rank > 0 && rank != old) {
                queue.push(entry);
                if queue.len() > 2 * self.ranks.len() {
                    self.queue = None;
                }
            }
            start = end;
        }
    }

    /// The next consecutive blocks to evict, if it is too full. They must then be given up.
    pub fn victims(&mut self) -> Option<Range<u32>> {
        let excess = self
            .used_blocks
            .checked_sub(self.capacity())
            .filter(|it| *it > 0)? as usize;
        let mut queue = self.queue.take().unwrap_or_else(|| {
            let mut end = 0;
            let runs = self.ranks.chunk_by(|one, other| one == other).map(|run| {
                end += run.len() as u32;
                (run[0], end - run.len() as u32..end)
            });
            runs.filter(|it| it.0 > 0)
                .map(|(rank, blocks)| self.entry(rank, blocks))
                .collect()
        });
        let (victims, rest) = loop {
            let Reverse((rank, _, start, end)) = queue.pop()?;
            let ranks = &self.ranks[start as usize..end as usize];
            let count = |ranks: &mut dyn Iterator<Item = &u64>| {
                let mut ranks = ranks.peekable();
                let stale = std::iter::from_fn(|| ranks.next_if(|it| **it != rank)).count() as u32;
                (
                    stale,
                    stale + ranks.take(excess).take_while(|it| **it == rank).count() as u32,
                )
            };
            let (victims, rest) = match self.evicts_highest_first {
                true => {
                    let (stale, taken) = count(&mut ranks.iter().rev());
                    (end - taken..end - stale, start..end - taken)
                }
                false => {
                    let (stale, taken) = count(&mut ranks.iter());
                    (start + stale..start + taken, start + taken..end)
                }
            };
            if !victims.is_empty() {
                break (victims, (!rest.is_empty()).then(|| self.entry(rank, rest)));
            }
        };
        queue.extend(rest);
        self.queue = Some(queue);
        Some(victims)
    }

    fn entry(&self, rank: u64, Range { start, end }: Range<u32>) -> Entry {
        Reverse((
            rank,
            if self.evicts_highest_first {
                !end
            } else {
                start
            },
            start,
            end,
        ))
    }
}
