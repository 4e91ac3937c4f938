//! Logic, shifts and bit fields.

use super::compare::combine;
use super::integer_fn;
use crate::decode::{Decoded, Decoder};
use crate::row::{RowFn, row_fn};
use crate::types::{Type, low_mask};

/// `and`, `or` or `xor`, of any width or of predicates.
pub(super) fn bitwise(name: &str) -> RowFn {
    match name {
        "and" => row_fn!(|a: u64, b: u64| a & b),
        "or" => row_fn!(|a: u64, b: u64| a | b),
        _ => row_fn!(|a: u64, b: u64| a ^ b),
    }
}

/// `and.type d, a, b`, `or` and `xor` likewise; `not.type d, a` and `cnot` likewise
pub(super) fn logic(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let (to, a) = (d.destination()?, d.source(ty)?);
    match opcode {
        "not" => d.compute(to, &[a], row_fn!(|a: u64| !a)),
        "cnot" => d.per_lane(to, &[a], move |[a, ..]| (ty.value(a) == 0).into()),
        _ => {
            let b = d.source(ty)?;
            d.compute(to, &[a, b], bitwise(opcode));
        }
    }
    Ok(())
}

/// `lop3.b32 d, a, b, c, table` and `lop3.op.b32 d|p, a, b, c, table, q`
pub(super) fn lookup_table(d: &mut Decoder<'_>) -> Decoded {
    let ty = d.integer_type()?;
    let ((to, predicate), sources) = (d.destination_pair()?, d.sources::<4>(ty)?);
    d.per_lane(to, &sources, |[a, b, c, table]| {
        let pick = |value: u64, set: u64| if set == 0 { !value } else { value };
        let rows = (0..8).filter(|row| table >> row & 1 == 1);
        rows.fold(0, |all, row| {
            all | pick(a, row & 4) & pick(b, row & 2) & pick(c, row & 1)
        })
    });
    if let Some(predicate) = predicate {
        let nonzero = d.computed(&[to.into()], row_fn!(|a: u32| a != 0));
        let results = combine(d, vec![nonzero])?;
        d.copy(predicate, results[0]);
    }
    Ok(())
}

/// `shl.type d, a, b` and `shr` likewise. Shifting by the width or more leaves only the fill.
pub(super) fn shift(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let (to, a, amount) = (d.destination()?, d.source(ty)?, d.source(Type::U32)?);
    if opcode == "shl" {
        d.compute(
            to,
            &[a, amount],
            row_fn!(|a: u64, n: u32| a.unbounded_shl(n)),
        );
    } else {
        let a = d.promoted(a, ty);
        d.compute(
            to,
            &[a, amount],
            integer_fn!(ty, T, |a: T, n: u32| a.unbounded_shr(n)),
        );
    }
    Ok(())
}

/// Takes `.clamp` or `.wrap`: how a 32-bit count of bits is brought into range.
pub(super) fn count_limit(d: &mut Decoder<'_>) -> Decoded<fn(u64) -> u32> {
    Ok(match d.mode(&["clamp", "wrap"])? {
        "clamp" => |count| (count as u32).min(32),
        _ => |count| count as u32 % 32,
    })
}

/// `shf.direction.mode.b32 d, a, b, c`
pub(super) fn funnel_shift(d: &mut Decoder<'_>) -> Decoded {
    let (left, limit, ty) = (
        d.mode(&["l", "r"])? == "l",
        count_limit(d)?,
        d.integer_type()?,
    );
    let (to, sources) = (d.destination()?, d.sources::<3>(ty)?);
    d.per_lane(to, &sources, move |[low, high, amount, _]| {
        let amount = if left {
            32 - limit(amount)
        } else {
            limit(amount)
        };
        (high << 32 | low & low_mask(32)) >> amount
    });
    Ok(())
}

