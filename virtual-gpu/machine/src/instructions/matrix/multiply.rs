//! D = A × B + C.

use multiversion::multiversion;

use super::fragment::{Element, Fragment, multiplicand_registers, per_register};
use super::sparse::Sparsity;
use super::warpgroup::SharedMatrix;
use super::{shape, whole_warp};
use crate::Fault;
use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::{Exact, Format, NEAREST, widen_half};
use crate::row::{LaneValue, WARP_SIZE};
use crate::run::Context;
use crate::types::Type;

/// Every N is a multiple of this, so sums go this many at a time.
const COLUMNS_AT_ONCE: usize = 8;

/// The cells of each fragment count along rows.
pub(super) struct Product {
    pub shape: [usize; 3],
    /// How many independent products the warp computes; their matrices follow one another.
    pub batches: usize,
    /// A, B and C.
    pub inputs: [(Element, Input); 3],
    pub output: (Element, Fragment, Vec<Register>),
    pub sparsity: Option<Sparsity>,
    /// Whether A × B is subtracted.
    pub negated: bool,
}

pub(super) enum Input {
    Registers(Fragment, Vec<Source>),
    Shared(SharedMatrix),
}

impl Input {
    #[inline(always)]
    fn matrix<T: Copy + Default>(
        &self,
        context: &mut Context<'_, '_>,
        value: impl Fn(u64) -> T,
    ) -> Result<Vec<T>, Fault> {
        Ok(match self {
            Self::Registers(fragment, sources) => fragment.matrix(context, sources, value),
            Self::Shared(shared) => shared.read(context)?.into_iter().map(value).collect(),
        })
    }
}

/// `mma{.sp}.shape.alayout.blayout.dtype.atype.btype.ctype d, a, b, c{, metadata, selector}`, with
/// `.satfinite`, `.op.popc` or a rounding mode; `wmma.mma` likewise, but `.f16` may go unsaid
pub(in crate::instructions) fn multiply(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (wmma, [m, n, k]) = (opcode == "wmma", shape(d)?);
    let sparse = d.one_of(&["sp", "sp::ordered_metadata"]).is_some();
    let row_major = [d.mode(&["row", "col"])?, d.mode(&["row", "col"])?].map(|name| name == "row");
    let half = Element::Float(Format::F16);
    let [result, a, b, c] = match std::iter::from_fn(|| Element::take(d)).collect::<Vec<_>>()[..] {
        [result, c] if wmma => [result, half, half, c],
        [result, a, b, c] if a.bits() == b.bits() => [result, a, b, c],
        _ => return unsupported("a product of these types"),
    };
    let is_quartered = a == half && [m, n, k] == [8, 8, 4];
    let multiplicand = |is_a: bool, element: Element| {
        let (bits, run) = (element.bits(), per_register(element.bits()));
        let stored = k >> usize::from(sparse);
        match is_a {
            _ if is_quartered => Ok(quartered_multiplicand(is_a, row_major[usize::from(!is_a)])),
            true => Fragment::tiled(bits, [m, stored], run, |row, column| row * stored + column),
            false => Fragment::tiled(bits, [n, k], run, |column, row| row * n + column),
        }
    };
    let accumulator = |element: Element| match is_quartered {
        true => Ok(quartered_accumulator(element.bits())),
        false => Fragment::tiled(element.bits(), [m, n], 2, |row, column| row * n + column),
    };
    let output = accumulator(result)?;
    let registers = d.destination_vector(output.registers())?;
    let mut input = |element: Element, fragment: Fragment, is_multiplicand: bool| {
        let count = multiplicand_registers(&fragment, element, wmma && is_multiplicand);
        let ty = match element {
            Element::Float(format @ (Format::F32 | Format::F64)) => Type::float(format),
            _ => Type::U32,
        };
        Ok((
            element,
            Input::Registers(fragment, d.source_vector(ty, count)?),
        ))
    };
    let inputs = [
        input(a, multiplicand(true, a)?, true)?,
        input(b, multiplicand(false, b)?, true)?,
        input(c, accumulator(c)?, false)?,
    ];
    if sparse && (m != 16 || !(4..=32).contains(&a.bits())) {
        return unsupported("mma.sp of this shape or type");
    }
    let product = Product {
        shape: [m, n, k],
        batches: if is_quartered { 4 } else { 1 },
        inputs,
        output: (result, output, registers),
        negated: false,
        sparsity: sparse.then(|| Sparsity::take(d, a.bits())).transpose()?,
    };
    product.emit(d)
}

/// In half-precision `m8n8k4`, lanes 0-3 and 16-19 compute one product, and so on. Gives a lane's
/// product, and where its half of that starts.
fn quarter(lane: usize) -> (usize, usize) {
    (lane / 4 % 4, lane / (WARP_SIZE / 2) * 4)
}

fn quartered_multiplicand(is_a: bool, row_major: bool) -> Fragment {
    Fragment::new(16, 4, |lane, element| {
        let (batch, half) = quarter(lane);
        let (outer, inner) = match is_a == row_major {
            true => (half + lane % 4, element),
            false => (half + element, lane % 4),
        };
        batch * 32
            + if is_a {
                outer * 4 + inner
            } else {
                inner * 8 + outer
            }
    })
}

fn quartered_accumulator(bits: usize) -> Fragment {
    Fragment::new(bits, 8, |lane, element| {
        let (batch, half) = quarter(lane);
        let (row, column) = match bits {
            16 => (lane % 4, element),
            _ => ((lane & 1) + (element & 2), (element & 5) + (lane & 2)),
        };
        batch * 64 + (half + row) * 8 + column
    })
}

