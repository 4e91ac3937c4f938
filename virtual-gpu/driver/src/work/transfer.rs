//! Copies and memsets.

use uvmprof_virtual_abi::*;

use super::rows::Rows;
use crate::device::gpu::Gpu;
use crate::log::{self, Entry};

pub struct Copy {
    pub description: Memcpy3D,
    pub to: Rows,
    pub from: Rows,
    /// A snapshot of the source, so that the program may reuse it as soon as the call returns.
    staged: Option<Vec<u8>>,
}

impl Copy {
    pub fn new(description: &Memcpy3D) -> Result<Self> {
        let Memcpy3D {
            source,
            destination,
            extent,
        } = description;
        ensure(!extent.is_empty(), Error::InvalidValue)?;
        let (to, from) = (
            Rows::find(destination, *extent)?,
            Rows::find(source, *extent)?,
        );
        Ok(Self {
            description: *description,
            to,
            from,
            staged: None,
        })
    }

    pub fn stage(&mut self) {
        let _in_use = self.from.begin_use();
        let bytes = self.from.runs().map(|run| run.1).sum();
        let staged = self.staged.insert(vec![0; bytes]);
        // SAFETY: the source was checked, or is pageable memory that the program vouched for.
        unsafe { move_bytes([(staged.as_mut_ptr(), bytes)].into_iter(), self.from.runs()) };
    }

    pub fn run(&self, gpu: &Gpu) {
        let _in_use = (self.to.begin_use(), self.from.begin_use());
        // SAFETY: each side was checked against the allocations that it holds, or is pageable
        // memory that the program vouched for. The snapshot is only read.
        unsafe {
            match &self.staged {
                Some(bytes) => move_bytes(
                    self.to.runs(),
                    [(bytes.as_ptr().cast_mut(), bytes.len())].into_iter(),
                ),
                None => move_bytes(self.to.runs(), self.from.runs()),
            }
        }
        log_transfer(gpu, Some(&self.from), &self.to);
    }

    /// Whether an executable graph can take `new` in place of this.
    pub fn can_become(&self, new: &Self) -> bool {
        let extents = [self.description.extent, new.description.extent];
        let fits = extents[0] == extents[1] || extents.into_iter().all(Extent::is_linear);
        fits && self.to.is_like(&new.to) && self.from.is_like(&new.from)
    }
}

/// # Safety
///
/// Every run must be valid memory.
unsafe fn move_bytes(
    to: impl Iterator<Item = (*mut u8, usize)>,
    mut from: impl Iterator<Item = (*mut u8, usize)>,
) {
    let mut source = (std::ptr::null_mut(), 0);
    for (mut place, mut left) in to {
        while left > 0 {
            if source.1 == 0 {
                source = from.next().expect("both sides have one extent");
            }
            let bytes = left.min(source.1);
            // SAFETY: that many bytes are left of both runs.
            unsafe {
                place.copy_from(source.0, bytes);
                (place, left, source) = (
                    place.add(bytes),
                    left - bytes,
                    (source.0.add(bytes), source.1 - bytes),
                );
            }
        }
    }
}

pub struct Fill {
    pub description: Memset,
    pub to: Rows,
}

impl Fill {
    pub fn new(description: &Memset) -> Result<Self> {
        let &Memset {
            address,
            pitch,
            element_bytes,
            width,
            height,
            ..
        } = description;
        let size = u64::from(element_bytes);
        let extent = Extent::flat(width.saturating_mul(size), height);
        ensure(
            matches!(size, 1 | 2 | 4) && !extent.is_empty(),
            Error::InvalidValue,
        )?;
        let rows_fit = height == 1 || pitch.is_multiple_of(size) && pitch >= extent.width;
        ensure(
            address.is_multiple_of(size) && rows_fit,
            Error::InvalidValue,
        )?;
        let to = Rows::find(&Side::device(address).pitched(pitch), extent)?;
        Ok(Self {
            description: *description,
            to,
        })
    }

    pub fn run(&self, gpu: &Gpu) {
        let _in_use = self.to.begin_use();
        let element = self.description.value.to_le_bytes();
        for (start, bytes) in self.to.runs() {
            let mut filled = self.description.element_bytes as usize;
            // SAFETY: the run was checked against the allocation that `to` holds, and is a whole
            // number of elements. Each step doubles what is filled, up to the run's end.
            unsafe {
                start.copy_from(element.as_ptr(), filled);
                while filled < bytes {
                    let more = filled.min(bytes - filled);
                    start.add(filled).copy_from(start, more);
                    filled += more;
                }
            }
        }
        log_transfer(gpu, None, &self.to);
    }

    /// Whether an executable graph can take `new` in place of this.
    pub fn can_become(&self, new: &Self) -> bool {
        let shape = |fill: &Self| {
            let Memset {
                pitch,
                element_bytes,
                width,
                height,
                ..
            } = fill.description;
            (height > 1).then_some((pitch, element_bytes, width, height))
        };
        shape(self) == shape(new) && self.to.is_like(&new.to)
    }
}

fn log_transfer(gpu: &Gpu, from: Option<&Rows>, to: &Rows) {
    if log::is_kept() {
        let reads = from.map(Rows::pages).unwrap_or_default();
        Entry::Copy {
            gpu: gpu.ordinal,
            reads,
            writes: to.pages(),
        }
        .write();
    }
}
