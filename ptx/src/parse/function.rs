//! Function headers and bodies.

use super::{Cursor, MAX_NESTING, Parsed};
use crate::token::Token;
use crate::{
    Body, Directive, ErrorKind, Function, FunctionKind, Guard, Instruction, Linkage, Space,
    Statement, StatementKind, Variable,
};

impl<'a> Cursor<'a> {
    /// What follows `keyword`, which is `entry` or `func`.
    pub(super) fn function(
        &mut self,
        start: usize,
        linkage: Linkage,
        keyword: &str,
    ) -> Parsed<Function<'a>> {
        let kind = match keyword {
            "entry" => FunctionKind::Entry,
            _ => FunctionKind::Func,
        };
        if self.eat(".attribute") {
            self.skip_group("(", ")")?;
        }
        let results = self.parameters()?;
        let name = self.name()?;
        let parameters = self.parameters()?;
        let directives_start = self.start();
        let directives = self.directives()?;
        let directives_span = self.span_from(directives_start);
        // A declaration may also end where the next item begins.
        let body = if self.at("{") {
            Some(self.body()?)
        } else if self.eat(";") || self.at_item() {
            None
        } else {
            return Err(self.unexpected("{ or ;"));
        };
        Ok(Function {
            span: self.span_from(start),
            kind,
            linkage,
            name,
            results,
            parameters,
            directives,
            directives_span,
            body,
        })
    }

    fn at_item(&self) -> bool {
        let word = self.text().strip_prefix('.').unwrap_or_default();
        matches!(word, "entry" | "func" | "extern" | "visible" | "weak")
            || Space::from_name(word).is_some()
    }

    fn parameters(&mut self) -> Parsed<Vec<Variable<'a>>> {
        if self.eat("(") {
            self.list(Self::parameter, ")")
        } else {
            Ok(Vec::new())
        }
    }

    fn directives(&mut self) -> Parsed<Vec<Directive<'a>>> {
        let mut directives = Vec::new();
        while self.token() == Some(Token::Dotted) && !self.at_item() {
            let start = self.start();
            let name = self.dotted("a directive")?;
            let mut values = Vec::new();
            if name == "pragma" {
                self.skip_directive(name)?;
            } else if self.token() == Some(Token::Number) {
                values = self.separated(Self::unsigned)?;
            }
            let span = self.span_from(start);
            directives.push(Directive { span, name, values });
        }
        Ok(directives)
    }

    fn body(&mut self) -> Parsed<Body<'a>> {
        let body_start = self.start();
        self.expect("{")?;
        let mut statements = Vec::new();
        let mut depth = 0;
        while depth > 0 || !self.eat("}") {
            let start = self.start();
            let kind = self.statement()?;
            match kind {
                StatementKind::Open if depth == MAX_NESTING => {
                    return Err(self.error(ErrorKind::TooDeep));
                }
                StatementKind::Open => depth += 1,
                StatementKind::Close => depth -= 1,
                _ => {}
            }
            let span = self.span_from(start);
            statements.push(Statement { span, kind });
        }
        let span = self.span_from(body_start);
        Ok(Body { span, statements })
    }

    fn statement(&mut self) -> Parsed<StatementKind<'a>> {
        if self.eat("{") {
            return Ok(StatementKind::Open);
        }
        if self.eat("}") {
            return Ok(StatementKind::Close);
        }
        if self.eat(";") {
            return Ok(StatementKind::Other(""));
        }
        if self.token() == Some(Token::Dotted) {
            return self.directive_statement();
        }
        let guard = self.eat("@").then(|| self.guard()).transpose()?;
        let word = self.take(Token::Name, "a statement")?;
        if guard.is_none() && self.eat(":") {
            return self.labelled(word);
        }
        let modifiers = std::iter::from_fn(|| self.eat_dotted()).collect();
        let operand = match word {
            "call" => Self::call_operand,
            _ => Self::operand,
        };
        Ok(StatementKind::Instruction(Instruction {
            guard,
            opcode: word,
            modifiers,
            operands: self.list(operand, ";")?,
        }))
    }

    fn guard(&mut self) -> Parsed<Guard<'a>> {
        let negated = self.eat("!");
        let predicate = self.name()?;
        Ok(Guard { predicate, negated })
    }

    fn labelled(&mut self, label: &'a str) -> Parsed<StatementKind<'a>> {
        if self.eat(".branchtargets") {
            let targets = self.list(Self::name, ";")?;
            Ok(StatementKind::BranchTargets { label, targets })
        } else if self.at(".callprototype") || self.at(".calltargets") {
            self.directive_statement()
        } else {
            Ok(StatementKind::Label(label))
        }
    }

    fn directive_statement(&mut self) -> Parsed<StatementKind<'a>> {
        let linkage = self.linkage();
        let name = self.dotted("a directive")?;
        if let Some(space) = Space::from_name(name) {
            self.declaration(linkage, space)
                .map(StatementKind::Variables)
        } else if name == "loc" {
            self.location()
        } else {
            self.skip_directive(name)?;
            Ok(StatementKind::Other(name))
        }
    }

    fn location(&mut self) -> Parsed<StatementKind<'a>> {
        let (file, line, column) = (self.unsigned()?, self.unsigned()?, self.unsigned()?);
        // `, function_name label+4` and `, inlined_at 1 2 3`
        while self.eat(",") {
            if self.name()? == "function_name" {
                self.advance();
                self.eat("+");
            }
            while self.token() == Some(Token::Number) {
                self.advance();
            }
        }
        Ok(StatementKind::Location { file, line, column })
    }
}
