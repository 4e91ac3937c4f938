//! Finds each `printf` that may read the program's data by itself, which no probe sees.

use std::collections::HashMap;

use uvmprof_ptx::{Body, DefUse, Module, Operand};

use super::calls::call_target;

pub const PRINTED_STRINGS: &str = "printf string reads";
const MAX_STEPS: usize = 64;

/// The text of each string literal.
pub struct Literals<'m>(HashMap<&'m str, Vec<u8>>);

impl<'m> Literals<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        // nvcc and clang give them names that no program can.
        let is_literal = |name: &str| name.contains('$') || name.starts_with("__unnamed_");
        let literals = module.variables().filter(|it| is_literal(it.name));
        let texts = literals.map(|variable| {
            let bytes = match &variable.initializer {
                Some(Operand::Vector(bytes)) => &bytes[..],
                _ => &[],
            };
            let byte = |operand: &Operand<'_>| match operand {
                Operand::Integer(byte) => *byte as u8,
                _ => 0,
            };
            (variable.name, bytes.iter().map(byte).collect())
        });
        Self(texts.collect())
    }

    /// Whether a format, or the string for one of its `%s`, may be anything but a literal.
    pub fn prints_other_strings(&self, body: &Body<'m>) -> bool {
        let instructions = || body.instructions().map(|(_, instruction)| instruction);
        if !instructions().any(|it| call_target(it) == Some("vprintf")) {
            return false;
        }
        let def_use = DefUse::of(body);

        // A call's values are stored just before it, and then its two arguments.
        let (mut stored_literals, mut arguments) = (0, Vec::new());
        for instruction in instructions() {
            match (instruction.opcode, &instruction.operands[..]) {
                ("st", [_, value]) if instruction.has_modifier("param") => arguments.push(value),
                ("st", [_, values]) => values.for_each_name(&mut |name| {
                    stored_literals += usize::from(self.texts_in(name, body, &def_use).is_some());
                }),
                ("call", _) => {
                    let format = match arguments.first() {
                        Some(Operand::Name(format)) => self.texts_in(format, body, &def_use),
                        _ => None,
                    };
                    let fits = |text: &&[u8]| strings_in(text) <= stored_literals;
                    if call_target(instruction) == Some("vprintf")
                        && !format.is_some_and(|texts| texts.iter().all(fits))
                    {
                        return true;
                    }
                    arguments.clear();
                    if call_target(instruction) == Some("vprintf") {
                        stored_literals = 0;
                    }
                }
                _ => {}
            }
        }
        false
    }

    /// The literals that a register may point at, if it can point at nothing else.
    fn texts_in(
        &self,
        register: &'m str,
        body: &Body<'m>,
        def_use: &DefUse<'m>,
    ) -> Option<Vec<&[u8]>> {
        let (mut texts, mut to_visit) = (Vec::new(), vec![register]);
        for _ in 0..MAX_STEPS {
            let Some(name) = to_visit.pop() else {
                return Some(texts);
            };
            if let Some(text) = self.0.get(name) {
                texts.push(&text[..]);
                continue;
            }
            for at in Some(def_use.definitions(name)).filter(|all| !all.is_empty())? {
                let definition = body.instruction(*at)?;
                match (definition.opcode, &definition.operands[..]) {
                    ("mov" | "cvta", [_, Operand::Name(from) | Operand::Offset(from, _)])
                    | ("add", [_, Operand::Name(from), Operand::Integer(_)]) => to_visit.push(from),
                    ("selp", [_, Operand::Name(a), Operand::Name(b), _]) => to_visit.extend([a, b]),
                    _ => return None,
                }
            }
        }
        None
    }
}

/// How many `%s` a format has.
fn strings_in(format: &[u8]) -> usize {
    let (mut bytes, mut count) = (format.iter(), 0);
    while bytes.any(|byte| *byte == b'%') {
        let conversion = bytes.find(|byte| !b"-+ #0123456789.*hlzjt".contains(byte));
        count += usize::from(conversion == Some(&b's'));
    }
    count
}
