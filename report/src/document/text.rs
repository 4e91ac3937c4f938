//! A document for a terminal of 100 columns.

use std::io::{self, Write};
use std::ops::RangeInclusive;

use comfy_table::CellAlignment;

use super::{Block, Cell, Document, Section, Step, Table};

pub const WIDTH: usize = 100;
/// The lower limit leaves any address or count whole.
const CELL_LIMITS: RangeInclusive<usize> = 20..=44;

impl Document {
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let sections = self.chapters.iter().flat_map(|it| &it.sections);
        out.write_all(Vec::from_iter(sections.map(section)).join("\n").as_bytes())
    }
}

impl Section {
    /// Its lines in a terminal, with the empty one after it. `None` if it is too wide.
    pub fn height(&self) -> Option<usize> {
        let text = section(self);
        let fits = text
            .lines()
            .all(|it| textwrap::core::display_width(it) <= WIDTH);
        fits.then(|| text.lines().count() + 1)
    }
}

fn section(section: &Section) -> String {
    let (mut text, mut indent) = (String::new(), "");
    if !section.title.is_empty() {
        text += paragraph("", &section.title).trim_end_matches('\n');
        text.extend(section.source.iter().map(|it| format!(" ({it})")));
        text.extend(section.remark.iter().map(|it| format!("; {it}")));
        text.push('\n');
        indent = "  ";
    }
    text.extend(section.blocks.iter().map(|it| block(it, indent)));
    text
}

fn block(block: &Block, indent: &str) -> String {
    let each = |label, items: &[super::Text]| {
        String::from_iter(items.iter().map(|it| paragraph(label, it)))
    };
    match block {
        Block::Sentence(text) | Block::Note(text) => paragraph(indent, text),
        Block::Labelled(label, text, _) => paragraph(&format!("{indent}{label}: "), text),
        Block::Fields(fields) => {
            let width = if indent.is_empty() { 8 } else { 0 };
            (fields.iter())
                .map(|(name, value)| paragraph(&format!("{indent}{name:width$}  "), value))
                .collect()
        }
        Block::List(items) => each("  - ", items),
        Block::Group(title, items) => paragraph("  ", title) + &each("    ", items),
        Block::Steps(steps) => (1..).zip(steps).map(step).collect(),
        Block::Commands(lines) => lines.iter().map(|it| format!("{indent}{it}\n")).collect(),
        Block::Table(it) => table(it),
        Block::Log(it) => log(it),
        Block::Folded(summary, it) => paragraph(indent, summary) + &table(it),
        Block::Figure(_) => String::new(),
    }
}

fn paragraph(label: &str, text: &str) -> String {
    let indent = " ".repeat(label.len());
    let options = textwrap::Options::new(WIDTH)
        .initial_indent(label)
        .subsequent_indent(&indent)
        .word_splitter(textwrap::WordSplitter::NoHyphenation)
        .break_words(false);
    // A number stays with its unit.
    let glue = |text: String, unit| text.replace(&format!(" {unit}"), &format!("\u{a0}{unit}"));
    let glued = ["KiB", "MiB", "GiB", "µs", "ms"]
        .into_iter()
        .fold(text.into(), glue);
    textwrap::fill(&glued, options).replace('\u{a0}', " ") + "\n"
}

fn step((number, step): (usize, &Step)) -> String {
    let label = format!("  {number}. ");
    let indent = " ".repeat(label.len());
    let code = step.code.iter().map(|line| format!("{indent}  {line}\n"));
    let paragraphs = step.paragraphs.iter().map(|it| paragraph(&indent, it));
    paragraph(&label, &step.action) + &String::from_iter(paragraphs.chain(code))
}

fn log(table: &Table) -> String {
    let line = |cell: &dyn Fn(usize) -> String| {
        let [time, mark, event, agent, sentence] = [0, 1, 2, 3, 4].map(cell);
        let start = format!("  {time:>13}  {mark:1} {event:<10}  {agent:<5}  ");
        match sentence.is_empty() {
            true => start.trim_end().to_owned() + "\n",
            false => paragraph(&start, &sentence),
        }
    };
    let rows = (table.rows.iter()).map(|row| line(&|column| row[column].0.to_string()));
    line(&|column| table.header[column].to_string()) + &String::from_iter(rows)
}

fn table(table: &Table) -> String {
    let longest = longest_cell(table);
    let fit = |Cell(cell, _): &Cell| {
        // Of a helper's line and its caller's, the caller's says more.
        let mut cell = match cell.split_once(" < ") {
            Some((_, caller)) if cell.chars().count() > longest => format!("… < {caller}"),
            _ => cell.to_string(),
        };
        // The end stays too: it is what tells overloads and instances of a template apart.
        let starts: Vec<_> = cell.char_indices().map(|(start, _)| start).collect();
        if starts.len() > longest {
            let tail = longest / 2;
            cell.replace_range(starts[longest - tail - 1]..starts[starts.len() - tail], "…");
        }
        cell
    };
    let mut drawn = comfy_table::Table::new();
    drawn
        .load_style(comfy_table::presets::NOTHING)
        .set_header(table.header.iter().map(ToString::to_string))
        .add_rows(
            table
                .rows
                .iter()
                .map(|row| Vec::from_iter(row.iter().map(fit))),
        );
    for (index, column) in drawn.column_iter_mut().enumerate() {
        column.set_padding((2, 0));
        column.set_cell_alignment(match table.is_number(index) {
            true => CellAlignment::Right,
            false => CellAlignment::Left,
        });
    }
    drawn.trim_fmt() + "\n"
}

/// The most that a cell may keep if the table is to fit the terminal.
fn longest_cell(table: &Table) -> usize {
    let columns = table.header.iter().enumerate().map(|(index, title)| {
        let cells = table.rows.iter().filter_map(|row| row.get(index));
        let longest = cells.map(|cell| cell.0.chars().count()).max();
        (title.chars().count(), longest.unwrap_or(0))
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
        let text = table(&Table::new(&["", "", "", "count"], 3, [row]));
        let line = text.lines().last().unwrap();
        assert_eq!(line.chars().count(), WIDTH);
        assert_eq!(
            (line.matches("a_").count(), line.matches("_z").count()),
            (3, 3)
        );
        assert!(line.ends_with(&u64::MAX.to_string()));
    }
}
