//! Works out what each value of a kernel depends on: only the launch, or also data.
//!
//! A register has the worst [`Value`] of all that is ever written to it, and of the branches that
//! decide whether those writes happen. Registers of one name in different scopes count as one.

use std::collections::{BTreeSet, HashMap};

use uvmprof_ptx::{
    Analysis, Block, ControlDependence, Function, FunctionKind, Instruction, Module, Operand,
    Space, StatementKind, Variable,
};

use super::calls::{Callees, callees_of};
use super::opcodes::family_of;
use super::steps::step_of;

/// With `.sync`, their results depend on nothing but the operands of the lanes that they name.
const COLLECTIVES: [&str; 3] = ["shfl", "vote", "redux"];
const SAME_IN_A_ROW: [&str; 4] = ["%tid", "%ntid", "%ctaid", "%nctaid"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value {
    /// Fixed, and this much above that of the thread one lower in `%tid.x`, as long as the two take
    /// the same branches and nothing wraps around.
    Step(i64),
    /// It follows from the arguments, the grid, the block and which thread this is.
    Fixed,
    /// It may depend on memory, a clock or how the GPU schedules.
    Data,
}

impl Value {
    pub const UNIFORM: Self = Self::Step(0);

    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Data, _) | (_, Self::Data) => Self::Data,
            _ if self == other => self,
            _ => Self::Fixed,
        }
    }
}

pub struct Dependence<'a> {
    pub function: &'a Function<'a>,
    pub analysis: &'a Analysis<'a>,
    pub control: ControlDependence,
    pub callees: Callees,
    pub depths: Vec<u32>,
    module: &'a Module<'a>,
    /// The kernel's own, from all scopes.
    declared: Vec<&'a Variable<'a>>,
    registers: HashMap<&'a str, Value>,
    /// For each block, what decides whether it runs.
    guards: Vec<Value>,
}

impl<'a> Dependence<'a> {
    /// Gives `None` unless this is a kernel, and its text shows all the ways that a thread can go.
    pub fn of(
        module: &'a Module<'a>,
        function: &'a Function<'a>,
        analysis: &'a Analysis<'a>,
        is_relocatable: bool,
    ) -> Option<Self> {
        // One block can keep another from running with `clusterlaunchcontrol`.
        let is_known = |opcode| family_of(opcode).is_some() && opcode != "clusterlaunchcontrol";
        let is_plain = function.kind == FunctionKind::Entry
            && !module.is_debug()
            && analysis
                .body
                .instructions()
                .all(|(_, it)| is_known(it.opcode));
        if !is_plain {
            return None;
        }
        let declared = analysis
            .body
            .statements
            .iter()
            .flat_map(|it| match &it.kind {
                StatementKind::Variables(variables) => &variables[..],
                _ => &[],
            });
        let mut found = Self {
            function,
            analysis,
            control: ControlDependence::of(&analysis.flow)?,
            callees: callees_of(module, function, is_relocatable)?,
            depths: analysis.body.depths(),
            module,
            declared: declared.collect(),
            registers: HashMap::new(),
            guards: vec![Value::UNIFORM; analysis.flow.blocks().len()],
        };
        // What waits for a register that is never given a value gets garbage.
        for unset in [None, Some(Value::Data)] {
            while found.propagate(unset) {}
        }
        Some(found)
    }

    pub fn value(&self, operand: &Operand<'_>) -> Value {
        self.value_so_far(operand).unwrap_or(Value::Data)
    }

    /// What decides whether, and how often, the instruction at `at` runs.
    pub fn guard(&self, at: usize) -> Value {
        let own = (self.analysis.body.instruction(at)).and_then(|it| it.guard);
        let own = own.map_or(Value::UNIFORM, |it| {
            self.value(&Operand::Name(it.predicate))
        });
        own.join(self.guards[self.analysis.flow.block_of(at)])
    }

    /// The declaration of a register of the kernel's.
    pub fn register(&self, name: &str) -> Option<&'a Variable<'a>> {
        let mut declared = self.declared.iter().copied();
        declared.find(|it| it.space == Space::Reg && it.declares(name))
    }

    /// The index of the kernel's parameter with this name.
    pub fn parameter(&self, name: &str) -> Option<usize> {
        let index = self
            .function
            .parameters
            .iter()
            .position(|it| it.name == name);
        index.filter(|_| !self.declared.iter().any(|it| it.declares(name)))
    }

