//! The parts of a *scout*: code at a kernel's start that marks, for many threads at once, the pages
//! that they will touch. `ptx/scout.ptx` is its frame.
//!
//! A scout works on a *run* of threads in one row. Its registers have the first thread's values.

use crate::code::COUNT_FUNCTION;
use crate::template::{fill_one_line, template};
use crate::{AccessRange, Probes, Site, Style};

/// The special registers that a scout stands in for, and what it has in their place.
pub const STAND_INS: [(&str, &str); 4] = [
    ("%tid.x", "%uvmprof_x"),
    ("%tid.y", "%uvmprof_y"),
    ("%tid.z", "%uvmprof_z"),
    ("%ctaid.x", "%uvmprof_block"),
];

/// Wraps the instructions that give addresses. If they `may_loop`, no thread gets more than one row.
pub fn frame(slice: &str, may_loop: bool, is_detailed: bool) -> String {
    // A group is a power of two blocks, and this is one less.
    let (choose_group, group) = match may_loop {
        true => (
            "mov.u32 %uvmprof_group, %ntid.x; min.u32 %uvmprof_group, %uvmprof_group, 32; \
             bfind.u32 %uvmprof_group, %uvmprof_group; shl.b32 %uvmprof_group, 1, %uvmprof_group; \
             sub.u32 %uvmprof_group, %uvmprof_group, 1;",
            "%uvmprof_group",
        ),
        false => ("", "31"),
    };
    // A run may be cut short after an access, and a count cannot be taken back. So a dry run goes first.
    let (unless_counting, run_again) = match is_detailed {
        true => (
            "ld.global.u32 %uvmprof_a, [%uvmprof_arena+${TALLY_SLOTS}]; \
             setp.eq.u32 %uvmprof_q, %uvmprof_a, 0; @%uvmprof_q bra $uvmprof_no_scout;",
            "not.pred %uvmprof_dry, %uvmprof_dry; @!%uvmprof_dry bra $uvmprof_run_again;",
        ),
        false => ("", ""),
    };
    let arguments = [
        ("choose_group", choose_group),
        ("group", group),
        ("prologue", template!("prologue")),
        ("unless_counting", unless_counting),
        ("run_again", run_again),
    ];
    fill_one_line(template!("scout"), &arguments).replace("${slice}", slice)
}

/// A value, and what each thread of a run adds to it.
pub type Stepped<'a> = (&'a str, i64);

/// Cuts the run short so that no operand wraps around as a `ty`, and `relations` between the two
/// come out the same for all its threads.
pub fn shorten(ty: &str, operands: &[Stepped<'_>], relations: &[&str]) -> String {
    let is_wide = ty.ends_with("64");
    let (bits, mad) = if is_wide {
        (64, "mad.wide")
    } else {
        (32, "mad.lo")
    };
    let (mut test, mut far_ends) = (String::new(), Vec::new());
    for (index, &(value, step)) in operands.iter().enumerate() {
        if step == 0 {
            far_ends.push(value.to_owned());
            continue;
        }
        let (far, wraps) = (
            format!("%uvmprof_far{index}"),
            if step > 0 { "lt" } else { "gt" },
        );
        let (or, earlier) = if test.is_empty() {
            ("", "")
        } else {
            (".or", ", %uvmprof_parts")
        };
        test += &format!(
            "{mad}.s32 {far}, %uvmprof_a, {step}, {value}; \
             setp.{wraps}{or}.{ty} %uvmprof_parts, {far}, {value}{earlier}; "
        );
        far_ends.push(far);
    }
    for relation in relations {
        let (near, far) = (
            format!("{}, {}", operands[0].0, operands[1].0),
            far_ends.join(", "),
        );
        test += &format!(
            "setp.{relation}.{ty} %uvmprof_q, {near}; setp.{relation}.xor.{ty} %uvmprof_q, {far}, %uvmprof_q; \
             or.pred %uvmprof_parts, %uvmprof_parts, %uvmprof_q; "
        );
    }
    let search = fill_one_line(template!("shorten"), &[]).replace("${test}", &test);
    format!("{{ .reg .b{bits} %uvmprof_far<2>; {search} }}")
}

impl Probes {
    /// Marks `range` for a whole run, in which each thread's is `step` bytes above the last's.
    pub fn mark_run(&self, range: &AccessRange<'_>, step: i64, style: Style) -> String {
        let parts = &self.by_access[range.access as usize];
        let (base, last) = (range.base, range.last);
        let end = if step < 0 { "address" } else { "last" };
        let mark = match style {
            Style::InPlace => parts.mark_row.clone(),
            _ => format!(
                "call {}_row, (%uvmprof_arena, %uvmprof_address, %uvmprof_last);",
                parts.name
            ),
        };
        self.framed(&format!(
            ".reg .b64 %uvmprof_last; {} add.s64 %uvmprof_last, {base}, {last}; \
             mad.wide.s32 %uvmprof_{end}, %uvmprof_more, {step}, %uvmprof_{end}; {mark}",
            range.locate()
        ))
    }

    /// Counts an access of so many `bytes` for a whole run. Its `step` must be that size, or 0.
    pub fn count_run(&self, range: &AccessRange<'_>, step: i64, bytes: u32, site: Site) -> String {
        let (key, shift) = (site.key(), bytes.ilog2());
        let (length, weight) = match step {
            0 => (format!("mov.u64 %uvmprof_bytes, {bytes};"), "%uvmprof_t"),
            _ => (
                format!("mul.wide.u32 %uvmprof_bytes, %uvmprof_t, {bytes};"),
                "1",
            ),
        };
        self.framed(&format!(
            "@%uvmprof_dry bra $uvmprof_done; {} add.u32 %uvmprof_t, %uvmprof_more, 1; {length} \
             call {COUNT_FUNCTION}_span, \
             (%uvmprof_arena, %uvmprof_address, {key}, %uvmprof_bytes, {shift}, {weight});",
            range.locate()
        ))
    }
}
