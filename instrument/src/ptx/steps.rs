//! The arithmetic that keeps a value linear in `%tid.x`.

use uvmprof_ptx::{Instruction, Operand, type_bytes};

use super::dependence::{Dependence, Value};

/// A row has at most 1,024 threads, so a value with such a step wraps around at most once in it.
const MAX_STEP: i64 = 1 << 20;
const INTEGERS: [&str; 6] = ["s32", "u32", "b32", "s64", "u64", "b64"];

/// What must hold over a run of threads for a result to have its step.
pub struct Condition {
    /// So many of the instruction's first inputs do not wrap around as this type,
    pub inputs: usize,
    pub ty: &'static str,
    /// and these comparisons of the two come out the same in all threads.
    pub relations: &'static [&'static str],
}

/// The step of an instruction's result, if all its inputs have one and it is linear in them.
pub fn step_of(
    values: &Dependence<'_>,
    instruction: &Instruction<'_>,
) -> Option<(i64, Option<Condition>)> {
    let (result, inputs) = instruction.operands.split_first()?;
    let step = |input: &Operand<'_>| match (input, values.value(input)) {
        (Operand::Name(_) | Operand::Component(..) | Operand::Integer(_), Value::Step(step)) => {
            Some(step)
        }
        _ => None,
    };
    let steps: Vec<_> = inputs.iter().map(step).collect::<Option<_>>()?;
    let (ty, form) = instruction.modifiers.split_last()?;
    let ty = INTEGERS.into_iter().find(|it| it == ty)?;
    // Bits may be in a floating-point register, to which no step can be added.
    let is_float = |operand: &Operand<'_>| matches!(operand, Operand::Name(name) if values.register(name).is_some_and(|it| it.ty.starts_with('f')));
    if is_float(result) || inputs.iter().any(is_float) {
        return None;
    }
    // `cvt` also takes registers that are wider than its types.
    let fits = |operand: &Operand<'_>, ty: &str| {
        let declared = if let Operand::Name(name) = operand {
            values.register(name)
        } else {
            None
        };
        declared.is_none_or(|it| type_bytes(it.ty) == type_bytes(ty))
    };
    if instruction.opcode == "cvt" && !(fits(result, form.first()?) && fits(inputs.first()?, ty)) {
        return None;
    }
    let product = || match (inputs, &steps[..]) {
        ([_, Operand::Integer(factor), ..], &[step, ..])
        | ([Operand::Integer(factor), ..], &[_, step, ..]) => step.checked_mul(*factor),
        (_, [0, 0, ..]) => Some(0),
        _ => None,
    };
    let condition = |inputs, relations| Condition {
        inputs,
        ty: match ty {
            "b32" => "u32",
            "b64" => "u64",
            _ => ty,
        },
        relations,
    };
    let (step, condition) = match (instruction.opcode, form, &steps[..]) {
        ("mov", [], &[step]) | ("cvta", ["global"] | ["to", "global"], &[step]) => (step, None),
        ("cvt", ["u32" | "s32"], &[step]) => (step, None),
        ("neg" | "not", [], &[step]) => (-step, None),
        ("add", [], &[left, right]) => (left + right, None),
        ("sub", [], &[left, right]) => (left - right, None),
        ("selp", [], &[left, right, 0]) if left == right => (left, None),
        ("shl", [], &[step, _]) => match inputs[1] {
            Operand::Integer(bits @ 0..21) => (step << bits, None),
            _ => return None,
        },
        ("mul", ["lo"], _) => (product()?, None),
        ("mad", ["lo"], &[_, _, added]) => (product()?.checked_add(added)?, None),
        // A negative factor is a huge one to an unsigned product.
        ("mul" | "mad", ["wide"], [_, _, added @ ..])
            if ty == "s32"
                || !inputs[..2]
                    .iter()
                    .any(|it| matches!(it, Operand::Integer(..0))) =>
        {
            (
                product()?.checked_add(added.iter().sum())?,
                Some(condition(2, &[])),
            )
        }
        ("cvt", ["s64" | "u64"], &[step]) => (step, Some(condition(1, &[]))),
        ("setp", [relation, ..], [_, _] | [_, _, 0]) => {
            let relations: &[_] = match *relation {
                "lt" | "ge" | "lo" | "hs" => &["lt"],
                "gt" | "le" | "hi" | "ls" => &["gt"],
                _ => &["lt", "gt"],
            };
            (0, Some(condition(2, relations)))
        }
        _ => return None,
    };
    (-MAX_STEP..=MAX_STEP)
        .contains(&step)
        .then_some((step, condition))
}
