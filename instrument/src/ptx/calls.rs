//! Calls, and what those into the driver and the device runtime do to global memory.

use std::collections::HashSet;

use uvmprof_ptx::{Analysis, Function, FunctionKind, Instruction, Linkage, Module, Operand};
use uvmprof_runtime_device::Pool;

use super::classify::{Effect, classify};
use super::no_access::no_access;

/// The driver supplies these.
pub const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

/// The function or register that a `call` names.
pub fn call_target<'m>(instruction: &Instruction<'m>) -> Option<&'m str> {
    let name = |operand: &Operand<'m>| match operand {
        Operand::Name(name) => Some(*name),
        _ => None,
    };
    (instruction.opcode == "call").then(|| instruction.operands.iter().find_map(name))?
}

pub fn call_targets<'m>(function: &Function<'m>) -> impl Iterator<Item = &'m str> {
    let instructions = function.body.iter().flat_map(|body| body.instructions());
    instructions.filter_map(|(_, instruction)| call_target(instruction))
}

/// What all the functions that a kernel calls may do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callees {
    /// None reaches global memory.
    Inert,
    Active,
}

/// Gives `None` if one of them is unknown, or may end its thread.
pub fn callees_of(
    module: &Module<'_>,
    kernel: &Function<'_>,
    is_relocatable: bool,
) -> Option<Callees> {
    let (mut found, mut visited) = (Callees::Inert, HashSet::new());
    let mut to_visit = Vec::from_iter(call_targets(kernel));
    while let Some(name) = to_visit.pop() {
        if !visited.insert(name) {
            continue;
        }
        let Some((function, body)) = module
            .functions()
            .find_map(|it| (it.name == name).then_some((it, it.body.as_ref()?)))
        else {
            if !["vprintf", "__assertfail"].contains(&name) {
                found = is_builtin(name).then_some(Callees::Active)?;
            }
            continue;
        };
        // The linker may take another file's.
        if is_relocatable && function.linkage == Linkage::Weak {
            return None;
        }
        let no_access = no_access(module, function, &Analysis::of(body));
        for at in (0..body.statements.len()).filter(|at| !no_access.contains(at)) {
            match body.instruction(at) {
                Some(it) if it.opcode == "exit" => return None,
                Some(it) if !matches!(classify(it), Effect::None) => found = Callees::Active,
                _ => {}
            }
        }
        to_visit.extend(call_targets(function));
    }
    Some(found)
}

/// The device functions whose address is taken.
pub fn pointed_at<'m>(module: &'m Module<'m>) -> HashSet<&'m str> {
    let functions = module
        .functions()
        .filter(|it| it.kind == FunctionKind::Func);
    let functions: HashSet<_> = functions.map(|it| it.name).collect();
    let initializers = module.variables().filter_map(|it| it.initializer.as_ref());
    let bodies = module.functions().filter_map(|each| each.body.as_ref());
    let operands = (bodies.flat_map(|body| body.instructions()))
        .filter(|(_, instruction)| call_target(instruction).is_none())
        .flat_map(|(_, instruction)| &instruction.operands);
    let mut found = HashSet::new();
    for operand in initializers.chain(operands) {
        operand.for_each_name(&mut |name| found.extend(functions.get(name)));
    }
    found
}

/// Whether NVIDIA supplies the function. Its own bookkeeping is no access of the program's.
pub fn is_builtin(function: &str) -> bool {
    SYSTEM_CALLS.contains(&function)
        || function.starts_with("__cuda")
        || (function.strip_prefix("cuda")).is_some_and(|rest| rest.starts_with(char::is_uppercase))
}

/// The pool that the function returns a pointer into.
pub fn pool_of(function: &str) -> Option<Pool> {
    match function {
        "malloc" | "__cuda_syscall_aligned_malloc" => Some(Pool::Heap),
        _ => (is_builtin(function) && function.contains("GetParameterBuffer"))
            .then_some(Pool::ChildArguments),
    }
}

/// What the function does where no probe can see it, in words for the user.
pub fn unprobed_work_of(function: &str) -> Option<&'static str> {
    let kinds = [
        ("Memcpy", "device-side copies"),
        ("Memset", "device-side memsets"),
        ("GraphLaunch", "device-side graph launches"),
        ("GraphKernelNode", "device-side updates of graph nodes"),
    ];
    let kind = kinds.iter().find(|(part, _)| function.contains(part));
    kind.filter(|_| is_builtin(function)).map(|(_, what)| *what)
}

pub const STORED_RESULTS: &str = "device-runtime stores of results";

/// Whether a function of the device runtime writes through its first argument.
pub fn stores_result(function: &str) -> bool {
    let kinds = [
        "Malloc",
        "CreateWithFlags",
        "GetDevice",
        "DeviceGet",
        "FuncGetAttributes",
        "RuntimeGetVersion",
        "Occupancy",
    ];
    is_builtin(function) && kinds.iter().any(|kind| function.contains(kind))
}
