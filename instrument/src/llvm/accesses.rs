//! What each IR instruction does to memory.
//!
//! <https://releases.llvm.org/19.1.0/docs/LangRef.html#instruction-reference>

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::targets::TargetData;
use inkwell::values::{
    BasicValueEnum, CallSiteValue, InstructionOpcode as Opcode, InstructionValue, IntValue,
    PointerValue,
};
use uvmprof_runtime_device::{Access, layout::PAGE_SHIFT};

use super::intrinsics;
use super::masked::Masked;
use super::value::Value;
use crate::ptx::Tile;

pub enum Effect<'c> {
    Touches(Vec<Touch<'c>>),
    Masked(Masked<'c>),
    /// An intrinsic that takes a pointer, and that we do not know.
    Unknown(String),
}

impl Effect<'_> {
    pub const NONE: Self = Self::Touches(Vec::new());
}

pub struct Touch<'c> {
    pub access: Access,
    pub pointer: PointerValue<'c>,
    pub extent: Extent<'c>,
}

#[derive(Clone, Copy)]
pub enum Extent<'c> {
    OnePage,
    Fixed(u64),
    /// Which may be none.
    Bytes(IntValue<'c>),
    /// With its stride.
    Tile(Tile, Option<IntValue<'c>>),
}

impl<'c> Touch<'c> {
    /// `pointer` must be a pointer, which the verifier has checked for every caller.
    pub fn new(access: Access, pointer: Value<'c>, extent: Extent<'c>) -> Self {
        let pointer = pointer.basic().expect("a pointer is a basic value");
        Self {
            access,
            pointer: pointer.into_pointer_value(),
            extent,
        }
    }
}

pub fn classify<'c>(instruction: InstructionValue<'c>, layout: &TargetData) -> Effect<'c> {
    let this = Value::of(instruction);
    let operands = this.operands();
    let extent_of = |value: Value<'c>| {
        let bytes = |value: BasicValueEnum<'_>| layout.get_store_size(&value.get_type());
        let alignment = instruction.get_alignment().unwrap_or(1);
        match value.basic().map_or(1, bytes) {
            bytes @ 1.. if bytes <= alignment.min(1 << PAGE_SHIFT).into() => Extent::OnePage,
            bytes => Extent::Fixed(bytes),
        }
    };
    let touch = match instruction.get_opcode() {
        Opcode::Load => Touch::new(Access::Read, operands[0], extent_of(this)),
        Opcode::Store => Touch::new(Access::Write, operands[1], extent_of(operands[0])),
        Opcode::AtomicRMW | Opcode::AtomicCmpXchg => {
            Touch::new(Access::Update, operands[0], Extent::OnePage)
        }
        Opcode::Call => return classify_call(instruction, &operands, layout),
        _ => return Effect::NONE,
    };
    Effect::Touches(vec![touch])
}

fn classify_call<'c>(
    instruction: InstructionValue<'c>,
    operands: &[Value<'c>],
    layout: &TargetData,
) -> Effect<'c> {
    let (Ok(call), [arguments @ .., callee]) = (CallSiteValue::try_from(instruction), operands)
    else {
        return Effect::NONE;
    };
    if let Some(name) = callee.intrinsic() {
        return intrinsics::classify(&name, Value::of(instruction), arguments, layout);
    }
    // The caller reads what it passes by value.
    let by_value = Attribute::get_named_enum_kind_id("byval");
    let copies = (0..call.count_arguments()).zip(arguments);
    let copies = copies.filter_map(|(index, &pointer)| {
        let place = AttributeLoc::Param(index);
        let declared = || {
            call.get_called_fn_value()?
                .get_enum_attribute(place, by_value)
        };
        let attribute = call.get_enum_attribute(place, by_value).or_else(declared)?;
        let bytes = layout.get_abi_size(&attribute.get_type_value());
        Some(Touch::new(Access::Read, pointer, Extent::Fixed(bytes)))
    });
    Effect::Touches(copies.collect())
}
