//! A table in GitHub's dialect of Markdown.

use std::io::{self, Write};

use super::rows::Rows;
use super::typeset;

pub fn write(table: Rows<'_>, out: &mut dyn Write) -> io::Result<()> {
    let header = row(table.columns.iter().map(|(name, _)| escape(name)));
    let rule = rule(table.columns.iter().map(|(_, it)| it.is_number()));
    write!(out, "{header}{rule}")?;
    for values in table.rows {
        write!(out, "{}", row(values.iter().map(|it| typeset(it, escape))))?;
    }
    Ok(())
}

pub fn row(escaped: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", Vec::from_iter(escaped).join(" | "))
}

/// The line under the header, which aligns numbers to the right.
pub fn rule(are_numbers: impl Iterator<Item = bool>) -> String {
    let rules = are_numbers.map(|is_number| if is_number { "--:|" } else { "---|" });
    format!("|{}\n", String::from_iter(rules))
}

pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for (index, c) in text.char_indices() {
        // Within a word an underscore is plain, and most names have one.
        let is_plain = || {
            text[..index].ends_with(char::is_alphanumeric)
                && text[index + 1..].starts_with(char::is_alphanumeric)
        };
        if r"\`*[]<>|&~$".contains(c) || (c == '_' && !is_plain()) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}
