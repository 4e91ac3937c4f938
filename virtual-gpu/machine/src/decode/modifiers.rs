//! Taking the current instruction's modifiers, which may come in any order.

use rustc_apfloat::Round;
use uvmprof_ptx::Space;

use super::{Decoded, Decoder, Unsupported};
use crate::format::Format;
use crate::types::Type;

impl Decoder<'_> {
    /// Takes the first modifier that `meaning` understands.
    pub fn modifier<T>(&mut self, meaning: impl Fn(&str) -> Option<T>) -> Option<T> {
        let mut modifiers = self.modifiers.iter().enumerate();
        let (index, value) = modifiers.find_map(|(index, name)| Some((index, meaning(name)?)))?;
        self.modifiers.remove(index);
        Some(value)
    }

    pub fn flag(&mut self, name: &str) -> bool {
        self.modifier(|each| (each == name).then_some(())).is_some()
    }

    /// Takes one of `names`.
    pub fn one_of(&mut self, names: &[&'static str]) -> Option<&'static str> {
        self.modifier(|each| names.iter().copied().find(|&name| name == each))
    }

    /// Takes one of `names`, which the instruction must have.
    pub fn mode(&mut self, names: &[&'static str]) -> Decoded<&'static str> {
        self.one_of(names)
            .ok_or_else(|| self.without(&names.join(" or .")))
    }

    /// Drops modifiers that change nothing on a CPU.
    pub fn ignore(&mut self, names: &[&str]) {
        self.modifiers.retain(|each| !names.contains(each));
    }

    /// Drops hints such as `.L1::no_allocate` and `.L2::128B`, but not `.L2::cache_hint`.
    pub fn ignore_cache_levels(&mut self) {
        let is_hint = |name: &str| name.starts_with("L1::") || name.starts_with("L2::");
        self.modifiers
            .retain(|&each| !is_hint(each) || each == "L2::cache_hint");
    }

    /// Takes the next type.
    pub fn ty(&mut self) -> Decoded<Type> {
        self.modifier(Type::from_name)
            .ok_or_else(|| self.without("type"))
    }

    /// Takes the next type, which must be an integer one and no pair.
    pub fn integer_type(&mut self) -> Decoded<Type> {
        let is_integer = |ty: &Type| ty.format().is_none() && !ty.paired;
        let ty = self.modifier(|name| Type::from_name(name).filter(is_integer));
        ty.ok_or_else(|| self.without("type"))
    }

    /// Takes the next type, which must be a floating-point one.
    pub fn float_type(&mut self) -> Decoded<(Type, Format)> {
        let float = |name: &str| Type::from_name(name).and_then(|ty| Some((ty, ty.format()?)));
        self.modifier(float).ok_or_else(|| self.without("type"))
    }

    pub fn has_float_type(&self) -> bool {
        let mut types = self
            .modifiers
            .iter()
            .filter_map(|name| Type::from_name(name));
        types.any(|ty| ty.format().is_some())
    }

    /// The 4 of `.v4`, or 1.
    pub fn vector_length(&mut self) -> u32 {
        let length = self.one_of(&["v2", "v4", "v8"]);
        length.and_then(|name| name[1..].parse().ok()).unwrap_or(1)
    }

    pub fn space(&mut self) -> Option<Space> {
        self.modifier(Space::from_name)
    }

    /// Takes `.rn`, `.rz`, `.rm` or `.rp` followed by `suffix`.
    pub fn rounding(&mut self, suffix: &str) -> Option<Round> {
        self.modifier(|name| match name.strip_suffix(suffix)? {
            "rn" => Some(Round::NearestTiesToEven),
            "rz" => Some(Round::TowardZero),
            "rm" => Some(Round::TowardNegative),
            "rp" => Some(Round::TowardPositive),
            _ => None,
        })
    }

    fn without(&self, wanted: &str) -> Unsupported {
        Unsupported(format!(
            "modifiers .{} (no known .{wanted})",
            self.modifiers.join(".")
        ))
    }
}
