//! Works out where a kernel's addresses and branch conditions can come from.
//!
//! Each register gets the union of the *origins* of all that is ever written to it, whatever the
//! order. The whole stack counts as one register. Each kernel is solved by itself, with its callees.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{
    Body, ControlFlow, Function, FunctionKind, Instruction, Module, Operand, Space, StatementKind,
    type_bytes,
};

use super::calls::{call_target, is_builtin, stores_result};
use super::classify::{Effect, classify};

type Origins = u8;
/// A kernel's parameter, or a variable's address.
const NAMED: Origins = 1;
const STACK: Origins = 2;
/// 64 bits that were loaded, and so may be a pointer.
const POINTER: Origins = 4;
/// Loaded, but too narrow to be a pointer, or scaled since.
const INDEX: Origins = 8;
/// Read in a way that sees what others write meanwhile.
const POLLED: Origins = 16;

/// Code that needs more rounds is taken to do everything.
const MAX_ROUNDS: usize = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub follows_pointers: bool,
    pub polls: bool,
    /// Whether the device runtime is asked to store a result outside the stack.
    pub lends_memory: bool,
}

enum Rule {
    Gives(Origins),
    Copies,
    /// Puts narrow values together.
    Widens,
    /// Any computation that no pointer survives.
    Scales,
    /// Its input is the address. It gives these origins, unless that is in the stack.
    Loads(Option<Space>, Origins),
    /// Its input is the value, and this is the address.
    Stores(Option<Space>, Option<usize>),
    Touches,
    Branches,
    Lends,
    /// Its inputs are the arguments, and its outputs the results.
    Calls(usize),
}

/// Registers are numbered in each function: its parameters, its results, and then the rest.
struct Step {
    rule: Rule,
    outputs: Vec<usize>,
    inputs: Vec<usize>,
}

#[derive(Default)]
struct Steps {
    steps: Vec<Step>,
    registers: usize,
    parameters: usize,
    is_kernel: bool,
    loops: bool,
    /// What is certain without solving.
    findings: Findings,
}

pub struct Tracer<'m> {
    numbers: HashMap<&'m str, usize>,
    functions: Vec<Steps>,
}

