//! Loads whose values nothing needs. ptxas drops them when it optimises, so no lane makes them.

use std::collections::{BTreeSet, HashSet};

use super::def_use::DefUse;
use crate::{Function, Instruction};

/// The indices of those statements. Some that ptxas drops may be missing.
pub fn dead_loads(function: &Function<'_>) -> BTreeSet<usize> {
    let Some(body) = &function.body else {
        return BTreeSet::new();
    };
    let is_load = |it: &Instruction<'_>| {
        matches!(it.opcode, "ld" | "ldu")
            && !["volatile", "acquire", "mmio"]
                .iter()
                .any(|name| it.has_modifier(name))
    };
    let instructions =
        || (0..body.statements.len()).filter_map(|at| Some((at, body.instruction(at)?)));
    let has_effect =
        |it: &Instruction<'_>| !(is_load(it) || it.is_pure() && !it.has_modifier("cc"));
    let needed = instructions()
        .filter(|(_, it)| has_effect(it))
        .flat_map(|(_, it)| it.read());
    let mut to_visit = Vec::from_iter(needed.chain(function.results.iter().map(|it| it.name)));
    let (def_use, mut live) = (DefUse::of(body), HashSet::new());
    while let Some(name) = to_visit.pop() {
        if live.insert(name) {
            let definitions = def_use
                .definitions(name)
                .iter()
                .filter_map(|at| body.instruction(*at));
            to_visit.extend(definitions.flat_map(Instruction::read));
        }
    }
    let dead = instructions()
        .filter(|(_, it)| is_load(it) && !it.written().iter().any(|name| live.contains(name)));
    dead.map(|(at, _)| at).collect()
}
