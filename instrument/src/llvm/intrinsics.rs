//! What LLVM's own intrinsics and NVVM's do to memory.
//!
//! NVVM's are defined in `llvm/IR/IntrinsicsNVVM.td`. Those for textures and surfaces take a
//! handle, and are reported from the PTX.

use inkwell::targets::TargetData;
use inkwell::values::BasicValueEnum;
use uvmprof_runtime_device::Access::{Read, Update, Write};

use super::accesses::{Effect, Extent, Touch};
use super::masked::Masked;
use super::value::Value;
use crate::ptx::Tile;

/// Families that take a pointer, but do not follow it, or only into shared or local memory.
const HARMLESS: [&str; 30] = [
    "annotation",
    "assume",
    "codeview",
    "experimental.noalias",
    "invariant",
    "is.constant",
    "launder",
    "lifetime",
    "nvvm.compiler",
    "nvvm.cp.async.mbarrier",
    "nvvm.getctarank",
    "nvvm.isspacep",
    "nvvm.ldmatrix",
    "nvvm.mapa",
    "nvvm.mbarrier",
    "nvvm.move",
    "nvvm.ptr",
    "nvvm.reflect",
    "nvvm.texsurf",
    "objectsize",
    "prefetch",
    "ptr.annotation",
    "ptrmask",
    "stackrestore",
    "strip",
    "threadlocal",
    "va_copy",
    "va_end",
    "va_start",
    "var.annotation",
];

pub fn classify<'c>(
    name: &str,
    call: Value<'c>,
    arguments: &[Value<'c>],
    layout: &TargetData,
) -> Effect<'c> {
    let is_pointer = |index: usize| {
        let argument = arguments.get(index).and_then(|argument| argument.basic());
        argument.is_some_and(BasicValueEnum::is_pointer_value)
    };
    let integer = |index: usize| match arguments.get(index)?.basic()? {
        BasicValueEnum::IntValue(integer) => Some(integer),
        _ => None,
    };
    // A name that LLVM does not know either has not had its arguments checked.
    let touch = |access, index, extent: Option<_>| {
        Some(Touch::new(
            access,
            *arguments.get(index).filter(|_| is_pointer(index))?,
            extent?,
        ))
    };
    let one_page = Some(Extent::OnePage);
    let bytes = integer(2).map(Extent::Bytes);

    let words: Vec<_> = name.split('.').skip(1).collect();
    let touches = match words[..] {
        ["memcpy" | "memmove", ..] => vec![touch(Read, 1, bytes), touch(Write, 0, bytes)],
        ["memset", ..] => vec![touch(Write, 0, bytes)],
        ["masked", kind, ..] => match Masked::new(kind, call, arguments, layout) {
            Some(masked) => return Effect::Masked(masked),
            None => vec![None],
        },
        ["nvvm", "ldg" | "ldu", ..] => vec![touch(Read, 0, one_page)],
        ["nvvm", "atomic", ..] => vec![touch(Update, 0, one_page)],
        // The third argument, if there is one, is how much is really read.
        ["nvvm", "cp", "async", "ca" | "cg", ..] => vec![touch(Read, 1, bytes.or(one_page))],
        ["nvvm", "wmma", _, kind @ ("load" | "store"), ..] => {
            let last = arguments.len().saturating_sub(1);
            let stride = integer(last).filter(|_| words.contains(&"stride"));
            let extent = Tile::of(&words).map(|tile| Extent::Tile(tile, stride));
            vec![touch(if kind == "load" { Read } else { Write }, 0, extent)]
        }
        _ if is_harmless(&words) || !(0..arguments.len()).any(is_pointer) => vec![],
        _ => vec![None],
    };
    let touches: Option<Vec<_>> = touches.into_iter().collect();
    touches.map_or_else(|| Effect::Unknown(name.into()), Effect::Touches)
}

fn is_harmless(words: &[&str]) -> bool {
    let is_in = |family: &&str| words.starts_with(&family.split('.').collect::<Vec<_>>());
    HARMLESS.iter().any(is_in)
}
