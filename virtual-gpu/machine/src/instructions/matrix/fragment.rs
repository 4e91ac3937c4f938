//! Which element of a matrix each lane holds, and where in its registers.

use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::Format;
use crate::row::{Row, WARP_SIZE};
use crate::run::Context;
use crate::types::{Type, low_mask};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Element {
    /// `.b1` too.
    Integer(Type),
    Float(Format),
    /// An `f32` whose low 13 bits do not count.
    Tf32,
}

impl Element {
    /// Takes the next type, if there is one.
    pub fn take(d: &mut Decoder<'_>) -> Option<Self> {
        d.modifier(|name| match name {
            "tf32" => Some(Self::Tf32),
            "b1" | "u4" | "s4" | "u8" | "s8" | "s32" => {
                let bits = name[1..].parse().ok()?;
                Some(Self::Integer(Type::integer(name.starts_with('s'), bits)))
            }
            _ => Format::from_name(name).map(Self::Float),
        })
    }

    pub fn bits(self) -> usize {
        match self {
            Self::Integer(ty) => ty.bits as usize,
            Self::Float(format) => format.bits() as usize,
            Self::Tf32 => 32,
        }
    }
}

/// How many values of `bits` share a register.
pub(super) fn per_register(bits: usize) -> usize {
    (32 / bits).max(1)
}

/// A matrix spread over a warp. Its user numbers the matrix's cells.
pub(super) struct Fragment {
    bits: usize,
    /// For each element that a lane holds, from the low bits of its first register on: the cell.
    cells: Vec<[u16; WARP_SIZE]>,
}

impl Fragment {
    pub fn new(bits: usize, elements: usize, cell: impl Fn(usize, usize) -> usize) -> Self {
        let lanes = |element| std::array::from_fn(|lane| cell(lane, element) as u16);
        let cells = (0..elements).map(lanes).collect();
        Self { bits, cells }
    }

    /// The layout of nearly every `mma` operand, which `wmma` shares here. The matrix is cut into
    /// tiles of eight rows, counted downwards first. Four lanes hold each row of a tile, `run`
    /// adjacent elements each.
    pub fn tiled(
        bits: usize,
        [rows, columns]: [usize; 2],
        run: usize,
        cell: impl Fn(usize, usize) -> usize,
    ) -> Decoded<Self> {
        if columns < 4 * run {
            return unsupported("this matrix shape with this type");
        }
        Ok(Self::new(
            bits,
            rows * columns / WARP_SIZE,
            |lane, element| {
                let (tile, down) = (element / run, rows / 8);
                let column = (tile / down * 4 + lane % 4) * run + element % run;
                cell(tile % down * 8 + lane / 4, column)
            },
        ))
    }

    pub fn registers(&self) -> u32 {
        (self.cells.len() / per_register(self.bits)) as u32
    }

    /// Calls `put` with each cell and the `value` of its bits, above which others may be set.
    /// Converting a whole row before spreading it lets that vectorise.
    #[inline(always)]
    pub fn unpack<T: Copy + Default>(
        &self,
        context: &Context<'_, '_>,
        from: &[Source],
        value: impl Fn(u64) -> T,
        mut put: impl FnMut(usize, T),
    ) {
        for (elements, &source) in self.cells.chunks(per_register(self.bits)).zip(from) {
            let row = context.read(source);
            for (index, cells) in elements.iter().enumerate() {
                let mut values = [T::default(); WARP_SIZE];
                for lane in 0..WARP_SIZE {
                    values[lane] = value(row[lane] >> (index * self.bits));
                }
                for lane in 0..WARP_SIZE {
                    put(cells[lane].into(), values[lane]);
                }
            }
        }
    }

    /// The `value` of every cell, where those are numbered without gaps.
    #[inline(always)]
    pub fn matrix<T: Copy + Default>(
        &self,
        context: &Context<'_, '_>,
        from: &[Source],
        value: impl Fn(u64) -> T,
    ) -> Vec<T> {
        let mut matrix = vec![T::default(); self.cells.len() * WARP_SIZE];
        self.unpack(context, from, value, |cell, value| matrix[cell] = value);
        matrix
    }

    /// Fills `to` with the bits that `get` gives for each cell. Spare registers repeat the first.
    #[inline(always)]
    pub fn pack(&self, context: &mut Context<'_, '_>, to: &[Register], get: impl Fn(usize) -> u64) {
        let mask = low_mask(self.bits as u32);
        for (elements, &register) in self.cells.chunks(per_register(self.bits)).zip(to) {
            let mut row = Row::splat(0);
            for (index, cells) in elements.iter().enumerate() {
                let values = Row::from_fn(|lane| get(cells[lane].into()));
                row = Row::from_fn(|lane| row[lane] | (values[lane] & mask) << (index * self.bits));
            }
            *context.register(register) = row;
        }
        for (&spare, &original) in to.iter().skip(self.registers() as usize).zip(to) {
            *context.register(spare) = *context.read(original.into());
        }
    }
}

/// `wmma` gives a half-precision multiplicand eight registers, however few it fills.
pub(super) fn multiplicand_registers(fragment: &Fragment, element: Element, wmma: bool) -> u32 {
    match element {
        Element::Float(Format::F16) if wmma => 8,
        _ => fragment.registers(),
    }
}
