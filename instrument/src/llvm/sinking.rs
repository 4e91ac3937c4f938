//! Works out where the back end will put each load, because its probe must go there too.
//!
//! ```text
//! x = a[i];             if (i < n)
//! if (i < n)      ──►     use(a[i]);
//!   use(x);
//! ```
//!
//! The optimiser leaves many such loads above their guard. The back end then moves them down
//! (`MachineSink.cpp`), and drops those that nothing needs. A probe left behind would record
//! pages that no lane reads. Nothing is moved here, so the program's code stays as it was.

use std::collections::{HashMap, HashSet};

use inkwell::AtomicOrdering;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::targets::TargetData;
use inkwell::types::IntType;
use inkwell::values::{
    CallSiteValue, FunctionValue, InstructionOpcode as Opcode, InstructionValue, IntValue, PhiValue,
};

use super::flow::{Block, Flow};
use super::provenance::{Provenance, Reach};
use super::value::Value;

const MAX_LOAD_BYTES: u32 = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mobility {
    /// Computes a value and nothing else.
    Free,
    /// Moves, but not past a barrier.
    Load,
    /// An intrinsic that only reads. It never moves, and goes only if no barrier waits for it.
    Reader,
    Fixed,
    /// Is fixed, and may write memory.
    Barrier,
    /// Leaves no code.
    Note,
}

pub struct Sinking<'c> {
    flow: Flow<'c>,
    is_optimised: bool,
    with_barrier: HashSet<Block>,
    /// For each live instruction, the blocks that it passes through, from its own to its last.
    paths: HashMap<InstructionValue<'c>, Vec<Block>>,
}

impl<'c> Sinking<'c> {
    pub fn new(
        function: FunctionValue<'c>,
        provenance: &mut Provenance<'c>,
        layout: &TargetData,
    ) -> Self {
        let unoptimised = Attribute::get_named_enum_kind_id("optnone");
        let unoptimised = function.get_enum_attribute(AttributeLoc::Function, unoptimised);
        let mut sinking = Self {
            flow: Flow::new(function),
            is_optimised: unoptimised.is_none(),
            with_barrier: HashSet::new(),
            paths: HashMap::new(),
        };
        let mut blocks = Vec::new();
        for block in sinking.flow.post_order() {
            let instructions = sinking.flow.block(block).get_instructions();
            let rated: Vec<_> = instructions
                .map(|it| (it, mobility(it, provenance)))
                .collect();
            if rated.iter().any(|(_, it)| *it == Mobility::Barrier) {
                sinking.with_barrier.insert(block);
            }
            blocks.push((block, rated));
        }
        for (block, rated) in blocks {
            sinking.sink_block(block, &rated, layout);
        }
        sinking
    }

