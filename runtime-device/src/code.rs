//! The PTX templates, filled in. `${NAME}` stands for a constant and `${name}` for an argument.

use std::ffi::CStr;

use crate::{Pool, layout, ring};

/// The module variable that holds the arena's address, or null.
pub const RECORDER_VARIABLE: &CStr = c"__uvmprof_v1_recorder";
pub const OPEN_KERNEL: &CStr = c"uvmprof_open";
pub const CLOSE_KERNEL: &CStr = c"uvmprof_close";
const DETAIL_FUNCTION: &str = "__uvmprof_v1_detail";
const BY_SM: &str = "mov.u32 %uvmprof_t, %smid;";
pub const OPEN_THREADS: u32 = 32;
/// Small, so that a collector fits beside kernels that spin.
pub const BLOCK_THREADS: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// An atomic: a read and a write.
    Update,
}

/// The module with the kernels that open and close a launch.
pub fn collector_module() -> String {
    let publish = fill(include_str!("../ptx/publish.ptx"), &[]);
    fill(
        include_str!("../ptx/collector.ptx"),
        &[("publish", &publish)],
    )
}

/// Goes once into each instrumented module.
pub fn module_prologue() -> String {
    fill(".weak .global .align 8 .u64 ${RECORDER_VARIABLE};", &[])
}

/// Goes at the top of each function that has a probe.
pub fn function_prologue() -> String {
    one_line(&fill(include_str!("../ptx/prologue.ptx"), &[]))
}

/// One probe for the architecture `sm`, as a single line with `${locate}` left in it.
///
/// The code put there sets `%uvmprof_address` to a global address, or branches to
/// `$uvmprof_done` if the lane makes no access. It may use `%uvmprof_skip` and `%uvmprof_t`.
pub fn probe(access: Access, sm: u32) -> String {
    probe_around(&mark(access, sm, "$uvmprof_done", BY_SM))
}

/// Like [`probe`], for an access that may span pages. `${locate}` also sets `%uvmprof_bytes`.
pub fn span_probe(access: Access, sm: u32) -> String {
    span_probe_by(access, sm, BY_SM)
}

/// Like [`span_probe`], and can also report the access from the source line `${source}`, and
/// choose a bitmap by the clock. It needs sm_70, and [`detail_function`] in its module.
pub fn detailed_probe(access: Access, sm: u32) -> String {
    let kind = (access as u32).to_string();
    let report = fill(include_str!("../ptx/report_detail.ptx"), &[("kind", &kind)]);
    let probe = span_probe_by(access, sm, include_str!("../ptx/choose_slice.ptx"));
    probe.replace("${locate}", &format!("${{locate}} {}", one_line(&report)))
}

pub fn detail_function() -> String {
    let publish = fill(include_str!("../ptx/publish.ptx"), &[]);
    one_line(&fill(
        include_str!("../ptx/detail.ptx"),
        &[("publish", &publish)],
    ))
}

/// The number by which a record names a source line.
pub fn line_number(line: &str) -> u32 {
    crc32fast::hash(line.as_bytes())
}

fn span_probe_by(access: Access, sm: u32, choose_copy: &str) -> String {
    let mark = mark(access, sm, "$uvmprof_marked", choose_copy);
    probe_around(&fill(include_str!("../ptx/span.ptx"), &[("mark", &mark)]))
}

/// Goes after a call that left a pointer into `pool` in the register `pointer`.
pub fn claim(pool: Pool, pointer: &str) -> String {
    let index = pool as u32;
    let offsets = [
        ("anchor", layout::POOLS + 8 * index),
        ("claimed", layout::POOLS + 8 * index + 4),
        ("anchor_in_ring", ring::ANCHORS_START as u32 + 8 * index),
        ("stand_ins", 4 * pool.first_stand_in()),
    ];
    let offsets = offsets.map(|(name, offset)| (name, offset.to_string()));
    let mut arguments = vec![("pointer", pointer)];
    arguments.extend(offsets.iter().map(|(name, offset)| (*name, &**offset)));
    one_line(&fill(include_str!("../ptx/claim.ptx"), &arguments))
}

fn probe_around(mark: &str) -> String {
    one_line(&fill(include_str!("../ptx/probe.ptx"), &[("mark", mark)]))
}

fn mark(access: Access, sm: u32, marked: &str, choose_copy: &str) -> String {
    let bits = match access {
        Access::Read => 1,
        Access::Write => 1 << layout::PAGES_PER_WORD,
        Access::Update => 1 | 1 << layout::PAGES_PER_WORD,
    };
    // Scopes and `match` came with sm_70, and nvcc 12 compiles for sm_52 unless told otherwise.
    let (load, reduce, elect) = match sm {
        70.. => (
            "ld.relaxed.cta",
            "red.relaxed.gpu",
            include_str!("../ptx/elect.ptx"),
        ),
        _ => (
            "ld.volatile",
            "red",
            include_str!("../ptx/elect_before_sm70.ptx"),
        ),
    };
    let bits = bits.to_string();
    let arguments = [
        ("bits", &*bits),
        ("load", load),
        ("reduce", reduce),
        ("elect", elect),
        ("marked", marked),
        ("choose_copy", choose_copy),
    ];
    fill(include_str!("../ptx/mark.ptx"), &arguments)
}

fn fill(template: &str, arguments: &[(&str, &str)]) -> String {
    macro_rules! named {
        ($($module:ident::$name:ident),*) => { [$((stringify!($name), $module::$name.to_string())),*] };
    }
    let constants = named![
        layout::PAGE_SHIFT,
        layout::WORD_SHIFT,
        layout::COLUMN_SHIFT,
        layout::GRANULE_SHIFT,
        layout::COLUMN_BITS,
        layout::CELL_BYTES,
        layout::CELLS_PER_UNIT,
        layout::UNIT_BYTES,
        layout::GRANULES,
        layout::COPY_BITS_MASK,
        layout::RING_HEAD,
        layout::UNITS_IN_USE,
        layout::RING_ADDRESS,
        layout::DETAIL_IS_ON,
        layout::SLICE_SHIFT,
        layout::OPENED_NS,
        ring::TOUCHED,
        self::DETAIL_FUNCTION,
        layout::COPY_BITS,
        layout::BITMAPS,
        ring::SLOTS,
        ring::SLOT_BYTES,
        ring::SLOTS_START,
        ring::PLACEMENTS_START,
        ring::OPENED,
        ring::CLOSED,
        self::OPEN_THREADS,
        self::BLOCK_THREADS
    ];
    let variable = RECORDER_VARIABLE.to_string_lossy();
    (arguments.iter().copied())
        .chain(
            constants
                .iter()
                .map(|(name, value)| (*name, value.as_str())),
        )
        .chain([("RECORDER_VARIABLE", &*variable)])
        .fold(template.to_owned(), |text, (name, value)| {
            text.replace(&format!("${{{name}}}"), value)
        })
}

/// Inserted code takes no line of its own, so the line numbers in ptxas's messages stay right.
fn one_line(code: &str) -> String {
    let statements = code
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    statements
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_placeholder_is_filled() {
        let probes = [probe(Access::Read, 52), span_probe(Access::Read, 80)]
            .map(|code| code.replace("${locate}", ""));
        for code in probes.into_iter().chain([
            collector_module(),
            function_prologue(),
            claim(Pool::Heap, "p"),
        ]) {
            assert!(!code.contains("${"), "{code}");
        }
    }

    #[test]
    fn the_variable_is_named_for_the_layout() {
        assert!(module_prologue().contains(&format!("_v{}_", layout::VERSION)));
    }
}
