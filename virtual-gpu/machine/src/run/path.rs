//! Lanes that run together, and where they are.

use std::cmp::Ordering;

use crate::Program;
use crate::code::{Code, Op, Register, Source};
use crate::row::{Lanes, Row};

/// A point in one call of a function.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub code: &'a Code,
    pub pc: usize,
    /// The call's first row of registers.
    pub first_row: usize,
    /// The local address of the call's frame.
    pub frame: u64,
    /// The end of that frame, with the most that `alloca` has taken in any of the lanes.
    pub top: u64,
}

impl<'a> Place<'a> {
    /// The start of `code`, with its frame above the given tops of the stack.
    pub fn entering(code: &'a Code, first_row: usize, local_top: u64) -> Self {
        let frame = local_top.next_multiple_of(code.frame_alignment);
        Self {
            code,
            pc: 0,
            first_row,
            frame,
            top: frame + code.frame_bytes,
        }
    }

    #[inline(always)]
    pub fn op(&self) -> &'a Op {
        &self.code.ops[self.pc]
    }

    #[inline(always)]
    pub fn row(&self, register: Register) -> usize {
        self.first_row + register.0 as usize
    }

    #[inline(always)]
    pub fn read<'r>(&self, registers: &'r [Row], source: Source) -> &'r Row
    where
        'a: 'r,
    {
        match source {
            Source::Register(register) => &registers[self.row(register)],
            Source::Constant(index) => &self.code.constants[index as usize],
        }
    }

    pub fn register_top(&self) -> usize {
        self.first_row + self.code.rows
    }

    /// The instruction here, on one line.
    pub fn text(&self, program: &Program) -> String {
        let source = program.functions[self.code.id]
            .source
            .as_deref()
            .unwrap_or_default();
        let words = source[self.code.spans[self.pc].clone()].split_whitespace();
        words.collect::<Vec<_>>().join(" ")
    }

    fn key(&self) -> (usize, u32, u64) {
        (self.code.id, self.op().rank, self.frame)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum State {
    Ready,
    /// Spinning, and so left out for the rest of the warp's time slice.
    Resting,
    AtCollective,
    AtBarrier,
}

#[derive(Clone)]
pub(super) struct Path<'a> {
    pub lanes: Lanes,
    pub state: State,
    /// The `call` ops that led here, outermost first.
    pub callers: Vec<Place<'a>>,
    pub place: Place<'a>,
}

impl<'a> Path<'a> {
    fn places(&self) -> impl Iterator<Item = &Place<'a>> {
        self.callers.iter().chain([&self.place])
    }

    /// Which is further behind. Lanes inside a call are ahead of those about to make it, and
    /// behind those that have returned.
    pub fn compare(&self, other: &Self) -> Ordering {
        self.places()
            .map(Place::key)
            .cmp(other.places().map(Place::key))
    }

    /// The rank at which this path would catch up with `other` without leaving its function.
    pub fn meeting_rank(&self, other: &Self) -> Option<u32> {
        let mut theirs = other.places().map(Place::key);
        let same_calls = self
            .callers
            .iter()
            .all(|call| Some(call.key()) == theirs.next());
        let (function, rank, _) = theirs.next()?;
        (same_calls && function == self.place.code.id).then_some(rank)
    }

    /// Takes in the lanes of a path at the same place.
    pub fn absorb(&mut self, other: &Self) {
        self.lanes |= other.lanes;
        let places = self.callers.iter_mut().chain([&mut self.place]);
        for (place, theirs) in places.zip(other.places()) {
            place.top = place.top.max(theirs.top);
        }
    }

    /// Takes `lanes` out into a path of their own.
    pub fn split_off(&mut self, lanes: Lanes) -> Self {
        self.lanes &= !lanes;
        Self {
            lanes,
            ..self.clone()
        }
    }

    /// Goes on after the current op.
    pub fn resume(&mut self) {
        self.place.pc += 1;
        self.state = State::Ready;
    }
}
