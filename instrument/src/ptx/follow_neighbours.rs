//! Finds the accesses that a thread can leave to its *neighbour*, the thread one lower in `%tid.x`.
//!
//! ```text
//! thread     0    1    2    3    4    5
//! a[i]      ff4  ff8  ffc | 000  004  008      only 0 and 3 mark their page
//! ```
//!
//! A register's *step* is its value less its neighbour's. Steps hold for each thread that is not
//! `%uvmprof_alone`. That is set in a row's first thread, and wherever a comparison or a widening
//! comes out otherwise for the neighbour. So a thread that is not alone has taken the same branches
//! as its neighbour, which therefore makes the same access one step lower.

use std::collections::HashMap;

use uvmprof_ptx::{Analysis, Function, FunctionKind, Instruction, Operand, type_bytes};
use uvmprof_runtime_device::AccessRange;

use super::opcodes::family_of;

/// With a wider one, a warp would mark several pages each time, which the tags might have saved.
const MAX_STEP: i32 = 128;
const SAME_IN_A_BLOCK: [&str; 3] = ["%ctaid", "%ntid", "%nctaid"];
/// Their results depend on nothing but their operands.
const PURE: [&str; 19] = [
    "abs", "add", "and", "cvt", "div", "mad", "max", "min", "mov", "mul", "neg", "not", "or",
    "rem", "selp", "setp", "shl", "shr", "sub",
];
const INTEGERS: [&str; 6] = ["s32", "u32", "b32", "s64", "u64", "b64"];
const START: &str = ".reg .pred %uvmprof_alone; { .reg .b32 %uvmprof_t; \
    mov.u32 %uvmprof_t, %tid.x; setp.eq.u32 %uvmprof_alone, %uvmprof_t, 0; }";

pub struct Neighbours<'a> {
    analysis: &'a Analysis<'a>,
    /// Each register's step and bytes, which hold where its only definition has certainly run.
    steps: HashMap<&'a str, (i32, u32)>,
    /// The code that keeps `%uvmprof_alone` up to date, and where in the text it goes.
    checks: Vec<(usize, String)>,
    /// From this statement on, neighbours may part unnoticed.
    end: usize,
}

impl<'a> Neighbours<'a> {
    pub fn of(function: &Function<'a>, analysis: &'a Analysis<'a>) -> Option<Self> {
        let body = analysis.body;
        if function.kind != FunctionKind::Entry || body.instructions().any(|it| rules_out(it.1)) {
            return None;
        }
        let first_loop = analysis
            .flow
            .backward_branches()
            .map(|(_, label)| label)
            .min();
        let mut found = Self {
            analysis,
            steps: HashMap::new(),
            checks: vec![(body.span.start + 1, START.into())],
            end: first_loop.unwrap_or(body.statements.len().saturating_sub(1)),
        };
        for at in 0..found.end {
            let Some(instruction @ Instruction { opcode, guard, .. }) = body.instruction(at) else {
                continue;
            };
            let diverges = matches!(*opcode, "bra" | "ret" | "exit")
                && guard.is_some_and(|guard| !found.is_uniform(guard.predicate, at));
            if diverges || *opcode == "call" || family_of(opcode).is_none() {
                found.end = at;
                break;
            }
            if let [Operand::Name(result), ..] = instruction.operands[..]
                && guard.is_none()
                && analysis.def_use.definitions(result) == [at]
            {
                found.define(result, instruction, function, at);
            }
        }
        Some(found)
    }

    /// For the access that statement `at` makes.
    pub fn step_of(&self, access: &AccessRange<'_>, at: usize) -> Option<u32> {
        let step = self.register_step(access.base, at)?;
        let is_shared = (access.guard).is_none_or(|(guard, _)| self.is_uniform(guard, at));
        let follows = at < self.end && is_shared && !access.generic;
        (follows && (0..=MAX_STEP).contains(&step)).then_some(step as u32)
    }

    /// The code that an access at `position` relies on.
    pub fn checks_before(&self, position: usize) -> impl Iterator<Item = (usize, String)> {
        let needed = self.checks.iter().filter(move |(at, _)| *at <= position);
        needed.map(|(at, code)| (*at, format!(" {code} ")))
    }

    fn register_step(&self, name: &str, at: usize) -> Option<i32> {
        self.analysis.only_definition(name, at)?;
        Some(self.steps.get(name)?.0)
    }

    fn is_uniform(&self, name: &str, at: usize) -> bool {
        self.register_step(name, at) == Some(0)
    }

