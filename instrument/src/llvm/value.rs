//! What inkwell cannot safely show: the operands of constant expressions, calls whose arguments
//! are metadata or tokens, and annotations whose function was deleted.

use std::collections::HashSet;
use std::marker::PhantomData;
use std::{iter, ptr, slice};

use inkwell::basic_block::BasicBlock;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMUseRef, LLVMValueRef};
use inkwell::llvm_sys::{LLVMTypeKind, LLVMValueKind};
use inkwell::module::Module;
use inkwell::values::{
    AnyValue, AsValueRef, BasicValueEnum, GlobalValue, InstructionOpcode, InstructionValue,
};

/// Any value of a live module. Never null; the pass deletes nothing, so it never dangles.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value<'c>(LLVMValueRef, PhantomData<&'c ()>);

pub struct Assembly {
    pub has_side_effects: bool,
    pub clobbers_memory: bool,
}

impl<'c> Value<'c> {
    pub fn of(value: impl AnyValue<'c>) -> Self {
        Self(value.as_value_ref(), PhantomData)
    }

    fn from_raw(raw: LLVMValueRef) -> Option<Self> {
        (!raw.is_null()).then_some(Self(raw, PhantomData))
    }

    fn kind(self) -> LLVMValueKind {
        // SAFETY: every value has a kind.
        unsafe { LLVMGetValueKind(self.0) }
    }

    pub fn variable(self) -> Option<GlobalValue<'c>> {
        let is_variable = self.kind() == LLVMValueKind::LLVMGlobalVariableValueKind;
        // SAFETY: it is a global variable.
        is_variable.then(|| unsafe { GlobalValue::new(self.0) })
    }

    pub fn block(self) -> Option<BasicBlock<'c>> {
        if self.kind() != LLVMValueKind::LLVMBasicBlockValueKind {
            return None;
        }
        // SAFETY: it is a basic block.
        unsafe { BasicBlock::new(LLVMValueAsBasicBlock(self.0)) }
    }

    pub fn assembly(self) -> Option<Assembly> {
        if self.kind() != LLVMValueKind::LLVMInlineAsmValueKind {
            return None;
        }
        let mut length = 0;
        // SAFETY: it is inline assembly, and LLVM gives the start and length of its constraints.
        unsafe {
            let start = LLVMGetInlineAsmConstraintString(self.0, &mut length);
            let constraints = String::from_utf8_lossy(slice::from_raw_parts(start.cast(), length));
            Some(Assembly {
                has_side_effects: LLVMGetInlineAsmHasSideEffects(self.0) != 0,
                clobbers_memory: constraints.contains("~{memory}"),
            })
        }
    }

    pub fn instruction(self) -> Option<InstructionValue<'c>> {
        let is_instruction = self.kind() == LLVMValueKind::LLVMInstructionValueKind;
        // SAFETY: it is an instruction.
        is_instruction.then(|| unsafe { InstructionValue::new(self.0) })
    }

    /// Of an instruction or a constant expression.
    pub fn opcode(self) -> Option<InstructionOpcode> {
        if self.kind() == LLVMValueKind::LLVMConstantExprValueKind {
            // SAFETY: it is a constant expression.
            return Some(unsafe { LLVMGetConstOpcode(self.0) }.into());
        }
        self.instruction().map(InstructionValue::get_opcode)
    }

    /// Of an instruction or a constant expression. A call's last is what it calls.
    pub fn operands(self) -> Vec<Self> {
        if self.opcode().is_none() {
            return Vec::new();
        }
        // SAFETY: both kinds are users, and each index is below the count.
        unsafe {
            (0..LLVMGetNumOperands(self.0) as u32)
                .filter_map(|index| Self::from_raw(LLVMGetOperand(self.0, index)))
                .collect()
        }
    }

    pub fn users(self) -> Vec<Self> {
        let present = |link: LLVMUseRef| (!link.is_null()).then_some(link);
        // SAFETY: every value has a list of uses, and only links that are not null are followed.
        unsafe {
            iter::successors(present(LLVMGetFirstUse(self.0)), |&link| {
                present(LLVMGetNextUse(link))
            })
            .filter_map(|link| Self::from_raw(LLVMGetUser(link)))
            .collect()
        }
    }

    /// Gives `None` for a label, a token, metadata and the like.
    pub fn basic(self) -> Option<BasicValueEnum<'c>> {
        use LLVMTypeKind::*;
        // SAFETY: every value has a type, and inkwell takes each of these kinds.
        unsafe {
            matches!(
                LLVMGetTypeKind(LLVMTypeOf(self.0)),
                LLVMHalfTypeKind
                    | LLVMBFloatTypeKind
                    | LLVMFloatTypeKind
                    | LLVMDoubleTypeKind
                    | LLVMFP128TypeKind
                    | LLVMX86_FP80TypeKind
                    | LLVMIntegerTypeKind
                    | LLVMPointerTypeKind
                    | LLVMStructTypeKind
                    | LLVMArrayTypeKind
                    | LLVMVectorTypeKind
            )
            .then(|| BasicValueEnum::new(self.0))
        }
    }

    /// The name of an intrinsic function.
    pub fn intrinsic(self) -> Option<String> {
        if self.kind() != LLVMValueKind::LLVMFunctionValueKind {
            return None;
        }
        let mut length = 0;
        // SAFETY: LLVM gives the start and the length of the name, which is never null.
        let name = unsafe {
            let start = LLVMGetValueName2(self.0, &mut length);
            slice::from_raw_parts(start.cast(), length)
        };
        let name = String::from_utf8_lossy(name);
        name.starts_with("llvm.").then(|| name.into())
    }
}

/// From entries such as `!{ptr @k, !"maxntidx", i32 64, !"kernel", i32 1}`.
pub fn annotated_kernels<'c>(module: &Module<'c>) -> HashSet<Value<'c>> {
    let is_kernel_key = |key: &LLVMValueRef| {
        let mut length = 0;
        // SAFETY: the key is not null, and LLVM gives null or a string of that length.
        !key.is_null()
            && unsafe {
                let start = LLVMGetMDString(*key, &mut length);
                !start.is_null()
                    && slice::from_raw_parts(start.cast::<u8>(), length as usize) == b"kernel"
            }
    };
    let entries = module.get_global_metadata("nvvm.annotations");
    let kernels = entries.into_iter().filter_map(|entry| {
        let mut fields = vec![ptr::null_mut(); entry.get_node_size()?];
        // SAFETY: the entry is a node, and there is room for all its fields.
        unsafe { LLVMGetMDNodeOperands(entry.as_value_ref(), fields.as_mut_ptr()) };
        Value::from_raw(*fields.first()?).filter(|_| fields.iter().any(is_kernel_key))
    });
    kernels.collect()
}
