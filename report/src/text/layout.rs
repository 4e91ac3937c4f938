//! Paragraphs and tables for a terminal of 100 columns.

use comfy_table::CellAlignment;
use uvmprof_trace::Nanos;

const WIDTH: usize = 100;
pub const MOST_ROWS: usize = 20;
const LONGEST_CELL: usize = 44;

pub fn remainder(rows: usize) -> String {
    match rows.saturating_sub(MOST_ROWS) {
        0 => String::new(),
        more => format!("  … and {more} more; --format json has them all.\n"),
    }
}

pub fn span(first: u64, last: u64) -> String {
    if first == last {
        first.to_string()
    } else {
        format!("{first}-{last}")
    }
}

pub fn duration(time: Nanos) -> String {
    let units = [(1_000_000_000, "s"), (1_000_000, "ms"), (1_000, "µs")];
    match units.into_iter().find(|(unit, _)| time.0 >= *unit) {
        Some((unit, name)) => format!("{:.2} {name}", time.0 as f64 / unit as f64),
        None => format!("{time} ns"),
    }
}

/// Names come from the profiled program, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    let escape = |c: char| {
        if c.is_control() {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    };
    text.chars().map(escape).collect()
}

pub fn paragraph(label: &str, text: &str) -> String {
    let indent = " ".repeat(label.len());
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(label)
        .subsequent_indent(&indent);
    textwrap::fill(
        &printable(text),
        options
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false),
    ) + "\n"
}

/// Columns after the first `text_columns` hold numbers.
pub fn table(
    header: &[impl ToString],
    text_columns: usize,
    rows: impl Iterator<Item = Vec<String>>,
) -> String {
    let fit = |cell: &String| {
        let mut cell = printable(cell);
        // The end stays too: it is what tells overloads and instances of a template apart.
        let starts: Vec<_> = cell.char_indices().map(|(start, _)| start).collect();
        if starts.len() > LONGEST_CELL {
            let tail = LONGEST_CELL / 2;
            cell.replace_range(
                starts[LONGEST_CELL - tail - 1]..starts[starts.len() - tail],
                "…",
            );
        }
        cell
    };
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.iter().map(ToString::to_string));
    table.add_rows(rows.map(|row| row.iter().map(fit).collect::<Vec<_>>()));
    for (index, column) in table.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(if index < text_columns {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt() + "\n"
}
