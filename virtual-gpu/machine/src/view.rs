//! Loads, stores and atomics on host memory. Every raw pointer is dereferenced here.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
use std::cell::Cell;
use std::marker::PhantomData;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::row::{ALL_LANES, LaneValue, Lanes, Row, WARP_SIZE, each_lane, first_lane};
use crate::{Fault, Region};

/// What an access does to memory.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessKind {
    Read,
    Write,
    Atomic,
}

/// What each lane accesses: `count` elements of `width` bytes, both powers of two.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Shape {
    pub width: u32,
    pub count: u32,
}

impl Shape {
    pub const fn scalar(width: u32) -> Self {
        Self { width, count: 1 }
    }

    #[inline(always)]
    pub fn bytes(self) -> u64 {
        u64::from(self.width) * u64::from(self.count)
    }
}

/// Host memory that stays valid for `'m`, seen at generic addresses from `start` on.
#[derive(Clone, Copy)]
pub(crate) struct View<'m> {
    start: u64,
    length: u64,
    host: *mut u8,
    writable: bool,
    atomics: bool,
    memory: PhantomData<&'m ()>,
}

impl<'m> View<'m> {
    #[inline(always)]
    pub fn of_region(region: &'m Region) -> Self {
        Self {
            start: region.device.start,
            length: region.device.end.saturating_sub(region.device.start),
            host: region.host,
            writable: region.writable,
            atomics: region.atomics,
            memory: PhantomData,
        }
    }

    #[inline(always)]
    pub fn of_words(start: u64, words: &'m [Cell<u64>], writable: bool) -> Self {
        Self {
            start,
            length: size_of_val(words) as u64,
            host: words.as_ptr().cast_mut().cast(),
            writable,
            atomics: true,
            memory: PhantomData,
        }
    }

    /// Up to `length` bytes from `address` on, seen read-only at `new_start`.
    pub fn alias(self, address: u64, length: u64, new_start: u64) -> Self {
        let skipped = address.wrapping_sub(self.start).min(self.length);
        Self {
            start: new_start,
            length: length.min(self.length - skipped),
            host: self.host.wrapping_add(skipped as usize),
            writable: false,
            ..self
        }
    }

    /// The host address of `address`, and how many of `wanted` bytes from there are in this view.
    #[inline(always)]
    fn span(self, address: u64, wanted: usize) -> Result<(*mut u8, usize), Fault> {
        let offset = address.wrapping_sub(self.start);
        if offset >= self.length {
            return Err(Fault::IllegalAddress(address));
        }
        let length = wanted.min((self.length - offset) as usize);
        Ok((self.host.wrapping_add(offset as usize), length))
    }

    /// Fills as much of `out` as lies in this view, which must hold `address`; says how much.
    #[inline(always)]
    pub fn read_bytes(self, address: u64, out: &mut [u8]) -> Result<usize, Fault> {
        let (host, length) = self.span(address, out.len())?;
        // SAFETY: the span is in live memory, to which no reference such as `out` may point.
        unsafe { host.copy_to_nonoverlapping(out.as_mut_ptr(), length) };
        Ok(length)
    }

    /// Writes as many of `bytes` as fit this view, which must hold `address`; says how many.
    #[inline(always)]
    pub fn write_bytes(self, address: u64, bytes: &[u8]) -> Result<usize, Fault> {
        let (host, length) = self.span(address, bytes.len())?;
        if !self.writable {
            return Err(Fault::IllegalAddress(address));
        }
        // SAFETY: the span is in live, writable memory, to which no reference may point.
        unsafe { host.copy_from_nonoverlapping(bytes.as_ptr(), length) };
        Ok(length)
    }

    /// Warps that sweep an array come too slowly for the CPU to see it, and would miss each line.
    #[inline(always)]
    fn prefetch(self, address: u64, bytes: u64) {
        let ahead = self
            .host
            .wrapping_add((address - self.start + 8 * bytes) as usize);
        for line in (0..bytes as usize).step_by(64) {
            // SAFETY: a prefetch accesses nothing, wherever it points.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(ahead.wrapping_add(line).cast()) };
        }
    }

    /// Checks the accesses of those `lanes` that fall in this view, as the first of them must.
    #[inline(always)]
    pub fn check(
        self,
        addresses: &'m Row,
        lanes: Lanes,
        shape: Shape,
        access_kind: AccessKind,
    ) -> Result<Checked<'m>, Fault> {
        let bytes = shape.bytes();
        let first = addresses[first_lane(lanes)];
        let room = (self.length + 1).saturating_sub(bytes);
        let fits = |address: u64| address.wrapping_sub(self.start) < room;
        let host_skew = (self.host.addr() as u64).wrapping_sub(self.start);
        if first & (bytes - 1) != 0 || host_skew & u64::from(shape.width - 1) != 0 {
            return Err(Fault::MisalignedAddress(first));
        }
        if !fits(first) || access_kind != AccessKind::Read && !self.writable {
            return Err(Fault::IllegalAddress(first));
        }
        if access_kind == AccessKind::Atomic && !self.atomics {
            return Err(Fault::AtomicRefused(first));
        }
        let shift = bytes.trailing_zeros();
        let in_step =
            |lane: usize, address: u64| address.wrapping_sub((lane as u64) << shift) == first;
        let (pattern, lanes) = if lanes == ALL_LANES
            && addresses[1] != first
            && fits(addresses[WARP_SIZE - 1])
            && addresses.lanes_where(in_step) == ALL_LANES
        {
            self.prefetch(first, bytes * WARP_SIZE as u64);
            (Pattern::Contiguous, lanes)
        } else if lanes & addresses.lanes_where(|_, address| address != first) == 0 {
            (Pattern::Uniform, lanes)
        } else {
            let aligned = |address: u64| address & (bytes - 1) == 0;
            let good = addresses.lanes_where(|_, address| fits(address) & aligned(address));
            (Pattern::Scattered, lanes & good)
        };
        Ok(Checked {
            view: self,
            addresses,
            lanes,
            pattern,
            shape,
            access_kind,
        })
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pattern {
    /// All 32 lanes, one after another.
    Contiguous,
    /// One address.
    Uniform,
    Scattered,
}

/// Accesses that are in bounds, aligned and permitted. Only [`View::check`] makes one.
pub(crate) struct Checked<'m> {
    view: View<'m>,
    addresses: &'m Row,
    lanes: Lanes,
    pattern: Pattern,
    shape: Shape,
    access_kind: AccessKind,
}

