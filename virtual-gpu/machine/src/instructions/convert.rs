//! `cvt`, between any two numeric types.

use rustc_apfloat::Round;

use super::float::Clamps;
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::{Format, NEAREST};
use crate::row::{RowFn, row_fn};
use crate::types::{Class, Type, low_mask};

/// The conversion of one scalar.
#[derive(Clone, Copy)]
struct Conversion {
    to: Type,
    from: Type,
    round: Round,
    /// The mode of `.rni` and its kin, which round to a whole number.
    integral: Option<Round>,
    clamps: Clamps,
    finite: bool,
}

/// `cvt{.rnd}{.ftz}{.sat}{.relu}{.satfinite}.dtype.atype d, a{, b}`
pub(super) fn convert(d: &mut Decoder<'_>) -> Decoded {
    if d.flag("pack") {
        return pack(d);
    }
    if d.flag("tf32") {
        return to_tf32(d);
    }
    let conversion = Conversion {
        to: d.ty()?,
        from: d.ty()?,
        round: d.rounding("").unwrap_or(NEAREST),
        integral: d.rounding("i"),
        clamps: Clamps::take(d),
        finite: d.flag("satfinite"),
    };
    let Conversion {
        to, from, clamps, ..
    } = conversion;
    let (register, a) = (d.destination()?, d.source(from)?);
    if to.paired {
        let b = if from.paired { a } else { d.source(from)? };
        let shift = if from.paired { from.bits } else { 0 };
        d.per_lane(register, &[a, b], move |[high, low, ..]| {
            conversion.apply(high >> shift) << to.bits | conversion.apply(low) & low_mask(to.bits)
        });
    } else if to.format().or(from.format()).is_none() && !clamps.sat {
        // The register may be wider than its type, so the result is extended by that type.
        d.extend(register, a, if to.bits <= from.bits { to } else { from });
        if to.bits > from.bits && to.bits < 64 && from.is_signed() && !to.is_signed() {
            d.extend(register, register.into(), to);
        }
    } else if let Some(f) = conversion.native() {
        d.compute(register, &[a], f);
    } else {
        d.per_lane(register, &[a], move |[a, ..]| conversion.apply(a));
    }
    Ok(())
}

impl Conversion {
    fn native(self) -> Option<RowFn> {
        let Clamps { ftz, sat, relu } = self.clamps;
        if self.round != NEAREST || self.integral.is_some() || ftz || sat || relu || self.finite {
            return None;
        }
        Some(match (self.to.format()?, self.from.class, self.from.bits) {
            (Format::F32, Class::Signed, 32) => row_fn!(|a: i32| a as f32),
            (Format::F32, Class::Unsigned, 32) => row_fn!(|a: u32| a as f32),
            (Format::F32, Class::Float(Format::F64), _) => row_fn!(|a: f64| a as f32),
            (Format::F64, Class::Signed, 32) => row_fn!(|a: i32| f64::from(a)),
            (Format::F64, Class::Float(Format::F32), _) => row_fn!(|a: f32| f64::from(a)),
            _ => return None,
        })
    }

    /// `.ftz` applies to single precision only.
    fn clamps_for(self, format: Format) -> Clamps {
        Clamps {
            ftz: self.clamps.ftz && format == Format::F32,
            ..self.clamps
        }
    }

    fn apply(self, bits: u64) -> u64 {
        let Some(from) = self.from.format() else {
            let value = self.from.value(bits);
            return match self.to.format() {
                Some(to) => self
                    .clamps_for(to)
                    .result(to, to.round_integer(value, self.round)),
                None => self.to.saturate(value) as u64,
            };
        };
        let value = from.widen(self.clamps_for(from).operand(from, bits));
        let value = match self.integral {
            None => value,
            Some(Round::TowardZero) => value.trunc(),
            Some(Round::TowardNegative) => value.floor(),
            Some(Round::TowardPositive) => value.ceil(),
            Some(_) => value.round_ties_even(),
        };
        match self.to.format() {
            Some(to) => {
                let limit = if self.finite {
                    to.largest()
                } else {
                    f64::INFINITY
                };
                self.clamps_for(to)
                    .result(to, to.narrow(value.clamp(-limit, limit), self.round))
            }
            None if value.is_nan() && (from == Format::F64 || self.to.bits == 64) => {
                self.to.value(1 << (self.to.bits - 1)) as u64
            }
            None => self.to.saturate(value as i128) as u64,
        }
    }
}

/// `cvt.rnd{.relu}{.satfinite}.tf32.f32 d, a`: an `f32` with its low 13 bits rounded away.
fn to_tf32(d: &mut Decoder<'_>) -> Decoded {
    const DROPPED: u64 = (1 << 13) - 1;
    const LARGEST: u64 = f32::MAX.to_bits() as u64 & !DROPPED;
    let mode = d.mode(&["rna", "rn", "rz"])?;
    let (clamps, finite, (ty, format)) = (Clamps::take(d), d.flag("satfinite"), d.float_type()?);
    let (to, a) = (d.destination()?, d.source(ty)?);
    d.per_lane(to, &[a], move |[a, ..]| {
        if format.widen(a).is_nan() {
            return format.nan();
        }
        let magnitude = a & low_mask(31);
        let bias = match mode {
            "rna" => DROPPED / 2 + 1,
            "rn" => DROPPED / 2 + (magnitude >> 13 & 1),
            _ => 0,
        };
        let rounded = ((magnitude + bias) & !DROPPED).min(if finite { LARGEST } else { u64::MAX });
        clamps.result(format, a & format.sign_bit() | rounded)
    });
    Ok(())
}

/// `cvt.pack.sat.part.s32{.b32} d, a, b{, c}`
fn pack(d: &mut Decoder<'_>) -> Decoded {
    d.mode(&["sat"])?;
    let name = d.mode(&["u2", "s2", "u4", "s4", "u8", "s8", "u16", "s16"])?;
    let Ok(bits) = name[1..].parse() else {
        return unsupported(name);
    };
    let part = Type::integer(name.starts_with('s'), bits);
    d.ignore(&["s32", "b32"]);
    let (to, sources) = (
        d.destination()?,
        d.source_list(Type::S32, if bits == 16 { 2 } else { 3 })?,
    );
    d.per_lane(to, &sources, move |[a, b, c, _]| {
        let narrow = |value| part.saturate(Type::S32.value(value)) as u64 & low_mask(bits);
        (c << bits | narrow(a)) << bits | narrow(b)
    });
    Ok(())
}