impl<'m> Tracer<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        let defined = || module.functions().filter(|each| each.body.is_some());
        let numbers = defined().map(|each| each.name).zip(0..).collect();
        let variables = module.variables().map(|each| each.name).collect();
        let functions = defined().map(|function| {
            let reader = Reader {
                functions: &numbers,
                variables: &variables,
                is_debug: module.is_debug(),
                registers: HashMap::new(),
                parameters: HashSet::new(),
                pointers: HashSet::new(),
                read: Steps::default(),
            };
            reader.read(function)
        });
        Self {
            functions: functions.collect(),
            numbers,
        }
    }

    /// For a function of the module, and all that it calls there.
    pub fn findings(&self, function: &str) -> Findings {
        let root = self.numbers[function];
        let (mut order, mut starts, mut end) = (Vec::new(), HashMap::new(), 0);
        let mut to_visit = vec![root];
        while let Some(number) = to_visit.pop() {
            let function = &self.functions[number];
            if *starts.entry(number).or_insert(end) == end {
                order.push((function, end));
                end += function.registers;
                to_visit.extend(function.steps.iter().filter_map(|step| match step.rule {
                    Rule::Calls(callee) => Some(callee),
                    _ => None,
                }));
            }
        }
        // The stack comes last.
        let mut values = vec![0; end + 1];
        let root = &self.functions[root];
        values[..root.parameters].fill(if root.is_kernel { NAMED } else { POINTER });
        let has_settled = (0..MAX_ROUNDS).any(|_| {
            let before = values.clone();
            for (function, start) in &order {
                for step in &function.steps {
                    self.apply(step, *start, &starts, &mut values);
                }
            }
            before == values
        });

        let (mut found, mut is_steered) = (Findings::default(), !has_settled);
        for (function, start) in &order {
            found.follows_pointers |= function.findings.follows_pointers || !has_settled;
            found.polls |= function.findings.polls;
            for step in &function.steps {
                let value = union(step, *start, &values);
                let is_foreign = value & POINTER != 0 || value & (NAMED | STACK) == 0;
                match step.rule {
                    Rule::Touches => found.follows_pointers |= is_foreign,
                    Rule::Branches => is_steered |= value & POLLED != 0,
                    Rule::Lends => found.lends_memory |= value & (NAMED | POINTER) != 0,
                    _ => {}
                }
            }
        }
        found.polls |= is_steered && order.iter().any(|(function, _)| function.loops);
        found
    }

    fn apply(&self, step: &Step, start: usize, starts: &HashMap<usize, usize>, values: &mut [u8]) {
        let (input, stack) = (union(step, start, values), values.len() - 1);
        let when = |condition: bool, origins: Origins| if condition { origins } else { 0 };
        let in_stack = |space, address: Origins| match space {
            None => address & STACK != 0,
            Some(space) => matches!(space, Space::Local | Space::Param),
        };
        let output = match step.rule {
            Rule::Gives(origins) => origins,
            Rule::Copies => input,
            Rule::Widens => input | when(input & INDEX != 0, POINTER),
            Rule::Scales => input & POLLED | when(input & (POINTER | INDEX) != 0, INDEX),
            Rule::Loads(space, loaded) => {
                let from_stack = in_stack(space, input);
                let from_elsewhere = match space {
                    None => input & (NAMED | POINTER) != 0,
                    Some(_) => !from_stack,
                };
                // One thread may poll for its block, and tell it through shared memory.
                let shared = when(space != Some(Space::Global), values[stack] & POLLED);
                when(from_stack, values[stack]) | when(from_elsewhere, loaded) | shared
            }
            Rule::Stores(space, address) => {
                let address = address.map_or(0, |register| values[start + register]);
                values[stack] |= when(in_stack(space, address), input)
                    | when(space != Some(Space::Global), input & POLLED);
                0
            }
            Rule::Calls(number) => {
                let (callee, there) = (&self.functions[number], starts[&number]);
                for (argument, parameter) in step.inputs.iter().zip(0..callee.parameters) {
                    values[there + parameter] |= values[start + argument];
                }
                for (output, result) in step.outputs.iter().zip(callee.parameters..callee.registers)
                {
                    values[start + output] |= values[there + result];
                }
                0
            }
            Rule::Touches | Rule::Branches | Rule::Lends => 0,
        };
        (step.outputs.iter()).for_each(|register| values[start + register] |= output);
    }
}

/// The loops of probes do not count.
fn may_loop(body: &Body<'_>) -> bool {
    let flow = ControlFlow::of(body);
    let mut branches = flow
        .backward_branches()
        .filter_map(|(at, _)| body.instruction(at));
    branches.any(|branch| !is_probe(branch)) || body.instructions().any(|it| it.1.opcode == "brx")
}

fn union(step: &Step, start: usize, values: &[Origins]) -> Origins {
    (step.inputs.iter()).fold(0, |all, register| all | values[start + register])
}

/// Turns one function into steps.
struct Reader<'a, 'm> {
    functions: &'a HashMap<&'m str, usize>,
    variables: &'a HashSet<&'m str>,
    is_debug: bool,
    registers: HashMap<&'m str, usize>,
    /// Those in the `.param` space.
    parameters: HashSet<&'m str>,
    /// Registers that certainly hold pointers. What is added to one is an offset.
    pointers: HashSet<usize>,
    read: Steps,
}

