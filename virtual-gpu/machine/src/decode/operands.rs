//! Taking the current instruction's operands, in order.

use uvmprof_ptx::{Operand, Space};

use super::{Binding, Decoded, Decoder, Unsupported, unsupported};
use crate::code::{Origin, Register, Slot, Source};
use crate::instructions::special_register;
use crate::row::{Row, row_fn};
use crate::types::Type;
use crate::window::Window;

/// A memory operand.
#[derive(Clone, Copy)]
pub(crate) struct Address {
    /// `None` for a generic address.
    pub window: Option<Window>,
    pub register: Option<Register>,
    pub origin: Origin,
    pub offset: u64,
}

impl<'a> Decoder<'a> {
    pub fn peek(&self) -> Option<&'a Operand<'a>> {
        self.operands.first()
    }

    pub fn next_is_predicate(&mut self) -> bool {
        match self.peek() {
            Some(Operand::Name(name)) => self.scopes.is_predicate(name),
            operand => matches!(operand, Some(Operand::Not(_))),
        }
    }

    /// How many rows the next operand has, if it is a list or a register; otherwise 1.
    pub fn next_length(&mut self) -> u32 {
        match self.peek() {
            Some(Operand::Vector(parts)) => parts.len() as u32,
            Some(Operand::Name(name)) => match self.scopes.find(name) {
                Ok(Binding::Slot(Slot::Registers { words, .. })) => words,
                _ => 1,
            },
            _ => 1,
        }
    }

    pub fn operands_left(&self) -> usize {
        self.operands.len()
    }

    pub fn operand(&mut self) -> Decoded<&'a Operand<'a>> {
        match self.operands.split_off_first() {
            Some(operand) => Ok(operand),
            None => unsupported("a form with so few operands"),
        }
    }

    pub fn skip_operands(&mut self) {
        self.operands = &[];
    }

    pub fn destination(&mut self) -> Decoded<Register> {
        let operand = self.operand()?;
        self.destination_in(operand)
    }

    /// Takes `d` or `d|p`.
    pub fn destination_pair(&mut self) -> Decoded<(Register, Option<Register>)> {
        match self.operand()? {
            Operand::Pair(d, p) => Ok((self.destination_in(d)?, Some(self.destination_in(p)?))),
            d => Ok((self.destination_in(d)?, None)),
        }
    }

    pub fn destination_in(&mut self, operand: &'a Operand<'a>) -> Decoded<Register> {
        match *operand {
            Operand::Name("_") => Ok(self.temporary()),
            Operand::Name(name) => self.register_named(name),
            Operand::Component(name, selector) => self.component(name, selector),
            _ => unsupported("this destination"),
        }
    }

    pub fn source(&mut self, ty: Type) -> Decoded<Source> {
        let operand = self.operand()?;
        self.source_in(operand, ty)
    }

    pub fn sources<const N: usize>(&mut self, ty: Type) -> Decoded<[Source; N]> {
        let mut sources = [Source::Constant(0); N];
        for source in &mut sources {
            *source = self.source(ty)?;
        }
        Ok(sources)
    }

    pub fn source_list(&mut self, ty: Type, count: usize) -> Decoded<Vec<Source>> {
        (0..count).map(|_| self.source(ty)).collect()
    }

    pub fn source_in(&mut self, operand: &'a Operand<'a>, ty: Type) -> Decoded<Source> {
        match operand {
            Operand::Name(name) => self.value_named(name, None, 0),
            Operand::Offset(name, offset) => self.value_named(name, None, *offset),
            Operand::Component(name, selector) => self.value_named(name, Some(selector), 0),
            Operand::Not(predicate) => {
                let predicate = self.source_in(predicate, ty)?;
                Ok(self.computed(&[predicate], row_fn!(|p: u64| !p)))
            }
            _ => match ty.literal(operand) {
                Some(bits) => Ok(self.constant(bits)),
                None => unsupported("this operand"),
            },
        }
    }

    /// A register, a special register, or a symbol's address in its own state space.
    fn value_named(
        &mut self,
        name: &'a str,
        selector: Option<&str>,
        offset: i64,
    ) -> Decoded<Source> {
        let binding = match self.scopes.find(name) {
            Ok(binding) => binding,
            Err(unknown) => return special_register(self, name, selector).ok_or(unknown),
        };
        if let Some(selector) = selector {
            return self.component(name, selector).map(Source::from);
        }
        let Address {
            register,
            origin,
            offset,
            ..
        } = binding.address(offset);
        Ok(match (register, origin) {
            (Some(register), _) if offset == 0 => register.into(),
            (Some(register), _) => {
                let sources = [register.into(), self.constant(offset)];
                self.computed(&sources, row_fn!(|a: u64, b: u64| a.wrapping_add(b)))
            }
            (None, Origin::Zero) => self.constant(offset),
            (None, _) => {
                let to = self.temporary();
                self.step(move |context, lanes| {
                    let address = context.origin(origin)?.wrapping_add(offset);
                    context.write(to, lanes, &Row::splat(address));
                    Ok(())
                });
                to.into()
            }
        })
    }

    pub fn register_named(&mut self, name: &'a str) -> Decoded<Register> {
        self.registers_named(name, 1).map(|registers| registers[0])
    }

