//! Operands, literals and constant expressions.

use super::{Cursor, Parsed, fold};
use crate::token::Token;
use crate::{Address, ErrorKind, Operand};

impl<'a> Cursor<'a> {
    pub(super) fn operand(&mut self) -> Parsed<Operand<'a>> {
        let value = self.binary(0)?;
        if !self.eat("?") {
            return Ok(value);
        }
        let when_true = self.nested(Self::operand)?;
        self.expect(":")?;
        let when_false = self.nested(Self::operand)?;
        match value {
            Operand::Integer(0) => Ok(when_false),
            Operand::Integer(_) => Ok(when_true),
            _ => Err(self.error(ErrorKind::BadExpression)),
        }
    }

    /// In a `call`, parentheses hold a list and not an expression.
    pub(super) fn call_operand(&mut self) -> Parsed<Operand<'a>> {
        if self.eat("(") {
            self.list(Self::operand, ")").map(Operand::List)
        } else {
            self.operand()
        }
    }

    /// An integer literal that fits `T`.
    pub(super) fn unsigned<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let text = self.take(Token::Number, "a number")?;
        let value = integer(text).and_then(|value| value.try_into().ok());
        value.ok_or_else(|| self.bad_number(text))
    }

    pub(super) fn array_size(&mut self) -> Parsed<u64> {
        match self.operand()? {
            Operand::Integer(size) if size >= 0 => Ok(size as u64),
            _ => Err(self.error(ErrorKind::BadExpression)),
        }
    }

    /// An expression whose operators all bind more tightly than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed<Operand<'a>> {
        let mut left = self.nested(Self::unary)?;
        while let Some(precedence) = fold::precedence(self.text()).filter(|&p| p > floor) {
            let operator = self.advance();
            let right = self.nested(|cursor| cursor.binary(precedence))?;
            left = fold::binary(operator, left, right)
                .ok_or_else(|| self.error(ErrorKind::BadExpression))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<Operand<'a>> {
        if !matches!(self.text(), "+" | "-" | "!" | "~") {
            return self.primary();
        }
        let operator = self.advance();
        let inner = self.nested(Self::unary)?;
        fold::unary(operator, inner).ok_or_else(|| self.error(ErrorKind::BadExpression))
    }

    fn primary(&mut self) -> Parsed<Operand<'a>> {
        match self.token() {
            Some(Token::Name) => self.named(),
            Some(Token::Number | Token::Dotted) => self.literal(),
            _ if self.eat("[") => self.bracketed(),
            _ if self.eat("{") => self.list(Self::operand, "}").map(Operand::Vector),
            _ if self.eat("(") => {
                let is_cast = self.eat(".s64") || self.eat(".u64");
                if is_cast {
                    self.expect(")")?;
                    self.nested(Self::unary)
                } else {
                    self.operand_before(")")
                }
            }
            _ => Err(self.unexpected("an operand")),
        }
    }

    fn operand_before(&mut self, close: &'static str) -> Parsed<Operand<'a>> {
        let inner = self.operand()?;
        self.expect(close)?;
        Ok(inner)
    }

    fn named(&mut self) -> Parsed<Operand<'a>> {
        let name = self.advance();
        Ok(if let Some(selector) = self.eat_dotted() {
            Operand::Component(name, selector)
        } else if self.eat("[") {
            Operand::Element(name, Box::new(self.operand_before("]")?))
        } else if name == "generic" && self.eat("(") {
            match self.operand_before(")")? {
                Operand::Name(name) => Operand::Generic(name, 0),
                Operand::Offset(name, offset) => Operand::Generic(name, offset),
                _ => return Err(self.error(ErrorKind::BadExpression)),
            }
        } else if name == "WARP_SZ" {
            Operand::Integer(32)
        } else {
            Operand::Name(name)
        })
    }

    fn literal(&mut self) -> Parsed<Operand<'a>> {
        let text = self.advance();
        match integer(text) {
            Some(mask) if self.eat("(") => {
                Ok(Operand::Masked(mask, Box::new(self.operand_before(")")?)))
            }
            Some(value) => Ok(Operand::Integer(value as i64)),
            None => float(text).ok_or_else(|| self.bad_number(text)),
        }
    }

    fn bracketed(&mut self) -> Parsed<Operand<'a>> {
        let parts = self.list(Self::operand, "]")?;
        self.eat(".unified");
        let (base, offset) = match parts[..] {
            [Operand::Name(name)] => (Some(name), 0),
            [Operand::Offset(name, offset)] => (Some(name), offset),
            [Operand::Integer(offset)] => (None, offset),
            _ => return Ok(Operand::Coordinates(parts)),
        };
        Ok(Operand::Address(Address { base, offset }))
    }
}

fn integer(text: &str) -> Option<u64> {
    let text = text.strip_suffix('U').unwrap_or(text);
    let (digits, radix) = match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => (&text[2..], 16),
        [b'0', b'b' | b'B', ..] => (&text[2..], 2),
        [b'0', ..] => (text, 8),
        _ => (text, 10),
    };
    u64::from_str_radix(digits, radix).ok()
}

fn float(text: &str) -> Option<Operand<'static>> {
    let bits = || u64::from_str_radix(&text[2..], 16).ok();
    match text.as_bytes() {
        [b'0', b'f' | b'F', ..] if text.len() == 10 => Some(Operand::Float32(bits()? as u32)),
        [b'0', b'd' | b'D', ..] if text.len() == 18 => bits().map(Operand::Float64),
        _ if text.contains(['.', 'e', 'E']) => {
            Some(Operand::Float64(text.parse::<f64>().ok()?.to_bits()))
        }
        _ => None,
    }
}