/// Evaluates `body` with the integer and atomic types of `width` bytes.
macro_rules! with_width {
    ($width:expr, $Int:ident, $Atomic:ident => $body:expr) => {
        with_width!($width, $Int, $Atomic, $body,
            1 u8 AtomicU8, 2 u16 AtomicU16, 4 u32 AtomicU32, 8 u64 AtomicU64)
    };
    ($width:expr, $Int:ident, $Atomic:ident, $body:expr, $($bytes:literal $int:ident $atomic:ident),+) => {
        match $width {
            $($bytes => {
                type $Int = $int;
                type $Atomic = $atomic;
                $body
            })+
            _ => unreachable!("no element is {} bytes wide", $width),
        }
    };
}

impl Checked<'_> {
    /// The lanes that these accesses belong to.
    #[inline(always)]
    pub fn lanes(&self) -> Lanes {
        self.lanes
    }

    /// The host address of one element of a checked lane.
    #[inline(always)]
    fn pointer<T>(&self, lane: usize, element: u32) -> *mut T {
        let offset = self.addresses[lane].wrapping_sub(self.view.start);
        let vector = self.view.host.wrapping_add(offset as usize).cast::<T>();
        vector.wrapping_add((element & (self.shape.count - 1)) as usize)
    }

    /// A weak access promises nothing under a race, so a dense run of them is one plain copy.
    #[inline(always)]
    fn is_one_copy(&self, weak: bool) -> bool {
        weak && self.pattern == Pattern::Contiguous && self.shape.count == 1
    }

    /// Reads one element for each lane, zero-extended.
    #[inline(always)]
    pub fn load(&self, element: u32, weak: bool, out: &mut Row) {
        with_width!(self.shape.width, Int, Atomic => {
            let read = |lane| {
                // SAFETY: the lane is checked, so its element is aligned and in live memory.
                unsafe { &*self.pointer::<Atomic>(lane, element) }.load(Relaxed).to_lane()
            };
            if self.is_one_copy(weak) {
                // SAFETY: all 32 lanes are checked, and their elements are adjacent.
                let values = unsafe { self.pointer::<[Int; WARP_SIZE]>(0, 0).read() };
                out.update(ALL_LANES, |lane, _| values[lane].to_lane());
            } else if self.pattern == Pattern::Uniform {
                let value = read(first_lane(self.lanes));
                out.update(self.lanes, |_, _| value);
            } else {
                for lane in each_lane(self.lanes) {
                    out[lane] = read(lane);
                }
            }
        });
    }

    /// Writes one element for each lane.
    #[inline(always)]
    pub fn store(&self, element: u32, weak: bool, values: &Row) {
        assert_eq!(self.access_kind, AccessKind::Write);
        with_width!(self.shape.width, Int, Atomic => {
            if self.is_one_copy(weak) {
                let mut narrow = [0; WARP_SIZE];
                for lane in 0..WARP_SIZE {
                    narrow[lane] = Int::from_lane(values[lane]);
                }
                // SAFETY: all 32 lanes are checked for writing, and their elements are adjacent.
                unsafe { self.pointer::<[Int; WARP_SIZE]>(0, 0).write(narrow) };
            } else {
                for lane in each_lane(self.lanes) {
                    // SAFETY: the lane is checked, so its element is aligned, live and writable.
                    let cell = unsafe { &*self.pointer::<Atomic>(lane, element) };
                    cell.store(Int::from_lane(values[lane]), Relaxed);
                }
            }
        });
    }

    /// Atomically replaces one element for each lane by `new(lane, old)`, and puts the old value
    /// in `out`. Returns whether any memory changed.
    pub fn modify(&self, element: u32, new: &dyn Fn(usize, u64) -> u64, out: &mut Row) -> bool {
        assert_eq!(self.access_kind, AccessKind::Atomic);
        let mut changed = false;
        with_width!(self.shape.width, Int, Atomic => {
            for lane in each_lane(self.lanes) {
                // SAFETY: the lane is checked, so its element is aligned, live and writable.
                let cell = unsafe { &*self.pointer::<Atomic>(lane, element) };
                let outcome = cell.fetch_update(SeqCst, SeqCst, |old| {
                    Some(Int::from_lane(new(lane, old.to_lane()))).filter(|&new| new != old)
                });
                changed |= outcome.is_ok();
                out[lane] = outcome.unwrap_or_else(|old| old).to_lane();
            }
        });
        changed
    }
}
