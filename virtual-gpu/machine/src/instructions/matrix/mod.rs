//! Instructions with which a whole warp moves and multiplies matrices.

mod fragment;
mod multiply;
mod sparse;
mod transfer;
mod warpgroup;

use crate::Fault;
use crate::code::{Action, Collective};
use crate::decode::{Decoded, Decoder, unsupported};
use crate::row::ALL_LANES;
use crate::run::Context;
pub(super) use multiply::multiply;
pub(super) use transfer::{tiles, transpose};
pub(super) use warpgroup::warpgroup;

/// `wmma.load`, `wmma.store` and `wmma.mma`
pub(super) fn wmma(d: &mut Decoder<'_>) -> Decoded {
    match d.mode(&["load", "store", "mma"])? {
        "mma" => multiply(d, "wmma"),
        direction => transfer::matrix(d, direction == "load"),
    }
}

/// Takes a shape such as `.m16n8k8`, and gives M, N and K.
fn shape_where(d: &mut Decoder<'_>, valid: fn([usize; 3]) -> bool) -> Decoded<[usize; 3]> {
    let shape = d.modifier(|name| {
        let (m, rest) = name.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let shape: [u16; 3] = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
        Some(shape.map(usize::from)).filter(|&shape| valid(shape))
    });
    shape.map_or_else(|| unsupported("this matrix shape"), Ok)
}

/// Takes the shape of a product that one warp computes.
fn shape(d: &mut Decoder<'_>) -> Decoded<[usize; 3]> {
    shape_where(d, |[m, n, k]| {
        matches!((m, n, k), (8 | 16 | 32, 8 | 16 | 32, 4..=256)) && k.is_power_of_two()
    })
}

/// Takes `.sync.aligned`, and runs `step` once all 32 lanes have arrived.
fn whole_warp(
    d: &mut Decoder<'_>,
    step: impl Fn(&mut Context<'_, '_>) -> Result<(), Fault> + Send + Sync + 'static,
) -> Decoded {
    d.ignore(&["sync", "aligned"]);
    let all = d.constant(ALL_LANES.into());
    d.emit(Action::Collective(Box::new(Collective {
        value: all,
        members: all,
        finish: Box::new(|_, _, _| {}),
    })));
    d.step(move |context, lanes| match lanes {
        ALL_LANES => step(context),
        _ => Err(Fault::IllegalInstruction("it needs all 32 lanes of a warp")),
    });
    Ok(())
}
