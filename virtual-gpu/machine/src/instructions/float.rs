//! Floating-point arithmetic, in every precision. An `.approx` result is at least as accurate as
//! hardware's, and so may differ from it in the last bits.

use std::num::FpCategory;

use crate::decode::{Decoded, Decoder};
use crate::format::{Exact, Format, NEAREST};
use crate::row::{LaneValue, RowFn, row_fn};
use crate::types::{Type, low_mask};

/// The modifiers that adjust operands and results.
#[derive(Clone, Copy)]
pub(super) struct Clamps {
    pub ftz: bool,
    pub sat: bool,
    pub relu: bool,
}

impl Clamps {
    pub fn take(d: &mut Decoder<'_>) -> Self {
        Self {
            ftz: d.flag("ftz"),
            sat: d.flag("sat"),
            relu: d.flag("relu"),
        }
    }

    pub fn operand(self, format: Format, bits: u64) -> u64 {
        if self.ftz { format.flush(bits) } else { bits }
    }

    pub fn result(self, format: Format, bits: u64) -> u64 {
        let bits = self.operand(format, bits);
        if !self.sat && !self.relu {
            return bits;
        }
        match format.widen(bits) {
            value if value.is_nan() && !self.sat => bits,
            value if value.is_nan() || value <= 0.0 => 0,
            value if value > 1.0 && self.sat => format.narrow(1.0, NEAREST),
            _ => bits,
        }
    }
}

/// Takes a destination and `count` sources, and applies `f` to each scalar under `clamps`.
fn per_scalar(
    d: &mut Decoder<'_>,
    (ty, format): (Type, Format),
    count: usize,
    clamps: Clamps,
    f: Box<dyn Fn([u64; 4]) -> u64 + Send + Sync>,
) -> Decoded {
    let (to, sources) = (d.destination()?, d.source_list(ty, count)?);
    d.per_lane(to, &sources, move |operands| {
        ty.map_scalars(operands, |scalars| {
            clamps.result(format, f(scalars.map(|bits| clamps.operand(format, bits))))
        })
    });
    Ok(())
}

/// Takes a destination and `count` sources, and applies `f` to whole rows of `f32` or `f64`.
fn per_row(d: &mut Decoder<'_>, ty: Type, count: usize, ftz: bool, f: RowFn) -> Decoded {
    let (to, mut sources) = (d.destination()?, d.source_list(ty, count)?);
    if ftz {
        let flush = row_fn!(|a: u32| if a & 0x7F80_0000 == 0 {
            a & 0x8000_0000
        } else {
            a
        });
        sources
            .iter_mut()
            .for_each(|source| *source = d.computed(&[*source], flush));
        let result = d.computed(&sources, f);
        d.compute(to, &[result], flush);
    } else {
        d.compute(to, &sources, f);
    }
    Ok(())
}

/// The CPU's own arithmetic serves scalar `f32` and `f64`, unless more than `f32` is clamped.
fn is_native(ty: Type, clamps: Clamps) -> bool {
    let plain = ty.bits == 32 || ty.bits == 64 && !clamps.ftz;
    plain && !ty.paired && !clamps.sat && !clamps.relu
}

/// A [`row_fn!`] in which `$T` is `f32` or `f64`, whichever `$ty` is.
macro_rules! float_fn {
    ($ty:expr, $T:ident, $($closure:tt)+) => {
        match $ty.bits {
            32 => { type $T = f32; row_fn!($($closure)+) }
            _ => { type $T = f64; row_fn!($($closure)+) }
        }
    };
}

/// `add{.rnd}{.ftz}{.sat}.type d, a, b`; `sub`, `mul`, `div`, `fma`, `mad`, `rcp`, `sqrt` likewise
pub(super) fn exact(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (ty, format) = d.float_type()?;
    let (round, clamps) = (d.rounding("").unwrap_or(NEAREST), Clamps::take(d));
    let approximate = d.one_of(&["approx", "full"]) == Some("approx");
    let (operation, count, native) = match opcode {
        "add" => (Exact::Add, 2, float_fn!(ty, T, |a: T, b: T| a + b)),
        "sub" => (Exact::Subtract, 2, float_fn!(ty, T, |a: T, b: T| a - b)),
        "mul" => (Exact::Multiply, 2, float_fn!(ty, T, |a: T, b: T| a * b)),
        "div" if approximate && format == Format::F32 => {
            // It multiplies by a reciprocal, which is flushed to zero for a huge divisor.
            let huge_gives_zero = row_fn!(|a: f32, b: f32| {
                if b.abs() > 1.0 / f32::MIN_POSITIVE {
                    a * 0_f32.copysign(b)
                } else {
                    a / b
                }
            });
            (Exact::Divide, 2, huge_gives_zero)
        }
        "div" => (Exact::Divide, 2, float_fn!(ty, T, |a: T, b: T| a / b)),
        "rcp" if approximate && format == Format::F64 => {
            return on_upper_word(d, clamps, f64::recip);
        }
        "rcp" => (Exact::Reciprocal, 1, float_fn!(ty, T, |a: T| a.recip())),
        "sqrt" => (Exact::SquareRoot, 1, float_fn!(ty, T, |a: T| a.sqrt())),
        _ => (
            Exact::MultiplyAdd,
            3,
            float_fn!(ty, T, |a: T, b: T, c: T| a.mul_add(b, c)),
        ),
    };
    if round == NEAREST && is_native(ty, clamps) {
        return per_row(d, ty, count, clamps.ftz, native);
    }
    let f = move |[a, b, c, _]: [u64; 4]| format.compute(operation, [a, b, c], round);
    per_scalar(d, (ty, format), count, clamps, Box::new(f))
}