    /// The statements that decide whether some instructions run, and the given registers of each.
    pub fn slice(&self, uses: impl IntoIterator<Item = (usize, Vec<&'a str>)>) -> BTreeSet<usize> {
        let Analysis {
            body,
            flow,
            def_use,
            ..
        } = self.analysis;
        let (mut slice, mut to_visit) = (BTreeSet::new(), Vec::from_iter(uses));
        while let Some((at, names)) = to_visit.pop() {
            let deciders = self.control.deciders(flow.block_of(at)).iter();
            let branches = deciders.map(|block| flow.statements(*block).end - 1);
            let definitions = names.iter().flat_map(|name| def_use.definitions(name));
            for at in branches
                .chain(definitions.copied())
                .filter(|at| slice.insert(*at))
            {
                to_visit.extend(body.instruction(at).map(|it| (at, it.read())));
            }
        }
        slice
    }

    /// Says whether anything changed.
    fn propagate(&mut self, unset: Option<Value>) -> bool {
        let (Analysis { body, flow, .. }, mut has_changed) = (self.analysis, false);
        for block in flow.blocks() {
            let deciders = self.control.deciders(block).iter();
            let guard = deciders.fold(self.guards[block], |guard, decider| {
                let decision = self.decision(*decider).or(unset).unwrap_or(Value::UNIFORM);
                guard.join(decision).join(self.guards[*decider])
            });
            has_changed |= std::mem::replace(&mut self.guards[block], guard) != guard;
            for at in flow.statements(block) {
                let Some(instruction) = body.instruction(at) else {
                    continue;
                };
                let Some(value) = self.result(instruction, at, guard).or(unset) else {
                    continue;
                };
                for name in instruction.written() {
                    let old = self.registers.get(name).copied();
                    let new = old.map_or(value, |old| old.join(value));
                    has_changed |= self.registers.insert(name, new) != Some(new);
                }
            }
        }
        has_changed
    }

    /// What the last instruction of a block goes by.
    fn decision(&self, block: Block) -> Option<Value> {
        let at = self.analysis.flow.statements(block).end - 1;
        let branch = self.analysis.body.instruction(at)?;
        let guard = self.own_guard(branch, at)?;
        match (branch.opcode, branch.operands.first()) {
            ("brx", Some(index)) => Some(guard.join(self.value_so_far(index)?).join(Value::Fixed)),
            _ => Some(guard),
        }
    }

    /// A scout copies no inner scope, so nothing in one has a step.
    fn own_guard(&self, instruction: &Instruction<'_>, at: usize) -> Option<Value> {
        let least = if self.depths[at] == 0 {
            Value::UNIFORM
        } else {
            Value::Fixed
        };
        match instruction.guard {
            Some(guard) => Some(least.join(self.value_so_far(&Operand::Name(guard.predicate))?)),
            None => Some(least),
        }
    }

    /// `None` while an input has no value yet.
    fn result(&self, instruction: &Instruction<'_>, at: usize, guard: Value) -> Option<Value> {
        let Instruction {
            opcode, operands, ..
        } = instruction;
        let has = |modifier| instruction.has_modifier(modifier);
        // ptxas may fuse these in one build of a kernel and not in the other.
        let may_fuse = matches!(*opcode, "add" | "sub")
            && instruction
                .modifiers
                .iter()
                .any(|it| it.starts_with(['f', 'b']))
            && !["rn", "rz", "rm", "rp"].into_iter().any(has);
        let is_collective = COLLECTIVES.contains(opcode) && has("sync");
        let is_pure = instruction.is_pure() && !may_fuse;
        let reads_parameter = *opcode == "ld"
            && instruction
                .modifiers
                .iter()
                .any(|it| it.starts_with("param"));
        if !(is_pure || is_collective || reads_parameter) {
            return Some(Value::Data);
        }
        let inputs = operands.iter().skip(1).map(|it| self.value_so_far(it));
        let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
        let guard = guard.join(self.own_guard(instruction, at)?);
        let worst = inputs.iter().fold(guard, |worst, it| worst.join(*it));
        // A stand-in for a special register has 32 bits.
        let is_narrowed = operands
            .iter()
            .any(|it| matches!(it, Operand::Component(..)))
            && !instruction
                .modifiers
                .last()
                .is_some_and(|it| it.ends_with("32"));
        if is_collective || is_narrowed || guard != Value::UNIFORM {
            return Some(worst.join(Value::Fixed));
        }
        let step = (worst == Value::Fixed)
            .then(|| step_of(self, instruction))
            .flatten();
        Some(step.map_or(worst, |(step, _)| Value::Step(step)))
    }

    fn value_so_far(&self, operand: &Operand<'_>) -> Option<Value> {
        use Operand::*;
        Some(match operand {
            Integer(_) | Float32(_) | Float64(_) => Value::UNIFORM,
            Component("%tid", "x") => Value::Step(1),
            Component(name, _) if SAME_IN_A_ROW.contains(name) => Value::UNIFORM,
            Name(name) | Offset(name, _) => self.value_of_name(name)?,
            Address(address) => match address.base {
                Some(base) => self.value_of_name(base)?,
                None => Value::UNIFORM,
            },
            Not(inner) => self.value_so_far(inner)?,
            Vector(all) => (all.iter()).try_fold(Value::UNIFORM, |worst, it| {
                Some(worst.join(self.value_so_far(it)?))
            })?,
            _ => Value::Data,
        })
    }

    fn value_of_name(&self, name: &str) -> Option<Value> {
        if !self.analysis.def_use.definitions(name).is_empty() {
            return self.registers.get(name).copied();
        }
        let own = self
            .declared
            .iter()
            .find(|it| it.declares(name))
            .map(|it| it.space);
        let outer = || {
            self.module
                .variables()
                .find(|it| it.name == name)
                .map(|it| it.space)
        };
        let is_lane =
            name.starts_with("%lane") || ["WARP_SZ", "%dynamic_smem_size"].contains(&name);
        Some(match own {
            Some(Space::Shared | Space::Local) => Value::Fixed,
            Some(_) => Value::Data,
            None if self.parameter(name).is_some() => Value::UNIFORM,
            None if is_lane => Value::Fixed,
            None => match outer() {
                Some(Space::Global) => Value::UNIFORM,
                Some(Space::Shared | Space::Const) => Value::Fixed,
                _ => Value::Data,
            },
        })
    }
}
