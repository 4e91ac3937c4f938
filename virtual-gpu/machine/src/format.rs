//! Floating-point formats, and exact arithmetic in them under any rounding mode.

use std::cmp::Ordering;

use rustc_apfloat::ieee::{BFloat, Double, Float8E4M3FN, Float8E5M2, Half, Quad, Single};
use rustc_apfloat::{Float, FloatConvert, Round};

use crate::row::LaneValue;
use crate::types::low_mask;

pub(crate) const NEAREST: Round = Round::NearestTiesToEven;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Format {
    E4M3,
    E5M2,
    F16,
    BF16,
    F32,
    F64,
}

/// An operation whose result is rounded once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exact {
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    Divide,
    Reciprocal,
    SquareRoot,
}

/// Evaluates `body` with `$Soft` as the software type of a format.
macro_rules! with_soft_type {
    ($format:expr, $Soft:ident => $body:expr) => {
        with_soft_type!($format, $Soft, $body,
            E4M3 Float8E4M3FN, E5M2 Float8E5M2, F16 Half, BF16 BFloat, F32 Single, F64 Double)
    };
    ($format:expr, $Soft:ident, $body:expr, $($variant:ident $ty:ty),+) => {
        match $format {$(Format::$variant => {
            type $Soft = $ty;
            $body
        })+}
    };
}

fn convert<From: FloatConvert<To>, To: Float>(bits: u64, round: Round) -> To {
    From::from_bits(bits.into())
        .convert_r(round, &mut false)
        .value
}

impl Format {
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "e4m3" => Self::E4M3,
            "e5m2" => Self::E5M2,
            "f16" => Self::F16,
            "bf16" => Self::BF16,
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => return None,
        })
    }

    pub fn bits(self) -> u32 {
        with_soft_type!(self, Soft => Soft::BITS as u32)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.bits() - 1)
    }

    /// The NaN that a GPU produces.
    pub fn nan(self) -> u64 {
        self.sign_bit() - 1
    }

    pub fn largest(self) -> f64 {
        self.widen(with_soft_type!(self, Soft => Soft::largest().to_bits() as u64))
    }

    /// Turns a subnormal into a zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        let smallest_normal = with_soft_type!(self, Soft => 1 << (Soft::PRECISION - 1));
        if bits & !self.sign_bit() & low_mask(self.bits()) < smallest_normal {
            bits & self.sign_bit()
        } else {
            bits
        }
    }

    /// The value in the low bits of `lane`, which an `f64` always holds exactly.
    pub fn widen(self, lane: u64) -> f64 {
        match self {
            Self::F64 => f64::from_lane(lane),
            Self::F32 => f32::from_lane(lane).into(),
            Self::F16 => widen_half(lane).into(),
            Self::BF16 => f32::from_lane(lane << 16).into(),
            _ => {
                let bits = lane & low_mask(self.bits());
                let wide = with_soft_type!(self, Soft => convert::<Soft, Double>(bits, NEAREST));
                f64::from_bits(wide.to_bits() as u64)
            }
        }
    }

    pub fn narrow(self, value: f64, round: Round) -> u64 {
        match self {
            Self::F64 => value.to_lane(),
            _ if value.is_nan() => self.nan(),
            Self::F32 if round == NEAREST => (value as f32).to_lane(),
            Self::F16 if round == NEAREST => narrow_to_16_bits(value, 10),
            Self::BF16 if round == NEAREST => narrow_to_16_bits(value, 7),
            _ => with_soft_type!(self, Soft => {
                convert::<Double, Soft>(value.to_bits(), round).to_bits() as u64
            }),
        }
    }

    pub fn round_integer(self, value: i128, round: Round) -> u64 {
        if value.unsigned_abs() >> f64::MANTISSA_DIGITS == 0 {
            return self.narrow(value as i64 as f64, round);
        }
        with_soft_type!(self, Soft => Soft::from_i128_r(value, round).value.to_bits() as u64)
    }

    /// The operands must have no bits above the format's width.
    pub fn compute(self, operation: Exact, operands: [u64; 3], round: Round) -> u64 {
        let result = match self {
            _ if operation == Exact::SquareRoot => Some(self.square_root(operands[0], round)),
            Self::F16 | Self::BF16 if round == NEAREST && self.is_safe_in_double(operation) => {
                let [a, b, c] = operands.map(|bits| self.widen(bits));
                let wide = match operation {
                    Exact::Add => a + b,
                    Exact::Subtract => a - b,
                    Exact::Multiply => a * b,
                    _ => a * b + c,
                };
                Some(self.narrow(wide, NEAREST))
            }
            Self::F16 => soft::<Half>(operation, operands, round),
            Self::BF16 => soft::<BFloat>(operation, operands, round),
            Self::F32 => soft::<Single>(operation, operands, round),
            Self::F64 => soft::<Double>(operation, operands, round),
            Self::E4M3 | Self::E5M2 => None,
        };
        result.unwrap_or(self.nan())
    }

    /// Whether rounding to double precision first cannot change a 16-bit result. With `bf16`'s
    /// range, a tiny addend that should break a product's tie could be lost.
    fn is_safe_in_double(self, operation: Exact) -> bool {
        matches!(operation, Exact::Add | Exact::Subtract | Exact::Multiply)
            || (self, operation) == (Self::F16, Exact::MultiplyAdd)
    }

    /// Rounds to nearest, then steps once if the exact square shows that to be the wrong side.
    fn square_root(self, bits: u64, round: Round) -> u64 {
        let exact = |bits| convert::<Double, Quad>(self.widen(bits).to_bits(), NEAREST);
        let root = self.narrow(self.widen(bits).sqrt(), NEAREST);
        if round == NEAREST {
            return root;
        }
        let square = (exact(root) * exact(root)).value;
        match (square.partial_cmp(&exact(bits)), round) {
            (Some(Ordering::Less), Round::TowardPositive) => root + 1,
            (Some(Ordering::Greater), Round::TowardZero | Round::TowardNegative) => root - 1,
            _ => root,
        }
    }
}

