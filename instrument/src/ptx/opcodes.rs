//! Every opcode of PTX ISA 9.1, by what it can do to global memory.
//!
//! <https://docs.nvidia.com/cuda/parallel-thread-execution/#instruction-set>

use std::collections::HashMap;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Registers and control flow.
    NoMemory,
    /// Takes an address, but only as a hint, or only in shared, local or tensor memory.
    NotGlobal,
    Load,
    Store,
    Atomic,
    Copy,
    Matrix,
    Call,
    /// Reaches memory through a handle, so that the address is not in the PTX.
    Opaque(&'static str),
}

pub const TENSOR_MAPS: &str = "tensor-map accesses";

const OPCODES: [(Family, &str); 12] = [
    (
        Family::NoMemory,
        "abs activemask add addc and bar barrier bfe bfi bfind bmsk bra brev brkpt brx clz cnot \
         copysign cos cvt cvta div dp2a dp4a elect ex2 exit fma fns getctarank griddepcontrol \
         isspacep istypep lg2 lop3 mad mad24 madc mapa match max membar min mma mov movmatrix mul \
         mul24 nanosleep neg not or pmevent popc prmt rcp redux rem ret rsqrt sad selp set \
         setmaxnreg setp shf shfl shl shr sin slct sqrt sub subc szext tanh testp trap vabsdiff \
         vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 \
         vote vset vset2 vset4 vshl vshr vsub vsub2 vsub4 xor",
    ),
    (
        Family::NotGlobal,
        "alloca applypriority clusterlaunchcontrol createpolicy discard fence ldmatrix mbarrier \
         prefetch prefetchu stackrestore stacksave stmatrix suq tcgen05 txq wgmma",
    ),
    (Family::Load, "ld ldu"),
    (Family::Store, "st"),
    (Family::Atomic, "atom red"),
    (Family::Copy, "cp"),
    (Family::Matrix, "wmma"),
    (Family::Call, "call"),
    (Family::Opaque("texture fetches"), "tex tld4"),
    (Family::Opaque("surface accesses"), "suld sured sust"),
    (Family::Opaque("multimem accesses"), "multimem"),
    (Family::Opaque(TENSOR_MAPS), "tensormap"),
];

static FAMILIES: LazyLock<HashMap<&str, Family>> = LazyLock::new(|| {
    let rows = OPCODES.into_iter();
    rows.flat_map(|(family, names)| names.split(' ').map(move |name| (name, family)))
        .collect()
});

pub fn known_opcodes() -> impl Iterator<Item = &'static str> {
    FAMILIES.keys().copied()
}

pub fn family_of(opcode: &str) -> Option<Family> {
    FAMILIES.get(opcode).copied()
}