/// `popc.type d, a`; `clz`, `brev` and `bfind{.shiftamt}` likewise
pub(super) fn scan(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let (to, a) = (d.destination()?, d.source(ty)?);
    let spare = 64 - ty.bits;
    match opcode {
        "popc" => d.per_lane(to, &[a], move |[a, ..]| (a << spare).count_ones().into()),
        "clz" => d.per_lane(to, &[a], move |[a, ..]| {
            (a << spare).leading_zeros().min(ty.bits).into()
        }),
        "brev" => d.per_lane(to, &[a], move |[a, ..]| a.reverse_bits() >> spare),
        _ => {
            let from_top = d.flag("shiftamt");
            d.per_lane(to, &[a], move |[a, ..]| {
                let value = ty.value(a);
                match value.max(!value).checked_ilog2() {
                    Some(bit) if from_top => (ty.bits - 1 - bit).into(),
                    Some(bit) => bit.into(),
                    None => u64::MAX,
                }
            });
        }
    }
    Ok(())
}

/// `fns.b32 d, mask, base, offset`
pub(super) fn find_nth(d: &mut Decoder<'_>) -> Decoded {
    let ty = d.integer_type()?;
    let (to, sources) = (d.destination()?, d.sources::<3>(ty)?);
    d.per_lane(to, &sources, |[mask, base, offset, _]| {
        let (base, offset) = (base % 32, offset as i32);
        let is_set = |bit: &u64| mask >> bit & 1 == 1;
        let skipped = offset.unsigned_abs().saturating_sub(1) as usize;
        let found = match offset {
            0 => Some(base).filter(is_set),
            1.. => (base..32).filter(is_set).nth(skipped),
            _ => (0..=base).rev().filter(is_set).nth(skipped),
        };
        found.unwrap_or(u64::MAX)
    });
    Ok(())
}

/// The low `length` bits of `value`, extended as `ty` is.
fn extend_field(ty: Type, value: u64, length: u32) -> u64 {
    match length {
        0 => 0,
        _ => Type {
            bits: length.min(64),
            ..ty
        }
        .value(value) as u64,
    }
}

/// `bfe.type d, a, start, length` and `bfi.type d, field, base, start, length`
pub(super) fn field(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let to = d.destination()?;
    let byte = |value: u64| u32::from(value as u8);
    if opcode == "bfe" {
        let sources = d.sources::<3>(ty)?;
        d.per_lane(to, &sources, move |[a, start, length, _]| {
            extend_field(
                ty,
                ty.value(a).unbounded_shr(byte(start)) as u64,
                byte(length),
            )
        });
    } else {
        let sources = d.sources::<4>(ty)?;
        d.per_lane(to, &sources, move |[field, base, start, length]| {
            let mask = low_mask(byte(length).min(64)).unbounded_shl(byte(start));
            base & !mask | field.unbounded_shl(byte(start)) & mask
        });
    }
    Ok(())
}

/// `bmsk.mode.b32 d, start, length` and `szext.mode.type d, a, length`
pub(super) fn mask(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (limit, ty) = (count_limit(d)?, d.integer_type()?);
    let (to, sources) = (d.destination()?, d.sources::<2>(ty)?);
    if opcode == "bmsk" {
        d.per_lane(to, &sources, move |[start, length, ..]| {
            low_mask(limit(length)) << limit(start)
        });
    } else {
        d.per_lane(to, &sources, move |[a, length, ..]| {
            extend_field(ty, a, limit(length))
        });
    }
    Ok(())
}

/// `prmt.b32{.mode} d, a, b, c`
pub(super) fn permute(d: &mut Decoder<'_>) -> Decoded {
    // Each mode is four selectors of the plain form, of which `c` picks one.
    let selectors: Option<[u64; 4]> = d.modifier(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    let ty = d.integer_type()?;
    let (to, sources) = (d.destination()?, d.sources::<3>(ty)?);
    d.per_lane(to, &sources, move |[a, b, c, _]| {
        let selector = selectors.map_or(c, |selectors| selectors[c as usize % 4]);
        let bytes = (b << 32 | a & low_mask(32)).to_le_bytes();
        let pick = |position: u32| {
            let nibble = selector >> (4 * position);
            let byte = bytes[nibble as usize % 8];
            if nibble & 8 == 0 {
                byte
            } else {
                (byte as i8 >> 7) as u8
            }
        };
        u32::from_le_bytes([0, 1, 2, 3].map(pick)).into()
    });
    Ok(())
}