/// The `f16` in the low bits of `lane`. Matrix products need this faster than software floats are.
#[inline(always)]
pub(crate) fn widen_half(lane: u64) -> f32 {
    const BIAS_DIFFERENCE: f32 = (1_u128 << 112) as f32;
    let (sign, moved) = ((lane as u32 & 0x8000) << 16, (lane as u32 & 0x7FFF) << 13);
    let special = if moved >= 0x7C00 << 13 {
        f32::INFINITY.to_bits()
    } else {
        0
    };
    f32::from_bits((f32::from_bits(moved) * BIAS_DIFFERENCE).to_bits() | special | sign)
}

/// Rounds a number to nearest in the 16-bit format that stores `fraction` bits after the point.
fn narrow_to_16_bits(value: f64, fraction: i64) -> u64 {
    let bias = (1 << (14 - fraction)) - 1;
    let exponent = ((value.to_bits() >> 52 & 0x7FF) as i64 - 1023).clamp(1 - bias, bias + 1);
    // Added to this, the value is rounded to whole units of the format's last place.
    let magic = f64::from_bits(((exponent - fraction + 52 + 1023) as u64) << 52);
    let units = (value.abs() + magic).to_bits() - magic.to_bits();
    let magnitude = (((exponent + bias - 1) << fraction) as u64) + units;
    value.to_bits() >> 63 << 15 | magnitude.min(((2 * bias + 1) << fraction) as u64)
}

/// `None` stands for NaN.
fn soft<F: Float>(operation: Exact, operands: [u64; 3], round: Round) -> Option<u64> {
    let [a, b, c] = operands.map(|bits| F::from_bits(bits.into()));
    let result = match operation {
        Exact::Add => a.add_r(b, round),
        Exact::Subtract => a.sub_r(b, round),
        Exact::Multiply => a.mul_r(b, round),
        Exact::MultiplyAdd => a.mul_add_r(b, c, round),
        Exact::Divide => a.div_r(b, round),
        Exact::Reciprocal => F::from_u128(1).value.div_r(a, round),
        Exact::SquareRoot => return None,
    };
    (!result.value.is_nan()).then(|| result.value.to_bits() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every value, the tie above it, and the numbers next to that tie.
    fn check_conversions<F: FloatConvert<Double>>(format: Format)
    where
        Double: FloatConvert<F>,
    {
        let soft = |bits| f64::from_bits(convert::<F, Double>(bits, NEAREST).to_bits() as u64);
        for bits in 0..=0xFFFF {
            let value = soft(bits);
            if value.is_nan() {
                assert!(format.widen(bits).is_nan());
                continue;
            }
            assert_eq!(format.widen(bits).to_bits(), value.to_bits());
            let tie = value + (value - soft(bits ^ 1)) / 2.0;
            for wide in [value, tie, tie.next_up(), tie.next_down(), value * 3e30] {
                let expected = convert::<Double, F>(wide.to_bits(), NEAREST).to_bits() as u64;
                assert!(
                    wide.is_nan() || format.narrow(wide, NEAREST) == expected,
                    "{wide}"
                );
            }
        }
    }

    #[test]
    fn fast_conversions_equal_software_floats() {
        check_conversions::<Half>(Format::F16);
        check_conversions::<BFloat>(Format::BF16);
    }
}
