//! Builds probes, as inline assembly. They add no branch to the IR and claim none of the program's
//! memory, so the back end still vectorises, fuses and caches the program's accesses.

use inkwell::AddressSpace;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::builder::{Builder, BuilderError};
use inkwell::context::Context;
use inkwell::module::{Linkage, Module};
use inkwell::types::FunctionType;
use inkwell::values::{
    BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode, InstructionValue, IntValue,
};
use uvmprof_runtime_device::{self as device, Access, Probes, RECORDER_VARIABLE, Style};

use super::accesses::{Extent, Touch};
use super::masked::Masked;
use super::provenance::{GLOBAL, Provenance, Reach};
use super::value::Value;
use crate::ptx::sm_number;
use crate::ptx::stray_loads::{READS_ONE_PAGE, READS_RANGE};

/// For a function that names no architecture: this form of the probe runs on all.
const OLDEST_SM: u32 = 50;
/// `memory(inaccessiblemem: readwrite)`: two bits for each kind of memory, arguments' first.
const ONLY_INACCESSIBLE_MEMORY: u64 = 0b11 << 2;

pub fn declare_recorder<'c>(context: &'c Context, module: &Module<'c>) {
    let name = RECORDER_VARIABLE.to_string_lossy();
    if module.get_global(&name).is_none() {
        let variable = module.add_global(context.i64_type(), Some(GLOBAL.into()), &name);
        variable.set_linkage(Linkage::WeakAny);
        variable.set_externally_initialized(true);
        variable.set_initializer(&context.i64_type().const_zero());
        variable.set_alignment(8);
    }
}

/// For one function.
pub struct Prober<'c> {
    context: &'c Context,
    builder: Builder<'c>,
    function: FunctionValue<'c>,
    provenance: Provenance<'c>,
    probes: Probes,
    arena: Option<BasicValueEnum<'c>>,
}

impl<'c> Prober<'c> {
    pub fn new(
        context: &'c Context,
        function: FunctionValue<'c>,
        provenance: Provenance<'c>,
    ) -> Self {
        let cpu = function.get_string_attribute(AttributeLoc::Function, "target-cpu");
        let sm =
            |cpu: Attribute| sm_number(cpu.get_string_value().to_str().ok()?.strip_prefix("sm_")?);
        Self {
            context,
            builder: context.create_builder(),
            function,
            provenance,
            probes: Probes::new(cpu.and_then(sm).unwrap_or(OLDEST_SM)),
            arena: None,
        }
    }

    pub fn probe_lanes(
        &mut self,
        before: InstructionValue<'c>,
        masked: &Masked<'c>,
    ) -> Result<(), BuilderError> {
        if self.provenance.of(Value::of(masked.place)) == Reach::Elsewhere {
            return Ok(());
        }
        self.builder.position_before(&before);
        let touches = masked.touches(&self.builder, self.context.i64_type())?;
        self.probe(before, &touches)
    }

    pub fn probe(
        &mut self,
        before: InstructionValue<'c>,
        touches: &[Touch<'c>],
    ) -> Result<(), BuilderError> {
        for touch in touches {
            let reach = self.provenance.of(Value::of(touch.pointer));
            if reach != Reach::Elsewhere {
                let arena = self.arena()?;
                self.builder.position_before(&before);
                self.build_probe(arena, touch, reach)?;
            }
        }
        Ok(())
    }

    /// Loaded once, at the top of the function.
    fn arena(&mut self) -> Result<BasicValueEnum<'c>, BuilderError> {
        if let Some(arena) = self.arena {
            return Ok(arena);
        }
        let entry = self.function.get_first_basic_block().into_iter();
        let first = entry
            .flat_map(|block| block.get_instructions())
            .find(|instruction| instruction.get_opcode() != InstructionOpcode::Alloca);
        self.builder
            .position_before(&first.expect("a block ends in a terminator"));
        let prologue = escape(&device::function_prologue());
        let code =
            format!("{{ .reg .b64 %uvmprof_arena; {prologue} mov.b64 $0, %uvmprof_arena; }}");
        let signature = self.context.i64_type().fn_type(&[], false);
        let call = self.build_assembly(signature, code, "=l", &[])?;
        Ok(*self.arena.insert(call.try_as_basic_value().unwrap_basic()))
    }

