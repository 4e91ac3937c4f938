//! What the names in a function stand for, and the rows and local memory that they take.

use std::collections::HashMap;

use uvmprof_ptx::{Space, Statement, StatementKind, Variable};

use super::{Decoded, Unsupported};
use crate::code::{Register, Slot};
use crate::link::{Storage, Symbol, Symbols};

#[derive(Clone, Copy)]
pub(super) enum Binding {
    Slot(Slot),
    /// By its offset.
    KernelParameter(u64),
    Symbol(Symbol),
}

/// The statement that opens a scope; `None` for the function's own.
type ScopeId = Option<usize>;

#[derive(Default)]
struct Scope<'a> {
    id: ScopeId,
    names: HashMap<&'a str, Binding>,
    /// Declarations like `%r<900>`, whose registers get a row when first used.
    ranges: Vec<&'a Variable<'a>>,
    predicates: Vec<&'a Variable<'a>>,
    rows_used: usize,
    frame_end: u64,
}

pub(super) struct Scopes<'a> {
    symbols: &'a Symbols,
    text: usize,
    statements: &'a [Statement<'a>],
    /// Labels may be used before they appear, so all are found first.
    labels: HashMap<(ScopeId, &'a str), usize>,
    open: Vec<Scope<'a>>,
    /// Only one scope of each depth is open at a time, so those of one depth share their rows.
    rows_by_depth: Vec<Vec<Register>>,
    pub rows: u32,
    /// The most local memory in use at once.
    pub frame: Storage,
}

impl<'a> Scopes<'a> {
    pub fn new(symbols: &'a Symbols, text: usize, statements: &'a [Statement<'a>]) -> Self {
        let mut labels = HashMap::new();
        let mut open = Vec::new();
        for (index, statement) in statements.iter().enumerate() {
            match statement.kind {
                StatementKind::Open => open.push(index),
                StatementKind::Close => drop(open.pop()),
                StatementKind::Label(label) | StatementKind::BranchTargets { label, .. } => {
                    labels.insert((open.last().copied(), label), index);
                }
                _ => {}
            }
        }
        Self {
            symbols,
            text,
            statements,
            labels,
            open: vec![Scope::default()],
            rows_by_depth: vec![Vec::new(); uvmprof_ptx::MAX_NESTING + 1],
            rows: 0,
            frame: Storage {
                bytes: 0,
                alignment: 16,
            },
        }
    }

    fn innermost(&mut self) -> &mut Scope<'a> {
        self.open.last_mut().expect("the parser balances scopes")
    }

    pub fn open(&mut self, statement: usize) {
        let frame_end = self.innermost().frame_end;
        self.open.push(Scope {
            id: Some(statement),
            frame_end,
            ..Scope::default()
        });
    }

    pub fn close(&mut self) {
        self.open.pop();
    }

    pub fn bind(&mut self, name: &'a str, binding: Binding) {
        self.innermost().names.insert(name, binding);
    }

    /// Declares a register, or a `.local` or `.param` variable. One that makes no sense stays
    /// undeclared, and so stops only a run that uses it.
    pub fn declare(&mut self, variable: &'a Variable<'a>) {
        if variable.ty == "pred" {
            self.innermost().predicates.push(variable);
        }
        if variable.space == Space::Reg && variable.count.is_some() {
            self.innermost().ranges.push(variable);
        } else if variable.space == Space::Reg {
            self.bind_register(self.open.len() - 1, variable.name, variable);
        } else if let Ok(storage) = Storage::of(variable) {
            // Whole words, because calls copy arguments by the word.
            let bytes = storage.bytes.next_multiple_of(8);
            let alignment = storage.alignment.max(8);
            let offset = Storage { bytes, alignment }.place_after(&mut self.innermost().frame_end);
            self.frame.bytes = self.frame.bytes.max(offset + bytes);
            self.frame.alignment = self.frame.alignment.max(alignment);
            let words = (bytes / 8) as u32;
            self.bind(variable.name, Binding::Slot(Slot::Frame { offset, words }));
        }
    }

    pub fn fresh_rows(&mut self, count: u32) -> Register {
        self.rows += count;
        Register(self.rows - count)
    }

    fn bind_register(&mut self, depth: usize, name: &'a str, declared: &Variable<'_>) -> Binding {
        let words = declared.vector << u32::from(declared.ty == "b128");
        let first = if words == 1 {
            let used = self.open[depth].rows_used;
            if used == self.rows_by_depth[depth].len() {
                let row = self.fresh_rows(1);
                self.rows_by_depth[depth].push(row);
            }
            self.open[depth].rows_used += 1;
            self.rows_by_depth[depth][used]
        } else {
            self.fresh_rows(words)
        };
        let binding = Binding::Slot(Slot::Registers { first, words });
        self.open[depth].names.insert(name, binding);
        binding
    }

    pub fn find(&mut self, name: &'a str) -> Decoded<Binding> {
        for (depth, scope) in self.open.iter().enumerate().rev() {
            if let Some(&binding) = scope.names.get(name) {
                return Ok(binding);
            }
            if let Some(&range) = scope.ranges.iter().find(|range| range.declares(name)) {
                return Ok(self.bind_register(depth, name, range));
            }
        }
        let symbol = self.symbols.find(self.text, name);
        symbol.map(Binding::Symbol).ok_or_else(|| undefined(name))
    }

    pub fn is_predicate(&mut self, name: &'a str) -> bool {
        // Finding it enters it in the scope that declares it.
        let found = self.find(name).is_ok();
        let scope = self
            .open
            .iter()
            .rfind(|scope| found && scope.names.contains_key(name));
        scope.is_some_and(|scope| scope.predicates.iter().any(|each| each.declares(name)))
    }

    /// The index of the statement that defines a label.
    pub fn label(&self, name: &str) -> Decoded<usize> {
        let mut scopes = self.open.iter().rev();
        let found = scopes.find_map(|scope| self.labels.get(&(scope.id, name)).copied());
        found.ok_or_else(|| undefined(name))
    }

    pub fn branch_targets(&self, name: &str) -> Decoded<Box<[usize]>> {
        match &self.statements[self.label(name)?].kind {
            StatementKind::BranchTargets { targets, .. } => {
                targets.iter().map(|target| self.label(target)).collect()
            }
            _ => Err(undefined(name)),
        }
    }
}

fn undefined(name: &str) -> Unsupported {
    Unsupported(format!("`{name}`, which is not defined"))
}