/// `rcp.approx.ftz.f64` and `rsqrt.approx.ftz.f64` read and write only the upper 32 bits.
fn on_upper_word(d: &mut Decoder<'_>, clamps: Clamps, f: fn(f64) -> f64) -> Decoded {
    let upper = !low_mask(32);
    let f = move |[a, ..]: [u64; 4]| match f(f64::from_bits(a & upper)) {
        result if result.is_nan() || f64::from_bits(a).is_nan() => Format::F64.nan() & upper,
        result => result.to_bits() & upper,
    };
    per_scalar(
        d,
        (Type::float(Format::F64), Format::F64),
        1,
        clamps,
        Box::new(f),
    )
}

/// `rsqrt.approx{.ftz}.type d, a`; `sin`, `cos`, `lg2`, `ex2` and `tanh` likewise
pub(super) fn approximate(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    d.mode(&["approx"])?;
    let ((ty, format), clamps) = (d.float_type()?, Clamps::take(d));
    let function: fn(f64) -> f64 = match opcode {
        "rsqrt" => |a| a.sqrt().recip(),
        "sin" => f64::sin,
        "cos" => f64::cos,
        "lg2" => f64::log2,
        "ex2" => f64::exp2,
        _ => f64::tanh,
    };
    if format == Format::F64 && clamps.ftz {
        return on_upper_word(d, clamps, function);
    }
    let f = move |[a, ..]: [u64; 4]| format.narrow(function(format.widen(a)), NEAREST);
    per_scalar(d, (ty, format), 1, clamps, Box::new(f))
}

/// The lesser or greater of two numbers, with -0 below +0. A NaN loses to any number.
macro_rules! extreme_of {
    ($a:ident $wins:tt $b:ident) => {{
        let tie_won = $a == $b && $a.is_sign_positive() $wins $b.is_sign_positive();
        if $a $wins $b || tie_won || $b.is_nan() { $a } else { $b }
    }};
}

pub(super) fn pick_extreme(is_min: bool, a: f64, b: f64) -> f64 {
    if is_min {
        extreme_of!(a < b)
    } else {
        extreme_of!(a > b)
    }
}

/// `min{.ftz}{.NaN}{.xorsign}{.abs}.type d, a, b{, c}` and `max` likewise
pub(super) fn extreme(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ((ty, format), clamps) = (d.float_type()?, Clamps::take(d));
    let (keeps_nan, xors_signs, absolute) = (d.flag("NaN"), d.flag("xorsign"), d.flag("abs"));
    let (is_min, count) = (opcode == "min", if d.operands_left() == 4 { 3 } else { 2 });
    if is_native(ty, clamps) && count == 2 && !(keeps_nan || xors_signs || absolute) {
        let f = if is_min {
            float_fn!(ty, T, |a: T, b: T| extreme_of!(a < b))
        } else {
            float_fn!(ty, T, |a: T, b: T| extreme_of!(a > b))
        };
        return per_row(d, ty, count, clamps.ftz, f);
    }
    let f = move |operands: [u64; 4]| {
        let cleared = if absolute { format.sign_bit() } else { 0 };
        let values = operands[..count]
            .iter()
            .map(|bits| format.widen(bits & !cleared));
        let best = values
            .clone()
            .fold(f64::NAN, |a, b| pick_extreme(is_min, a, b));
        if best.is_nan() || keeps_nan && values.clone().any(f64::is_nan) {
            return format.nan();
        }
        let sign = if xors_signs {
            (operands[0] ^ operands[1]) & format.sign_bit()
        } else {
            0
        };
        format.narrow(best, NEAREST) | sign
    };
    per_scalar(d, (ty, format), count, clamps, Box::new(f))
}

/// `abs{.ftz}.type d, a`, `neg` likewise, and `copysign.type d, sign, magnitude`
pub(super) fn sign(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let ((ty, format), clamps) = (d.float_type()?, Clamps::take(d));
    let (to, mut a) = (d.destination()?, d.source(ty)?);
    if clamps.ftz {
        let flushed = d.temporary();
        d.per_lane(flushed, &[a], move |lane| {
            ty.map_scalars(lane, |[a, ..]| format.flush(a))
        });
        a = flushed.into();
    }
    let signs = d.constant(ty.map_scalars([0; 4], |_| format.sign_bit()));
    match opcode {
        "abs" => d.compute(to, &[a, signs], row_fn!(|a: u64, signs: u64| a & !signs)),
        "neg" => d.compute(to, &[a, signs], super::bits::bitwise("xor")),
        _ => {
            let b = d.source(ty)?;
            d.compute(to, &[a, b, signs], super::compare::BLEND);
        }
    }
    Ok(())
}

/// `testp.class.type p, a`
pub(super) fn classify(d: &mut Decoder<'_>) -> Decoded {
    use FpCategory::{Infinite, Nan, Normal, Subnormal, Zero};
    let names = [
        "finite",
        "infinite",
        "number",
        "notanumber",
        "normal",
        "subnormal",
    ];
    let accepted: &[FpCategory] = match d.mode(&names)? {
        "finite" => &[Zero, Subnormal, Normal],
        "infinite" => &[Infinite],
        "number" => &[Zero, Subnormal, Normal, Infinite],
        "notanumber" => &[Nan],
        "normal" => &[Zero, Normal],
        _ => &[Subnormal],
    };
    let (ty, format) = d.float_type()?;
    let (to, a) = (d.destination()?, d.source(ty)?);
    d.per_lane(to, &[a], move |[a, ..]| {
        let category = if format.flush(a) & low_mask(ty.bits) == a & low_mask(ty.bits) {
            format.widen(a).classify()
        } else {
            Subnormal
        };
        accepted.contains(&category).to_lane()
    });
    Ok(())
}
