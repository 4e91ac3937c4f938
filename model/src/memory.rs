//! One agent's memory: how full it is, and what it would evict first.

use std::collections::BTreeSet;

use rangemap::RangeMap;
use uvmprof_trace::PageSize;

use crate::{Mask, Owner};

#[derive(Default)]
pub struct AgentMemory {
    /// `None` if there is no known limit.
    pub bytes: Option<u64>,
    /// What `cudaMalloc` and its like have taken.
    pub device_bytes: u128,
    pub used_blocks: u64,
    /// The rank and first block of each span that has pages here. The first is evicted next.
    pub eviction_queue: BTreeSet<(u64, u64)>,
    /// The blocks that the agent can read without changing anything. They stay in long ranges
    /// however others' accesses cut up the spans, so that a sweep over them is one step.
    pub mapped: RangeMap<u64, FullyMapped>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FullyMapped {
    pub owner: Owner,
    pub is_writable: bool,
    pub remote: Mask,
}

impl AgentMemory {
    /// How many blocks of managed memory fit.
    pub fn capacity(&self) -> u64 {
        self.bytes.map_or(u64::MAX, |bytes| {
            let left = u128::from(bytes).saturating_sub(self.device_bytes) as u64;
            (left / PageSize::MiB2.bytes()).max(1)
        })
    }
}
