//! Memory instructions at run time: from addresses to the memory behind them.
//!
//! The lanes of one instruction may reach several state spaces and regions. Each pass serves the
//! first lane left and all others that go to the same place; nearly always one pass serves all.

use multiversion::multiversion;

use super::block::BlockState;
use super::context::Context;
use super::grid::Grid;
use super::stack::LocalAccess;
use crate::code::{Register, Source};
use crate::decode::Address;
use crate::row::{Lanes, Row, first_lane};
use crate::view::{AccessKind, Checked, Shape, View};
use crate::window::Window;
use crate::{Fault, PageLog};

/// The decoded part of a load, store or atomic.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub address: Address,
    pub shape: Shape,
    /// Not volatile, relaxed, acquiring or releasing.
    pub weak: bool,
}

/// The new contents of memory, from the old, the two operands, and whether the memory is global.
pub(crate) type AtomicFn = dyn Fn(u64, u64, u64, bool) -> u64 + Send + Sync;

enum Part<'m> {
    Flat(Checked<'m>),
    Local(LocalAccess<'m>),
}

/// One pass over the accesses of some lanes.
#[derive(Clone, Copy)]
struct Request<'m> {
    /// Generic addresses.
    addresses: &'m Row,
    lanes: Lanes,
    shape: Shape,
    access_kind: AccessKind,
    /// The state space that the instruction names.
    stated: Option<Window>,
    logged: bool,
    local_top: u64,
}

impl<'m> Request<'m> {
    #[inline(always)]
    fn first_address(&self) -> u64 {
        self.addresses[first_lane(self.lanes)]
    }

    /// Checks the next part, and takes its lanes out of the request.
    #[inline(always)]
    fn next_part<'g>(
        &mut self,
        grid: &'g mut Grid<'_>,
        block: &'g BlockState,
    ) -> Result<Part<'g>, Fault>
    where
        'm: 'g,
    {
        let address = self.first_address();
        let may_be_local = self.stated.is_none_or(|stated| stated == Window::Local);
        if Window::Local.holds(address) && may_be_local && self.access_kind != AccessKind::Atomic {
            let part = LocalAccess::check(self.addresses, self.lanes, self.shape, self.local_top)?;
            self.lanes &= !part.lanes;
            return Ok(Part::Local(part));
        }
        let (view, log) = flat_view(grid, block, self.stated, address)?;
        let part = view.check(self.addresses, self.lanes, self.shape, self.access_kind)?;
        if let Some(log) = log.filter(|_| self.logged) {
            let bytes = self.shape.width * self.shape.count;
            log.record(self.addresses, part.lanes(), self.access_kind, bytes);
        }
        self.lanes &= !part.lanes();
        Ok(Part::Flat(part))
    }
}

/// The memory, other than local, behind a generic `address`; and the log, if it counts there.
#[inline(always)]
pub(super) fn flat_view<'g>(
    grid: &'g mut Grid<'_>,
    block: &'g BlockState,
    stated: Option<Window>,
    address: u64,
) -> Result<(View<'g>, Option<&'g mut PageLog>), Fault> {
    // On hardware, kernel parameters lie within global memory.
    let allowed = |window: &Window| match stated {
        Some(Window::Global) => matches!(window, Window::Global | Window::Param),
        _ => stated.is_none_or(|stated| stated == *window),
    };
    let view = match Window::of(address).filter(allowed) {
        Some(Window::Global) => return grid.global.view(address),
        Some(Window::Shared) => block.shared_view(address)?,
        Some(Window::Param) => View::of_words(Window::Param.base(), &grid.parameters, false),
        Some(Window::Const) => constant_view(grid, address)?,
        _ => return Err(Fault::IllegalAddress(address)),
    };
    Ok((view, None))
}

/// The `.const` variable at or before a generic `address`.
fn constant_view<'g>(grid: &'g mut Grid<'_>, address: u64) -> Result<View<'g>, Fault> {
    let (bank, base) = (&grid.program.constant_bank, Window::Const.base());
    let before = &bank[..bank.partition_point(|&(start, _)| base + start <= address)];
    let &(start, number) = before.last().ok_or(Fault::IllegalAddress(address))?;
    let (device, bytes) = (
        grid.launch.variable_addresses[number],
        grid.program.variables[number].bytes,
    );
    Ok(grid
        .global
        .view(device)?
        .0
        .alias(device, bytes as u64, base + start))
}

impl Context<'_, '_> {
    /// The generic address of each lane.
    #[inline(always)]
    pub fn addresses(&self, address: &Address) -> Result<Row, Fault> {
        let window = address.window.unwrap_or(Window::Global);
        let offset = self.origin(address.origin)?.wrapping_add(address.offset);
        let Some(register) = address.register else {
            return Ok(Row::splat(window.generic(offset)));
        };
        let bases = self.read(register.into());
        Ok(match window {
            Window::Global => Row::from_fn(|lane| bases[lane].wrapping_add(offset)),
            _ => Row::from_fn(|lane| window.generic(bases[lane].wrapping_add(offset))),
        })
    }