fn integers(d: &mut Decoder<'_>, product: Product) -> Decoded {
    let (saturates, differences) = (d.flag("satfinite"), d.flag("xor"));
    // For single bits, `.and` is multiplication.
    d.ignore(&["and", "popc"]);
    whole_warp(d, move |context| {
        let [a, b, c] = product.inputs.each_ref().map(|(element, input)| {
            let ty = match *element {
                Element::Integer(ty) => ty,
                _ => Type::S32,
            };
            input.matrix(context, |bits| ty.value(bits) as i64)
        });
        let term = |a: i64, b: i64| {
            if differences {
                a ^ b
            } else {
                a.wrapping_mul(b)
            }
        };
        let add = |a, b, sum: i64| sum.wrapping_add(term(a, b));
        let sums = product.sums(context, [a?, b?, c?], add);
        product.write(context, |cell| match saturates {
            true => Type::S32.saturate(sums[cell].into()) as u64,
            false => sums[cell] as u64,
        });
        Ok(())
    })
}

fn doubles(d: &mut Decoder<'_>, product: Product) -> Decoded {
    let round = d.rounding("").unwrap_or(NEAREST);
    whole_warp(d, move |context| {
        let [a, b, c] =
            (product.inputs.each_ref()).map(|(_, input)| input.matrix(context, |bits| bits));
        let add = |a, b, sum| match round {
            NEAREST => {
                (f64::from_lane(a).mul_add(f64::from_lane(b), f64::from_lane(sum))).to_lane()
            }
            _ => Format::F64.compute(Exact::MultiplyAdd, [a, b, sum], round),
        };
        let sums = product.sums(context, [a?, b?, c?], add);
        product.write(context, |cell| sums[cell]);
        Ok(())
    })
}

/// Products of these types are exact in single precision, so none needs to be fused.
#[multiversion(targets("x86_64+avx2+fma"))]
fn singles<'w, 'a>(context: &mut Context<'w, 'a>, product: &Product) -> Result<(), Fault> {
    let mut inputs = [const { Vec::new() }; 3];
    for (matrix, (element, input)) in inputs.iter_mut().zip(&product.inputs) {
        *matrix = match *element {
            Element::Float(Format::F16) => input.matrix(context, widen_half),
            Element::Float(Format::F32) => input.matrix(context, f32::from_lane),
            Element::Float(format) => input.matrix(context, |bits| format.widen(bits) as f32),
            _ => input.matrix(context, |bits| f32::from_lane(bits & !0x1FFF)),
        }?;
    }
    if product.negated {
        inputs[0].iter_mut().for_each(|each| *each = -*each);
    }
    let mut sums = product.sums(context, inputs, |a, b, sum| a * b + sum);
    if product.output.0 == Element::Float(Format::F16) {
        product.write(context, |cell| {
            Format::F16.narrow(sums[cell].into(), NEAREST)
        });
    } else {
        // Only one NaN comes out.
        (sums.iter_mut()).for_each(|sum| *sum = f32::from_lane(sum.to_lane()));
        product.write(context, |cell| sums[cell].to_bits().into());
    }
    Ok(())
}

impl Product {
    /// Takes the modifiers that only some types have.
    pub fn emit(self, d: &mut Decoder<'_>) -> Decoded {
        match self.output.0 {
            Element::Integer(_) => integers(d, self),
            Element::Float(Format::F64) => doubles(d, self),
            _ => whole_warp(d, move |context| singles(context, &self)),
        }
    }

    #[inline(always)]
    fn write(&self, context: &mut Context<'_, '_>, bits: impl Fn(usize) -> u64) {
        let (_, fragment, registers) = &self.output;
        fragment.pack(context, registers, bits);
    }

    #[inline(always)]
    fn sums<T: Copy + Default>(
        &self,
        context: &Context<'_, '_>,
        [mut a, b, mut sums]: [Vec<T>; 3],
        add_product: impl Fn(T, T, T) -> T,
    ) -> Vec<T> {
        let [m, n, k] = self.shape;
        if let Some(sparsity) = &self.sparsity {
            a.resize(m * k, T::default());
            sparsity.expand(context, k, &mut a);
        }
        let (b, strips) = (b.as_chunks::<COLUMNS_AT_ONCE>().0, n / COLUMNS_AT_ONCE);
        let sum_strips = sums.as_chunks_mut::<COLUMNS_AT_ONCE>().0;
        // Several rows at once, so that no sum waits for the one before.
        for first in (0..self.batches * m).step_by(COLUMNS_AT_ONCE) {
            let (a, b) = (
                &a[first * k..][..COLUMNS_AT_ONCE * k],
                &b[first / m * k * strips..],
            );
            for strip in 0..strips {
                let at = |row: usize| (first + row) * strips + strip;
                let mut block: [_; COLUMNS_AT_ONCE] =
                    std::array::from_fn(|row| sum_strips[at(row)]);
                for step in 0..k {
                    let b = b[step * strips + strip];
                    for (row, sums) in block.iter_mut().enumerate() {
                        let a = a[row * k + step];
                        for column in 0..COLUMNS_AT_ONCE {
                            sums[column] = add_product(a, b[column], sums[column]);
                        }
                    }
                }
                for (row, sums) in block.into_iter().enumerate() {
                    sum_strips[at(row)] = sums;
                }
            }
        }
        sums
    }
}
