//! What a report or comparison says, whatever its format: sections of sentences, tables and figures.

mod html;
mod markdown;
mod text;

use std::fmt;
use std::ops::Deref;

pub(crate) use self::html::WebApp;
pub(crate) use self::text::WIDTH;
use crate::figure::Drawing;

/// The rows of a table that people read.
pub const MAX_ROWS: usize = 20;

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

/// Plain text on one line, with no control character. Each renderer escapes it further.
#[derive(Default)]
pub struct Text(String);

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Self {
        Self(printable(text.as_ref()))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self)
    }
}

impl Text {
    /// Its stretches of prose, each with the word in backquotes that follows it, if one does.
    fn spans(&self) -> Vec<(&str, &str)> {
        let (mut spans, mut start) = (Vec::new(), 0);
        let quotes = Vec::from_iter(self.match_indices('`').map(|(at, _)| at));
        for pair in quotes.windows(2) {
            let word = &self[pair[0] + 1..pair[1]];
            let is_word =
                !word.is_empty() && word.chars().all(|c| c.is_ascii_lowercase() || c == '-');
            if is_word && pair[0] >= start && (start == 0 || pair[0] > start) {
                spans.push((&self[start..pair[0]], word));
                start = pair[1] + 1;
            }
        }
        spans.push((&self[start..], ""));
        spans
    }
}

pub struct Document {
    pub title: Text,
    pub chapters: Vec<Chapter>,
}

/// Sections on one topic. Only a web page shows where they begin.
pub struct Chapter {
    /// An id and a title. Without them, the sections are the document's opening or closing words.
    pub heading: Option<(&'static str, &'static str)>,
    pub sections: Vec<Section>,
}

impl Chapter {
    pub fn new(id: &'static str, title: &'static str, sections: Vec<Section>) -> Self {
        let heading = Some((id, title));
        Self { heading, sections }
    }

    pub fn plain(sections: impl IntoIterator<Item = Section>) -> Self {
        Self {
            heading: None,
            sections: sections.into_iter().collect(),
        }
    }
}

#[derive(Default)]
pub struct Section {
    /// Empty if it has none.
    title: Text,
    /// Whether its figures are measured, modelled and so on.
    source: Option<Text>,
    /// Follows the title and source.
    remark: Option<Text>,
    /// The CSS classes of its card on a web page.
    style: &'static str,
    id: Option<&'static str>,
    blocks: Vec<Block>,
}

pub enum Block {
    Sentence(Text),
    /// A legend or footnote.
    Note(Text),
    /// A sentence with a label, and whether it is a warning.
    Labelled(Text, Text, bool),
    /// Names with their values.
    Fields(Vec<(Text, Text)>),
    List(Vec<Text>),
    /// A list under a line of its own.
    Group(Text, Vec<Text>),
    Steps(Vec<Step>),
    /// Never wrapped, so that they can be pasted.
    Commands(Vec<Text>),
    Table(Table),
    /// Rows of a time, a mark, an event, an agent and a sentence.
    Log(Table),
    /// A table that a web page shows only on request, under this summary.
    Folded(Text, Table),
    /// Only a web page shows it.
    Figure(Drawing),
}

/// One item of a numbered list.
pub struct Step {
    pub action: Text,
    pub paragraphs: Vec<Text>,
    /// Never wrapped, so that it can be pasted.
    pub code: Vec<Text>,
}

pub struct Table {
    header: Vec<Text>,
    /// The columns after these hold numbers.
    text_columns: usize,
    rows: Vec<Vec<Cell>>,
}

pub struct Cell(pub Text, pub Tone);

#[derive(Clone, Copy)]
pub enum Tone {
    Plain,
    Good,
    Bad,
    Faint,
}

impl From<String> for Cell {
    fn from(text: String) -> Self {
        Self(text.into(), Tone::Plain)
    }
}

impl Table {
    pub fn new<C: Into<Cell>>(
        header: &[impl AsRef<str>],
        text_columns: usize,
        rows: impl IntoIterator<Item = Vec<C>>,
    ) -> Self {
        let cells = |row: Vec<C>| row.into_iter().map(Into::into).collect();
        Self {
            header: header.iter().map(Text::from).collect(),
            text_columns,
            rows: rows.into_iter().map(cells).collect(),
        }
    }

    fn is_number(&self, column: usize) -> bool {
        column >= self.text_columns
    }
}

impl Section {
    pub fn new(title: impl Into<Text>) -> Self {
        Self {
            title: title.into(),
            ..Self::default()
        }
    }

    pub fn source(self, source: impl Into<Text>) -> Self {
        Self {
            source: Some(source.into()),
            ..self
        }
    }

    pub fn remark(self, remark: impl Into<Text>) -> Self {
        Self {
            remark: Some(remark.into()),
            ..self
        }
    }

    pub fn style(self, style: &'static str) -> Self {
        Self { style, ..self }
    }

    pub fn id(self, id: &'static str) -> Self {
        Self {
            id: Some(id),
            ..self
        }
    }

    pub fn with(mut self, blocks: impl IntoIterator<Item = Block>) -> Self {
        self.blocks.extend(blocks);
        self
    }

    pub fn sentence(self, text: impl Into<Text>) -> Self {
        self.with([Block::Sentence(text.into())])
    }

    pub fn note(self, text: impl Into<Text>) -> Self {
        self.with([Block::Note(text.into())])
    }

    pub fn note_if(self, condition: bool, text: impl Into<Text>) -> Self {
        self.with(condition.then(|| Block::Note(text.into())))
    }

    pub fn fields(self, fields: impl IntoIterator<Item = (impl Into<Text>, String)>) -> Self {
        let fields = fields
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        self.with([Block::Fields(fields.collect())])
    }

    pub fn list(self, items: &[String]) -> Self {
        self.with([Block::List(items.iter().map(Text::from).collect())])
    }

    pub fn table(
        self,
        header: &[impl AsRef<str>],
        text_columns: usize,
        rows: impl IntoIterator<Item = Vec<String>>,
    ) -> Self {
        self.with([Block::Table(Table::new(header, text_columns, rows))])
    }

    /// Says how many of `total` rows were beyond `shown`, and where they are.
    pub fn omitted(self, total: usize, shown: usize, place: &str) -> Self {
        let more = total.saturating_sub(shown);
        self.note_if(more > 0, format!("… and {more} more; {place}."))
    }

    /// After a table that was cut to [`MAX_ROWS`].
    pub fn remainder(self, total: usize) -> Self {
        self.omitted(total, MAX_ROWS, IN_JSON)
    }
}

pub const IN_JSON: &str = "--format json has them all";
