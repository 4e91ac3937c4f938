//! Declares each kernel's marker, with what it or anything that it may call leaves unprobed.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{Function, FunctionKind, Module, Operand, Rewrite};
use uvmprof_runtime_device::{Marker, Unprobed};

/// `own` has each defined function's marker for its body alone.
pub fn mark_kernels(
    module: &Module<'_>,
    own: &HashMap<&str, Marker>,
    rewrite: &mut Rewrite<'_>,
) -> Vec<(String, Vec<Unprobed>)> {
    let declared: HashSet<_> = module.functions().map(|function| function.name).collect();
    let defined = || {
        module
            .functions()
            .filter(|function| function.body.is_some())
    };
    let device_functions = || defined().filter(|function| function.kind == FunctionKind::Func);
    let callees: HashMap<_, HashSet<_>> = defined()
        .map(|function| {
            let mut targets: HashSet<_> = call_targets(function).collect();
            // A call through a register may reach any of them.
            if !targets.is_subset(&declared) {
                targets.extend(device_functions().map(|callee| callee.name));
            }
            (function.name, targets)
        })
        .collect();

    let mut unprobed = Vec::new();
    for kernel in defined().filter(|function| function.kind == FunctionKind::Entry) {
        let mut marker = Marker::default();
        let (mut visited, mut to_visit) = (HashSet::new(), vec![kernel.name]);
        while let Some(name) = to_visit.pop() {
            if let Some(body) = own.get(name).filter(|_| visited.insert(name)) {
                body.unprobed().for_each(|kind| marker.add(kind));
                to_visit.extend(&callees[name]);
            }
        }
        rewrite.insert(
            module.header_end(),
            format!(" {}", marker.declaration(kernel.name)),
        );
        if marker != Marker::default() {
            unprobed.push((kernel.name.to_owned(), marker.unprobed().collect()));
        }
    }
    unprobed
}

/// The function or register that each `call` names.
pub fn call_targets<'m>(function: &Function<'m>) -> impl Iterator<Item = &'m str> {
    let instructions = function.body.iter().flat_map(|body| body.instructions());
    instructions
        .filter(|(_, instruction)| instruction.opcode == "call")
        .filter_map(|(_, call)| {
            call.operands.iter().find_map(|operand| match operand {
                Operand::Name(name) => Some(*name),
                _ => None,
            })
        })
}
