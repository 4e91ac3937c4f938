//! How much room a variable takes.

use uvmprof_ptx::{Operand, Variable, type_bytes};

/// Far beyond any GPU, and small enough that sums of sizes cannot overflow.
const MAX_BYTES: u64 = 1 << 40;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Storage {
    pub bytes: u64,
    pub alignment: u64,
}

impl Storage {
    pub fn of(variable: &Variable<'_>) -> Result<Self, String> {
        let name = variable.name;
        let scalar = match variable.ty {
            // Handles, so that a module that declares one still loads.
            "texref" | "samplerref" | "surfref" => 8,
            ty => type_bytes(ty).ok_or_else(|| format!("`{name}` has unknown type .{ty}"))?,
        };
        let element = u64::from(scalar * variable.vector);
        let listed = match &variable.initializer {
            Some(Operand::Vector(values)) => values.len() as u64,
            _ => 0,
        };
        let mut sizes = variable
            .dimensions
            .iter()
            .map(|size| size.unwrap_or(listed));
        let bytes = sizes.try_fold(element, |bytes, size| {
            bytes.checked_mul(size).filter(|&bytes| bytes <= MAX_BYTES)
        });
        let bytes = bytes.ok_or_else(|| format!("`{name}` is too large"))?;
        let alignment = variable.alignment.map_or(element, u64::from);
        if !alignment.is_power_of_two() {
            return Err(format!("the alignment of `{name}` is not a power of two"));
        }
        Ok(Self { bytes, alignment })
    }

    /// Returns the first aligned offset from `end` on, and moves `end` past this variable there.
    pub fn place_after(self, end: &mut u64) -> u64 {
        let offset = end.next_multiple_of(self.alignment);
        *end = offset + self.bytes;
        offset
    }
}
