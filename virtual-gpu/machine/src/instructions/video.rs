//! The video instructions, scalar and SIMD, which CUDA's `__vadd4` and its kin compile to.

use uvmprof_ptx::Operand;

use super::bits::count_limit;
use super::compare::{comparison, holds};
use crate::code::Register;
use crate::decode::{Decoded, Decoder, unsupported};
use crate::types::{Type, low_mask};

type Operation = Box<dyn Fn(i128, i128) -> i128 + Send + Sync>;

/// Decodes `opcode` if it is a video instruction.
pub(super) fn video(d: &mut Decoder<'_>, opcode: &str) -> Option<Decoded> {
    if opcode == "vmad" {
        return Some(multiply_add(d));
    }
    let name = opcode.trim_end_matches(['2', '4']);
    let plain = |f: fn(i128, i128) -> i128| Ok(Box::new(f) as Operation);
    let operation: Decoded<Operation> =
        match name {
            "vadd" => plain(|a, b| a + b),
            "vsub" => plain(|a, b| a - b),
            "vabsdiff" => plain(|a, b| (a - b).abs()),
            "vavrg" => plain(|a, b| (a + b + i128::from(a + b >= 0)) >> 1),
            "vmin" => plain(i128::min),
            "vmax" => plain(i128::max),
            "vshl" => count_limit(d)
                .map(|limit| Box::new(move |a: i128, b: i128| a << limit(b as u64)) as _),
            "vshr" => count_limit(d)
                .map(|limit| Box::new(move |a: i128, b: i128| a >> limit(b as u64)) as _),
            "vset" => comparison(d)
                .map(|set| Box::new(move |a: i128, b: i128| holds(a, b, set).into()) as _),
            _ => return None,
        };
    Some(operation.and_then(|operation| {
        let result = if name == "vset" {
            Type::U32
        } else {
            d.integer_type()?
        };
        let types = [result, d.integer_type()?, d.integer_type()?];
        let video = Video {
            operation,
            types,
            saturates: d.flag("sat"),
        };
        match &opcode[name.len()..] {
            "" => video.scalar(d),
            "2" => video.simd(d, 2),
            "4" => video.simd(d, 4),
            _ => unsupported(opcode),
        }
    }))
}

/// `vmad.dtype.atype.btype{.po}{.sat}{.scale} d, {-}a{.sel}, {-}b{.sel}, {-}c`
fn multiply_add(d: &mut Decoder<'_>) -> Decoded {
    let (_, types) = (
        d.integer_type()?,
        [d.integer_type()?, d.integer_type()?, Type::U32],
    );
    let (plus_one, saturates) = (d.flag("po"), d.flag("sat"));
    let scale = d.modifier(|name| {
        [("shr7", 7), ("shr15", 15)]
            .into_iter()
            .find(|each| each.0 == name)
    });
    let (to, mut sources, mut parts) = (d.destination()?, Vec::new(), Vec::new());
    for ty in types {
        let (operand, negated) = match d.operand()? {
            Operand::Negated(inner) => (&**inner, true),
            operand => (operand, false),
        };
        let (source, bits, at) = match selection_in(d, operand)? {
            Some((register, bits, digits)) => (register.into(), bits, digits[0] * bits),
            None => (d.source_in(operand, ty)?, 32, 0),
        };
        sources.push(source);
        parts.push((Type { bits, ..ty }, at, negated));
    }
    let negated = [parts[0].2 != parts[1].2, parts[2].2];
    let result = Type::integer(
        types.iter().any(|ty| ty.is_signed()) || negated.contains(&true),
        32,
    );
    d.per_lane(to, &sources, move |operands| {
        let factor = |index: usize| parts[index].0.value(operands[index] >> parts[index].1);
        let product = factor(0) * factor(1) * if negated[0] { -1 } else { 1 };
        let addend = result.value(operands[2]) * if negated[1] { -1 } else { 1 };
        let sum = (product + addend + i128::from(plus_one)) >> scale.map_or(0, |scale| scale.1);
        (if saturates { result.saturate(sum) } else { sum }) as u64
    });
    Ok(())
}

struct Video {
    operation: Operation,
    /// Of the result and the two operands.
    types: [Type; 3],
    saturates: bool,
}

/// A register, and the width and digits of its selector, such as `.b0` or `.h10`.
type Selection = (Register, u32, Vec<u32>);

