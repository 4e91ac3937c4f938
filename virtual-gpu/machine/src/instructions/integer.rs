//! Integer and extended-precision arithmetic.

use super::integer_fn;
use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::row_fn;
use crate::types::{Type, low_mask};

/// `add{c}{.cc}{.sat}.type d, a, b` and `sub` likewise
pub(super) fn add(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.ty()?;
    let (to, [a, b]) = (d.destination()?, d.sources(ty)?);
    let subtracts = opcode.starts_with("sub");
    let carry = Carry {
        taken: opcode.ends_with('c'),
        given: d.flag("cc"),
        subtracts,
    };
    let saturates = d.flag("sat");
    if carry.taken || carry.given {
        carry.add(d, ty, to, a, b);
    } else if saturates || ty.paired {
        d.per_lane(to, &[a, b], move |operands| {
            ty.map_scalars(operands, |[a, b, ..]| {
                let sum = ty.value(a) + if subtracts { -ty.value(b) } else { ty.value(b) };
                (if saturates { ty.saturate(sum) } else { sum }) as u64
            })
        });
    } else if subtracts {
        d.compute(to, &[a, b], row_fn!(|a: u64, b: u64| a.wrapping_sub(b)));
    } else {
        d.compute(to, &[a, b], row_fn!(|a: u64, b: u64| a.wrapping_add(b)));
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Carry {
    taken: bool,
    given: bool,
    subtracts: bool,
}

impl Carry {
    /// Hardware subtracts by adding the complement, so after `sub.cc` the flag is set where there
    /// was no borrow. A following `addc` sees that.
    fn add(self, d: &mut Decoder<'_>, ty: Type, to: Register, a: Source, b: Source) {
        let sum = move |[a, b, flag, _]: [u64; 4]| {
            let b = if self.subtracts { !b } else { b };
            let flag = if self.taken {
                flag & 1
            } else {
                self.subtracts.into()
            };
            let mask = low_mask(ty.bits);
            u128::from(a & mask) + u128::from(b & mask) + u128::from(flag)
        };
        let (flag, result) = (d.carry(), d.temporary());
        let sources = [a, b, flag.into()];
        d.per_lane(result, &sources, move |operands| sum(operands) as u64);
        if self.given {
            d.per_lane(flag, &sources, move |operands| {
                (sum(operands) >> ty.bits) as u64
            });
        }
        d.copy(to, result.into());
    }
}

/// `mul{24}.mode.type d, a, b` and `mad{c,24}.mode{.cc}{.sat}.type d, a, b, c`
pub(super) fn multiply(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let mode = d.one_of(&["lo", "hi", "wide"]).unwrap_or("lo");
    let ty = d.integer_type()?;
    let (to, [a, b]) = (d.destination()?, d.sources(ty)?);
    let addend = opcode
        .starts_with("mad")
        .then(|| d.source(Type::U64))
        .transpose()?;
    let carry = Carry {
        taken: opcode == "madc",
        given: d.flag("cc"),
        subtracts: false,
    };
    let saturates = d.flag("sat");
    let adds_apart = addend.filter(|_| carry.taken || carry.given || saturates);
    let product = if adds_apart.is_some() {
        d.temporary()
    } else {
        to
    };
    let c = addend
        .filter(|_| adds_apart.is_none())
        .unwrap_or_else(|| d.constant(0));

    let is_24 = opcode.ends_with("24");
    let common = match (mode, ty.is_signed(), ty.bits) {
        _ if is_24 => None,
        ("lo", _, 64) => Some(row_fn!(|a: u64, b: u64, c: u64| a
            .wrapping_mul(b)
            .wrapping_add(c))),
        ("lo", ..) | ("wide", false, 32) => Some(row_fn!(|a: u32, b: u32, c: u64| (u64::from(a)
            * u64::from(b))
        .wrapping_add(c))),
        ("wide", true, 32) => Some(row_fn!(|a: i32, b: i32, c: i64| (i64::from(a)
            * i64::from(b))
        .wrapping_add(c))),
        ("wide", _, 64) => return unsupported("a 128-bit product"),
        _ => None,
    };
    if let Some(f) = common {
        d.compute(product, &[a, b, c], f);
    } else {
        let factor = if is_24 { Type { bits: 24, ..ty } } else { ty };
        let shift = match mode {
            "hi" if is_24 => 16,
            "hi" => ty.bits,
            _ => 0,
        };
        d.per_lane(product, &[a, b, c], move |[a, b, c, _]| {
            ((factor.value(a).wrapping_mul(factor.value(b)) >> shift) as u64).wrapping_add(c)
        });
    }
    match adds_apart {
        Some(c) if saturates => d.per_lane(to, &[product.into(), c], move |[product, c, ..]| {
            ty.saturate(ty.value(product) + ty.value(c)) as u64
        }),
        Some(c) => carry.add(d, ty, to, product.into(), c),
        None => {}
    }
    Ok(())
}

/// `div.type d, a, b` and `rem` likewise. Dividing by zero gives all ones.
pub(super) fn divide(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let (to, sources) = (d.destination()?, d.sources::<2>(ty)?);
    let sources = sources.map(|source| d.promoted(source, ty));
    let f = match opcode {
        "div" => integer_fn!(ty, T, |a: T, b: T| if b == 0 {
            !0
        } else {
            a.wrapping_div(b)
        }),
        _ => integer_fn!(ty, T, |a: T, b: T| if b == 0 {
            !0
        } else {
            a.wrapping_rem(b)
        }),
    };
    d.compute(to, &sources, f);
    Ok(())
}

/// `min{.relu}.type d, a, b` and `max` likewise
pub(super) fn extreme(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.ty()?;
    let (to, sources) = (d.destination()?, d.sources::<2>(ty)?);
    let (is_min, relu) = (opcode == "min", d.flag("relu"));
    if relu || ty.bits < 32 {
        let pick = if is_min { i128::min } else { i128::max };
        let floor = if relu { 0 } else { i128::MIN };
        d.per_lane(to, &sources, move |operands| {
            ty.map_scalars(operands, |[a, b, ..]| {
                pick(ty.value(a), ty.value(b)).max(floor) as u64
            })
        });
    } else if is_min {
        d.compute(to, &sources, integer_fn!(ty, T, |a: T, b: T| a.min(b)));
    } else {
        d.compute(to, &sources, integer_fn!(ty, T, |a: T, b: T| a.max(b)));
    }
    Ok(())
}

/// `abs.type d, a` and `neg.type d, a`
pub(super) fn sign(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ty = d.integer_type()?;
    let (to, a) = (d.destination()?, d.source(ty)?);
    if opcode == "neg" {
        d.compute(to, &[a], row_fn!(|a: u64| a.wrapping_neg()));
    } else {
        d.per_lane(to, &[a], move |[a, ..]| ty.value(a).unsigned_abs() as u64);
    }
    Ok(())
}

/// `sad.type d, a, b, c`
pub(super) fn sum_of_difference(d: &mut Decoder<'_>) -> Decoded {
    let ty = d.integer_type()?;
    let (to, sources) = (d.destination()?, d.sources::<3>(ty)?);
    d.per_lane(to, &sources, move |[a, b, c, _]| {
        c.wrapping_add(ty.value(a).abs_diff(ty.value(b)) as u64)
    });
    Ok(())
}

/// `dp4a.atype.btype d, a, b, c` and `dp2a.mode.atype.btype d, a, b, c`
pub(super) fn dot_product(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let terms = if opcode == "dp4a" { 4 } else { 2 };
    let skipped = if terms == 2 && d.mode(&["lo", "hi"])? == "hi" {
        2
    } else {
        0
    };
    let a_part = Type {
        bits: 32 / terms,
        ..d.integer_type()?
    };
    let b_part = Type {
        bits: 8,
        ..d.integer_type()?
    };
    let (to, sources) = (d.destination()?, d.sources::<3>(Type::U32)?);
    d.per_lane(to, &sources, move |[a, b, c, _]| {
        let term =
            |i| a_part.value(a >> (i * a_part.bits)) * b_part.value(b >> ((i + skipped) * 8));
        c.wrapping_add((0..terms).map(term).sum::<i128>() as u64)
    });
    Ok(())
}
