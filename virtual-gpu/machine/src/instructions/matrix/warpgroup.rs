//! `wgmma`. Each of a group's four warps computes its 16 rows at once, and they meet at the wait.

use uvmprof_ptx::Operand;

use super::fragment::{Element, Fragment, per_register};
use super::multiply::{Input, Product};
use super::shape_where;
use crate::Fault;
use crate::code::{Action, Barrier, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::instructions::compare::BLEND;
use crate::run::{Context, Location};
use crate::tensor_map::swizzled;
use crate::types::Type;
use crate::window::Window;

const WARP_ROWS: usize = 16;
/// Shared memory is laid out in units of this many bits.
const UNIT_BITS: usize = 128;

/// A multiplicand in shared memory.
pub(super) struct SharedMatrix {
    descriptor: Source,
    is_a: bool,
    /// Whether neighbours along M or N, not K, are neighbours in memory.
    transposed: bool,
    bits: usize,
    /// The warp's M or N, and K.
    size: [usize; 2],
}

impl SharedMatrix {
    /// The bits of each element, along rows.
    pub fn read(&self, context: &mut Context<'_, '_>) -> Result<Vec<u64>, Fault> {
        let descriptor = context.read(self.descriptor)[0];
        let [start, leading, stride] =
            [0, 16, 32].map(|at| (descriptor >> at & 0x3FFF) as usize * 16);
        let (mode, skew) = (
            [0, 3, 2, 1][(descriptor >> 62) as usize],
            (descriptor >> 49 & 7) << 7,
        );
        let ([outers, k], per_unit) = (self.size, UNIT_BITS / self.bits);
        let first = if self.is_a {
            context.warp % 4 * WARP_ROWS
        } else {
            0
        };
        // The ISA's canonical layouts, for the `unit`th unit of a line.
        let offset = |line: usize, unit: usize| {
            let (across, down) = match (self.transposed, mode) {
                (true, 0) => (stride, leading),
                (false, 1..) => (16 << mode, stride),
                _ => (leading, stride),
            };
            line % 8 * (16 << mode)
                + line / 8 * down
                + unit % (1 << mode) * 16
                + (unit >> mode) * across
        };
        let [outer_step, k_step] = if self.transposed {
            [per_unit, 1]
        } else {
            [1, per_unit]
        };
        let mut matrix = vec![0; outers * k];
        for outer in (0..outers).step_by(outer_step) {
            for inner in (0..k).step_by(k_step) {
                let within = match self.transposed {
                    true => offset(inner, (first + outer) / per_unit),
                    false => offset(first + outer, inner / per_unit),
                };
                let address =
                    swizzled(((start + within) as u64).wrapping_sub(skew), mode).wrapping_add(skew);
                let mut unit = [0; 16];
                context.read_bytes(
                    Location::new(Some(Window::Shared), Window::Shared.generic(address)),
                    &mut unit,
                )?;
                for index in 0..per_unit {
                    let (outer, inner) = if self.transposed {
                        (outer + index, inner)
                    } else {
                        (outer, inner + index)
                    };
                    let cell = if self.is_a {
                        outer * k + inner
                    } else {
                        inner * outers + outer
                    };
                    matrix[cell] = (u128::from_le_bytes(unit) >> (index * self.bits)) as u64;
                }
            }
        }
        Ok(matrix)
    }
}

/// `wgmma.fence`, `.commit_group`, `.wait_group n` and `.mma_async`
pub(in crate::instructions) fn warpgroup(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&["sync", "aligned"]);
    match d.mode(&["fence", "commit_group", "wait_group", "mma_async"])? {
        "mma_async" => return multiply(d),
        // After it, one thread may give back shared memory that any of the warps had to read.
        "wait_group" => {
            let threads = Some(d.constant(128));
            d.skip_operands();
            d.emit(Action::Barrier(Box::new(Barrier {
                id: None,
                threads,
                waits: true,
                reduction: None,
            })));
        }
        _ => {}
    }
    Ok(())
}

/// `….shape.dtype.atype.btype d, a, b, keep-d{, a-sign, b-sign}{, a-transposed}{, b-transposed}`
fn multiply(d: &mut Decoder<'_>) -> Decoded {
    let [_, n, k] = shape_where(d, |[m, n, _]| {
        m == 64 && n % 8 == 0 && (8..=256).contains(&n)
    })?;
    let (Some(result), Some(a), Some(b)) = (Element::take(d), Element::take(d), Element::take(d))
    else {
        return unsupported("a product of these types");
    };
    if a.bits() > 32 || [a, b].map(|each| each.bits() * k) != [2 * UNIT_BITS; 2] || d.flag("sp") {
        return unsupported("wgmma that is sparse or of this shape");
    }
    let accumulator = || {
        Fragment::tiled(result.bits(), [WARP_ROWS, n], 2, |row, column| {
            row * n + column
        })
    };
    let registers = d.destination_vector(accumulator()?.registers())?;
    let a_in_registers = matches!(d.peek(), Some(Operand::Vector(_)));
    let a_sources = d.source_vector(Type::U64, if a_in_registers { 4 } else { 1 })?;
    let (b_descriptor, keeps, zero) = (
        d.source(Type::U64)?,
        d.source(Type::PREDICATE)?,
        d.constant(0),
    );
    let mut next_is = |value| {
        d.peek().is_some()
            && d.operand()
                .is_ok_and(|each| *each == Operand::Integer(value))
    };
    let negated = next_is(-1) != next_is(-1);
    let (a_transposed, b_transposed) = (!a_in_registers && next_is(1), next_is(1));
    let bits = a.bits();
    if bits != 16 && (a_transposed || b_transposed) {
        return unsupported("a transposed matrix of this type");
    }
    let shared = |descriptor, is_a, transposed, outers| {
        Input::Shared(SharedMatrix {
            descriptor,
            is_a,
            transposed,
            bits,
            size: [outers, k],
        })
    };
    let a_input = match a_in_registers {
        true => Input::Registers(
            Fragment::tiled(bits, [WARP_ROWS, k], per_register(bits), |row, column| {
                row * k + column
            })?,
            a_sources,
        ),
        false => shared(a_sources[0], true, a_transposed, WARP_ROWS),
    };
    let sums = registers
        .iter()
        .map(|&each| d.computed(&[each.into(), zero, keeps], BLEND))
        .collect();
    let product = Product {
        shape: [WARP_ROWS, n, k],
        batches: 1,
        inputs: [
            (a, a_input),
            (b, shared(b_descriptor, false, b_transposed, n)),
            (result, Input::Registers(accumulator()?, sums)),
        ],
        output: (result, accumulator()?, registers),
        sparsity: None,
        negated,
    };
    product.emit(d)
}
