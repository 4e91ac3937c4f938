//! The collector, and the code that goes into a module beside its probes.

use std::ffi::CStr;

use crate::template::{fill, fill_one_line, template};
use crate::{Pool, layout, ring};

/// The module variable that holds the arena's address, or null.
pub const RECORDER_VARIABLE: &CStr = c"__uvmprof_v2_recorder";
pub const OPEN_KERNEL: &CStr = c"uvmprof_open";
pub const CLOSE_KERNEL: &CStr = c"uvmprof_close";
pub(crate) const COUNT_FUNCTION: &str = "__uvmprof_v2_count";
/// Follows a kernel's name in that of its copy without probes.
pub const TWIN_SUFFIX: &str = "__uvmprof_twin";
/// Small, so that a collector fits beside kernels that spin.
pub const BLOCK_THREADS: u32 = 128;

/// The module with the kernels that open and close a launch.
pub fn collector_module() -> String {
    let header = ".version 7.0\n.target sm_70\n.address_size 64\n";
    fill(
        &[header, template!("open"), template!("close")].join("\n"),
        &[
            ("publish", template!("publish")),
            ("take_tallies", template!("take_tallies")),
        ],
    )
}

/// Goes once into each instrumented module.
pub fn module_prologue() -> String {
    fill(".weak .global .align 8 .u64 ${RECORDER_VARIABLE};", &[])
}

/// Sets `%uvmprof_arena`. It must run before a function's probes.
pub fn function_prologue() -> String {
    fill_one_line(template!("prologue"), &[])
}

/// Declares the registers that [`probe_context`] sets.
pub const CONTEXT_REGISTERS: &str =
    ".reg .pred %uvmprof_off, %uvmprof_counting, %uvmprof_marking; .reg .b64 %uvmprof_grid;";

/// Works out what else probes need, from `%uvmprof_arena`.
pub fn probe_context(is_detailed: bool) -> String {
    match is_detailed {
        true => fill_one_line(template!("context_with_detail"), &[]),
        false => fill_one_line(template!("context"), &[("grid", template!("grid"))]),
    }
}

/// The number by which a record names a source line.
pub fn line_number(line: &str) -> u32 {
    crc32fast::hash(line.as_bytes())
}

/// Goes after a call that left a pointer into `pool` in the register `pointer`.
pub fn claim(pool: Pool, pointer: &str) -> String {
    let index = pool as u32;
    let offsets = [
        ("anchor", layout::POOLS + 8 * index),
        ("claimed", layout::POOLS + 8 * index + 4),
        ("anchor_in_ring", ring::ANCHORS_START as u32 + 8 * index),
        ("stand_ins", layout::DIRECTORY + 4 * pool.first_stand_in()),
    ];
    let offsets = offsets.map(|(name, offset)| (name, offset.to_string()));
    let mut arguments = vec![("pointer", pointer)];
    arguments.extend(offsets.iter().map(|(name, offset)| (*name, &**offset)));
    fill_one_line(template!("claim"), &arguments)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_is_filled() {
        for code in [
            collector_module(),
            function_prologue(),
            probe_context(false),
            probe_context(true),
            claim(Pool::Heap, "p"),
        ] {
            assert!(!code.contains("${"), "{code}");
        }
    }

    #[test]
    fn the_variable_is_named_for_the_layout() {
        assert!(module_prologue().contains(&format!("_v{}_", layout::VERSION)));
    }
}
