//! What a name means at one point of a function. Inline assembly may shadow any name.

use uvmprof_ptx::{Module, Variable};

pub struct Scopes<'m> {
    declared: Vec<&'m Variable<'m>>,
    /// How many were declared when each open scope began.
    marks: Vec<usize>,
}

impl<'m> Scopes<'m> {
    pub fn new(module: &'m Module<'m>) -> Self {
        Self {
            declared: module.variables().collect(),
            marks: Vec::new(),
        }
    }

    pub fn open(&mut self) {
        self.marks.push(self.declared.len());
    }

    pub fn close(&mut self) {
        if let Some(mark) = self.marks.pop() {
            self.declared.truncate(mark);
        }
    }

    pub fn declare(&mut self, variables: &'m [Variable<'m>]) {
        self.declared.extend(variables);
    }

    pub fn find(&self, name: &str) -> Option<&'m Variable<'m>> {
        self.declared
            .iter()
            .rev()
            .copied()
            .find(|variable| variable.declares(name))
    }
}
