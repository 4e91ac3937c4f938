//! A warp's registers and local memory.
//!
//! Calls stack their frames in both. Every write is masked by lane, so lanes in different calls
//! use the same rows without harm.

use std::cell::RefCell;

use crate::Fault;
use crate::row::{Lanes, POISON, Row, each_lane, first_lane};
use crate::types::low_mask;
use crate::view::Shape;
use crate::window::Window;

const MAX_LOCAL_BYTES: u64 = 512 << 10;
/// The rows that a thread keeps between warps: 16 MiB.
const POOLED_ROWS: usize = 1 << 16;

#[derive(Default)]
pub(super) struct Stack {
    pub registers: Vec<Row>,
    /// Row `n` has bytes `8n` to `8n + 7` of each lane, so one address in all lanes is one row.
    pub local: Vec<Row>,
}

thread_local! {
    /// Stacks of finished warps, and their total size. The next warp finds one in the cache,
    /// with stale contents as on hardware.
    static POOL: RefCell<(Vec<Stack>, usize)> = const { RefCell::new((Vec::new(), 0)) };
}

impl Stack {
    fn rows(&self) -> usize {
        self.registers.len() + self.local.len()
    }

    pub fn from_pool() -> Self {
        let pooled = POOL.try_with(|pool| {
            let (stacks, rows) = &mut *pool.borrow_mut();
            stacks.pop().inspect(|stack| *rows -= stack.rows())
        });
        pooled.ok().flatten().unwrap_or_default()
    }

    pub fn return_to_pool(self) {
        // A thread that is exiting has no pool, and the stack is just freed.
        let _ = POOL.try_with(|pool| {
            let (stacks, rows) = &mut *pool.borrow_mut();
            if *rows < POOLED_ROWS {
                *rows += self.rows();
                stacks.push(self);
            }
        });
    }

    pub fn reserve(&mut self, registers: usize, local_bytes: u64) -> Result<(), Fault> {
        if local_bytes > MAX_LOCAL_BYTES {
            return Err(Fault::StackOverflow);
        }
        let words = local_bytes.div_ceil(8) as usize;
        for (rows, wanted) in [(&mut self.registers, registers), (&mut self.local, words)] {
            if rows.len() < wanted {
                rows.resize(wanted, Row::splat(POISON));
            }
        }
        Ok(())
    }
}

/// Accesses to local memory that are aligned and below the top of the stack.
pub(super) struct LocalAccess<'m> {
    addresses: &'m Row,
    pub lanes: Lanes,
    width: u32,
    uniform: bool,
}

impl<'m> LocalAccess<'m> {
    /// Checks the accesses of those `lanes` that fall below `top`, as the first of them must.
    #[inline(always)]
    pub fn check(addresses: &'m Row, lanes: Lanes, shape: Shape, top: u64) -> Result<Self, Fault> {
        let bytes = shape.bytes();
        let room = (top + 1).saturating_sub(bytes);
        let fits = |address: u64| address.wrapping_sub(Window::Local.base()) < room;
        let aligned = |address: u64| address & (bytes - 1) == 0;
        let first = addresses[first_lane(lanes)];
        if !aligned(first) {
            return Err(Fault::MisalignedAddress(first));
        }
        if !fits(first) {
            return Err(Fault::IllegalAddress(first));
        }
        let uniform = lanes & addresses.lanes_where(|_, address| address != first) == 0;
        let lanes = if uniform {
            lanes
        } else {
            lanes & addresses.lanes_where(|_, address| fits(address) & aligned(address))
        };
        Ok(Self {
            addresses,
            lanes,
            width: shape.width,
            uniform,
        })
    }

    /// The row of one lane's element, and its first bit there.
    #[inline(always)]
    fn position(&self, lane: usize, element: u32) -> (usize, u32) {
        let offset = self.addresses[lane] as u32 + element * self.width;
        (offset as usize / 8, offset % 8 * 8)
    }

    #[inline(always)]
    pub fn load(&self, local: &[Row], element: u32, out: &mut Row) {
        let mask = low_mask(self.width * 8);
        if self.uniform {
            let (row, shift) = self.position(first_lane(self.lanes), element);
            let row = &local[row];
            out.update(self.lanes, |lane, _| row[lane] >> shift & mask);
        } else {
            for lane in each_lane(self.lanes) {
                let (row, shift) = self.position(lane, element);
                out[lane] = local[row][lane] >> shift & mask;
            }
        }
    }

    #[inline(always)]
    pub fn store(&self, local: &mut [Row], element: u32, values: &Row) {
        let mask = low_mask(self.width * 8);
        let merge = |old: u64, new: u64, shift: u32| old & !(mask << shift) | (new & mask) << shift;
        if self.uniform {
            let (row, shift) = self.position(first_lane(self.lanes), element);
            local[row].update(self.lanes, |lane, old| merge(old, values[lane], shift));
        } else {
            for lane in each_lane(self.lanes) {
                let (row, shift) = self.position(lane, element);
                local[row][lane] = merge(local[row][lane], values[lane], shift);
            }
        }
    }
}
