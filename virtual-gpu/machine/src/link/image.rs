//! A variable's initial contents.

use uvmprof_ptx::{Operand, Variable, type_bytes};

use super::{Site, Storage, Symbol, Symbols};
use crate::LoadError;
use crate::code::Origin;
use crate::types::Type;

/// The scalars that an initialiser sets. All other bytes are zero.
#[derive(Default)]
pub(crate) struct Image {
    width: usize,
    /// Runs of adjacent literals, each with its offset.
    literals: Vec<(usize, Vec<u8>)>,
    pointers: Vec<Pointer>,
}

/// A scalar that holds a symbol's address, or the part of it under `mask`.
struct Pointer {
    at: usize,
    symbol: Symbol,
    addend: u64,
    mask: u64,
}

impl Image {
    pub(super) fn new(
        site: Site<'_>,
        variable: &Variable<'_>,
        storage: Storage,
        symbols: &Symbols,
    ) -> Result<Self, LoadError> {
        let Some(initializer) = &variable.initializer else {
            return Ok(Self::default());
        };
        let invalid = || site.invalid(format!("bad initialiser for `{}`", variable.name));
        let ty = Type::from_name(variable.ty).ok_or_else(invalid)?;
        let width = type_bytes(variable.ty).ok_or_else(invalid)? as usize;
        let mut sizes: Vec<_> = variable.dimensions.iter().map(|s| s.unwrap_or(0)).collect();
        sizes.extend((variable.vector > 1).then_some(u64::from(variable.vector)));
        let mut scalars = Vec::new();
        flatten(initializer, &sizes, 0, &mut scalars).ok_or_else(invalid)?;

        let mut image = Self {
            width,
            ..Self::default()
        };
        for (index, value) in scalars {
            if index >= storage.bytes / width as u64 {
                return Err(invalid());
            }
            let at = index as usize * width;
            let (mask, value) = match value {
                Operand::Masked(mask, value) => (*mask, &**value),
                _ => (u64::MAX, value),
            };
            let (name, addend) = match *value {
                Operand::Name(name) => (name, 0),
                Operand::Offset(name, addend) | Operand::Generic(name, addend) => (name, addend),
                _ => {
                    image.push_literal(at, under(mask, ty.literal(value).ok_or_else(invalid)?));
                    continue;
                }
            };
            let symbol = symbols.find(site.text, name);
            let symbol = symbol.ok_or_else(|| LoadError::Undefined(name.to_owned()))?;
            let base = match (symbol, value) {
                (Symbol::Shared(_) | Symbol::DynamicShared, _) => return Err(invalid()),
                (_, Operand::Generic(..)) => symbol.address().0.base(),
                _ => 0,
            };
            let addend = base.wrapping_add_signed(addend);
            image.pointers.push(Pointer {
                at,
                symbol,
                addend,
                mask,
            });
        }
        Ok(image)
    }

    fn push_literal(&mut self, at: usize, value: u64) {
        let bytes = &value.to_le_bytes()[..self.width];
        match self.literals.last_mut() {
            Some((start, run)) if *start + run.len() == at => run.extend(bytes),
            _ => self.literals.push((at, bytes.to_vec())),
        }
    }

    /// The symbols whose addresses it holds.
    pub(super) fn symbols(&self) -> impl Iterator<Item = Symbol> {
        self.pointers.iter().map(|pointer| pointer.symbol)
    }

    pub fn bytes(&self, size: usize, variable_addresses: &[u64]) -> Vec<u8> {
        let mut bytes = vec![0; size];
        for (at, run) in &self.literals {
            bytes[*at..][..run.len()].copy_from_slice(run);
        }
        for pointer in &self.pointers {
            let address = match pointer.symbol.address() {
                (_, Origin::Variable(number), _) => variable_addresses[number],
                (_, _, address) => address,
            };
            let value = under(pointer.mask, address.wrapping_add(pointer.addend));
            bytes[pointer.at..][..self.width].copy_from_slice(&value.to_le_bytes()[..self.width]);
        }
        bytes
    }
}

fn under(mask: u64, value: u64) -> u64 {
    (value & mask).unbounded_shr(mask.trailing_zeros())
}

/// Lists the scalars of an array of the given `sizes`, each with its index counted from `first`.
fn flatten<'o, 'a>(
    value: &'o Operand<'a>,
    sizes: &[u64],
    first: u64,
    scalars: &mut Vec<(u64, &'o Operand<'a>)>,
) -> Option<()> {
    let Operand::Vector(parts) = value else {
        scalars.push((first, value));
        return Some(());
    };
    let inner = sizes.get(1..).unwrap_or_default();
    let mut index = first;
    for part in parts {
        flatten(part, inner, index, scalars)?;
        let stride = match part {
            Operand::Vector(_) => inner
                .iter()
                .try_fold(1, |n: u64, &size| n.checked_mul(size))?,
            _ => 1,
        };
        index = index.checked_add(stride)?;
    }
    Some(())
}
