//! Runs of bytes in any memory but local, for instructions that move more than registers hold.

use super::access::{AtomicFn, flat_view};
use super::context::Context;
use crate::Fault;
use crate::row::{Row, WARP_SIZE};
use crate::view::{AccessKind, Shape, View};
use crate::window::Window;

/// Where a run of bytes starts, and how the log is to show it.
#[derive(Clone, Copy)]
pub(crate) struct Location {
    /// The state space that the instruction names.
    pub stated: Option<Window>,
    /// A generic address.
    pub address: u64,
    /// Whether it goes to [`PageLog::indirect`](crate::PageLog::indirect).
    pub indirect: bool,
}

impl Location {
    pub fn new(stated: Option<Window>, address: u64) -> Self {
        Self {
            stated,
            address,
            indirect: false,
        }
    }

    /// In global memory, at an address that no instruction holds.
    pub fn indirect(address: u64) -> Self {
        Self {
            stated: Some(Window::Global),
            address,
            indirect: true,
        }
    }

    pub fn aligned(self, alignment: u64) -> Result<Self, Fault> {
        match self.address & (alignment - 1) {
            0 => Ok(self),
            _ => Err(Fault::MisalignedAddress(self.address)),
        }
    }
}

impl Context<'_, '_> {
    /// Calls `piece` with a view, an address in it and the bytes done, until it has done `length`.
    #[inline(always)]
    fn each_piece(
        &mut self,
        at: Location,
        length: usize,
        access_kind: AccessKind,
        mut piece: impl FnMut(View<'_>, u64, usize) -> Result<usize, Fault>,
    ) -> Result<(), Fault> {
        self.spin.observe(at.address);
        self.grid.wrote |= access_kind != AccessKind::Read;
        let mut done = 0;
        while done < length {
            let address = at.address.wrapping_add(done as u64);
            let (view, log) = flat_view(self.grid, self.block, at.stated, address)?;
            done += piece(view, address, done)?;
            // As a whole, so that it counts once in each page.
            if let Some(log) = log.filter(|_| done >= length) {
                log.record_span(at.address, length, (!at.indirect).then_some(access_kind));
            }
        }
        Ok(())
    }

    pub fn read_bytes(&mut self, at: Location, out: &mut [u8]) -> Result<(), Fault> {
        self.each_piece(at, out.len(), AccessKind::Read, |view, address, done| {
            view.read_bytes(address, &mut out[done..])
        })
    }

    pub fn write_bytes(&mut self, at: Location, bytes: &[u8]) -> Result<(), Fault> {
        self.each_piece(at, bytes.len(), AccessKind::Write, |view, address, done| {
            view.write_bytes(address, &bytes[done..])
        })
    }

    /// Combines each element of `width` in `bytes` with the one in memory, atomically.
    pub fn reduce_bytes(
        &mut self,
        at: Location,
        bytes: &[u8],
        width: u32,
        operation: &AtomicFn,
    ) -> Result<(), Fault> {
        let step = width as usize;
        self.each_piece(
            at,
            bytes.len(),
            AccessKind::Atomic,
            |view, address, done| {
                let count = ((bytes.len() - done) / step).min(WARP_SIZE);
                let addresses = Row::from_fn(|lane| address.wrapping_add((lane * step) as u64));
                let lanes = u32::MAX >> (WARP_SIZE - count);
                let part =
                    view.check(&addresses, lanes, Shape::scalar(width), AccessKind::Atomic)?;
                let new = |lane: usize, old| {
                    let value = little_endian(&bytes[done + lane * step..][..step]);
                    operation(old, value, value, Window::Global.holds(address))
                };
                part.modify(0, &new, &mut Row::splat(0));
                Ok(part.lanes().count_ones() as usize * step)
            },
        )
    }
}

/// The number in up to eight bytes.
pub(crate) fn little_endian(bytes: &[u8]) -> u64 {
    (bytes.iter().rev()).fold(0, |word, &byte| word << 8 | u64::from(byte))
}
