//! `atom` and `red`. All are sequentially consistent, whatever they ask for.

use super::float::pick_extreme;
use super::mbarrier::complete_store;
use super::memory::{Qualifiers, lock_wide, skip_cache_policy};
use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::{Exact, Format, NEAREST};
use crate::row::{LaneValue, each_lane};
use crate::run::{Access, AtomicFn};
use crate::types::Type;

pub(super) const OPERATIONS: &[&str] = &[
    "and", "or", "xor", "cas", "exch", "add", "inc", "dec", "min", "max",
];

/// `atom{.semantics}{.scope}{.space}.op{.vN}.type d, [a], b{, c}`, and `red{.async}` without `d`
pub(super) fn atomic(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (name, is_async) = (d.mode(OPERATIONS)?, d.flag("async"));
    d.ignore(&["noftz"]);
    let qualifiers = Qualifiers::take(d)?;
    let Qualifiers { ty, count, .. } = qualifiers;
    let registers = match opcode {
        "atom" => d.destination_vector(count)?,
        _ => (0..count).map(|_| d.temporary()).collect(),
    };
    let (access, values) = (qualifiers.access(d)?, d.source_vector(ty, count)?);
    let swapped = match name {
        "cas" => d.source_vector(ty, count)?,
        _ => values.clone(),
    };
    skip_cache_policy(d)?;
    if matches!(name, "cas" | "exch") && count == 2 {
        let expected = (name == "cas").then_some(values);
        swap_wide(d, access, registers, expected, swapped);
        return Ok(());
    }
    let operands = values.into_iter().zip(swapped).map(<[_; 2]>::from);
    let elements: Vec<_> = registers.into_iter().zip(operands).collect();
    let operation = operation(name, ty)?;
    d.step(move |context, lanes| context.modify(&access, lanes, &elements, &*operation));
    if is_async {
        complete_store(d, &access)?;
    }
    Ok(())
}

/// `atom.cas.b128`, or with nothing `expected`, `atom.exch.b128`
fn swap_wide(
    d: &mut Decoder<'_>,
    access: Access,
    to: Vec<Register>,
    expected: Option<Vec<Source>>,
    new: Vec<Source>,
) {
    let old = [d.temporary(), d.temporary()];
    let halves = [0, 1].map(|half| (old[half], [new[half]; 2]));
    d.step(move |context, lanes| {
        let _whole = lock_wide();
        for lane in each_lane(lanes) {
            context.modify(&access, 1 << lane, &halves, &|old, _, _, _| old)?;
            let is_old = |(&half, old): (&Source, Register)| {
                context.read(half)[lane] == context.read(old.into())[lane]
            };
            if expected.iter().flatten().zip(old).all(is_old) {
                context.modify(&access, 1 << lane, &halves, &|_, new, _, _| new)?;
            }
        }
        Ok(())
    });
    d.copy_all(to.into_iter().zip(old.map(Source::from)).collect());
}

/// One of [`OPERATIONS`].
pub(super) fn operation(name: &str, ty: Type) -> Decoded<Box<AtomicFn>> {
    match ty.format() {
        Some(format) if !matches!(name, "exch" | "cas") => float_operation(name, ty, format),
        _ => Ok(integer_operation(name, ty)),
    }
}

/// The operations that `redux` also has.
pub(super) fn reduction(name: &str) -> fn(i128, i128) -> i128 {
    match name {
        "and" => |a, b| a & b,
        "or" => |a, b| a | b,
        "xor" => |a, b| a ^ b,
        "min" => i128::min,
        "max" => i128::max,
        _ => |a, b| a + b,
    }
}

fn integer_operation(name: &str, ty: Type) -> Box<AtomicFn> {
    let f: fn(i128, i128) -> i128 = match name {
        "cas" => {
            return Box::new(
                move |old, b, c, _| if ty.value(old) == ty.value(b) { c } else { old },
            );
        }
        "exch" => |_, b| b,
        "inc" => |old, limit| if old >= limit { 0 } else { old + 1 },
        "dec" => |old, limit| {
            if old == 0 || old > limit {
                limit
            } else {
                old - 1
            }
        },
        _ => reduction(name),
    };
    Box::new(move |old, b, _, _| f(ty.value(old), ty.value(b)) as u64)
}

fn float_operation(name: &str, ty: Type, format: Format) -> Decoded<Box<AtomicFn>> {
    let is_min = name == "min";
    Ok(match (name, format) {
        ("add", Format::F64) => {
            Box::new(|old, b, _, _| (f64::from_lane(old) + f64::from_lane(b)).to_lane())
        }
        // Hardware flushes subnormals in global memory, but not in shared memory.
        ("add", Format::F32) if !ty.paired => Box::new(move |old, b, _, global| {
            let flush = |bits| if global { format.flush(bits) } else { bits };
            flush((f32::from_lane(flush(old)) + f32::from_lane(flush(b))).to_lane())
        }),
        ("add", _) => Box::new(move |old, b, _, _| {
            ty.map_scalars([old, b, 0, 0], |[a, b, ..]| {
                format.compute(Exact::Add, [a, b, 0], NEAREST)
            })
        }),
        ("min" | "max", _) => Box::new(move |old, b, _, _| {
            ty.map_scalars([old, b, 0, 0], |[a, b, ..]| {
                format.narrow(
                    pick_extreme(is_min, format.widen(a), format.widen(b)),
                    NEAREST,
                )
            })
        }),
        _ => return unsupported("this atomic on floating-point values"),
    })
}
