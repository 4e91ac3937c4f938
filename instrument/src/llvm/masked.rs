//! The `llvm.masked` intrinsics, which the back end turns into one access for each set element.
//!
//! <https://releases.llvm.org/19.1.0/docs/LangRef.html#masked-vector-load-and-store-intrinsics>

use inkwell::builder::{Builder, BuilderError};
use inkwell::targets::TargetData;
use inkwell::types::IntType;
use inkwell::values::{BasicValueEnum, VectorValue};
use uvmprof_runtime_device::Access;

use super::accesses::{Extent, Touch};
use super::value::Value;

pub struct Masked<'c> {
    access: Access,
    /// One pointer, or a vector of them.
    pub place: BasicValueEnum<'c>,
    mask: VectorValue<'c>,
    element_bytes: u64,
    /// Whether only set elements take up room.
    is_packed: bool,
}

impl<'c> Masked<'c> {
    pub fn new(
        kind: &str,
        call: Value<'c>,
        arguments: &[Value<'c>],
        layout: &TargetData,
    ) -> Option<Self> {
        let (access, data, place, mask) = match (kind, arguments) {
            ("load" | "gather", &[place, _, mask, _]) => (Access::Read, call, place, mask),
            ("expandload", &[place, mask, _]) => (Access::Read, call, place, mask),
            ("store" | "scatter", &[data, place, _, mask]) => (Access::Write, data, place, mask),
            ("compressstore", &[data, place, mask]) => (Access::Write, data, place, mask),
            _ => return None,
        };
        let vector = |value: Value<'c>| VectorValue::try_from(value.basic()?).ok();
        Some(Self {
            access,
            place: place.basic()?,
            mask: vector(mask)?,
            element_bytes: layout.get_abi_size(&vector(data)?.get_type().get_element_type()),
            is_packed: ["expandload", "compressstore"].contains(&kind),
        })
    }

    /// Builds the arithmetic for each element's address, and for its size, which is 0 if unset.
    pub fn touches(
        &self,
        builder: &Builder<'c>,
        wide: IntType<'c>,
    ) -> Result<Vec<Touch<'c>>, BuilderError> {
        let element_bytes = wide.const_int(self.element_bytes, false);
        let mut offset = wide.const_zero();
        let mut touches = Vec::new();
        for index in 0..self.mask.get_type().get_size() {
            let index = wide.const_int(index.into(), false);
            let is_set = builder.build_extract_element(self.mask, index, "")?;
            let is_set = builder.build_int_z_extend(is_set.into_int_value(), wide, "")?;
            let bytes = builder.build_int_mul(is_set, element_bytes, "")?;
            let pointer = match self.place {
                BasicValueEnum::PointerValue(base) => {
                    let address = builder.build_ptr_to_int(base, wide, "")?;
                    let address = builder.build_int_add(address, offset, "")?;
                    let step = if self.is_packed { bytes } else { element_bytes };
                    offset = builder.build_int_add(offset, step, "")?;
                    builder.build_int_to_ptr(address, base.get_type(), "")?
                }
                pointers => builder
                    .build_extract_element(pointers.into_vector_value(), index, "")?
                    .into_pointer_value(),
            };
            touches.push(Touch {
                access: self.access,
                pointer,
                extent: Extent::Bytes(bytes),
            });
        }
        Ok(touches)
    }
}
