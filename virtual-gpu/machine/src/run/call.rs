//! Calls and returns.

use super::builtins;
use super::context::Context;
use super::path::{Path, Place};
use super::stack::Stack;
use crate::Fault;
use crate::code::{Action, Call, Slot};
use crate::row::{Lanes, Row};
use crate::window::Window;

const MAX_CALL_DEPTH: usize = 1024;

impl Slot {
    /// Its rows, in the call at `place`.
    pub(super) fn rows<'s>(self, stack: &'s mut Stack, place: &Place<'_>) -> &'s mut [Row] {
        match self {
            Self::Registers { first, words } => {
                &mut stack.registers[place.row(first)..][..words as usize]
            }
            Self::Reference(register) => &mut stack.registers[place.row(register)..][..1],
            Self::Frame { offset, words } => {
                &mut stack.local[(place.frame + offset) as usize / 8..][..words as usize]
            }
        }
    }
}

/// Copies each of a list of slots in one call to its counterpart in another.
fn transfer(
    stack: &mut Stack,
    lanes: Lanes,
    (sources, from): (&[Slot], &Place<'_>),
    (destinations, to): (&[Slot], &Place<'_>),
) {
    for (source, destination) in sources.iter().zip(destinations) {
        if let (Slot::Frame { offset, .. }, Slot::Reference(_)) = (source, destination) {
            destination.rows(stack, to)[0].assign(lanes, &Row::splat(from.frame + offset));
            continue;
        }
        let words = source
            .rows(stack, from)
            .len()
            .min(destination.rows(stack, to).len());
        for word in 0..words {
            let values = source.rows(stack, from)[word];
            destination.rows(stack, to)[word].assign(lanes, &values);
        }
    }
}

impl<'a> Path<'a> {
    pub fn call(
        &mut self,
        context: &mut Context<'_, 'a>,
        call: &Call,
        address: u64,
    ) -> Result<(), Fault> {
        let program = context.grid.program;
        let id = address.wrapping_sub(Window::Code.base()) as usize;
        let function = program
            .functions
            .get(id)
            .ok_or(Fault::InvalidTarget(address))?;
        let Some(code) = program.code(id) else {
            builtins::call(context, self.lanes, &function.name, call)?;
            self.resume();
            return Ok(());
        };
        if self.callers.len() == MAX_CALL_DEPTH {
            return Err(Fault::StackOverflow);
        }
        let caller = self.place;
        let callee = Place::entering(code, caller.register_top(), caller.top);
        context.stack.reserve(callee.register_top(), callee.top)?;
        transfer(
            context.stack,
            self.lanes,
            (&call.arguments, &caller),
            (&code.parameters, &callee),
        );
        self.callers.push(caller);
        self.place = callee;
        Ok(())
    }

    pub fn return_to_caller(&mut self, stack: &mut Stack) {
        let callee = self.place;
        if let Some(caller) = self.callers.pop()
            && let Action::Call(call) = &caller.op().action
        {
            transfer(
                stack,
                self.lanes,
                (&callee.code.results, &callee),
                (&call.results, &caller),
            );
            self.place = caller;
            self.resume();
        }
    }
}
