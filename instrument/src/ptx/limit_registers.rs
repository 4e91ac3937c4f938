//! Keeps probes from costing a kernel any resident warp.
//!
//! Otherwise a block of 1,024 threads could stop fitting an SM, or a cooperative grid the GPU.
//! With a limit, ptxas spills instead, which is slower but launches.

use std::collections::HashMap;

use uvmprof_ptx::{FunctionKind, Module, Rewrite};

use super::calls::call_targets;

/// An SM has four schedulers with this many registers per lane each, given out in eights.
const REGISTERS_PER_LANE: u32 = 512;
const ALLOCATION_UNIT: u32 = 8;
const MOST_WARPS_PER_SCHEDULER: u32 = 16;
const MOST_REGISTERS: u32 = 255;

/// How many registers each kernel takes without probes.
#[derive(Default)]
pub struct RegisterUse {
    pub by_kernel: HashMap<String, u32>,
    /// Functions are then compiled apart from their callers, and the device linker refuses a
    /// kernel whose limit is below what its callees take.
    pub relocatable: bool,
    /// Whether to add the probes for counts and time slices, which call a function.
    pub detail: bool,
}

pub fn limit_registers(module: &Module<'_>, registers: &RegisterUse, rewrite: &mut Rewrite<'_>) {
    let kernels = module
        .functions()
        .filter(|function| function.kind == FunctionKind::Entry && function.body.is_some());
    for kernel in kernels {
        let Some(&used) = registers.by_kernel.get(kernel.name) else {
            continue;
        };
        if registers.relocatable && (registers.detail || call_targets(kernel).next().is_some()) {
            continue;
        }
        let limit = ceiling_at_same_occupancy(used);
        match kernel
            .directives
            .iter()
            .find(|directive| directive.name == "maxnreg")
        {
            Some(own) if own.values.first().is_some_and(|own| *own <= limit) => {}
            Some(own) => rewrite.replace(own.span.clone(), format!(".maxnreg {limit}")),
            None => rewrite.insert(kernel.directives_span.end, format!(" .maxnreg {limit} ")),
        }
    }
}

fn ceiling_at_same_occupancy(used: u32) -> u32 {
    let allocated = used
        .clamp(1, MOST_REGISTERS)
        .next_multiple_of(ALLOCATION_UNIT);
    let warps = (REGISTERS_PER_LANE / allocated).min(MOST_WARPS_PER_SCHEDULER);
    (REGISTERS_PER_LANE / warps / ALLOCATION_UNIT * ALLOCATION_UNIT).min(MOST_REGISTERS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ceilings_are_the_occupancy_steps() {
        let steps = [32, 40, 48, 56, 64, 72, 80, 96, 128, 168, 255];
        for used in 0..=255 {
            let expected = steps.into_iter().find(|step| *step >= used);
            assert_eq!(Some(ceiling_at_same_occupancy(used)), expected, "{used}");
        }
    }
}
