//! What the blocks of a cluster do together.

use crate::code::Action;
use crate::decode::{Decoded, Decoder};
use crate::row::Row;
use crate::types::Type;

/// `barrier.cluster.arrive` and `barrier.cluster.wait`
pub(super) fn barrier(d: &mut Decoder<'_>) -> Decoded {
    d.ignore(&["aligned", "release", "relaxed", "acquire"]);
    if d.mode(&["arrive", "wait"])? == "arrive" {
        d.step(|context, lanes| {
            context.arrive_in_cluster(lanes);
            Ok(())
        });
    } else {
        d.emit(Action::Wait(|context, lanes| {
            context.block.membership.awaiting(context.warp) & lanes == 0
        }));
    }
    Ok(())
}

/// `mapa{.shared::cluster}.type d, a, rank` and `getctarank{.shared::cluster}.type d, a`
pub(super) fn locate(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    d.space();
    let ty = d.integer_type()?;
    let (to, a) = (d.destination()?, d.source(ty)?);
    let rank = (opcode == "mapa")
        .then(|| d.source(Type::U32))
        .transpose()?;
    d.step(move |context, lanes| {
        let (block, addresses) = (&context.block, context.read(a));
        let result = Row::from_fn(|lane| match rank {
            Some(rank) => block.map_to(addresses[lane], context.read(rank)[lane] as u32),
            None => block.rank_of(addresses[lane]).into(),
        });
        context.write(to, lanes, &result);
        Ok(())
    });
    Ok(())
}
