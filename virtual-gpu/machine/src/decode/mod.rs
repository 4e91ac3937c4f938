//! From a function's text to [`Code`]. The rules for each opcode are in `instructions`.

mod emit;
mod modifiers;
mod operands;
mod order;
mod scopes;

use std::collections::HashMap;

use uvmprof_ptx::{self as ptx, FunctionKind, Instruction, Operand, Span, StatementKind};

use crate::code::{Action, Code, Guard, Op, Register, Slot, Source};
use crate::link::{Function, is_static, parameter_offsets};
use crate::row::{ALL_LANES, Row};
use crate::{Fault, Program, instructions};
pub(crate) use operands::Address;
use scopes::{Binding, Scopes};

/// Why an instruction cannot run: what in it the interpreter lacks.
pub(crate) struct Unsupported(pub String);

pub(crate) type Decoded<T = ()> = Result<T, Unsupported>;

pub(crate) fn unsupported<T>(what: &str) -> Decoded<T> {
    Err(Unsupported(what.to_owned()))
}

/// Decodes one function. An instruction's rule takes the modifiers that it knows and the operands
/// in order, and emits ops; anything that it leaves over makes the instruction unsupported.
pub(crate) struct Decoder<'a> {
    scopes: Scopes<'a>,
    in_kernel: bool,
    ops: Vec<Op>,
    constants: HashMap<u64, u32>,
    temporaries: Vec<Register>,
    temporaries_used: usize,
    carry: Option<Register>,
    stack_pointer: Option<Register>,
    guard: Option<Guard>,
    modifiers: Vec<&'a str>,
    operands: &'a [Operand<'a>],
}

impl Program {
    /// The code of function `id`, or `None` if no text defines it.
    pub(crate) fn code(&self, id: usize) -> Option<&Code> {
        let function = &self.functions[id];
        let source = function.source.as_deref()?;
        Some(function.code.get_or_init(|| {
            let module = ptx::parse(source).expect("it parsed when it was linked");
            let syntax = module.functions().next().expect("it is a function");
            decode(self, id, function, syntax)
        }))
    }
}

fn decode(program: &Program, id: usize, function: &Function, syntax: &ptx::Function<'_>) -> Code {
    let statements = syntax
        .body
        .as_ref()
        .map_or(&[][..], |body| &body.statements);
    let mut decoder = Decoder {
        scopes: Scopes::new(&program.symbols, function.text, statements),
        in_kernel: syntax.kind == FunctionKind::Entry,
        ops: Vec::new(),
        constants: HashMap::new(),
        temporaries: Vec::new(),
        temporaries_used: 0,
        carry: None,
        stack_pointer: None,
        guard: None,
        modifiers: Vec::new(),
        operands: &[],
    };
    let results = decoder.declare_slots(&syntax.results);
    let parameters = decoder.declare_parameters(syntax);
    let dropped = match function.is_debug {
        true => Default::default(),
        false => ptx::dead_loads(syntax),
    };
    let mut statics = function.statics.iter();
    let mut first_ops = Vec::with_capacity(statements.len());
    decoder.start_stack_pointer(syntax);
    let mut spans: Vec<Span> = vec![0..0; decoder.ops.len()];
    for (index, statement) in statements.iter().enumerate() {
        first_ops.push(decoder.ops.len());
        match &statement.kind {
            StatementKind::Open => decoder.scopes.open(index),
            StatementKind::Close => decoder.scopes.close(),
            StatementKind::Instruction(_) if dropped.contains(&index) => {}
            StatementKind::Instruction(instruction) => decoder.instruction(instruction),
            StatementKind::Variables(variables) => {
                for variable in variables {
                    match is_static(variable.space).then(|| statics.next()).flatten() {
                        Some(&symbol) => {
                            decoder.scopes.bind(variable.name, Binding::Symbol(symbol))
                        }
                        None => decoder.scopes.declare(variable),
                    }
                }
            }
            _ => {}
        }
        spans.resize(decoder.ops.len(), statement.span.clone());
    }
    decoder.guard = None;
    decoder.emit(Action::Return);
    spans.push(0..0);

    let mut ops = decoder.ops;
    for op in &mut ops {
        match &mut op.action {
            Action::Branch(label) => *label = first_ops[*label],
            Action::BranchIndexed(_, labels) => labels.iter_mut().for_each(|l| *l = first_ops[*l]),
            _ => {}
        }
    }
    order::rank(&mut ops);
    let mut constants = vec![Row::splat(0); decoder.constants.len()];
    for (value, index) in decoder.constants {
        constants[index as usize] = Row::splat(value);
    }
    Code {
        id,
        ops,
        spans,
        constants,
        rows: decoder.scopes.rows as usize,
        frame_bytes: decoder.scopes.frame.bytes,
        frame_alignment: decoder.scopes.frame.alignment,
        parameters,
        results,
    }
}

