//! What each instruction does to global memory.

use uvmprof_ptx::{Address, Instruction, Operand, Space, type_bytes};
use uvmprof_runtime_device::{Access, Pool};

use super::calls::{call_target, pool_of, unprobed_work_of};
use super::opcodes::{Family, TENSOR_MAPS, family_of};
use super::tile::Tile;

pub enum Effect<'i> {
    None,
    Touches(Touch<'i>),
    /// A call that leaves a pointer into the pool in this register or parameter.
    Allocates(Pool, &'i str),
    /// Accesses that no probe can see, in words for the user.
    Unprobed(String),
}

pub struct Touch<'i> {
    pub access: Access,
    pub address: Address<'i>,
    /// Whether the address may lie in another state space.
    pub generic: bool,
    pub extent: Extent<'i>,
    /// An operand that cancels the access: a size or mask of zero, or a true predicate.
    pub cancel: Option<&'i Operand<'i>>,
}

pub enum Extent<'i> {
    /// This many bytes, and aligned to that or it faults. So it lies within a page.
    OnePage(u32),
    Bytes(&'i Operand<'i>),
    /// With its stride.
    Tile(Tile, Option<&'i Operand<'i>>),
}

pub fn classify<'i>(instruction: &'i Instruction<'i>) -> Effect<'i> {
    let known = family_of(instruction.opcode).and_then(|family| classify_in(family, instruction));
    known.unwrap_or_else(|| Effect::Unprobed(format!("`{}` instructions", instruction.opcode)))
}

/// Gives `None` for a form that we do not know.
fn classify_in<'i>(family: Family, instruction: &'i Instruction<'i>) -> Option<Effect<'i>> {
    let has = |modifier| instruction.has_modifier(modifier);
    let operands = &instruction.operands;
    let spaces = || (instruction.modifiers.iter()).filter_map(|name| Space::from_name(name));
    let elsewhere = spaces().next().is_some() && !has("global");
    let touch = |access, place: usize, extent, cancel| match operands.get(place)? {
        &Operand::Address(address) => Some(Effect::Touches(Touch {
            access,
            address,
            generic: !has("global"),
            extent,
            cancel,
        })),
        _ => None,
    };
    let one_page = || Extent::OnePage(access_bytes(instruction));
    let before_policy = operands.len().saturating_sub(has("L2::cache_hint").into());

    match family {
        Family::NoMemory | Family::NotGlobal => Some(Effect::None),
        Family::Call => Some(classify_call(instruction)),
        _ if elsewhere => Some(Effect::None),
        Family::Opaque(what) => Some(Effect::Unprobed(what.into())),
        Family::Load => touch(Access::Read, 1, one_page(), None),
        Family::Store => touch(Access::Write, 0, one_page(), None),
        Family::Atomic => {
            let place = usize::from(instruction.opcode == "atom");
            touch(Access::Update, place, one_page(), None)
        }
        // wmma.load r, [p] {, stride}  and  wmma.store [p], r {, stride}
        Family::Matrix if has("mma") => Some(Effect::None),
        Family::Matrix => {
            let tile = Extent::Tile(Tile::of(&instruction.modifiers)?, operands.get(2));
            match has("store") {
                true => touch(Access::Write, 0, tile, None),
                false => touch(Access::Read, 1, tile, None),
            }
        }
        Family::Copy if !has("global") || has("prefetch") => Some(Effect::None),
        Family::Copy if has("tensor") => Some(Effect::Unprobed(TENSOR_MAPS.into())),
        // cp{.reduce}.async.bulk.DST.SRC [dst], [src], size, … {, byte-mask}
        Family::Copy if has("bulk") => {
            let size = Extent::Bytes(operands.get(2)?);
            let mask = operands.last().filter(|_| has("cp_mask"));
            match (spaces().next()? == Space::Global, has("reduce")) {
                (true, true) => touch(Access::Update, 0, size, mask),
                (true, false) => touch(Access::Write, 0, size, mask),
                (false, _) => touch(Access::Read, 1, size, mask),
            }
        }
        // cp.async [dst], [src], cp-size {, src-size | ignore-src} {, cache-policy}
        Family::Copy => {
            let limit = operands[..before_policy].get(3);
            let &Operand::Integer(bytes) = operands.get(2)? else {
                return None;
            };
            touch(Access::Read, 1, Extent::OnePage(bytes as u32), limit)
        }
    }
}

/// Of a load, store or atomic.
pub fn access_bytes(instruction: &Instruction<'_>) -> u32 {
    let modifiers = || instruction.modifiers.iter();
    let lanes = modifiers().find_map(|name| name.strip_prefix('v')?.parse().ok());
    lanes.unwrap_or(1) * modifiers().find_map(|name| type_bytes(name)).unwrap_or(1)
}

fn classify_call<'i>(call: &'i Instruction<'i>) -> Effect<'i> {
    let target = call_target(call).unwrap_or_default();
    match (pool_of(target), call.operands.first()) {
        (Some(pool), Some(Operand::List(results))) => match results[..] {
            [Operand::Name(result)] => Effect::Allocates(pool, result),
            _ => Effect::None,
        },
        _ => unprobed_work_of(target).map_or(Effect::None, |what| Effect::Unprobed(what.into())),
    }
}
