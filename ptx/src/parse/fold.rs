//! The operators of constant expressions. Integers are signed and 64 bits wide.

use crate::Operand::{self, Float32, Float64, Generic, Integer, Name, Offset};

/// How tightly a binary operator binds, as in C.
pub(super) fn precedence(operator: &str) -> Option<u8> {
    Some(match operator {
        "||" => 1,
        "&&" => 2,
        "|" => 3,
        "^" => 4,
        "&" => 5,
        "==" | "!=" => 6,
        "<" | ">" | "<=" | ">=" => 7,
        "<<" | ">>" => 8,
        "+" | "-" => 9,
        "*" | "/" | "%" => 10,
        _ => return None,
    })
}

pub(super) fn unary<'a>(operator: &str, inner: Operand<'a>) -> Option<Operand<'a>> {
    Some(match (operator, inner) {
        ("+", inner) => inner,
        ("-", Integer(value)) => Integer(value.wrapping_neg()),
        ("-", Float32(bits)) => Float32(bits ^ (1 << 31)),
        ("-", Float64(bits)) => Float64(bits ^ (1 << 63)),
        ("-", inner) => Operand::Negated(Box::new(inner)),
        ("!", Integer(value)) => Integer((value == 0).into()),
        ("!", inner) => Operand::Not(Box::new(inner)),
        ("~", Integer(value)) => Integer(!value),
        _ => return None,
    })
}

pub(super) fn binary<'a>(
    operator: &str,
    left: Operand<'a>,
    right: Operand<'a>,
) -> Option<Operand<'a>> {
    Some(match (operator, left, right) {
        (_, Integer(a), Integer(b)) => Integer(integers(operator, a, b)?),
        (_, Float64(a), Float64(b)) => {
            Float64(floats(operator, f64::from_bits(a), f64::from_bits(b))?.to_bits())
        }
        ("+" | "-", Name(name), Integer(b)) => Offset(name, integers(operator, 0, b)?),
        ("+" | "-", Offset(name, a), Integer(b)) => Offset(name, integers(operator, a, b)?),
        ("+" | "-", Generic(name, a), Integer(b)) => Generic(name, integers(operator, a, b)?),
        ("|", first @ (Name(_) | Operand::Vector(_)), second @ Name(_)) => {
            Operand::Pair(Box::new(first), Box::new(second))
        }
        _ => return None,
    })
}

fn integers(operator: &str, a: i64, b: i64) -> Option<i64> {
    Some(match operator {
        "+" => a.wrapping_add(b),
        "-" => a.wrapping_sub(b),
        "*" => a.wrapping_mul(b),
        "/" => a.checked_div(b)?,
        "%" => (a as u64).checked_rem(b as u64)? as i64,
        "<<" => a.wrapping_shl(b as u32),
        ">>" => a.wrapping_shr(b as u32),
        "&" => a & b,
        "|" => a | b,
        "^" => a ^ b,
        "&&" => (a != 0 && b != 0).into(),
        "||" => (a != 0 || b != 0).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        ">" => (a > b).into(),
        "<=" => (a <= b).into(),
        ">=" => (a >= b).into(),
        _ => return None,
    })
}

fn floats(operator: &str, a: f64, b: f64) -> Option<f64> {
    Some(match operator {
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a / b,
        _ => return None,
    })
}
