//! Paragraphs and tables for a terminal of 100 columns.

use std::ops::RangeInclusive;

use comfy_table::CellAlignment;
use uvmprof_trace::Nanos;

const WIDTH: usize = 100;
pub const MAX_ROWS: usize = 20;
/// The lower limit leaves any address or count whole.
const CELL_LIMITS: RangeInclusive<usize> = 20..=44;

pub fn remainder(rows: usize) -> String {
    match rows.saturating_sub(MAX_ROWS) {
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
    let rows: Vec<Vec<_>> = rows
        .map(|row| row.iter().map(|cell| printable(cell)).collect())
        .collect();
    let longest = longest_cell(header, &rows);
    let fit = |cell: &String| {
        // Of a helper's line and its caller's, the caller's says more.
        let mut cell = match cell.split_once(" < ") {
            Some((_, caller)) if cell.chars().count() > longest => format!("… < {caller}"),
            _ => cell.clone(),
        };
        // The end stays too: it is what tells overloads and instances of a template apart.
        let starts: Vec<_> = cell.char_indices().map(|(start, _)| start).collect();
        if starts.len() > longest {
            let tail = longest / 2;
            cell.replace_range(starts[longest - tail - 1]..starts[starts.len() - tail], "…");
        }
        cell
    };
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.iter().map(ToString::to_string));
    table.add_rows(
        rows.iter()
            .map(|row| row.iter().map(fit).collect::<Vec<_>>()),
    );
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

/// The most that a cell may keep if the table is to fit the terminal.
fn longest_cell(header: &[impl ToString], rows: &[Vec<String>]) -> usize {
    let length = |cell: &String| cell.chars().count();
    let columns = header.iter().enumerate().map(|(index, title)| {
        let cells = rows.iter().filter_map(|row| row.get(index));
        (
            length(&title.to_string()),
            cells.map(length).max().unwrap_or(0),
        )
    });
    let columns: Vec<_> = columns.collect();
    let fits = |longest: &usize| {
        let widths = (columns.iter()).map(|(title, cells)| 2 + title.max(cells.min(longest)));
        widths.sum::<usize>() <= WIDTH
    };
    CELL_LIMITS.rev().find(fits).unwrap_or(*CELL_LIMITS.start())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_give_way_until_a_table_fits() {
        let name = format!("a{}z", "_".repeat(60));
        let row = vec![name.clone(), name.clone(), name, u64::MAX.to_string()];
        let text = table(&["", "", "", "count"], 3, [row].into_iter());
        let line = text.lines().last().unwrap();
        assert_eq!(line.chars().count(), WIDTH);
        assert_eq!(
            (line.matches("a_").count(), line.matches("_z").count()),
            (3, 3)
        );
        assert!(line.ends_with(&u64::MAX.to_string()));
    }
}
