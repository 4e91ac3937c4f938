//! What each instruction does to global memory.
//!
//! <https://docs.nvidia.com/cuda/parallel-thread-execution/#instruction-set>

use uvmprof_ptx::{Address, Instruction, Operand, Space};
use uvmprof_runtime_device::{Access, Unprobed};

pub enum Effect<'i> {
    None,
    Touches(Touch<'i>),
    Unprobed(Unprobed),
}

/// One access within one page: an access is aligned to its size, or it faults.
pub struct Touch<'i> {
    pub access: Access,
    pub address: Address<'i>,
    /// Whether the address may lie in another state space.
    pub generic: bool,
    /// The `src-size` or `ignore-src` of a `cp.async`, either of which can cancel its read.
    pub source_limit: Option<&'i Operand<'i>>,
}

/// These take an address, but only as a hint, or only in shared or tensor memory.
const HARMLESS: [&str; 13] = [
    "applypriority",
    "clusterlaunchcontrol",
    "createpolicy",
    "discard",
    "fence",
    "ldmatrix",
    "mbarrier",
    "prefetch",
    "prefetchu",
    "stmatrix",
    "suq",
    "tcgen05",
    "txq",
];

pub fn classify<'i>(instruction: &'i Instruction<'i>) -> Effect<'i> {
    let is_memory = |operand: &&Operand<'_>| {
        matches!(
            operand,
            Operand::Address(_) | Operand::Coordinates(_) | Operand::Element(..)
        )
    };
    let mut places = instruction.operands.iter().filter(is_memory);
    let Some(first) = places.next() else {
        return if launches_a_child(instruction) {
            Effect::Unprobed(Unprobed::ChildLaunch)
        } else {
            Effect::None
        };
    };
    let space = instruction
        .modifiers
        .iter()
        .find_map(|name| Space::from_name(name));
    let elsewhere = space.is_some_and(|space| space != Space::Global);
    let has = |modifier| instruction.has_modifier(modifier);

    match instruction.opcode {
        "ld" | "ldu" | "st" | "atom" | "red" | "wmma" if elsewhere => Effect::None,
        "ld" | "ldu" => touch(Access::Read, Some(first), space.is_none(), None),
        "st" => touch(Access::Write, Some(first), space.is_none(), None),
        "atom" | "red" => touch(Access::Update, Some(first), space.is_none(), None),
        "cp" if !has("global") || has("prefetch") => Effect::None,
        "cp" if has("bulk") => Effect::Unprobed(Unprobed::BulkCopy),
        // cp.async [dst], [src], cp-size {, src-size | ignore-src} {, cache-policy}
        "cp" => {
            let before_policy = instruction.operands.len() - usize::from(has("L2::cache_hint"));
            touch(
                Access::Read,
                places.next(),
                false,
                instruction.operands[..before_policy].get(3),
            )
        }
        "wmma" => Effect::Unprobed(Unprobed::Matrix),
        "tex" | "tld4" => Effect::Unprobed(Unprobed::Texture),
        "suld" | "sust" | "sured" => Effect::Unprobed(Unprobed::Surface),
        "multimem" => Effect::Unprobed(Unprobed::Multimem),
        // `array[index]` is only an address here.
        "mov" | "cvta" => Effect::None,
        opcode if HARMLESS.contains(&opcode) => Effect::None,
        _ => Effect::Unprobed(Unprobed::Other),
    }
}

fn touch<'i>(
    access: Access,
    place: Option<&'i Operand<'i>>,
    generic: bool,
    source_limit: Option<&'i Operand<'i>>,
) -> Effect<'i> {
    match place {
        Some(&Operand::Address(address)) => Effect::Touches(Touch {
            access,
            address,
            generic,
            source_limit,
        }),
        _ => Effect::Unprobed(Unprobed::Other),
    }
}

fn launches_a_child(instruction: &Instruction<'_>) -> bool {
    let launches = |operand: &Operand<'_>| matches!(operand, Operand::Name(name) if name.contains("cuda") && name.contains("LaunchDevice"));
    instruction.opcode == "call" && instruction.operands.iter().any(launches)
}