    fn define(
        &mut self,
        result: &'a str,
        instruction: &Instruction<'a>,
        function: &Function<'a>,
        at: usize,
    ) {
        let inputs = &instruction.operands[1..];
        let steps: Option<Vec<_>> = inputs.iter().map(|it| self.step(it, at)).collect();
        let found = match (instruction.opcode, inputs, steps) {
            ("ld", [Operand::Address(from)], _) => {
                let is_parameter = |name| function.parameters.iter().any(|it| it.name == name);
                (instruction.has_modifier("param") && from.base.is_some_and(is_parameter))
                    .then_some((0, 0, None))
            }
            (opcode, _, Some(steps))
                if PURE.contains(&opcode) && !steps.iter().any(|it| *it != 0) =>
            {
                Some((0, 0, None))
            }
            (_, _, Some(steps)) => self.linear(result, instruction, &steps),
            _ => None,
        };
        if let Some((step, bytes, check)) = found {
            self.steps.insert(result, (step, bytes));
            let end = self.analysis.body.statements[at].span.end;
            self.checks.extend(check.map(|code| (end, code)));
        }
    }

    fn step(&self, operand: &Operand<'_>, at: usize) -> Option<i32> {
        match operand {
            Operand::Integer(_) | Operand::Float32(_) | Operand::Float64(_) => Some(0),
            Operand::Component("%tid", "x") => Some(1),
            Operand::Component(name, _) => SAME_IN_A_BLOCK.contains(name).then_some(0),
            Operand::Name(name) => self.register_step(name, at),
            _ => None,
        }
    }

    /// The result's step and bytes, and the check that they rely on.
    fn linear(
        &self,
        result: &str,
        instruction: &Instruction<'_>,
        steps: &[i32],
    ) -> Option<(i32, u32, Option<String>)> {
        let (&ty, form) = instruction.modifiers.split_last()?;
        let bytes = type_bytes(ty).filter(|_| INTEGERS.contains(&ty))?;
        let inputs = &instruction.operands[1..];
        let product = || match (inputs, steps) {
            ([_, Operand::Integer(factor), ..], _) => {
                steps[0].checked_mul((*factor).try_into().ok()?)
            }
            (_, [0, 0, ..]) => Some(0),
            _ => None,
        };
        let widened = |step: i32| {
            let Operand::Name(narrow) = inputs[0] else {
                return None;
            };
            let (narrow_step, 4) = self.steps[narrow] else {
                return None;
            };
            let lowest = if ty == "s32" { i32::MIN } else { 0 };
            let bound = (narrow_step > 0 && step > 0).then(|| lowest + narrow_step)?;
            let wraps =
                format!("setp.lt.or.{ty} %uvmprof_alone, {narrow}, {bound}, %uvmprof_alone;");
            Some((step, 8, Some(wraps)))
        };
        let step = match (instruction.opcode, form, steps) {
            ("mov", [], &[step]) | ("cvta", ["to", "global"], &[step]) => step,
            ("add", [], &[left, right]) => left.checked_add(right)?,
            ("sub", [], &[left, right]) => left.checked_sub(right)?,
            ("shl", [], &[step, _]) => match inputs[1] {
                Operand::Integer(bits @ 0..31) => step.checked_mul(1 << bits)?,
                _ => return None,
            },
            ("mul", ["lo"], _) => product()?,
            ("mad", ["lo"], &[_, _, added]) => product()?.checked_add(added)?,
            ("mul", ["wide"], _) | ("mad", ["wide"], [_, _, 0]) if bytes == 4 => {
                return widened(product()?);
            }
            ("cvt", ["s64" | "u64"], &[step]) if bytes == 4 => return widened(step),
            // Bits may be in a floating-point register, from which no step can be subtracted.
            ("setp", [relation], [_, _]) if !ty.starts_with('b') => {
                let comparison = format!("setp.{relation}.xor.{ty}");
                let check = compare_again(&comparison, 8 * bytes, result, inputs, steps)?;
                return Some((0, 0, Some(check)));
            }
            _ => return None,
        };
        Some((step, bytes, None))
    }
}

/// A kernel with rows of threads has one that is alone in most warps. Where `brx` goes is not followed.
fn rules_out(instruction: &Instruction<'_>) -> bool {
    let has_rows = |it: &Operand<'_>| matches!(it, Operand::Component("%tid", "y" | "z"));
    instruction.opcode == "brx" || instruction.operands.iter().any(has_rows)
}

/// The code that sets `%uvmprof_alone` if the neighbour's operands give another result.
fn compare_again(
    comparison: &str,
    bits: u32,
    result: &str,
    inputs: &[Operand<'_>],
    steps: &[i32],
) -> Option<String> {
    let mut code = format!(".reg .pred %uvmprof_p; .reg .b{bits} %uvmprof_t<2>;");
    let mut operands = String::new();
    for (index, (input, step)) in inputs.iter().zip(steps).enumerate() {
        operands += &match (input, step) {
            (Operand::Integer(value), _) => format!("{value}, "),
            (Operand::Name(name), 0) => format!("{name}, "),
            (Operand::Name(name), _) => {
                code += &format!(" sub.s{bits} %uvmprof_t{index}, {name}, {step};");
                format!("%uvmprof_t{index}, ")
            }
            _ => return None,
        };
    }
    Some(format!(
        "{{ {code} {comparison} %uvmprof_p, {operands}{result}; \
         or.pred %uvmprof_alone, %uvmprof_alone, %uvmprof_p; }}"
    ))
}
