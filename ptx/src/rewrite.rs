//! Writing a text back, with edits.

use std::fmt;

use crate::Span;

/// A text and edits to it. Displaying it gives the edited text.
///
/// Positions always refer to the original, so edits may come in any order. Insertions at one
/// position keep their order, and come before a replacement that starts there.
#[derive(Debug, Clone)]
pub struct Rewrite<'a> {
    source: &'a str,
    edits: Vec<(Span, String)>,
}

impl<'a> Rewrite<'a> {
    /// Starts with no edits.
    pub fn new(source: &'a str) -> Self {
        Self {
            source,
            edits: Vec::new(),
        }
    }

    /// Puts `text` before byte `position`.
    ///
    /// # Panics
    ///
    /// If `position` is not a character boundary of the source.
    pub fn insert(&mut self, position: usize, text: impl Into<String>) {
        self.replace(position..position, text);
    }

    /// Puts `text` in place of `span`. Where spans overlap, their union goes and each text stays.
    ///
    /// # Panics
    ///
    /// If `span` is not a range of the source.
    pub fn replace(&mut self, span: Span, text: impl Into<String>) {
        assert!(
            self.source.get(span.clone()).is_some(),
            "{span:?} is not a range of the source"
        );
        self.edits.push((span, text.into()));
    }
}

impl fmt::Display for Rewrite<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut edits: Vec<_> = self.edits.iter().collect();
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        let mut done = 0;
        for (span, text) in edits {
            out.write_str(&self.source[done..span.start.max(done)])?;
            out.write_str(text)?;
            done = done.max(span.end);
        }
        out.write_str(&self.source[done..])
    }
}
