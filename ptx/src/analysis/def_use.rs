//! Where each name is written and read.

use std::collections::HashMap;

use crate::Body;

/// Both lists err on the side of more, as [`written`](crate::Instruction::written) and
/// [`read`](crate::Instruction::read) do. Registers of one name in different scopes count as one.
pub struct DefUse<'a> {
    definitions: HashMap<&'a str, Vec<usize>>,
    uses: HashMap<&'a str, Vec<usize>>,
}

impl<'a> DefUse<'a> {
    /// Lists them.
    pub fn of(body: &Body<'a>) -> Self {
        let (mut definitions, mut uses) = (HashMap::new(), HashMap::new());
        for at in 0..body.statements.len() {
            let Some(instruction) = body.instruction(at) else {
                continue;
            };
            for (lists, names) in [
                (&mut definitions, instruction.written()),
                (&mut uses, instruction.read()),
            ] {
                for name in names {
                    let list: &mut Vec<_> = lists.entry(name).or_default();
                    if list.last() != Some(&at) {
                        list.push(at);
                    }
                }
            }
        }
        Self { definitions, uses }
    }

    /// The names that have a definition, in no order.
    pub fn defined(&self) -> impl Iterator<Item = &'a str> {
        self.definitions.keys().copied()
    }

    /// The instructions that may write `name`, in order.
    pub fn definitions(&self, name: &str) -> &[usize] {
        self.definitions.get(name).map_or(&[], Vec::as_slice)
    }

    /// The instructions that may read `name`, in order.
    pub fn uses(&self, name: &str) -> &[usize] {
        self.uses.get(name).map_or(&[], Vec::as_slice)
    }
}
