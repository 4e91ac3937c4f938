//! Moves between registers, and between kinds of address.

use uvmprof_ptx::Space;

use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::{LaneValue, row_fn};
use crate::types::Type;
use crate::window::{BLOCK_TAG, Window};

/// Takes a type and a vector length. A `.b128` is two `.b64`.
pub(super) fn elements(d: &mut Decoder<'_>) -> Decoded<(Type, u32)> {
    if d.flag("b128") {
        Ok((Type::U64, 2))
    } else {
        Ok((d.ty()?, d.vector_length()))
    }
}

/// `mov.type d, a`, where either may be a vector to pack or unpack, and `mov.vN.type d, a`
pub(super) fn mov(d: &mut Decoder<'_>) -> Decoded {
    let (ty, count) = elements(d)?;
    // How many parts of the next operand, if more than one, make up each `ty`.
    let split = |d: &mut Decoder<'_>| {
        let parts = d.next_length() / count;
        matches!(parts, 2 | 4).then(|| (parts, Type::integer(false, ty.bytes() * 8 / parts)))
    };
    if let Some((parts, part)) = split(d) {
        let (registers, packed) = (
            d.destination_vector(parts * count)?,
            d.source_vector(ty, count)?,
        );
        for (index, to) in (0..).zip(registers) {
            let shift = d.constant(u64::from(index % parts * part.bits));
            let sources = [packed[(index / parts) as usize], shift];
            d.compute(to, &sources, row_fn!(|a: u64, n: u32| a.wrapping_shr(n)));
        }
        return Ok(());
    }
    let registers = d.destination_vector(count)?;
    let Some((parts, part)) = split(d) else {
        let sources = d.source_vector(ty, count)?;
        d.copy_all(registers.into_iter().zip(sources).collect());
        return Ok(());
    };
    let (sources, bits) = (
        d.source_vector(part, parts * count)?,
        d.constant(part.bits.into()),
    );
    let append = row_fn!(|high: u64, low: u64, bits: u32| high.wrapping_shl(bits)
        | low & !u64::MAX.wrapping_shl(bits));
    for (to, sources) in registers.into_iter().zip(sources.chunks(parts as usize)) {
        let upper = sources[1..].iter().copied().rev();
        let upper = upper.reduce(|high, low| d.computed(&[high, low, bits], append));
        d.compute(to, &[upper.unwrap_or(bits), sources[0], bits], append);
    }
    Ok(())
}

fn named_window(d: &mut Decoder<'_>) -> Decoded<Window> {
    match d.space() {
        Some(Space::Param) => Ok(Window::Param),
        Some(space) => d.window(space),
        None => unsupported("this state space"),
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
