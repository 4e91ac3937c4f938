//! A whole PTX text.

use crate::{Function, Span, Variable};

/// A parsed text.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Module<'a> {
    /// The text that every span indexes.
    pub source: &'a str,
    /// Everything at module scope, in order.
    pub items: Vec<Item<'a>>,
}

/// One thing at module scope.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Item<'a> {
    /// From its first token to its last, a closing `;` or `}` included.
    pub span: Span,
    /// What it is.
    pub kind: ItemKind<'a>,
}

/// What an [`Item`] is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ItemKind<'a> {
    /// `.version 8.5`
    Version(Version),
    /// `.target sm_80, debug`
    Target(Vec<&'a str>),
    /// `.address_size 64`
    AddressSize(u32),
    /// `.file 1 "a.cu"`
    File {
        /// The number by which `.loc` names it.
        index: u32,
        /// What stands between the quotes, escapes untouched.
        path: &'a str,
    },
    /// `.section .debug_info { … }`, by its name.
    Section(&'a str),
    /// `.alias alias, function;`
    Alias {
        /// The new name.
        alias: &'a str,
        /// What it stands for.
        function: &'a str,
    },
    /// A kernel or device function, declared or defined.
    Function(Function<'a>),
    /// One declaration, of one or more variables.
    Variables(Vec<Variable<'a>>),
    /// Any other directive, such as `.pragma`, by its name.
    Other(&'a str),
}

/// A version of the PTX ISA.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    /// The 8 of 8.5.
    pub major: u32,
    /// The 5 of 8.5.
    pub minor: u32,
}

/// How a name is seen from other modules.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Linkage {
    /// No linking directive: private to its module.
    Internal,
    /// `.extern`
    Extern,
    /// `.visible`
    Visible,
    /// `.weak`
    Weak,
    /// `.common`
    Common,
}

impl<'a> Module<'a> {
    /// The `.version`, if the text has one.
    pub fn version(&self) -> Option<Version> {
        self.items.iter().find_map(|item| match item.kind {
            ItemKind::Version(version) => Some(version),
            _ => None,
        })
    }

    /// The names in the first `.target`, such as `sm_80` and `debug`.
    pub fn target(&self) -> &[&'a str] {
        let target = self.items.iter().find_map(|item| match &item.kind {
            ItemKind::Target(names) => Some(names.as_slice()),
            _ => None,
        });
        target.unwrap_or_default()
    }

    /// Whether it is for debugging, and so is assembled as it stands.
    pub fn is_debug(&self) -> bool {
        self.target().contains(&"debug")
    }

    /// The end of the opening `.version`, `.target` and `.address_size`: the first place where a
    /// declaration may go.
    pub fn header_end(&self) -> usize {
        let header = self.items.iter().take_while(|item| {
            matches!(
                item.kind,
                ItemKind::Version(_) | ItemKind::Target(_) | ItemKind::AddressSize(_)
            )
        });
        header.last().map_or(0, |item| item.span.end)
    }

    /// Functions, declared or defined, in order.
    pub fn functions(&self) -> impl Iterator<Item = &Function<'a>> {
        self.items.iter().filter_map(|item| match &item.kind {
            ItemKind::Function(function) => Some(function),
            _ => None,
        })
    }

    /// Variables at module scope, in order.
    pub fn variables(&self) -> impl Iterator<Item = &Variable<'a>> {
        self.items.iter().flat_map(|item| match &item.kind {
            ItemKind::Variables(variables) => variables.as_slice(),
            _ => &[],
        })
    }
}
