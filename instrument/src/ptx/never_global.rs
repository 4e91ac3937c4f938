//! Finds registers that can only point into the stack or shared memory. Under `-G` most accesses
//! go through these, and probes on them would make ptxas take minutes.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{Function, Instruction, Operand, Space};

/// Those whose every definition converts a local or shared address to a generic one, or adds a
/// constant to such a register. Registers of one name in different scopes count as one.
pub fn never_global<'m>(function: &'m Function<'m>) -> HashSet<&'m str> {
    let mut unknown: Vec<_> = function.parameters.iter().map(|it| it.name).collect();
    let mut derived: HashMap<&str, Vec<&str>> = HashMap::new();
    let mut proven = HashSet::new();
    let instructions = function.body.iter().flat_map(|body| body.instructions());
    for (_, instruction) in instructions {
        match (instruction.opcode, &instruction.operands[..]) {
            ("cvta", [Operand::Name(to), _]) if leaves_local_or_shared(instruction) => {
                proven.insert(*to);
            }
            ("mov", [Operand::Name(to), Operand::Name(from)])
            | ("add", [Operand::Name(to), Operand::Name(from), Operand::Integer(_)]) => {
                derived.entry(from).or_default().push(to);
            }
            (_, [] | [Operand::Address(_), ..]) => {}
            (_, [written, ..]) => written.for_each_name(&mut |name| unknown.push(name)),
        }
    }
    proven.extend(derived.values().flatten());
    // Symbols and special registers have no definition.
    unknown.extend(derived.keys().filter(|from| !proven.contains(*from)));
    while let Some(name) = unknown.pop() {
        proven.remove(name);
        unknown.extend(derived.remove(name).into_iter().flatten());
    }
    proven
}

fn leaves_local_or_shared(cvta: &Instruction<'_>) -> bool {
    let mut spaces = cvta
        .modifiers
        .iter()
        .filter_map(|name| Space::from_name(name));
    !cvta.has_modifier("to") && matches!(spaces.next(), Some(Space::Local | Space::Shared))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_other_definition_spoils_a_register_and_all_that_come_from_it() {
        let source = ".version 8.0 .target sm_80 .func f(.reg .b64 given) {
            cvta.local.u64 stack, depot;  add.u64 slot, stack, 8;  mov.b64 copy, slot;
            st.u32 [stack], 1;  add.u64 slot, slot, 4;
            cvta.shared.u64 either, tile;  add.u64 beyond, either, 4;  @p ld.u64 either, [stack];
            cvta.local.u64 packed, depot;  ld.v2.u64 {packed, other}, [stack];
            @p mov.b64 given, stack;  mov.u64 symbol, table;  add.u64 indexed, stack, other;
            cvta.to.local.u64 window, stack;
        }";
        let module = uvmprof_ptx::parse(source).unwrap();
        let found = never_global(module.functions().next().unwrap());
        assert_eq!(found, ["stack", "slot", "copy"].into());
    }
}
