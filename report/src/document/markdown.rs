//! A document in GitHub's dialect of Markdown.

use std::io::{self, Write};

use super::{Block, Document, Section, Step, Table, Text};
use crate::export::markdown::{escape, row, rule};

impl Document {
    pub fn write_markdown(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut parts = vec![format!("# {}\n", prose(&self.title))];
        for section in self.chapters.iter().flat_map(|it| &it.sections) {
            parts.extend((!section.title.is_empty()).then(|| heading(section)));
            parts.extend(section.blocks.iter().filter_map(block));
        }
        out.write_all(parts.join("\n").as_bytes())
    }
}

fn heading(section: &Section) -> String {
    let mut line = format!("## {}", prose(&section.title));
    line.extend(section.source.iter().map(|it| format!(" ({})", prose(it))));
    line.extend(section.remark.iter().map(|it| format!("; {}", prose(it))));
    line + "\n"
}

fn block(block: &Block) -> Option<String> {
    let list =
        |items: &[Text]| String::from_iter(items.iter().map(|it| format!("- {}\n", prose(it))));
    let labelled = |label, text| format!("**{}:** {}\n", prose(label), prose(text));
    Some(match block {
        Block::Sentence(text) | Block::Note(text) => prose(text) + "\n",
        Block::Labelled(label, text, _) => labelled(label, text),
        Block::Fields(fields) => (fields.iter())
            .map(|(name, value)| format!("- {}", labelled(name, value)))
            .collect(),
        Block::List(items) => list(items),
        Block::Group(title, items) => format!("{}\n\n{}", prose(title), list(items)),
        Block::Steps(steps) => Vec::from_iter((1..).zip(steps).map(step)).join("\n"),
        Block::Table(it) | Block::Log(it) => table(it),
        Block::Folded(summary, it) => format!("{}\n\n{}", prose(summary), table(it)),
        Block::Commands(lines) => indented(0, lines),
        Block::Figure(_) => return None,
    })
}

fn step((number, step): (usize, &Step)) -> String {
    let label = format!("{number}. ");
    let paragraphs = Vec::from_iter(
        [&step.action]
            .into_iter()
            .chain(&step.paragraphs)
            .map(prose),
    );
    let code = Some(indented(label.len(), &step.code)).filter(|it| !it.is_empty());
    format!("{label}{}\n", paragraphs.join(" "))
        + &code.map_or(String::new(), |it| format!("\n{it}"))
}

/// Not fenced, since a name in the code could end a fence.
fn indented(margin: usize, code: &[Text]) -> String {
    code.iter()
        .map(|line| format!("{:margin$}    {line}\n", ""))
        .collect()
}

fn table(table: &Table) -> String {
    let header = row(table.header.iter().map(|it| escape(it)));
    let rule = rule((0..table.header.len()).map(|column| table.is_number(column)));
    let rows = (table.rows.iter()).map(|cells| row(cells.iter().map(|it| escape(&it.0))));
    [header, rule].into_iter().chain(rows).collect()
}

/// Safe at the start of a line and at the end of a heading too.
fn prose(text: &Text) -> String {
    let span = |(prose, code): (&str, &str)| match code {
        "" => escape(prose),
        _ => format!("{}`{code}`", escape(prose)),
    };
    let text = String::from_iter(text.spans().into_iter().map(span));
    let mut text = text.trim_start().replace('#', r"\#");
    let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
    let digits = text.len() - rest.len();
    if rest.starts_with(if digits > 0 { ['.', ')'] } else { ['-', '+'] }) {
        text.insert(digits, '\\');
    }
    text
}