    /// The first `count` rows of a scalar, vector or 128-bit register.
    fn registers_named(&mut self, name: &'a str, count: u32) -> Decoded<Vec<Register>> {
        match self.scopes.find(name)? {
            Binding::Slot(Slot::Registers { first, words }) if words >= count => {
                Ok((first.0..first.0 + count).map(Register).collect())
            }
            _ => Err(Unsupported(format!("`{name}` as such a register"))),
        }
    }

    fn component(&mut self, name: &'a str, selector: &str) -> Decoded<Register> {
        let selectors = ["x", "y", "z", "w", "r", "g", "b", "a"];
        match selectors.iter().position(|&each| each == selector) {
            Some(index) => Ok(self.registers_named(name, index as u32 % 4 + 1)?[index % 4]),
            None => Err(Unsupported(format!("the selector .{selector}"))),
        }
    }

    /// Takes `count` destinations: a list in braces, a vector register, or one scalar.
    pub fn destination_vector(&mut self, count: u32) -> Decoded<Vec<Register>> {
        match self.operand()? {
            Operand::Vector(parts) if parts.len() == count as usize => {
                parts.iter().map(|part| self.destination_in(part)).collect()
            }
            scalar if count == 1 => Ok(vec![self.destination_in(scalar)?]),
            Operand::Name(name) => self.registers_named(name, count),
            _ => unsupported("a vector of this length"),
        }
    }

    /// Takes `count` sources: a list in braces, a vector register, or one scalar.
    pub fn source_vector(&mut self, ty: Type, count: u32) -> Decoded<Vec<Source>> {
        match self.operand()? {
            Operand::Vector(parts) if parts.len() == count as usize => {
                parts.iter().map(|part| self.source_in(part, ty)).collect()
            }
            scalar if count == 1 => Ok(vec![self.source_in(scalar, ty)?]),
            Operand::Name(name) => Ok(self
                .registers_named(name, count)?
                .into_iter()
                .map(Source::from)
                .collect()),
            _ => unsupported("a vector of this length"),
        }
    }

    /// The window of a state space. Parameters are local memory, except a kernel's.
    pub fn window(&self, space: Space) -> Decoded<Window> {
        Ok(match space {
            Space::Global => Window::Global,
            Space::Shared => Window::Shared,
            Space::Const => Window::Const,
            Space::Param if self.in_kernel => Window::Param,
            Space::Param | Space::Local => Window::Local,
            Space::Reg | Space::Tex => return unsupported("this state space"),
        })
    }

    /// Takes `[base+offset]`. A symbol brings its own state space.
    pub fn address(&mut self, space: Option<Space>) -> Decoded<Address> {
        let Operand::Address(operand) = self.operand()? else {
            return unsupported("this form of address");
        };
        let offset = operand.offset;
        let address = match operand.base {
            Some(name) => self.scopes.find(name)?.address(offset),
            None => Address {
                window: None,
                register: None,
                origin: Origin::Zero,
                offset: offset as u64,
            },
        };
        let stated = space.map(|space| self.window(space)).transpose()?;
        Ok(Address {
            window: address.window.or(stated),
            ..address
        })
    }

    /// Takes a label, as the index of its statement.
    pub fn label(&mut self) -> Decoded<usize> {
        let name = self.name()?;
        self.scopes.label(name)
    }

    /// Takes the name of a `.branchtargets` list, and gives its labels.
    pub fn branch_targets(&mut self) -> Decoded<Box<[usize]>> {
        let name = self.name()?;
        self.scopes.branch_targets(name)
    }

    fn name(&mut self) -> Decoded<&'a str> {
        match self.operand()? {
            Operand::Name(name) => Ok(name),
            _ => unsupported("a jump to anything but a label"),
        }
    }

    /// Takes the arguments or results of a call, if a list of them is next.
    pub fn slots(&mut self) -> Decoded<Vec<Slot>> {
        let Some(Operand::List(list)) = self.peek() else {
            return Ok(Vec::new());
        };
        self.operand()?;
        let slot = |operand: &'a Operand<'a>| {
            if let Operand::Name(name) = operand
                && let Ok(Binding::Slot(slot)) = self.scopes.find(name)
            {
                return Ok(slot);
            }
            let (first, value) = (self.temporary(), self.source_in(operand, Type::U64)?);
            self.copy(first, value);
            Ok(Slot::Registers { first, words: 1 })
        };
        list.iter().map(slot).collect()
    }
}

impl Binding {
    fn address(self, offset: i64) -> Address {
        let (window, register, origin, start) = match self {
            Self::Slot(Slot::Registers { first, .. } | Slot::Reference(first)) => {
                (None, Some(first), Origin::Zero, 0)
            }
            Self::Slot(Slot::Frame { offset, .. }) => {
                (Some(Window::Local), None, Origin::Frame, offset)
            }
            Self::KernelParameter(start) => (Some(Window::Param), None, Origin::Zero, start),
            Self::Symbol(symbol) => {
                let (window, origin, start) = symbol.address();
                (Some(window), None, origin, start)
            }
        };
        Address {
            window,
            register,
            origin,
            offset: start.wrapping_add_signed(offset),
        }
    }
}