/// Takes the next operand if it has a selector.
fn selected(d: &mut Decoder<'_>) -> Decoded<Option<Selection>> {
    let Some(operand @ Operand::Component(..)) = d.peek() else {
        return Ok(None);
    };
    d.operand()?;
    selection_in(d, operand)
}

fn selection_in<'a>(d: &mut Decoder<'a>, operand: &Operand<'a>) -> Decoded<Option<Selection>> {
    let &Operand::Component(name, selector) = operand else {
        return Ok(None);
    };
    let bits = if selector.starts_with('b') { 8 } else { 16 };
    let digits = selector[1..].chars().map(|digit| digit.to_digit(64 / bits));
    match digits.rev().collect::<Option<Vec<_>>>() {
        Some(digits) if !digits.is_empty() => Ok(Some((d.register_named(name)?, bits, digits))),
        _ => unsupported("this selector"),
    }
}

impl Video {
    /// `vop.dtype.atype.btype{.sat}{.op2} d{.sel}, a{.sel}, b{.sel}{, c}`
    fn scalar(self, d: &mut Decoder<'_>) -> Decoded {
        let second = d
            .one_of(&["add", "min", "max"])
            .map(super::atomic::reduction);
        let mut parts = self.types.map(|ty| (ty, 0));
        let mut take = |d: &mut Decoder<'_>, index: usize| {
            let selection = selected(d)?;
            Ok(selection.map(|(register, bits, digits)| {
                parts[index] = (
                    Type {
                        bits,
                        ..parts[index].0
                    },
                    digits[0] * bits,
                );
                register
            }))
        };
        let to = take(d, 0)?.map_or_else(|| d.destination(), Ok)?;
        let mut sources = Vec::new();
        for index in 1..=2 {
            sources.push(take(d, index)?.map_or_else(|| d.source(Type::U32), |r| Ok(r.into()))?);
        }
        if d.operands_left() > 0 {
            sources.push(d.source(Type::U32)?);
        }
        let [(result, at), (a_type, a_at), (b_type, b_at)] = parts;
        d.per_lane(to, &sources, move |[a, b, c, _]| {
            let value = self.apply(result, a_type.value(a >> a_at), b_type.value(b >> b_at));
            let mask = low_mask(result.bits) << at;
            match second {
                Some(second) => second(value, result.value(c)) as u64,
                None => c & !mask | (value as u64) << at & mask,
            }
        });
        Ok(())
    }

    /// `vopN.dtype.atype.btype{.sat or .add} d{.mask}, a{.sel}, b{.sel}, c`
    fn simd(self, d: &mut Decoder<'_>, count: u32) -> Decoded {
        let (accumulates, bits) = (d.flag("add"), 32 / count);
        let (to, written) = match selected(d)? {
            Some((register, _, digits)) => (register, digits),
            None => (d.destination()?, (0..count).collect()),
        };
        let mut source = |first: u32| match selected(d)? {
            None => Ok((d.source(Type::U32)?, (first..first + count).collect())),
            Some((register, width, digits)) if width == bits && digits.len() == count as usize => {
                Ok((register.into(), digits))
            }
            Some(_) => unsupported("this selector"),
        };
        let ((a, a_picks), (b, b_picks)) = (source(0)?, source(count)?);
        let c = d.source(Type::U32)?;
        let [result, a_type, b_type] = self.types.map(|ty| Type { bits, ..ty });
        d.per_lane(to, &[a, b, c], move |[a, b, c, _]| {
            let both = b << 32 | a & low_mask(32);
            (0..count)
                .filter(|part| written.contains(part))
                .fold(c, |all, part| {
                    let pick =
                        |ty: Type, picks: &[u32]| ty.value(both >> (picks[part as usize] * bits));
                    let value =
                        self.apply(result, pick(a_type, &a_picks), pick(b_type, &b_picks)) as u64;
                    let mask = low_mask(bits) << (part * bits);
                    match accumulates {
                        true => all.wrapping_add(value),
                        false => all & !mask | value << (part * bits) & mask,
                    }
                })
        });
        Ok(())
    }

    fn apply(&self, result: Type, a: i128, b: i128) -> i128 {
        let value = (self.operation)(a, b);
        if self.saturates {
            result.saturate(value)
        } else {
            value
        }
    }
}
