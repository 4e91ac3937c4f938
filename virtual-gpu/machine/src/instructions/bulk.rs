//! `cp.async.bulk` and `cp.reduce.async.bulk`. Each is complete at once.

use uvmprof_ptx::Space;

use super::atomic::{OPERATIONS, operation};
use super::mbarrier::complete_bytes;
use super::memory::skip_cache_policy;
use crate::Fault;
use crate::code::Source;
use crate::decode::{Address, Decoded, Decoder};
use crate::row::each_lane;
use crate::run::{AtomicFn, Context, Location};
use crate::types::Type;

/// Addresses and sizes are multiples of this.
pub(super) const GRANULE: u64 = 16;
/// One side is always shared memory, so anything longer would fault.
pub(super) const MAX_BYTES: u64 = 1 << 20;

struct BulkCopy {
    to: Address,
    from: Address,
    size: Source,
    delivery: Delivery,
    /// The width of an element, and how it is combined with the one that it lands on.
    reduction: Option<(u32, Box<AtomicFn>)>,
}

/// Who gets a copy, and who is told.
pub(super) struct Delivery {
    barrier: Option<Address>,
    /// A bit for each block of the cluster that gets one.
    multicast: Option<Source>,
}

/// `cp{.reduce}.async.bulk.dst.src.completion{.multicast::cluster}{.op.type} [to], [from], size
/// {, [barrier]}{, blocks}{, policy}`
pub(super) fn copy(d: &mut Decoder<'_>) -> Decoded {
    if d.flag("prefetch") {
        d.ignore(&[
            "L2::cache_hint",
            "tensor",
            "tile",
            "im2col",
            "1d",
            "2d",
            "3d",
            "4d",
            "5d",
        ]);
        return super::memory::cache_hint(d);
    }
    if d.flag("tensor") {
        return super::tensor::copy(d);
    }
    let reduction = d.flag("reduce").then(|| {
        d.ignore(&["noftz"]);
        let (name, ty) = (d.mode(OPERATIONS)?, d.ty()?);
        Ok((ty.bytes(), operation(name, ty)?))
    });
    let (to_space, from_space) = (d.space(), d.space());
    let signals = Delivery::is_signalled(d)?;
    let copy = BulkCopy {
        to: d.address(to_space)?,
        from: d.address(from_space)?,
        size: d.source(Type::U32)?,
        delivery: Delivery::take(d, to_space, signals)?,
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
        let size = u64::from(context.read(self.size)[lane] as u32);
        if size % GRANULE != 0 || size > MAX_BYTES {
            return Err(Fault::IllegalInstruction(
                "a bulk copy's size must be a multiple of 16 that fits shared memory",
            ));
        }
        let mut bytes = vec![0; size as usize];
        context.read_bytes(from, &mut bytes)?;
        self.delivery
            .deliver(context, lane, to, size, |context, to| {
                match &self.reduction {
                    Some((width, operation)) => {
                        context.reduce_bytes(to, &bytes, *width, &**operation)
                    }
                    None => context.write_bytes(to, &bytes),
                }
            })
    }
}

impl Delivery {
    /// Takes the completion mechanism, and says whether it is a barrier.
    pub fn is_signalled(d: &mut Decoder<'_>) -> Decoded<bool> {
        Ok(d.mode(&["mbarrier::complete_tx::bytes", "bulk_group"])? != "bulk_group")
    }

    pub fn take(d: &mut Decoder<'_>, space: Option<Space>, signals: bool) -> Decoded<Self> {
        Ok(Self {
            barrier: signals.then(|| d.address(space)).transpose()?,
            multicast: (d.flag("multicast::cluster").then(|| d.source(Type::U32))).transpose()?,
        })
    }

    /// Calls `write` for `to` in each receiving block, and tells that block of `size` bytes.
    pub fn deliver(
        &self,
        context: &mut Context<'_, '_>,
        lane: usize,
        to: Location,
        size: u64,
        write: impl Fn(&mut Context<'_, '_>, Location) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let barrier = (self.barrier.as_ref().map(|each| context.addresses(each))).transpose()?;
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
            write(context, to)?;
            if let Some(barrier) = barrier {
                complete_bytes(context, barrier, size)?;
            }
        }
        Ok(())
    }
}
