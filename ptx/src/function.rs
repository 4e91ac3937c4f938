//! Functions and the statements in them.

use crate::{Instruction, Linkage, Span, Variable};

/// A kernel or device function.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Function<'a> {
    /// From its linking directive to its closing `}` or `;`.
    pub span: Span,
    /// Kernel or device function.
    pub kind: FunctionKind,
    /// How other modules see it.
    pub linkage: Linkage,
    /// Its name.
    pub name: &'a str,
    /// What it returns.
    pub results: Vec<Variable<'a>>,
    /// What it takes.
    pub parameters: Vec<Variable<'a>>,
    /// The directives after its parameters, such as `.maxntid`.
    pub directives: Vec<Directive<'a>>,
    /// Where those stand. With none, an empty span just before the `{` or `;`.
    pub directives_span: Span,
    /// `None` for a declaration.
    pub body: Option<Body<'a>>,
}

/// Kernel or device function.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FunctionKind {
    /// `.entry`
    Entry,
    /// `.func`
    Func,
}

/// A directive on a function, such as `.maxntid 256, 1, 1` or `.noreturn`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directive<'a> {
    /// The whole directive.
    pub span: Span,
    /// Its name.
    pub name: &'a str,
    /// Its numbers.
    pub values: Vec<u32>,
}

/// A function's code.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Body<'a> {
    /// From its `{` to its `}`, both included.
    pub span: Span,
    /// What lies between those, in order. Inner scopes are flattened, and always balanced.
    pub statements: Vec<Statement<'a>>,
}

/// One thing in a body.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement<'a> {
    /// From its first token to its last, a guard and a closing `;` included.
    pub span: Span,
    /// What it is.
    pub kind: StatementKind<'a>,
}

/// What a [`Statement`] is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum StatementKind<'a> {
    /// The `{` of an inner scope.
    Open,
    /// The `}` of an inner scope.
    Close,
    /// `name:`
    Label(&'a str),
    /// An instruction.
    Instruction(Instruction<'a>),
    /// One declaration, of registers or other variables.
    Variables(Vec<Variable<'a>>),
    /// `.loc`; for inlined code, the innermost place.
    Location {
        /// The index of a `.file`.
        file: u32,
        /// The line in it.
        line: u32,
        /// The column in that.
        column: u32,
    },
    /// `label: .branchtargets a, b;`
    BranchTargets {
        /// The name by which `brx.idx` refers to the list.
        label: &'a str,
        /// The labels in it.
        targets: Vec<&'a str>,
    },
    /// Any other directive, by its name: `.pragma`, or `.callprototype` or `.calltargets`, whose
    /// span includes their label. A stray `;` has an empty name.
    Other(&'a str),
}

impl Function<'_> {
    /// The numbers of the directive called `name`, if the function has it.
    pub fn directive(&self, name: &str) -> Option<&[u32]> {
        let directive = self.directives.iter().find(|each| each.name == name)?;
        Some(&directive.values)
    }
}

impl<'a> Body<'a> {
    /// The statement with this index, if it is an instruction.
    pub fn instruction(&self, index: usize) -> Option<&Instruction<'a>> {
        match &self.statements.get(index)?.kind {
            StatementKind::Instruction(instruction) => Some(instruction),
            _ => None,
        }
    }

    /// For each statement, how many inner scopes it is in.
    pub fn depths(&self) -> Vec<u32> {
        let mut depth = 0;
        let depths = self.statements.iter().map(|statement| {
            depth += u32::from(statement.kind == StatementKind::Open);
            depth -= u32::from(statement.kind == StatementKind::Close);
            depth
        });
        depths.collect()
    }

    /// The instructions, each with its span.
    pub fn instructions(&self) -> impl Iterator<Item = (&Span, &Instruction<'a>)> {
        self.statements.iter().filter_map(|each| match &each.kind {
            StatementKind::Instruction(instruction) => Some((&each.span, instruction)),
            _ => None,
        })
    }
}
