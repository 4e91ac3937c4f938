//! Registers, parameters and variables.

use crate::{Linkage, Operand};

/// One declared name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Variable<'a> {
    /// How other modules see it.
    pub linkage: Linkage,
    /// Where it lives.
    pub space: Space,
    /// Its own `.align`, not that of what a `.ptr` parameter points at.
    pub alignment: Option<u32>,
    /// Whether it has `.attribute(.managed)`.
    pub managed: bool,
    /// The 4 of `.v4`; 1 for a scalar.
    pub vector: u32,
    /// Its scalar type, such as `b32` or `pred`.
    pub ty: &'a str,
    /// Its name; for `%r<8>`, the prefix `%r`.
    pub name: &'a str,
    /// The 8 of `%r<8>`, which declares `%r0` to `%r7`.
    pub count: Option<u32>,
    /// Array sizes, outermost first; `None` for `[]`.
    pub dimensions: Vec<Option<u64>>,
    /// What follows `=`. Braces give an [`Operand::Vector`].
    pub initializer: Option<Operand<'a>>,
}

/// A state space.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Space {
    /// `.reg`
    Reg,
    /// `.global`
    Global,
    /// `.const`
    Const,
    /// `.shared`
    Shared,
    /// `.local`
    Local,
    /// `.param`
    Param,
    /// `.tex`
    Tex,
}

impl Space {
    /// The space that a directive or modifier names, such as `global` or `shared::cta`.
    pub fn from_name(name: &str) -> Option<Self> {
        Some(match name {
            "reg" => Self::Reg,
            "global" => Self::Global,
            "const" => Self::Const,
            "shared" | "shared::cta" | "shared::cluster" => Self::Shared,
            "local" => Self::Local,
            "param" | "param::entry" | "param::func" => Self::Param,
            "tex" => Self::Tex,
            _ => return None,
        })
    }
}

impl Variable<'_> {
    /// Whether this declares `name`, itself or as one of a numbered range.
    pub fn declares(&self, name: &str) -> bool {
        match self.count {
            None => self.name == name,
            Some(count) => name
                .strip_prefix(self.name)
                .and_then(|digits| digits.parse::<u32>().ok())
                .is_some_and(|number| number < count),
        }
    }
}

/// The size in memory of the scalar type `name`; `None` if it is not one, or is `pred`.
pub fn type_bytes(name: &str) -> Option<u32> {
    Some(match name {
        "b8" | "u8" | "s8" => 1,
        "b16" | "u16" | "s16" | "f16" | "bf16" => 2,
        "b32" | "u32" | "s32" | "f32" | "f16x2" | "bf16x2" | "tf32" => 4,
        "b64" | "u64" | "s64" | "f64" | "f32x2" => 8,
        "b128" => 16,
        _ => return None,
    })
}
