//! Which memory a pointer can reach, as far as its own function proves it.
//!
//! <https://llvm.org/docs/NVPTXUsage.html#address-spaces>

use std::collections::{HashMap, HashSet};

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::values::{BasicValueEnum, FunctionValue, InstructionOpcode as Opcode};

use super::value::Value;

const GENERIC: u16 = 0;
pub const GLOBAL: u16 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    Global,
    /// Global memory that the kernel does not write, which the back end reads with `ld.global.nc`.
    ReadOnly,
    /// Shared, local, constant or parameter memory.
    Elsewhere,
    /// Only the probe can tell.
    Either,
}

impl Reach {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            _ if self == other => self,
            (Self::Global | Self::ReadOnly, Self::Global | Self::ReadOnly) => Self::Global,
            _ => Self::Either,
        }
    }
}

pub struct Provenance<'c> {
    known: HashMap<Value<'c>, Reach>,
}

impl<'c> Provenance<'c> {
    pub fn new(function: FunctionValue<'c>, is_kernel: bool) -> Self {
        let parameters = (0..).zip(function.get_param_iter());
        let known = parameters.map(|(index, parameter)| {
            let is = |name| {
                let kind = Attribute::get_named_enum_kind_id(name);
                (function.get_enum_attribute(AttributeLoc::Param(index), kind)).is_some()
            };
            let parameter = Value::of(parameter);
            let reach = match by_type(parameter) {
                _ if is("byval") => Reach::Elsewhere,
                // The back end assumes the same of a kernel's pointers.
                reach if reach == Reach::Elsewhere || !is_kernel => reach,
                _ if is("noalias") && is("readonly") => Reach::ReadOnly,
                _ => Reach::Global,
            };
            (parameter, reach)
        });
        Self {
            known: known.collect(),
        }
    }

    pub fn of(&mut self, pointer: Value<'c>) -> Reach {
        let (mut to_visit, mut visited) = (vec![pointer], HashSet::new());
        let mut found: Option<Reach> = None;
        while let Some(value) = to_visit.pop().filter(|_| found != Some(Reach::Either)) {
            if !visited.insert(value) {
                continue;
            }
            let operands = value.operands();
            let reach = match (self.known.get(&value), by_type(value), value.opcode()) {
                (Some(known), ..) => *known,
                (_, Reach::Elsewhere, _) | (.., Some(Opcode::Alloca)) => Reach::Elsewhere,
                (.., Some(Opcode::GetElementPtr | Opcode::AddrSpaceCast | Opcode::BitCast)) => {
                    to_visit.push(operands[0]);
                    continue;
                }
                (.., Some(Opcode::Select)) => {
                    to_visit.extend(&operands[1..]);
                    continue;
                }
                (.., Some(Opcode::Phi | Opcode::Freeze)) => {
                    to_visit.extend(operands);
                    continue;
                }
                // The back end moves variables out of the generic space.
                (_, reach, _) => match value.variable() {
                    Some(variable) if variable.is_constant() => Reach::ReadOnly,
                    Some(_) => Reach::Global,
                    None => reach,
                },
            };
            found = Some(found.unwrap_or(reach).or(reach));
        }
        let reach = match (found, by_type(pointer)) {
            (Some(Reach::ReadOnly), _) => Reach::ReadOnly,
            (Some(found), Reach::Either) => found,
            (_, typed) => typed,
        };
        self.known.insert(pointer, reach);
        reach
    }
}

fn by_type(value: Value<'_>) -> Reach {
    let Some(BasicValueEnum::PointerValue(pointer)) = value.basic() else {
        return Reach::Either;
    };
    match pointer.get_type().get_address_space() {
        space if space == AddressSpace::from(GENERIC) => Reach::Either,
        space if space == AddressSpace::from(GLOBAL) => Reach::Global,
        _ => Reach::Elsewhere,
    }
}
