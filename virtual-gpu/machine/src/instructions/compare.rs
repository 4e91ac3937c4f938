//! Comparison and selection.

use super::bits::bitwise;
use super::integer_fn;
use crate::code::{Register, Source};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::{Format, NEAREST};
use crate::row::{LaneValue, RowFn, row_fn};
use crate::types::{Type, low_mask};

// A comparison is the set of outcomes for which it holds.
const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// Takes bits from the first operand where the third has ones, and otherwise from the second.
pub(super) const BLEND: RowFn = row_fn!(|a: u64, b: u64, mask: u64| a & mask | b & !mask);

pub(super) fn comparison(d: &mut Decoder<'_>) -> Decoded<u64> {
    let ordered = |name: &str| match name {
        "eq" => Some(EQUAL),
        "ne" => Some(LESS | GREATER),
        "lt" | "lo" => Some(LESS),
        "le" | "ls" => Some(LESS | EQUAL),
        "gt" | "hi" => Some(GREATER),
        "ge" | "hs" => Some(GREATER | EQUAL),
        "num" => Some(LESS | EQUAL | GREATER),
        "nan" => Some(UNORDERED),
        _ => None,
    };
    let unordered = |name: &str| Some(ordered(name.strip_suffix('u')?)? | UNORDERED);
    let outcomes = d.modifier(|name| ordered(name).or_else(|| unordered(name)));
    outcomes.map_or_else(|| unsupported("this comparison"), Ok)
}

#[inline(always)]
pub(super) fn holds<T: PartialOrd>(a: T, b: T, outcomes: u64) -> bool {
    let (less, equal, greater) = ((a < b).to_lane(), (a == b).to_lane(), (a > b).to_lane());
    let unordered = !(less | equal | greater);
    (less & LESS | equal & EQUAL | greater & GREATER | unordered & UNORDERED) & outcomes != 0
}

struct Comparison {
    ty: Type,
    outcomes: u64,
    ftz: bool,
    operands: [Source; 2],
}

impl Comparison {
    fn take(d: &mut Decoder<'_>) -> Decoded<Self> {
        let (outcomes, ftz, ty) = (comparison(d)?, d.flag("ftz"), d.ty()?);
        Ok(Self {
            ty,
            outcomes,
            ftz,
            operands: d.sources(ty)?,
        })
    }

    /// Compares scalars, or the given half of pairs.
    fn emit(&self, d: &mut Decoder<'_>, to: Register, half: u32) {
        let Self {
            ty,
            outcomes,
            ftz,
            operands,
        } = *self;
        let f = match ty.format() {
            None => integer_fn!(ty, T, |a: T, b: T, outcomes: u64| holds(a, b, outcomes)),
            Some(Format::F32) if !ftz => row_fn!(|a: f32, b: f32, set: u64| holds(a, b, set)),
            Some(Format::F64) => row_fn!(|a: f64, b: f64, set: u64| holds(a, b, set)),
            Some(format) => {
                let value = move |lane: u64| {
                    let bits = lane >> (half * ty.bits);
                    format.widen(if ftz { format.flush(bits) } else { bits })
                };
                let test =
                    move |[a, b, ..]: [u64; 4]| holds(value(a), value(b), outcomes).to_lane();
                return d.per_lane(to, &operands, test);
            }
        };
        let [a, b] = operands.map(|source| d.promoted(source, ty));
        let outcomes = d.constant(outcomes);
        d.compute(to, &[a, b, outcomes], f);
    }

    fn computed(&self, d: &mut Decoder<'_>, half: u32) -> Source {
        let to = d.temporary();
        self.emit(d, to, half);
        to.into()
    }
}

/// Takes an optional `.and`, `.or` or `.xor` and its predicate, and applies it to each result.
pub(super) fn combine(d: &mut Decoder<'_>, results: Vec<Source>) -> Decoded<Vec<Source>> {
    let Some(name) = d.one_of(&["and", "or", "xor"]) else {
        return Ok(results);
    };
    let other = d.source(Type::PREDICATE)?;
    Ok(results
        .into_iter()
        .map(|each| d.computed(&[each, other], bitwise(name)))
        .collect())
}

/// `setp.comparison{.op}{.ftz}.type p{|q}, a, b{, c}`
pub(super) fn set_predicate(d: &mut Decoder<'_>) -> Decoded {
    let ((p, q), comparison) = (d.destination_pair()?, Comparison::take(d)?);
    if q.is_none() && d.operands_left() == 0 {
        comparison.emit(d, p, 0);
        return Ok(());
    }
    let first = comparison.computed(d, 0);
    let second = q.map(|_| match comparison.ty.paired {
        true => comparison.computed(d, 1),
        false => d.computed(&[first], row_fn!(|p: u64| !p)),
    });
    let results = combine(d, [first].into_iter().chain(second).collect())?;
    d.copy_all([p].into_iter().chain(q).zip(results).collect());
    Ok(())
}

/// `set.comparison{.op}{.ftz}.dtype.stype d, a, b{, c}`
pub(super) fn set(d: &mut Decoder<'_>) -> Decoded {
    let (result_type, to, comparison) = (d.ty()?, d.destination()?, Comparison::take(d)?);
    let paired = comparison.ty.paired;
    let halves = (0..=u32::from(paired))
        .map(|half| comparison.computed(d, half))
        .collect();
    let results = combine(d, halves)?;
    let truth = result_type
        .format()
        .map_or(u64::MAX, |format| format.narrow(1.0, NEAREST));
    d.per_lane(to, &results, move |[low, high, ..]| match paired {
        true => low & truth & low_mask(16) | (high & truth) << 16,
        false => low & truth,
    });
    Ok(())
}

/// `selp.type d, a, b, p`
pub(super) fn select(d: &mut Decoder<'_>) -> Decoded {
    let ty = d.ty()?;
    let (to, [a, b], p) = (d.destination()?, d.sources(ty)?, d.source(Type::PREDICATE)?);
    d.compute(to, &[a, b, p], BLEND);
    Ok(())
}

/// `slct{.ftz}.dtype.ctype d, a, b, c`
pub(super) fn select_by_sign(d: &mut Decoder<'_>) -> Decoded {
    let (result_type, ty, ftz) = (d.ty()?, d.ty()?, d.flag("ftz"));
    let (to, [a, b]) = (d.destination()?, d.sources(result_type)?);
    let operands = [d.source(ty)?, d.constant(0)];
    let p = Comparison {
        ty,
        outcomes: GREATER | EQUAL,
        ftz,
        operands,
    }
    .computed(d, 0);
    d.compute(to, &[a, b, p], BLEND);
    Ok(())
}
