//! Declarations of registers, parameters and variables.

use super::{Cursor, Parsed};
use crate::{Linkage, Space, Variable};

impl<'a> Cursor<'a> {
    pub(super) fn linkage(&mut self) -> Linkage {
        let linkage = match self.text() {
            ".extern" => Linkage::Extern,
            ".visible" => Linkage::Visible,
            ".weak" => Linkage::Weak,
            ".common" => Linkage::Common,
            _ => return Linkage::Internal,
        };
        self.advance();
        linkage
    }

    /// What follows the state space, to the `;`.
    pub(super) fn declaration(
        &mut self,
        linkage: Linkage,
        space: Space,
    ) -> Parsed<Vec<Variable<'a>>> {
        let template = self.qualifiers(linkage, space)?;
        let mut variables = vec![self.declarator(template.clone())?];
        while self.eat(",") {
            variables.push(self.declarator(template.clone())?);
        }
        self.expect(";")?;
        Ok(variables)
    }

    pub(super) fn parameter(&mut self) -> Parsed<Variable<'a>> {
        let space = self.text().strip_prefix('.').and_then(Space::from_name);
        let space = space.ok_or_else(|| self.unexpected(".param or .reg"))?;
        self.advance();
        let template = self.qualifiers(Linkage::Internal, space)?;
        self.declarator(template)
    }

    /// What the names of one declaration have in common.
    fn qualifiers(&mut self, linkage: Linkage, space: Space) -> Parsed<Variable<'a>> {
        let (mut alignment, mut managed, mut vector, mut ty) = (None, false, 1, None);
        let mut describes_pointee = false;
        while let Some(word) = self.eat_dotted() {
            match word {
                "align" if describes_pointee => drop(self.unsigned::<u32>()?),
                "align" => alignment = Some(self.unsigned()?),
                "attribute" => managed |= self.skip_group("(", ")")?.contains(".managed"),
                "ptr" => describes_pointee = true,
                "v2" => vector = 2,
                "v4" => vector = 4,
                "v8" => vector = 8,
                _ => ty = ty.or(Some(word)),
            }
        }
        Ok(Variable {
            linkage,
            space,
            alignment,
            managed,
            vector,
            ty: ty.ok_or_else(|| self.unexpected("a type"))?,
            name: "",
            count: None,
            dimensions: Vec::new(),
            initializer: None,
        })
    }

    fn declarator(&mut self, mut variable: Variable<'a>) -> Parsed<Variable<'a>> {
        variable.name = self.name()?;
        if self.eat("<") {
            variable.count = Some(self.unsigned()?);
            self.expect(">")?;
        }
        while self.eat("[") {
            let size = (!self.at("]")).then(|| self.array_size()).transpose()?;
            variable.dimensions.push(size);
            self.expect("]")?;
        }
        if self.eat("=") {
            if matches!(variable.ty, "texref" | "samplerref" | "surfref") {
                // These take named fields, not values.
                self.skip_group("{", "}")?;
            } else {
                variable.initializer = Some(self.operand()?);
            }
        }
        Ok(variable)
    }
}