    #[inline(always)]
    fn request<'m>(
        &self,
        access: &Access,
        addresses: &'m Row,
        lanes: Lanes,
        access_kind: AccessKind,
    ) -> Request<'m> {
        let (shape, stated) = (access.shape, access.address.window);
        let local_top = self.place.top;
        Request {
            addresses,
            lanes,
            shape,
            access_kind,
            stated,
            logged: true,
            local_top,
        }
    }

    /// Loads one element into each of `to`, zero-extended.
    pub fn load(&mut self, access: &Access, lanes: Lanes, to: &[Register]) -> Result<(), Fault> {
        load(self, access, lanes, to)
    }

    /// Stores one element from each of `from`.
    pub fn store(&mut self, access: &Access, lanes: Lanes, from: &[Source]) -> Result<(), Fault> {
        store(self, access, lanes, from)
    }

    /// Updates one element for each of `elements`: where its old value goes, and its two operands.
    pub fn modify(
        &mut self,
        access: &Access,
        lanes: Lanes,
        elements: &[(Register, [Source; 2])],
        operation: &AtomicFn,
    ) -> Result<(), Fault> {
        let addresses = self.addresses(&access.address)?;
        let mut request = self.request(access, &addresses, lanes, AccessKind::Atomic);
        while request.lanes != 0 {
            let (lane, address) = (first_lane(request.lanes), request.first_address());
            let global = Window::Global.holds(address);
            let Part::Flat(part) = request.next_part(self.grid, self.block)? else {
                return Err(Fault::IllegalAddress(address));
            };
            let mut changed = false;
            for (element, &(to, operands)) in (0..).zip(elements) {
                let registers = &mut self.stack.registers;
                let [b, c] = operands.map(|source| self.place.read(registers, source));
                let mut old = Row::splat(0);
                let new = |lane: usize, old| operation(old, b[lane], c[lane], global);
                changed |= part.modify(element, &new, &mut old);
                registers[self.place.row(to)].assign(part.lanes(), &old);
                self.spin.poll(address ^ old[lane]);
            }
            self.grid.wrote |= changed;
        }
        Ok(())
    }

    /// A scalar access by one lane at a generic address, on the system's behalf: not logged.
    fn system_request<'m>(
        &self,
        addresses: &'m Row,
        lane: usize,
        width: u32,
        access_kind: AccessKind,
    ) -> Request<'m> {
        Request {
            addresses,
            lanes: 1 << lane,
            shape: Shape::scalar(width),
            access_kind,
            stated: None,
            logged: false,
            local_top: self.place.top,
        }
    }

    pub(super) fn poke(
        &mut self,
        lane: usize,
        address: u64,
        width: u32,
        value: u64,
    ) -> Result<(), Fault> {
        let (addresses, values) = (Row::splat(address), Row::splat(value));
        let mut request = self.system_request(&addresses, lane, width, AccessKind::Write);
        match request.next_part(self.grid, self.block)? {
            Part::Flat(part) => part.store(0, true, &values),
            Part::Local(part) => part.store(&mut self.stack.local, 0, &values),
        }
        Ok(())
    }

    pub(super) fn peek(&mut self, lane: usize, address: u64, width: u32) -> Result<u64, Fault> {
        let addresses = Row::splat(address);
        let mut request = self.system_request(&addresses, lane, width, AccessKind::Read);
        let mut values = Row::splat(0);
        match request.next_part(self.grid, self.block)? {
            Part::Flat(part) => part.load(0, true, &mut values),
            Part::Local(part) => part.load(&self.stack.local, 0, &mut values),
        }
        Ok(values[lane])
    }
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn load<'w, 'a>(
    context: &mut Context<'w, 'a>,
    access: &Access,
    lanes: Lanes,
    to: &[Register],
) -> Result<(), Fault> {
    let addresses = context.addresses(&access.address)?;
    let mut request = context.request(access, &addresses, lanes, AccessKind::Read);
    while request.lanes != 0 {
        let lane = first_lane(request.lanes);
        let part = request.next_part(context.grid, context.block)?;
        for (element, &register) in (0..).zip(to) {
            let out = &mut context.stack.registers[context.place.row(register)];
            match &part {
                Part::Local(part) => part.load(&context.stack.local, element, out),
                Part::Flat(part) => {
                    part.load(element, access.weak, out);
                    context.spin.observe(addresses[lane]);
                    if !access.weak {
                        context.spin.poll(out[lane]);
                    }
                }
            }
        }
        context.grid.is_loading |=
            context.grid.launch.interleaves_warps && Window::Global.holds(addresses[lane]);
    }
    Ok(())
}

#[multiversion(targets("x86_64+avx2+fma"))]
fn store<'w, 'a>(
    context: &mut Context<'w, 'a>,
    access: &Access,
    lanes: Lanes,
    from: &[Source],
) -> Result<(), Fault> {
    let addresses = context.addresses(&access.address)?;
    let mut request = context.request(access, &addresses, lanes, AccessKind::Write);
    while request.lanes != 0 {
        let address = request.first_address();
        let part = request.next_part(context.grid, context.block)?;
        for (element, &source) in (0..).zip(from) {
            let values = context.place.read(&context.stack.registers, source);
            match &part {
                Part::Local(part) => part.store(&mut context.stack.local, element, values),
                Part::Flat(part) => part.store(element, access.weak, values),
            }
        }
        if let Part::Flat(_) = part {
            context.spin.observe(address);
            context.grid.wrote = true;
        }
    }
    Ok(())
}
