//! The types that instructions name.

use uvmprof_ptx::Operand;

use crate::format::Format;
use crate::row::LaneValue;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Class {
    Predicate,
    /// The `b` types too.
    Unsigned,
    Signed,
    Float(Format),
}

/// A scalar, or a pair of them in one register, such as `f16x2`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Type {
    pub class: Class,
    /// The width of one scalar.
    pub bits: u32,
    pub paired: bool,
}

/// The low `bits` bits, for `bits` up to 64.
pub(crate) fn low_mask(bits: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - bits)
}

impl Type {
    pub const PREDICATE: Self = Self::scalar(Class::Predicate, 64);
    pub const U32: Self = Self::integer(false, 32);
    pub const S32: Self = Self::integer(true, 32);
    pub const U64: Self = Self::integer(false, 64);

    const fn scalar(class: Class, bits: u32) -> Self {
        Self {
            class,
            bits,
            paired: false,
        }
    }

    pub const fn integer(signed: bool, bits: u32) -> Self {
        Self::scalar(
            if signed {
                Class::Signed
            } else {
                Class::Unsigned
            },
            bits,
        )
    }

    pub fn float(format: Format) -> Self {
        Self::scalar(Class::Float(format), format.bits())
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let unpaired = name.strip_suffix("x2");
        let name = unpaired.unwrap_or(name);
        let scalar = match (Format::from_name(name), name.split_at_checked(1)?) {
            (Some(format), _) => Self::float(format),
            (_, (letter @ ("b" | "u" | "s"), bits @ ("8" | "16" | "32" | "64"))) => {
                Self::integer(letter == "s", bits.parse().ok()?)
            }
            _ if name == "pred" => Self::PREDICATE,
            _ => return None,
        };
        let ty = Self {
            paired: unpaired.is_some(),
            ..scalar
        };
        (ty.bytes() <= 8).then_some(ty)
    }

    /// The size of the whole, both halves of a pair included.
    pub fn bytes(self) -> u32 {
        (self.bits / 8) << u32::from(self.paired)
    }

    pub fn is_signed(self) -> bool {
        self.class == Class::Signed
    }

    pub fn format(self) -> Option<Format> {
        match self.class {
            Class::Float(format) => Some(format),
            _ => None,
        }
    }

    /// The integer in the low bits of `lane`.
    pub fn value(self, lane: u64) -> i128 {
        let spare = 64 - self.bits;
        if self.is_signed() {
            (((lane << spare) as i64) >> spare).into()
        } else {
            (lane & low_mask(self.bits)).into()
        }
    }

    /// The nearest value that this integer type holds.
    pub fn saturate(self, value: i128) -> i128 {
        let max = i128::from(low_mask(self.bits - u32::from(self.is_signed())));
        value.clamp(if self.is_signed() { !max } else { 0 }, max)
    }

    /// Applies `f` to scalar operands, or to each half of paired ones.
    pub fn map_scalars(self, operands: [u64; 4], f: impl Fn([u64; 4]) -> u64) -> u64 {
        let mask = low_mask(self.bits);
        let scalar = |shift: u32| (f(operands.map(|each| each >> shift & mask)) & mask) << shift;
        scalar(0) | if self.paired { scalar(self.bits) } else { 0 }
    }

    /// The bits of a literal where this type is expected.
    pub fn literal(self, operand: &Operand<'_>) -> Option<u64> {
        Some(match (operand, self.class, self.bytes()) {
            (&Operand::Integer(value), Class::Predicate, _) => (value != 0).to_lane(),
            (&Operand::Integer(value), Class::Float(Format::F32), 4) => (value as f32).to_lane(),
            (&Operand::Integer(value), Class::Float(Format::F64), _) => (value as f64).to_lane(),
            (&Operand::Integer(value), ..) => value as u64,
            (&Operand::Float32(bits), Class::Float(Format::F64), _) => {
                f64::from(f32::from_bits(bits)).to_lane()
            }
            (&Operand::Float32(bits), ..) => bits.into(),
            (&Operand::Float64(bits), _, 8) => bits,
            (&Operand::Float64(bits), _, 4) => (f64::from_bits(bits) as f32).to_lane(),
            _ => return None,
        })
    }
}
