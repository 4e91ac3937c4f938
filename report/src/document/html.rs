//! A document as one web page that needs no network. The templates are in `report/templates`, and
//! escape all that is not marked `safe`.

use std::io::{self, Write};

use askama::Template;

use super::{Block, Chapter, Document, Table, Tone};

/// The script that makes a report's page interactive, and the data that it reads.
pub struct WebApp {
    pub report_json: String,
    pub full_lengths_json: String,
    pub import_map_json: String,
    pub packed_data: String,
}

#[derive(Template)]
#[template(path = "page.html")]
struct Page<'p> {
    document: &'p Document,
    app: Option<&'p WebApp>,
}

impl Document {
    pub fn write_html(&self, app: Option<&WebApp>, out: &mut dyn Write) -> io::Result<()> {
        let document = self;
        Page { document, app }.write_into(out)
    }
}

impl Page<'_> {
    const THEME_SCRIPT: &'static str = include_str!("../../web/theme.js");

    fn style_sheets(&self) -> [&'static str; 3] {
        [
            include_str!("../../web/palette.css"),
            include_str!("../../web/theme.css"),
            match self.app {
                Some(_) => include_str!("../../web/report.css"),
                None => include_str!("../../web/compare.css"),
            },
        ]
    }

    fn chapters(&self) -> impl Iterator<Item = &Chapter> {
        (self.document.chapters.iter()).filter(|it| !it.sections.is_empty())
    }
}

impl Table {
    fn classes(&self, column: usize, tone: &Tone) -> &'static str {
        match tone {
            _ if !self.is_number(column) => "text",
            Tone::Plain => "number",
            Tone::Good => "number good",
            Tone::Bad => "number bad",
            Tone::Faint => "number note",
        }
    }
}

/// Only `<` can end a script, and JSON has it only in strings.
fn for_script(json: &str) -> String {
    crate::json::for_terminal(json).replace('<', "\\u003c")
}