    fn build_probe(
        &self,
        arena: BasicValueEnum<'c>,
        touch: &Touch<'c>,
        reach: Reach,
    ) -> Result<(), BuilderError> {
        let comment = match (touch.access, &touch.extent) {
            (Access::Read, Extent::OnePage) => READS_ONE_PAGE,
            (Access::Read, _) => READS_RANGE,
            _ => "",
        };
        let mut locate = format!("mov.b64 %uvmprof_address, $1;{comment} ");
        let mut pointer = touch.pointer;
        if reach != Reach::Either {
            let global = self.context.ptr_type(AddressSpace::from(GLOBAL));
            pointer = self.builder.build_address_space_cast(pointer, global, "")?;
        } else {
            locate += "isspacep.global %uvmprof_skip, %uvmprof_address; \
                       @!%uvmprof_skip bra $$uvmprof_done; \
                       cvta.to.global.u64 %uvmprof_address, %uvmprof_address; ";
        }

        let mut operands = vec![arena, pointer.into()];
        let mut constraints = String::from("l,l");
        let mut add_operand = |value: IntValue<'c>, ty, constraint| {
            let value = self
                .builder
                .build_int_cast_sign_flag(value, ty, false, "")?;
            operands.push(value.into());
            constraints += constraint;
            Ok::<_, BuilderError>(())
        };
        let mut template: fn(_, _, _, _) -> _ = Probes::span;
        match touch.extent {
            Extent::OnePage => template = Probes::one_page,
            Extent::Fixed(bytes) => locate += &format!("mov.b64 %uvmprof_bytes, {bytes};"),
            Extent::Bytes(bytes) => {
                add_operand(bytes, self.context.i64_type(), ",l")?;
                locate += "mov.b64 %uvmprof_bytes, $2;";
            }
            Extent::Tile(tile, None) => locate += &escape(&tile.locate_line(None)),
            Extent::Tile(tile, Some(stride)) => {
                add_operand(stride, self.context.i32_type(), ",r")?;
                locate += &escape(&tile.locate_line(Some("$2"))).replace("$$2", "$2");
            }
        }

        // The IR has no way to share a function that is written in PTX.
        let probe = template(&self.probes, touch.access, Style::InPlace, "${locate}");
        let probe = escape(&probe).replace("$${locate}", &locate);
        let context = escape(&device::probe_context(false));
        let registers = device::CONTEXT_REGISTERS;
        let code = format!(
            "{{ .reg .b64 %uvmprof_arena; mov.b64 %uvmprof_arena, $0; {registers} {context} {probe} }}"
        );
        let types: Vec<_> = operands.iter().map(|it| it.get_type().into()).collect();
        let signature = self.context.void_type().fn_type(&types, false);
        self.build_assembly(signature, code, &constraints, &operands)
            .map(drop)
    }

    fn build_assembly(
        &self,
        signature: FunctionType<'c>,
        code: String,
        constraints: &str,
        operands: &[BasicValueEnum<'c>],
    ) -> Result<CallSiteValue<'c>, BuilderError> {
        let (has_side_effects, aligns_stack, can_throw) = (true, false, false);
        let assembly = self.context.create_inline_asm(
            signature,
            code,
            constraints.into(),
            has_side_effects,
            aligns_stack,
            None,
            can_throw,
        );
        let operands: Vec<_> = operands.iter().map(|&operand| operand.into()).collect();
        let call = (self.builder).build_indirect_call(signature, assembly, &operands, "")?;
        for (name, value) in [
            ("nounwind", 0),
            ("willreturn", 0),
            ("memory", ONLY_INACCESSIBLE_MEMORY),
        ] {
            let kind = Attribute::get_named_enum_kind_id(name);
            let attribute = self.context.create_enum_attribute(kind, value);
            call.add_attribute(AttributeLoc::Function, attribute);
        }
        Ok(call)
    }
}

/// In LLVM's inline assembly, `$` starts an operand.
fn escape(ptx: &str) -> String {
    ptx.replace('$', "$$")
}
