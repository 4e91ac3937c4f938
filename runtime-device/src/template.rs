//! Fills in the PTX templates. `${NAME}` stands for a constant and `${name}` for an argument.

use std::sync::LazyLock;

use crate::{code, layout, ring};

macro_rules! named {
    ($($module:ident::{$($name:ident),*}),*) => {
        vec![$($((stringify!($name), $module::$name.to_string())),*),*]
    };
}

static CONSTANTS: LazyLock<Vec<(&str, String)>> = LazyLock::new(|| {
    let mut constants = named![
        layout::{
            PAGE_SHIFT, WORD_SHIFT, COLUMN_SHIFT, SEGMENT_SHIFT, GRANULE_SHIFT, CELL_BYTES,
            CELLS_PER_UNIT, UNIT_BYTES, GRANULES, TAG_BYTES, DIRECTORY, LAST_COPY_MASK, UNIT_SHIFT,
            RING_HEAD, RING_TAIL, LAST_FIRST_UNIT, RING_ADDRESS, SLICE_SHIFT, OPENED_NS, VISITS,
            GENERATION, UNITS, LAST_USES, SEGMENT_USES, OWN_ENTRY, BITMAP, TALLY_SLOTS, TALLY_SHIFT,
            TALLY_COUNTS, TALLY_WORDS, TALLY_BYTES, FIRST_TALLY
        },
        ring::{
            SLOTS, SLOT_BITS, SLOT_BYTES, SLOTS_START, PLACEMENTS_START, OPENED, CLOSED, COUNT, WORDS,
            WHOLE_PAGES, NO_TICKET
        },
        code::{COUNT_FUNCTION, BLOCK_THREADS}
    ];
    let variable = code::RECORDER_VARIABLE.to_string_lossy();
    constants.push(("RECORDER_VARIABLE", variable.into()));
    constants
});

/// The text of a file in `ptx/`.
macro_rules! template {
    ($name:literal) => {
        include_str!(concat!("../ptx/", $name, ".ptx"))
    };
}
pub(crate) use template;

/// Arguments are templates too. A name with no value is left for a later call.
pub fn fill(template: &str, arguments: &[(&str, &str)]) -> String {
    let mut pieces = template.split("${");
    let mut text = String::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        let (name, rest) = piece.split_once('}').expect("a placeholder is closed");
        if let Some((_, value)) = arguments.iter().find(|(each, _)| *each == name) {
            text += &fill(value, arguments);
        } else if let Some((_, value)) = CONSTANTS.iter().find(|(each, _)| *each == name) {
            text += value;
        } else {
            text.extend(["${", name, "}"]);
        }
        text += rest;
    }
    text
}

/// Inserted code takes no line of its own, so the line numbers in ptxas's messages stay right.
pub fn fill_one_line(template: &str, arguments: &[(&str, &str)]) -> String {
    let code = fill(template, arguments);
    let statements = code
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    statements
        .flat_map(str::split_whitespace)
        .collect::<Vec<_>>()
        .join(" ")
}
