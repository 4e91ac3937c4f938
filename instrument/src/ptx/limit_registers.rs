//! Keeps probes from costing a kernel any resident warp.
//!
//! Otherwise a block of 1,024 threads could stop fitting an SM, or a cooperative grid the GPU.
//! With a limit, ptxas spills instead, which is slower but launches.

use std::collections::{HashMap, HashSet};

use uvmprof_ptx::{Function, FunctionKind, ItemKind, Linkage, Module, Rewrite};

use super::calls::{SYSTEM_CALLS, call_targets, pointed_at};
use super::unit::Unit;

/// An SM has four schedulers with this many registers per lane each, given out in eights.
const REGISTERS_PER_LANE: u32 = 512;
const ALLOCATION_UNIT: u32 = 8;
const MAX_WARPS_PER_SCHEDULER: u32 = 16;
const LARGEST_BLOCK_WARPS_PER_SCHEDULER: u32 = 8;
const MAX_REGISTERS: u32 = 255;

pub fn limit_registers(unit: &mut Unit<'_, '_>) {
    let (module, options, rewrite) = (unit.module, unit.options, &mut unit.rewrite);
    let limitable = options.relocatable.then(|| limitable_functions(module));
    let kernels = module
        .functions()
        .filter(|function| function.kind == FunctionKind::Entry && function.body.is_some());
    let defined = module.functions().filter(|each| each.body.is_some());
    let callees = defined.filter(|_| options.relocatable);
    let callees: HashMap<_, HashSet<_>> = callees
        .map(|it| (it.name, call_targets(it).collect()))
        .collect();
    for kernel in kernels {
        let Some(mut used) = options.registers.get(kernel.name).copied() else {
            continue;
        };
        if (limitable.as_ref()).is_some_and(|limitable| !calls_only(kernel, limitable)) {
            continue;
        }
        // In relocatable code, a kernel's count leaves out those of its callees.
        let (mut visited, mut to_visit) = (HashSet::new(), vec![kernel.name]);
        while let Some(name) = to_visit.pop() {
            used = used.max(options.registers.get(name).copied().unwrap_or(0));
            let next = callees.get(name).into_iter().flatten();
            to_visit.extend(next.filter(|callee| visited.insert(**callee)));
        }
        set_limit(kernel, "maxnreg", ceiling_at_same_occupancy(used), rewrite);
    }
}

/// Unless the function has such a directive with a lower limit.
pub fn set_limit(function: &Function<'_>, name: &str, limit: u32, rewrite: &mut Rewrite<'_>) {
    match function.directives.iter().find(|it| it.name == name) {
        Some(own) if own.values.first().is_some_and(|own| *own <= limit) => {}
        Some(own) => rewrite.replace(own.span.clone(), format!(".{name} {limit}")),
        None => rewrite.insert(function.directives_span.end, format!(" .{name} {limit} ")),
    }
}

/// The device linker refuses a kernel whose limit is below what its callees take. ptxas passes the
/// limit on to a callee only if no other file or pointer can reach it.
fn limitable_functions<'m>(module: &'m Module<'m>) -> HashSet<&'m str> {
    let mut private: HashSet<_> = (module.functions())
        .filter(|each| each.linkage == Linkage::Internal)
        .map(|each| each.name)
        .collect();
    let pointed_at = pointed_at(module);
    private.retain(|name| !pointed_at.contains(name));
    for item in &module.items {
        if let ItemKind::Alias { function, .. } = item.kind {
            private.remove(function);
        }
    }

    let mut limitable = HashSet::from(SYSTEM_CALLS);
    limitable.retain(|name| {
        !module
            .functions()
            .any(|it| it.name == *name && it.body.is_some())
    });
    let mut left: Vec<_> = (module.functions())
        .filter(|each| each.body.is_some() && private.contains(each.name))
        .collect();
    loop {
        let found: Vec<_> = (left.extract_if(.., |each| calls_only(each, &limitable))).collect();
        if found.is_empty() {
            return limitable;
        }
        limitable.extend(found.iter().map(|each| each.name));
    }
}

fn calls_only(function: &Function<'_>, callees: &HashSet<&str>) -> bool {
    call_targets(function).all(|target| callees.contains(target))
}

/// The limit one step of occupancy down, if a block of 1,024 threads still fits an SM with it.
pub fn next_ceiling(used: u32) -> Option<u32> {
    let next = ceiling_at_same_occupancy(ceiling_at_same_occupancy(used) + 1);
    (REGISTERS_PER_LANE / next >= LARGEST_BLOCK_WARPS_PER_SCHEDULER).then_some(next)
}

pub fn ceiling_at_same_occupancy(used: u32) -> u32 {
    let allocated = used
        .clamp(1, MAX_REGISTERS)
        .next_multiple_of(ALLOCATION_UNIT);
    let warps = (REGISTERS_PER_LANE / allocated).min(MAX_WARPS_PER_SCHEDULER);
    (REGISTERS_PER_LANE / warps / ALLOCATION_UNIT * ALLOCATION_UNIT).min(MAX_REGISTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_functions_that_call_no_others_take_a_limit() {
        let source = ".version 8.0 .target sm_80
            .func leaf() { call vprintf; }  .func middle() { call leaf; }
            .visible .func open() { ret; }  .func calls_open() { call open; }
            .func in_table() { ret; }  .global .u64 table = in_table;
            .func in_register() { ret; }  .func indirect() { mov.u64 r, in_register; call r, proto; }";
        let module = uvmprof_ptx::parse(source).unwrap();
        let expected = SYSTEM_CALLS.into_iter().chain(["leaf", "middle"]);
        assert_eq!(limitable_functions(&module), expected.collect());
    }

    #[test]
    fn the_ceilings_are_the_occupancy_steps() {
        let steps = [32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 255];
        for used in 0..=255 {
            let expected = steps.into_iter().find(|step| *step >= used);
            assert_eq!(Some(ceiling_at_same_occupancy(used)), expected, "{used}");
            let next = expected.map(|step| step + 8).filter(|next| *next <= 64);
            assert_eq!(next_ceiling(used), next, "{used}");
        }
    }
}
