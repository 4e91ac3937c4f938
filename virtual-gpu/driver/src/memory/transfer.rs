//! Copies and memsets, and when the host waits for them.

use std::collections::BTreeSet;
use std::sync::Arc;

use uvmprof_virtual_abi::{Address, Error, Result, ensure};
use uvmprof_virtual_machine::PAGE_BYTES;

use super::{Allocation, Kind, mapping};
use crate::device::Gpu;
use crate::log::{self, Entry};
use crate::work::stream::Stream;
use crate::work::{Work, capture};

/// The size of a transfer. A linear one is a single row.
#[derive(Clone, Copy)]
pub struct Extent {
    pub row_bytes: u64,
    pub rows: u64,
}

/// One side of a transfer, as the caller gave it.
#[derive(Clone, Copy)]
pub struct Side {
    pub address: Address,
    /// Unused for a single row.
    pub pitch: u64,
    /// Whether this may be memory that CUDA does not know.
    pub may_be_pageable: bool,
}

impl Side {
    pub fn device(address: Address) -> Self {
        Self {
            address,
            pitch: 0,
            may_be_pageable: false,
        }
    }

    pub fn anywhere(address: Address) -> Self {
        Self {
            may_be_pageable: true,
            ..Self::device(address)
        }
    }

    pub fn pitched(self, pitch: u64) -> Self {
        Self { pitch, ..self }
    }
}

/// Whether the entry point is a synchronous one. Those may still return early, and the others late.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Call {
    Synchronous,
    Asynchronous,
}

/// Rows of memory, found and checked.
struct Rows {
    address: Address,
    host: Address,
    pitch: u64,
    backing: Backing,
}

enum Backing {
    Allocation(Arc<Allocation>),
    /// The program's own memory, which it promised is there.
    Pageable,
    Staged {
        _bytes: Vec<u8>,
    },
}

impl Rows {
    fn find(side: Side, extent: Extent) -> Result<Self> {
        let Side { address, pitch, .. } = side;
        ensure(
            extent.rows == 1 || pitch >= extent.row_bytes,
            Error::InvalidValue,
        )?;
        let span = pitch
            .checked_mul(extent.rows - 1)
            .and_then(|rows| rows.checked_add(extent.row_bytes));
        let end = span
            .and_then(|span| address.checked_add(span))
            .ok_or(Error::InvalidValue)?;
        let (host, backing) = match Allocation::containing(address) {
            Some(found) if end <= found.end() => (
                found.block.host_address(address),
                Backing::Allocation(found),
            ),
            None if side.may_be_pageable && address != 0 && !mapping::in_arena(address) => {
                (address, Backing::Pageable)
            }
            _ => return Err(Error::InvalidValue),
        };
        Ok(Self {
            address,
            host,
            pitch,
            backing,
        })
    }

    fn kind(&self) -> Option<Kind> {
        match &self.backing {
            Backing::Allocation(allocation) => Some(allocation.kind()),
            _ => None,
        }
    }

    fn pages(&self, extent: Extent) -> BTreeSet<u64> {
        let rows = self.kind().map_or(0, |_| extent.rows);
        let starts = (0..rows).map(|row| self.address + row * self.pitch);
        starts
            .flat_map(|start| start / PAGE_BYTES..=(start + extent.row_bytes - 1) / PAGE_BYTES)
            .collect()
    }

    fn row(&self, row: u64) -> *mut u8 {
        (self.host + row * self.pitch) as *mut u8
    }

    /// A snapshot, so that the program may reuse its buffer as soon as the call returns.
    fn staged(self, extent: Extent) -> Self {
        let mut bytes = vec![0; (extent.row_bytes * extent.rows) as usize];
        let host = bytes.as_mut_ptr() as Address;
        let to = Self {
            address: host,
            host,
            pitch: extent.row_bytes,
            backing: Backing::Staged { _bytes: bytes },
        };
        let copy = Copy {
            to,
            from: self,
            extent,
        };
        copy.move_bytes();
        copy.to
    }
}

pub struct Copy {
    to: Rows,
    from: Rows,
    extent: Extent,
}

impl Copy {
    pub fn run(&self, gpu: &Gpu) {
        self.move_bytes();
        log_transfer(gpu, Some(&self.from), &self.to, self.extent);
    }

    fn move_bytes(&self) {
        for row in 0..self.extent.rows {
            // SAFETY: each side was checked against the allocation that it holds, or is a buffer
            // of that size, or is pageable memory that the program vouched for.
            unsafe {
                self.to
                    .row(row)
                    .copy_from(self.from.row(row), self.extent.row_bytes as usize)
            };
        }
    }
}

pub fn copy(stream: &Stream, call: Call, to: Side, from: Side, extent: Extent) -> Result {
    if extent.row_bytes == 0 || extent.rows == 0 {
        return Ok(());
    }
    let (to, mut from) = (Rows::find(to, extent)?, Rows::find(from, extent)?);
    let kinds = [to.kind(), from.kind()];
    let captured = capture::is_capturing(stream)?;
    let waits = match call {
        Call::Synchronous => kinds != [Some(Kind::Device); 2],
        Call::Asynchronous => {
            let within_host = kinds.iter().all(|kind| kind.is_none_or(Kind::is_host));
            !captured && (to.kind().is_none() || within_host)
        }
    };
    if from.kind().is_none() && !waits && !captured {
        from = from.staged(extent);
    }
    submit(stream, call, Work::Copy(Copy { to, from, extent }), waits)
}

pub struct Fill {
    to: Rows,
    extent: Extent,
    element: Vec<u8>,
}

impl Fill {
    pub fn run(&self, gpu: &Gpu) {
        log_transfer(gpu, None, &self.to, self.extent);
        let row_bytes = self.extent.row_bytes as usize;
        for row in (0..self.extent.rows).map(|row| self.to.row(row)) {
            let mut filled = self.element.len();
            // SAFETY: the row was checked against the allocation that `to` holds, and is a whole
            // number of elements. Each step doubles what is filled, up to the row's end.
            unsafe {
                row.copy_from(self.element.as_ptr(), filled);
                while filled < row_bytes {
                    let more = filled.min(row_bytes - filled);
                    row.add(filled).copy_from(row, more);
                    filled += more;
                }
            }
        }
    }
}

/// Sets `rows` rows of `width` elements each.
pub fn fill(
    stream: &Stream,
    call: Call,
    to: Side,
    element: &[u8],
    width: u64,
    rows: u64,
) -> Result {
    if width == 0 || rows == 0 {
        return Ok(());
    }
    let size = element.len() as u64;
    ensure(
        (to.address | to.pitch).is_multiple_of(size),
        Error::InvalidValue,
    )?;
    let extent = Extent {
        row_bytes: width.checked_mul(size).ok_or(Error::InvalidValue)?,
        rows,
    };
    let to = Rows::find(to, extent)?;
    let waits = call == Call::Synchronous && to.kind() != Some(Kind::Device);
    submit(
        stream,
        call,
        Work::Fill(Fill {
            to,
            extent,
            element: element.into(),
        }),
        waits,
    )
}

fn log_transfer(gpu: &Gpu, from: Option<&Rows>, to: &Rows, extent: Extent) {
    if log::is_kept() {
        let reads = from.map(|from| from.pages(extent)).unwrap_or_default();
        Entry::Copy {
            gpu: gpu.ordinal,
            reads,
            writes: to.pages(extent),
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