    /// The instruction that the probe goes before, or `None` if the access will not be made.
    pub fn place_for(&self, access: InstructionValue<'c>) -> Option<InstructionValue<'c>> {
        match self.paths.get(&access)?[..] {
            [_, .., last] => (self.flow.block(last).get_instructions())
                .find(|instruction| instruction.get_opcode() != Opcode::Phi),
            _ => Some(access),
        }
    }

    /// From the bottom, so that the users of each instruction have found their places.
    fn sink_block(
        &mut self,
        block: Block,
        rated: &[(InstructionValue<'c>, Mobility)],
        layout: &TargetData,
    ) {
        let mut is_above_barrier = false;
        for &(instruction, mobility) in rated.iter().rev() {
            is_above_barrier |= mobility == Mobility::Barrier;
            let path = match mobility {
                Mobility::Note => continue,
                Mobility::Fixed | Mobility::Barrier => vec![block],
                Mobility::Reader if is_above_barrier => vec![block],
                _ => match self.way_to_uses(instruction, block) {
                    None => continue,
                    Some(way) if mobility == Mobility::Free => self.follow(way, false),
                    Some(way) if mobility == Mobility::Load && !is_above_barrier => {
                        self.follow(way, true)
                    }
                    Some(_) => vec![block],
                },
            };
            self.paths.insert(instruction, path);
        }
        let loads = rated.iter().filter(|(_, it)| *it == Mobility::Load);
        self.keep_vectors_together(loads.map(|(load, _)| *load), layout);
    }

    /// Down the dominator tree, as far as all uses lie below. Gives `None` if there is no use.
    fn way_to_uses(&self, instruction: InstructionValue<'c>, own: Block) -> Option<Vec<Block>> {
        let value = Value::of(instruction);
        let mut uses = Vec::new();
        for user in value.users().into_iter().filter_map(Value::instruction) {
            if let Ok(phi) = PhiValue::try_from(user) {
                let sources = phi
                    .get_incomings()
                    .filter(|(it, _)| Value::of(*it) == value);
                uses.extend(sources.map(|(_, block)| self.flow.index(block)));
            } else if let Some(path) = self.paths.get(&user) {
                uses.extend(path.last());
            } else if !self.is_optimised && user.get_parent() != instruction.get_parent() {
                uses.push(own);
            }
        }
        if !self.is_optimised {
            return uses.first().map(|_| vec![own]);
        }
        let ways = uses.into_iter().map(|used| {
            let above = self.flow.dominators_of(used);
            let mut way: Vec<_> = above.take_while(|block| *block != own).collect();
            way.push(own);
            way.reverse();
            way
        });
        ways.reduce(|first, second| common_start(&first, &second).into())
    }

    /// The part of the way that the back end takes.
    fn follow(&self, mut way: Vec<Block>, is_load: bool) -> Vec<Block> {
        let is_clear = |block: &Block| !self.with_barrier.contains(block);
        let takes = |step: usize| {
            let (from, to) = (way[step - 1], way[step]);
            // What has moved is at the top of its new block.
            let may_leave = !is_load || step == 1 || is_clear(&from);
            let may_join = || {
                let between = || self.flow.between(from, to);
                !self.flow.is_loop_header(to)
                    && (!is_load || between().is_some_and(|blocks| blocks.iter().all(is_clear)))
            };
            self.flow.successors(from).count() > 1
                && may_leave
                && !self.will_be_merged(to)
                && (!self.flow.is_join(to) || may_join())
        };
        let steps = (1..way.len()).take_while(|step| takes(*step)).count();
        way.truncate(1 + steps);
        way
    }

    /// An empty block is kept only before a loop.
    fn will_be_merged(&self, block: Block) -> bool {
        let mut instructions = self.flow.block(block).get_instructions();
        let successors: Vec<_> = self.flow.successors(block).collect();
        instructions.all(|it| matches!(it.get_opcode(), Opcode::Phi | Opcode::Br))
            && matches!(successors[..], [next] if !self.flow.is_loop_header(next))
    }

    /// Neighbours in an aligned structure become one vector load, which moves as one.
    fn keep_vectors_together(
        &mut self,
        loads: impl Iterator<Item = InstructionValue<'c>>,
        layout: &TargetData,
    ) {
        let mut by_base: HashMap<_, Vec<_>> = HashMap::new();
        for load in loads.filter(|load| self.paths.contains_key(load)) {
            let (base, offset) = base_and_offset(Value::of(load).operands()[0]);
            by_base.entry(base).or_default().push((offset, load));
        }
        for loads in by_base.values() {
            for &(start, first) in loads {
                let bytes = first.get_alignment().unwrap_or(1).min(MAX_LOAD_BYTES);
                if u64::from(bytes) <= layout.get_store_size(&first.get_type()) {
                    continue;
                }
                let span = start..start.saturating_add(bytes.into());
                let vector = || loads.iter().filter(|(offset, _)| span.contains(offset));
                let paths = vector().map(|(_, load)| &self.paths[load][..]);
                let shared = paths.reduce(common_start).unwrap_or_default().to_vec();
                self.paths
                    .extend(vector().map(|(_, load)| (*load, shared.clone())));
            }
        }
    }
}

fn common_start<'a>(first: &'a [Block], second: &[Block]) -> &'a [Block] {
    &first[..first.iter().zip(second).take_while(|(a, b)| a == b).count()]
}

/// The optimiser writes every constant offset in bytes.
fn base_and_offset(pointer: Value<'_>) -> (Value<'_>, i64) {
    let step = || {
        let element = pointer.instruction()?.get_gep_source_element_type().ok()?;
        let is_byte = IntType::try_from(element).is_ok_and(|it| it.get_bit_width() == 8);
        let [base, index] = pointer.operands()[..] else {
            return None;
        };
        let bytes = IntValue::try_from(index.basic()?).ok()?;
        Some((base, bytes.get_sign_extended_constant()?)).filter(|_| is_byte)
    };
    step().unwrap_or((pointer, 0))
}

fn mobility<'c>(instruction: InstructionValue<'c>, provenance: &mut Provenance<'c>) -> Mobility {
    let operands = Value::of(instruction).operands();
    match instruction.get_opcode() {
        Opcode::Load => {
            let is_plain = instruction.get_volatile() == Ok(false)
                && instruction.get_atomic_ordering() == Ok(AtomicOrdering::NotAtomic);
            match provenance.of(operands[0]) {
                _ if !is_plain => Mobility::Barrier,
                Reach::ReadOnly => Mobility::Fixed,
                _ => Mobility::Load,
            }
        }
        Opcode::Store | Opcode::AtomicRMW | Opcode::AtomicCmpXchg => Mobility::Barrier,
        Opcode::Fence | Opcode::VAArg => Mobility::Barrier,
        Opcode::Call => mobility_of_call(instruction, operands[operands.len() - 1]),
        Opcode::Phi | Opcode::Alloca => Mobility::Fixed,
        _ if instruction.is_terminator() => Mobility::Fixed,
        _ => Mobility::Free,
    }
}

fn mobility_of_call(instruction: InstructionValue<'_>, callee: Value<'_>) -> Mobility {
    /// In `memory(...)`, which has a read bit and a write bit for each kind of memory.
    const WRITES: u64 = 0b10_10_10;
    const NOTES: [&str; 4] = ["assume", "experimental.noalias", "invariant", "lifetime"];

    if let Some(assembly) = callee.assembly() {
        return match assembly {
            _ if assembly.clobbers_memory => Mobility::Barrier,
            _ if assembly.has_side_effects => Mobility::Fixed,
            _ => Mobility::Free,
        };
    }
    let function = CallSiteValue::try_from(instruction).ok();
    let function = function.and_then(CallSiteValue::get_called_fn_value);
    let (Some(name), Some(function)) = (callee.intrinsic(), function) else {
        return Mobility::Barrier;
    };
    let attribute = |name| {
        let kind = Attribute::get_named_enum_kind_id(name);
        function.get_enum_attribute(AttributeLoc::Function, kind)
    };
    match attribute("memory").map(Attribute::get_enum_value) {
        _ if NOTES.iter().any(|it| name["llvm.".len()..].starts_with(it)) => Mobility::Note,
        Some(0) if attribute("convergent").is_none() => Mobility::Free,
        Some(memory) if memory & WRITES == 0 => Mobility::Reader,
        _ => Mobility::Barrier,
    }
}
