//! `cp.async.bulk` and `cp.reduce.async.bulk`. Each is complete at once.

use super::atomic::{OPERATIONS, operation};
use super::mbarrier::complete_bytes;
use super::memory::skip_cache_policy;
use crate::Fault;
use crate::code::Source;
use crate::decode::{Address, Decoded, Decoder, lacking};
use crate::row::each_lane;
use crate::run::{AtomicFn, Context, Location};
use crate::types::Type;

/// Addresses and sizes are multiples of this.
const GRANULE: u64 = 16;
/// One side is always shared memory, so anything longer would fault.
const MAX_BYTES: u64 = 1 << 20;

struct BulkCopy {
    to: Address,
    from: Address,
    size: Source,
    barrier: Option<Address>,
    /// A bit for each block of the cluster that gets a copy.
    multicast: Option<Source>,
    /// The width of an element, and how it is combined with the one that it lands on.
    reduction: Option<(u32, Box<AtomicFn>)>,
}

/// `cp{.reduce}.async.bulk.dst.src.completion{.multicast::cluster}{.op.type} [to], [from], size
/// {, [barrier]}{, blocks}{, policy}`
pub(super) fn copy(d: &mut Decoder<'_>) -> Decoded {
    if d.flag("tensor") {
        return lacking("cp.async.bulk.tensor");
    }
    if d.flag("prefetch") {
        d.ignore(&["L2::cache_hint"]);
        return super::memory::cache_hint(d);
    }
    let reduction = d.flag("reduce").then(|| {
        d.ignore(&["noftz"]);
        let (name, ty) = (d.mode(OPERATIONS)?, d.ty()?);
        Ok((ty.bytes(), operation(name, ty)?))
    });
    let (to_space, from_space) = (d.space(), d.space());
    let signals = d.mode(&["mbarrier::complete_tx::bytes", "bulk_group"])? != "bulk_group";
    let copy = BulkCopy {
        to: d.address(to_space)?,
        from: d.address(from_space)?,
        size: d.source(Type::U32)?,
        barrier: signals.then(|| d.address(to_space)).transpose()?,
        multicast: (d.flag("multicast::cluster").then(|| d.source(Type::U32))).transpose()?,
        reduction: reduction.transpose()?,
    };
    skip_cache_policy(d)?;
    d.step(move |context, lanes| each_lane(lanes).try_for_each(|lane| copy.run(context, lane)));
    Ok(())
}

impl BulkCopy {
    fn run(&self, context: &mut Context<'_, '_>, lane: usize) -> Result<(), Fault> {
        let location = |address: &Address| {
            Location::new(address.window, context.addresses(address)?[lane]).aligned(GRANULE)
        };
        let (to, from) = (location(&self.to)?, location(&self.from)?);
        let barrier = (self.barrier.as_ref().map(|each| context.addresses(each))).transpose()?;
        let size = u64::from(context.read(self.size)[lane] as u32);
        if size % GRANULE != 0 || size > MAX_BYTES {
            return Err(Fault::IllegalInstruction(
                "a bulk copy's size must be a multiple of 16 that fits shared memory",
            ));
        }
        let mut bytes = vec![0; size as usize];
        context.read_bytes(from, &mut bytes)?;
        let ranks: Vec<_> = match self.multicast {
            Some(mask) => each_lane((context.read(mask)[lane] as u16).into())
                .map(Some)
                .collect(),
            None => vec![None],
        };
        for rank in ranks {
            let block = &context.block;
            let moved = |address| rank.map_or(address, |rank| block.map_to(address, rank as u32));
            let to = Location {
                address: moved(to.address),
                ..to
            };
            let barrier = barrier.map(|addresses| moved(addresses[lane]));
            match &self.reduction {
                Some((width, operation)) => {
                    context.reduce_bytes(to, &bytes, *width, &**operation)?
                }
                None => context.write_bytes(to, &bytes)?,
            }
            if let Some(barrier) = barrier {
                complete_bytes(context, barrier, size)?;
            }
        }
        Ok(())
    }
}
