//! Moves between registers, and between kinds of address.

use uvmprof_ptx::{Operand, Space};

use crate::decode::{Decoded, Decoder, lacking};
use crate::row::{LaneValue, row_fn};
use crate::types::{Type, low_mask};
use crate::window::{BLOCK_TAG, Window};

/// Takes a type and a vector length. A `.b128` is two `.b64`.
pub(super) fn elements(d: &mut Decoder<'_>) -> Decoded<(Type, u32)> {
    if d.flag("b128") {
        Ok((Type::U64, 2))
    } else {
        Ok((d.ty()?, d.vector_length()))
    }
}

/// The length of the next operand, if it is a vector whose parts make up one `ty`.
fn parts_of(d: &Decoder<'_>, ty: Type) -> Option<(u32, Type)> {
    let Operand::Vector(parts) = d.peek()? else {
        return None;
    };
    let count = parts.len() as u32;
    matches!(count, 2 | 4).then(|| (count, Type::integer(false, ty.bytes() * 8 / count)))
}

/// `mov.type d, a`, where either may be a vector to pack or unpack, and `mov.vN.type d, a`
pub(super) fn mov(d: &mut Decoder<'_>) -> Decoded {
    let (ty, count) = elements(d)?;
    if let Some((parts, part)) = parts_of(d, ty).filter(|_| count == 1) {
        let (registers, packed) = (d.destination_vector(parts)?, d.source(ty)?);
        for (index, to) in (0..).zip(registers) {
            let shift = d.constant(u64::from(index * part.bits));
            d.compute(
                to,
                &[packed, shift],
                row_fn!(|a: u64, n: u32| a.wrapping_shr(n)),
            );
        }
        return Ok(());
    }
    let registers = d.destination_vector(count)?;
    if let Some((parts, part)) = parts_of(d, ty).filter(|_| count == 1) {
        let sources = d.source_vector(part, parts)?;
        d.per_lane(registers[0], &sources, move |values| {
            let values = values[..parts as usize].iter().rev();
            values.fold(0, |packed, value| {
                packed << part.bits | value & low_mask(part.bits)
            })
        });
    } else {
        let sources = d.source_vector(ty, count)?;
        d.copy_all(registers.into_iter().zip(sources).collect());
    }
    Ok(())
}

fn named_window(d: &mut Decoder<'_>) -> Decoded<Window> {
    match d.space() {
        Some(Space::Param) => Ok(Window::Param),
        Some(space) => d.window(space),
        None => lacking("this state space"),
    }
}

/// `cvta{.to}.space.u64 d, a`
pub(super) fn convert_address(d: &mut Decoder<'_>) -> Decoded {
    let (from_generic, window) = (d.flag("to"), named_window(d)?);
    d.mode(&["u64"])?;
    let (to, a) = (d.destination()?, d.source(Type::U64)?);
    if window == Window::Global {
        d.copy(to, a);
        return Ok(());
    }
    let base = d.constant(window.base());
    let f = match from_generic {
        true => row_fn!(|a: u64, base: u64| a.wrapping_sub(base)),
        false => row_fn!(|a: i32, base: u64| base.wrapping_add_signed(a.into())),
    };
    d.compute(to, &[a, base], f);
    Ok(())
}

/// `isspacep.space p, a`. As on hardware, kernel parameters also count as global.
pub(super) fn is_in_space(d: &mut Decoder<'_>) -> Decoded {
    let in_cluster = d.flag("shared::cluster");
    let window = if in_cluster {
        Window::Shared
    } else {
        named_window(d)?
    };
    let (to, a) = (d.destination()?, d.source(Type::U64)?);
    if window == Window::Shared && !in_cluster {
        d.compute(
            to,
            &[a],
            row_fn!(|a: u64| Window::Shared.holds(a) & (a & BLOCK_TAG == 0)),
        );
    } else if window == Window::Global {
        d.compute(
            to,
            &[a],
            row_fn!(|a: u64| Window::Global.holds(a) | Window::Param.holds(a)),
        );
    } else {
        d.per_lane(to, &[a], move |[a, ..]| window.holds(a).to_lane());
    }
    Ok(())
}