impl<'a> Decoder<'a> {
    fn declare_parameters(&mut self, syntax: &'a ptx::Function<'a>) -> Vec<Slot> {
        if !self.in_kernel {
            return self.declare_slots(&syntax.parameters);
        }
        let places = parameter_offsets(syntax).unwrap_or_default();
        for (parameter, place) in syntax.parameters.iter().zip(places) {
            self.scopes.bind(
                parameter.name,
                Binding::KernelParameter(place.offset as u64),
            );
        }
        Vec::new()
    }

    fn declare_slots(&mut self, variables: &'a [ptx::Variable<'a>]) -> Vec<Slot> {
        let declare = |variable: &'a ptx::Variable<'a>| {
            if variable.dimensions == [None] {
                let first = self.scopes.fresh_rows(1);
                let register = Slot::Registers { first, words: 1 };
                self.scopes.bind(variable.name, Binding::Slot(register));
                return Slot::Reference(first);
            }
            self.scopes.declare(variable);
            match self.scopes.find(variable.name) {
                Ok(Binding::Slot(slot)) => slot,
                _ => Slot::Frame {
                    offset: 0,
                    words: 0,
                },
            }
        };
        variables.iter().map(declare).collect()
    }

    /// Only a function that moves its stack pointer has one.
    fn start_stack_pointer(&mut self, syntax: &ptx::Function<'_>) {
        let mut instructions = syntax.body.iter().flat_map(|body| body.instructions());
        if instructions.any(|(_, each)| matches!(each.opcode, "alloca" | "stacksave")) {
            let pointer = self.scopes.fresh_rows(1);
            self.stack_pointer = Some(pointer);
            self.step(move |context, lanes| {
                let top = context.grow_frame(0)?;
                context.write(pointer, lanes, &Row::splat(top));
                Ok(())
            });
        }
    }

    /// The register that holds the local address at which `alloca` goes on.
    pub fn stack_pointer(&self) -> Decoded<Register> {
        self.stack_pointer
            .map_or_else(|| unsupported("stackrestore without stacksave"), Ok)
    }

    /// An instruction that cannot be decoded becomes an op that faults if it ever runs.
    fn instruction(&mut self, instruction: &'a Instruction<'a>) {
        let first = self.ops.len();
        self.guard = None;
        self.temporaries_used = 0;
        self.modifiers.clone_from(&instruction.modifiers);
        self.operands = &instruction.operands;
        if let Err(Unsupported(what)) = self.apply_rule(instruction) {
            self.ops.truncate(first);
            self.step(move |_, _| Err(Fault::UnsupportedInstruction(what.clone())));
        }
        if self.ops.len() == first {
            self.step(|_, _| Ok(()));
        }
        self.ops[first].counted = true;
    }

    fn apply_rule(&mut self, instruction: &'a Instruction<'a>) -> Decoded {
        if let Some(guard) = instruction.guard {
            let predicate = self.register_named(guard.predicate)?;
            let flip = if guard.negated { ALL_LANES } else { 0 };
            self.guard = Some(Guard { predicate, flip });
        }
        let opcode = instruction.opcode;
        instructions::decode(self, opcode)?;
        match (self.modifiers.first(), self.operands) {
            (Some(modifier), _) => Err(Unsupported(format!("{opcode} with .{modifier}"))),
            (None, [_, ..]) => Err(Unsupported(format!("{opcode} with so many operands"))),
            (None, []) => Ok(()),
        }
    }

    pub fn constant(&mut self, value: u64) -> Source {
        let next = self.constants.len() as u32;
        Source::Constant(*self.constants.entry(value).or_insert(next))
    }

    /// A register that is free until the end of this instruction.
    pub fn temporary(&mut self) -> Register {
        if self.temporaries_used == self.temporaries.len() {
            self.temporaries.push(self.scopes.fresh_rows(1));
        }
        self.temporaries_used += 1;
        self.temporaries[self.temporaries_used - 1]
    }

    /// The register that holds the carry flag in its lowest bit.
    pub fn carry(&mut self) -> Register {
        *self.carry.get_or_insert_with(|| self.scopes.fresh_rows(1))
    }
}
