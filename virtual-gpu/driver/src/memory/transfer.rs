//! Copies and memsets, and when the host waits for them.

use std::sync::Arc;

use uvmprof_virtual_abi::*;

use super::Kind;
use super::rows::Rows;
use crate::device::Gpu;
use crate::log::{self, Entry};
use crate::work::stream::Stream;
use crate::work::{Work, capture};

/// Whether the entry point is a synchronous one. Those may still return early, and the others late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Synchronous,
    Asynchronous,
}

pub struct Copy {
    pub description: Memcpy3D,
    to: Rows,
    from: Rows,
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
        let bytes = self.from.runs().map(|run| run.1).sum();
        let staged = self.staged.insert(vec![0; bytes]);
        // SAFETY: the source was checked, or is pageable memory that the program vouched for.
        unsafe { move_bytes([(staged.as_mut_ptr(), bytes)].into_iter(), self.from.runs()) };
    }

    pub fn run(&self, gpu: &Gpu) {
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

    fn submit(mut self, stream: &Stream, call: Call) -> Result {
        let (kinds, captured) = (
            [self.to.kind(), self.from.kind()],
            capture::is_capturing(stream)?,
        );
        let waits = match call {
            Call::Synchronous => !(self.to.needs_no_wait() && self.from.needs_no_wait()),
            Call::Asynchronous => {
                let within_host = kinds.iter().all(|kind| kind.is_none_or(Kind::is_host));
                !captured && (kinds[0].is_none() || within_host)
            }
        };
        if kinds[1].is_none() && !waits && !captured {
            self.stage();
        }
        submit(stream, call, Work::Copy(Arc::new(self)), waits)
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
    for (mut place, mut room) in to {
        while room > 0 {
            if source.1 == 0 {
                source = from.next().expect("both sides have one extent");
            }
            let bytes = room.min(source.1);
            // SAFETY: that many bytes are left of both runs.
            unsafe {
                place.copy_from(source.0, bytes);
                (place, room, source) = (
                    place.add(bytes),
                    room - bytes,
                    (source.0.add(bytes), source.1 - bytes),
                );
            }
        }
    }
}

pub fn copy(stream: &Stream, call: Call, description: &Memcpy3D) -> Result {
    match description.extent.is_empty() {
        true => Ok(()),
        false => Copy::new(description)?.submit(stream, call),
    }
}

pub struct Fill {
    pub description: Memset,
    to: Rows,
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

pub fn fill(stream: &Stream, call: Call, description: &Memset) -> Result {
    if description.width == 0 || description.height == 0 {
        return Ok(());
    }
    let fill = Fill::new(description)?;
    let waits = call == Call::Synchronous && !fill.to.needs_no_wait();
    submit(stream, call, Work::Fill(Arc::new(fill)), waits)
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

fn submit(stream: &Stream, call: Call, work: Work, waits: bool) -> Result {
    if call == Call::Synchronous {
        capture::forbid_on_stream(stream)?;
    }
    match stream.submit(work)? {
        Some(marker) if waits => {
            marker.wait();
            stream.context.after_waiting()
        }
        _ => Ok(()),
    }
}