impl<'m> Reader<'_, 'm> {
    fn read(mut self, function: &'m Function<'m>) -> Steps {
        for variable in function.parameters.iter().chain(&function.results) {
            self.declare(variable.name, variable.space);
        }
        // So that no two functions start at one number.
        self.read.registers += 1;
        self.read.parameters = function.parameters.len();
        self.read.is_kernel = function.kind == FunctionKind::Entry;
        let statements = || function.body.iter().flat_map(|body| &body.statements);
        // A plain load is then made again in each round of a loop.
        let reloads = self.is_debug
            || statements().any(|statement| {
                matches!(&statement.kind, StatementKind::Instruction(it) if ["fence", "membar"].contains(&it.opcode))
            });
        self.read.loops = function.body.as_ref().is_some_and(may_loop);
        for statement in statements() {
            match &statement.kind {
                StatementKind::Variables(variables) => {
                    let named = variables.iter().filter(|it| it.space != Space::Reg);
                    named.for_each(|variable| self.declare(variable.name, variable.space));
                }
                StatementKind::Instruction(instruction) if !is_probe(instruction) => {
                    self.instruction(instruction, reloads);
                }
                _ => {}
            }
        }
        self.read
    }

    fn declare(&mut self, name: &'m str, space: Space) {
        let register = self.read.registers;
        self.read.registers += 1;
        self.registers.insert(name, register);
        match space {
            Space::Reg => {}
            Space::Param => drop(self.parameters.insert(name)),
            Space::Local => self.add(Rule::Gives(STACK), &[register], &[]),
            _ => self.add(Rule::Gives(NAMED), &[register], &[]),
        }
    }

    fn register(&mut self, name: &'m str) -> usize {
        if !self.registers.contains_key(name) {
            let is_variable = self.variables.contains(name);
            self.declare(
                name,
                if is_variable {
                    Space::Global
                } else {
                    Space::Reg
                },
            );
        }
        self.registers[name]
    }

    fn registers_in(&mut self, operands: &[Operand<'m>]) -> Vec<usize> {
        let mut registers = Vec::new();
        for operand in operands {
            operand.for_each_name(&mut |name| registers.push(self.register(name)));
        }
        registers
    }

    fn add(&mut self, rule: Rule, outputs: &[usize], inputs: &[usize]) {
        self.read.steps.push(Step {
            rule,
            outputs: outputs.into(),
            inputs: inputs.into(),
        });
    }

    fn instruction(&mut self, instruction: &'m Instruction<'m>, reloads: bool) {
        let operands = &instruction.operands[..];
        let guard = Vec::from_iter(instruction.guard.map(|it| self.register(it.predicate)));
        if let Effect::Touches(touch) = classify(instruction) {
            let base = Vec::from_iter(touch.address.base.map(|base| self.register(base)));
            self.add(Rule::Touches, &[], &base);
        }
        match instruction.opcode {
            "bra" | "ret" | "exit" | "trap" => return self.add(Rule::Branches, &[], &guard),
            "brx" => {
                let inputs = [self.registers_in(operands), guard].concat();
                return self.add(Rule::Branches, &[], &inputs);
            }
            "call" => return self.call(instruction),
            _ => {}
        }
        let is_address =
            |it: &Operand<'_>| matches!(it, Operand::Address(_) | Operand::Coordinates(_));
        if let Some(place) = operands.iter().position(is_address) {
            return self.access(instruction, place, reloads);
        }
        let Some((written, read)) = operands.split_at_checked(1) else {
            return;
        };
        let (outputs, inputs) = (self.registers_in(written), self.registers_in(read));
        let is_wide = (instruction.modifiers.iter()).any(|it| type_bytes(it) >= Some(8));
        let (rule, kept) = match (instruction.opcode, read) {
            ("mov" | "cvta", [Operand::Name(name)]) if self.parameters.contains(name) => {
                self.add(Rule::Stores(Some(Space::Local), None), &[], &inputs);
                (Rule::Gives(STACK), Vec::new())
            }
            ("mov", [Operand::Vector(_)]) | ("bfi", _) | ("shl", [_, Operand::Integer(32..)])
                if is_wide =>
            {
                (Rule::Widens, inputs.clone())
            }
            ("cvta", _) => {
                self.pointers.extend(&outputs);
                (Rule::Copies, inputs.clone())
            }
            ("add", _) if inputs.iter().any(|it| self.pointers.contains(it)) => {
                let pointers = inputs.iter().filter(|it| self.pointers.contains(it));
                let pointers = Vec::from_iter(pointers.copied());
                self.pointers.extend(&outputs);
                (Rule::Copies, pointers)
            }
            ("sub" | "subc", [first, ..]) => {
                (Rule::Copies, self.registers_in(std::slice::from_ref(first)))
            }
            ("mad" | "madc", [_, _, addend @ ..]) => (Rule::Copies, self.registers_in(addend)),
            (
                "mov" | "add" | "addc" | "and" | "or" | "xor" | "lop3" | "selp" | "slct" | "min"
                | "max" | "cvt" | "shr" | "shf" | "shfl" | "prmt" | "bfi" | "bfe" | "mapa",
                _,
            ) => (Rule::Copies, inputs.clone()),
            _ => (Rule::Scales, Vec::new()),
        };
        self.add(rule, &outputs, &kept);
        if kept.len() < inputs.len() || !guard.is_empty() {
            self.add(Rule::Scales, &outputs, &[inputs, guard].concat());
        }
    }

    /// Of any state space. `place` is the first operand in square brackets.
    fn access(&mut self, instruction: &'m Instruction<'m>, place: usize, reloads: bool) {
        let (operands, modifiers) = (&instruction.operands, || instruction.modifiers.iter());
        let space = modifiers().find_map(|name| Space::from_name(name));
        let outputs = self.registers_in(&operands[..place]);
        let address = self.registers_in(&operands[place..=place]);
        let stored = self.registers_in(&operands[place + 1..]);
        if let Operand::Address(at) = &operands[place]
            && at.base.is_some_and(|base| self.parameters.contains(base))
        {
            self.add(Rule::Copies, &outputs, &address);
            return self.add(Rule::Copies, &address, &stored);
        }
        let has = |names: &[&str]| modifiers().any(|it| names.contains(it));
        let sees_others = reloads
            || instruction.opcode == "atom"
            || has(&["volatile", "relaxed", "acquire", "mmio", "cv"]);
        let polls = sees_others && matches!(space, None | Some(Space::Global));
        let is_wide = modifiers().any(|it| type_bytes(it) >= Some(8));
        let loaded = if is_wide { POINTER } else { INDEX } | if polls { POLLED } else { 0 };
        match instruction.opcode {
            "ld" | "ldu" | "atom" => self.add(Rule::Loads(space, loaded), &outputs, &address),
            _ => self.add(Rule::Gives(loaded), &outputs, &[]),
        }
        self.add(Rule::Stores(space, address.first().copied()), &[], &stored);
    }

    fn call(&mut self, call: &'m Instruction<'m>) {
        let target = call_target(call).unwrap_or_default();
        let place = call
            .operands
            .iter()
            .position(|it| *it == Operand::Name(target));
        let mut list = |index: Option<usize>| match index.and_then(|it| call.operands.get(it)) {
            Some(Operand::List(all)) => Vec::from_iter(all.iter().map(|each| match each {
                Operand::Name(name) => self.register(name),
                _ => self.register(""),
            })),
            _ => Vec::new(),
        };
        let (results, arguments) = (list(Some(0)), list(place.map(|it| it + 1)));
        if let Some(&callee) = self.functions.get(target) {
            return self.add(Rule::Calls(callee), &results, &arguments);
        }
        if stores_result(target) {
            self.add(Rule::Lends, &[], &arguments[..arguments.len().min(1)]);
        }
        let findings = &mut self.read.findings;
        findings.follows_pointers |= !["vprintf", "free", "__assertfail"].contains(&target);
        // A child launch runs a kernel that is not traced with this one.
        findings.polls |= !is_builtin(target) || target.contains("Launch");
    }
}

/// The LLVM pass has put its own in already.
pub fn is_probe(instruction: &Instruction<'_>) -> bool {
    let mut found = false;
    for operand in &instruction.operands {
        operand.for_each_name(&mut |name| found |= name.contains("uvmprof_"));
    }
    found
}
