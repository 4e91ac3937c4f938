//! Finds the instructions that look as if they reach global memory, and never do.

use std::collections::{BTreeSet, HashSet};

use uvmprof_ptx::{Analysis, Function, Instruction, Module, Operand, Space, dead_loads};

use super::classify::{Effect, classify};

/// The statements that ptxas drops, and those that can only reach the stack or shared memory. Under
/// `-G` most accesses are of that kind, and probes on them would make ptxas take minutes.
pub fn no_access<'m>(
    module: &Module<'_>,
    function: &Function<'m>,
    analysis: &Analysis<'m>,
) -> BTreeSet<usize> {
    let elsewhere = never_global(function, analysis);
    let is_elsewhere = |at: &usize| match analysis.body.instruction(*at).map(classify) {
        Some(Effect::Touches(it)) => {
            it.generic && it.address.base.is_some_and(|base| elsewhere.contains(base))
        }
        _ => false,
    };
    let dropped = (!module.is_debug()).then(|| dead_loads(function));
    let all = 0..analysis.body.statements.len();
    all.filter(is_elsewhere)
        .chain(dropped.into_iter().flatten())
        .collect()
}

/// The registers whose every definition converts a local or shared address to a generic one, or adds a
/// constant to such a register.
fn never_global<'m>(function: &Function<'m>, analysis: &Analysis<'m>) -> HashSet<&'m str> {
    let Analysis { body, def_use, .. } = analysis;
    let instructions = |indices: &'_ [usize]| {
        Vec::from_iter(indices.iter().filter_map(|at| body.instruction(*at)))
    };
    // All are taken to be such, until a definition shows otherwise.
    let mut proven = HashSet::from_iter(def_use.defined());
    function
        .parameters
        .iter()
        .for_each(|it| _ = proven.remove(it.name));
    let mut to_check = Vec::from_iter(proven.iter().copied());
    while let Some(name) = to_check.pop() {
        let keeps_it =
            |definition: &&Instruction<'m>| match (definition.opcode, &definition.operands[..]) {
                ("cvta", [Operand::Name(_), _]) => leaves_local_or_shared(definition),
                ("mov", [Operand::Name(_), Operand::Name(from)])
                | ("add", [Operand::Name(_), Operand::Name(from), Operand::Integer(_)]) => {
                    proven.contains(from)
                }
                _ => false,
            };
        if proven.contains(name) && !instructions(def_use.definitions(name)).iter().all(keeps_it) {
            proven.remove(name);
            let users = instructions(def_use.uses(name));
            to_check.extend(users.iter().flat_map(|user| user.written()));
        }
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
        let function = module.functions().next().unwrap();
        let found = never_global(function, &Analysis::of(function.body.as_ref().unwrap()));
        assert_eq!(found, ["stack", "slot", "copy"].into());
    }
}
