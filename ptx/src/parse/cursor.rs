//! The parser's place in the tokens.

use logos::{Lexer, Logos};

use super::{MAX_NESTING, Parsed};
use crate::token::Token;
use crate::{ErrorKind, ParseError, Span, line_of};

pub(super) struct Cursor<'a> {
    lexer: Lexer<'a, Token>,
    token: Option<Token>,
    text: &'a str,
    previous_end: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(source: &'a str) -> Self {
        let mut cursor = Self {
            lexer: Token::lexer(source),
            token: None,
            text: "",
            previous_end: 0,
            depth: 0,
        };
        cursor.advance();
        cursor
    }

    /// The next token; `None` at the end.
    pub fn token(&self) -> Option<Token> {
        self.token
    }

    /// The next token's text.
    pub fn text(&self) -> &'a str {
        self.text
    }

    /// Where the next token starts.
    pub fn start(&self) -> usize {
        self.lexer.span().start
    }

    /// From `start` to the end of the last token taken.
    pub fn span_from(&self, start: usize) -> Span {
        start..self.previous_end.max(start)
    }

    pub fn starts_line(&self) -> bool {
        let gap = self.lexer.source().get(self.previous_end..self.start());
        self.token.is_none() || gap.is_some_and(|gap| gap.contains('\n'))
    }

    /// Takes the next token and returns its text.
    pub fn advance(&mut self) -> &'a str {
        self.previous_end = self.lexer.span().end;
        self.token = self.lexer.next().map(|t| t.unwrap_or(Token::Invalid));
        let text = self.lexer.source().get(self.lexer.span());
        std::mem::replace(&mut self.text, text.unwrap_or_default())
    }

    pub fn at(&self, text: &str) -> bool {
        self.text == text
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.at(text);
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &'static str) -> Parsed<()> {
        if self.eat(text) {
            Ok(())
        } else {
            Err(self.unexpected(text))
        }
    }

    pub fn take(&mut self, token: Token, expected: &'static str) -> Parsed<&'a str> {
        if self.token == Some(token) {
            Ok(self.advance())
        } else {
            Err(self.unexpected(expected))
        }
    }

    pub fn name(&mut self) -> Parsed<&'a str> {
        self.take(Token::Name, "a name")
    }

    pub fn dotted(&mut self, expected: &'static str) -> Parsed<&'a str> {
        self.eat_dotted().ok_or_else(|| self.unexpected(expected))
    }

    /// Takes a dotted word, if one is next, and returns it without its dot.
    pub fn eat_dotted(&mut self) -> Option<&'a str> {
        (self.token == Some(Token::Dotted)).then(|| &self.advance()[1..])
    }

    /// One or more elements, with commas between them.
    pub fn separated<T>(&mut self, element: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut elements = Vec::with_capacity(3);
        loop {
            elements.push(element(self)?);
            if !self.eat(",") {
                return Ok(elements);
            }
        }
    }

    /// Any number of elements with commas between them, and then `close`.
    pub fn list<T>(
        &mut self,
        element: fn(&mut Self) -> Parsed<T>,
        close: &'static str,
    ) -> Parsed<Vec<T>> {
        if self.eat(close) {
            return Ok(Vec::new());
        }
        let elements = self.separated(element)?;
        self.expect(close)?;
        Ok(elements)
    }

    /// Skips from `open` to its matching `close`, and returns all of that text.
    pub fn skip_group(&mut self, open: &'static str, close: &'static str) -> Parsed<&'a str> {
        let start = self.start();
        self.expect(open)?;
        let mut depth = 1_usize;
        while depth > 0 {
            if matches!(self.token, None | Some(Token::Invalid)) {
                return Err(self.unexpected(close));
            }
            let text = self.advance();
            depth = depth + usize::from(text == open) - usize::from(text == close);
        }
        Ok(&self.lexer.source()[self.span_from(start)])
    }

    /// Runs `inner` one level deeper, so that no input can exhaust the stack.
    pub fn nested<T>(&mut self, inner: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_NESTING {
            return Err(self.error(ErrorKind::TooDeep));
        }
        self.depth += 1;
        let result = inner(self);
        self.depth -= 1;
        result
    }

    /// An error in the token last taken.
    pub fn error(&self, kind: ErrorKind) -> ParseError {
        let line = line_of(self.lexer.source(), self.previous_end);
        ParseError { line, kind }
    }

    pub fn bad_number(&self, text: &str) -> ParseError {
        self.error(ErrorKind::BadNumber(text.to_owned()))
    }

    pub fn unexpected(&self, expected: &'static str) -> ParseError {
        if self.token.is_none() {
            return self.error(ErrorKind::Truncated(expected));
        }
        let found = self.text.chars().take(80).collect();
        ParseError {
            line: line_of(self.lexer.source(), self.start()),
            kind: ErrorKind::Unexpected { expected, found },
        }
    }
}
