//! One side of a copy or memset, found and checked.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::PAGE_BYTES;

use crate::memory::allocation::Allocation;
use crate::memory::chunk::{self, InUse};
use crate::memory::class::Origin;
use crate::memory::kind::Kind;
use crate::texture::array::Array;

pub struct Rows {
    address: Address,
    extent: Extent,
    pitch: u64,
    slice_pitch: u64,
    /// Several if neighbouring mappings are crossed. None for pageable memory.
    allocations: Vec<Arc<Allocation>>,
    in_array: bool,
}

impl Rows {
    /// `extent` must not be empty.
    pub fn find(side: &Side, extent: Extent) -> Result<Self> {
        let or = |value, packed| if value == 0 { packed } else { value };
        let (start, pitch, height) = match side.memory_type {
            memory_type::ARRAY => Array::get(side.array)?.layout_for(side.offset, extent)?,
            memory_type::HOST | memory_type::DEVICE | memory_type::UNIFIED => (
                side.address(),
                or(side.pitch, extent.width),
                or(side.height, extent.height),
            ),
            _ => return Err(Error::InvalidValue),
        };
        let apart = (extent.is_linear() || pitch >= extent.width)
            && (extent.depth == 1 || height >= extent.height);
        ensure(apart, Error::InvalidValue)?;
        // Whatever saturates is beyond all memory.
        let slice_pitch = pitch.saturating_mul(height);
        let step = |from: Address, [x, y, z]: [u64; 3]| {
            [x, y.saturating_mul(pitch), z.saturating_mul(slice_pitch)]
                .into_iter()
                .fold(from, u64::saturating_add)
        };
        let address = step(start, side.offset);
        let end = step(address, [extent.width, extent.height - 1, extent.depth - 1]);
        let allocations = covering(address, end)?;
        let may_be_pageable = matches!(side.memory_type, memory_type::HOST | memory_type::UNIFIED)
            && start != 0
            && end != Address::MAX
            && !chunk::is_reserved(address);
        ensure(
            may_be_pageable || !allocations.is_empty(),
            Error::InvalidValue,
        )?;
        let in_array = side.memory_type == memory_type::ARRAY;
        Ok(Self {
            address,
            extent,
            pitch,
            slice_pitch,
            allocations,
            in_array,
        })
    }

    /// None for pageable memory.
    pub fn kind(&self) -> Option<Kind> {
        self.allocations.first().map(|first| first.kind())
    }

    /// Whether a synchronous call may return before it is done with these.
    pub fn needs_no_wait(&self) -> bool {
        let first = self.allocations.first();
        first.is_some_and(|first| first.kind() == Kind::Device && !first.always_waits.load(Relaxed))
    }

    /// Whether an executable graph could use `other` instead.
    pub fn is_like(&self, other: &Self) -> bool {
        let place = |rows: &Self| {
            let class = rows.allocations.first().map(|first| first.class());
            (
                rows.in_array,
                class.map(|class| (class.kind, class.gpu.ordinal, class.owner_id())),
            )
        };
        place(self) == place(other)
    }

    /// Keeps what [`Self::runs`] gives valid.
    pub fn begin_use(&self) -> Vec<InUse> {
        self.allocations.iter().map(|it| it.begin_use()).collect()
    }

    /// Each run of bytes that is contiguous for the host, in order, and its length.
    pub fn runs(&self) -> impl Iterator<Item = (*mut u8, usize)> {
        self.starts().flat_map(|start| {
            let end = start + self.extent.width;
            let pageable = self
                .allocations
                .is_empty()
                .then_some((start as _, self.extent.width as usize));
            let parts = self.allocations.iter().filter_map(move |allocation| {
                let part = start.max(allocation.address)..end.min(allocation.end());
                let run = || {
                    (
                        allocation.host_address(part.start) as _,
                        (part.end - part.start) as usize,
                    )
                };
                (!part.is_empty()).then(run)
            });
            parts.chain(pageable)
        })
    }

    /// For the log, which leaves out memory that has no device address.
    pub fn pages(&self) -> BTreeSet<u64> {
        if self.allocations.is_empty() || self.in_array {
            return BTreeSet::new();
        }
        let pages =
            |start: Address| start / PAGE_BYTES..=(start + self.extent.width - 1) / PAGE_BYTES;
        self.starts().flat_map(pages).collect()
    }

    fn starts(&self) -> impl Iterator<Item = Address> {
        (0..self.extent.depth).flat_map(move |z| {
            (0..self.extent.height)
                .map(move |y| self.address + z * self.slice_pitch + y * self.pitch)
        })
    }
}

/// The allocations from `start` to `end`. There are none if `start` is in none.
fn covering(start: Address, end: Address) -> Result<Vec<Arc<Allocation>>> {
    let is_mapping =
        |allocation: &Arc<Allocation>| matches!(allocation.class().origin, Origin::Mapped(_));
    let mut allocations = Vec::from_iter(Allocation::containing(start));
    while let Some(last) = allocations.last().filter(|last| last.end() < end) {
        let next =
            Allocation::containing(last.end()).filter(|next| is_mapping(last) && is_mapping(next));
        allocations.push(given(next)?);
    }
    Ok(allocations)
}
