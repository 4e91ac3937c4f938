//! Copies of a box between a tensor and shared memory. No instruction holds the addresses of the
//! tensor's elements, nor is its map read by a lane, so both are logged as indirect.

use uvmprof_ptx::Operand;

use super::atomic::{OPERATIONS, operation};
use super::bulk::{Delivery, GRANULE, MAX_BYTES};
use super::memory::skip_cache_policy;
use crate::code::Source;
use crate::decode::{Address, Decoded, Decoder, unsupported};
use crate::row::each_lane;
use crate::run::{Context, Location};
use crate::tensor_map::swizzled;
use crate::types::Type;
use crate::{Fault, TensorMap};

struct TensorCopy {
    map: Source,
    corner: Vec<Source>,
    shared: Address,
    /// `None` for a store.
    delivery: Option<Delivery>,
    reduction: Option<&'static str>,
}

/// The part of one row of the box that lies in the tensor.
struct Row {
    tensor: Location,
    /// Where that is among the box's bytes.
    bytes: std::ops::Range<usize>,
}

/// `cp.async.bulk.tensor.Nd.shared.global… [to], [map, corner], [barrier]{, blocks}{, policy}` and
/// `cp{.reduce}.async.bulk.tensor.Nd.global.shared{.op}… [map, corner], [from]{, policy}`
pub(super) fn copy(d: &mut Decoder<'_>) -> Decoded {
    d.mode(&["1d", "2d", "3d", "4d", "5d"])?;
    d.ignore(&["tile", "global"]);
    let reduction = d.flag("reduce").then(|| d.mode(OPERATIONS)).transpose()?;
    let (space, loads) = (d.space(), Delivery::is_signalled(d)?);
    let destination = loads.then(|| d.address(space)).transpose()?;
    let Operand::Coordinates(parts) = d.operand()? else {
        return unsupported("this form of coordinates");
    };
    let [map, Operand::Vector(corner)] = &parts[..] else {
        return unsupported("this form of coordinates");
    };
    let copy = TensorCopy {
        map: d.source_in(map, Type::U64)?,
        corner: corner
            .iter()
            .map(|each| d.source_in(each, Type::S32))
            .collect::<Decoded<_>>()?,
        shared: destination.map_or_else(|| d.address(space), Ok)?,
        delivery: loads.then(|| Delivery::take(d, space, true)).transpose()?,
        reduction,
    };
    skip_cache_policy(d)?;
    d.step(move |context, lanes| each_lane(lanes).try_for_each(|lane| copy.run(context, lane)));
    Ok(())
}

impl TensorCopy {
    fn map(&self, context: &mut Context<'_, '_>, lane: usize) -> Result<(TensorMap, Type), Fault> {
        let (at, mut bytes) = (Location::indirect(context.read(self.map)[lane]), [0; 128]);
        context.read_bytes(Location { stated: None, ..at }.aligned(64)?, &mut bytes)?;
        let decoded =
            TensorMap::decode(&bytes).filter(|(map, _)| map.dimensions.len() == self.corner.len());
        let (map, ty) = decoded.ok_or(Fault::IllegalInstruction(
            "this is no tensor map of that rank",
        ))?;
        if map.swizzle != 0 && map.dimensions[0].box_size * ty.bytes() != 16 << map.swizzle {
            return Err(Fault::UnsupportedInstruction(
                "a box narrower than its swizzle".into(),
            ));
        }
        Ok((map, ty))
    }

    fn run(&self, context: &mut Context<'_, '_>, lane: usize) -> Result<(), Fault> {
        let (map, ty) = self.map(context, lane)?;
        let corner: Vec<_> = self
            .corner
            .iter()
            .map(|&each| i64::from(context.read(each)[lane] as i32))
            .collect();
        let (rows, size) = rows(&map, ty, &corner)?;
        let shared = Location::new(self.shared.window, context.addresses(&self.shared)?[lane])
            .aligned(128)?;
        let pieces = |start: Location| {
            let addresses = (start.address..).step_by(GRANULE as usize);
            addresses.map(move |address| Location {
                address: swizzled(address, map.swizzle),
                ..start
            })
        };
        let fill = ty
            .format()
            .filter(|_| map.fills_nan)
            .map_or(0, |format| format.nan());
        let mut bytes =
            fill.to_le_bytes()[..ty.bytes() as usize].repeat(size / ty.bytes() as usize);
        if let Some(delivery) = &self.delivery {
            rows.into_iter()
                .try_for_each(|row| context.read_bytes(row.tensor, &mut bytes[row.bytes]))?;
            return delivery.deliver(context, lane, shared, size as u64, |context, to| {
                pieces(to)
                    .zip(bytes.chunks(GRANULE as usize))
                    .try_for_each(|(at, piece)| context.write_bytes(at, piece))
            });
        }
        pieces(shared)
            .zip(bytes.chunks_mut(GRANULE as usize))
            .try_for_each(|(at, piece)| context.read_bytes(at, piece))?;
        let reduction = self.reduction.map(|name| operation(name, ty)).transpose();
        let reduction =
            reduction.map_err(|unsupported| Fault::UnsupportedInstruction(unsupported.0))?;
        rows.into_iter().try_for_each(|row| match &reduction {
            Some(reduction) => {
                context.reduce_bytes(row.tensor, &bytes[row.bytes], ty.bytes(), &**reduction)
            }
            None => context.write_bytes(row.tensor, &bytes[row.bytes]),
        })
    }
}

/// The rows of the box at `corner` that meet the tensor, and the size of the whole box.
fn rows(map: &TensorMap, ty: Type, corner: &[i64]) -> Result<(Vec<Row>, usize), Fault> {
    let (inner, width) = (map.dimensions[0], i64::from(ty.bytes()));
    let row_bytes = i64::from(inner.box_size) * width;
    let first = corner[0].max(0);
    let end = (corner[0] + i64::from(inner.box_size)).min(inner.size as i64);
    // The address of each row's first element in the tensor, if it has one.
    let mut starts = vec![(first < end).then(|| map.address.wrapping_add_signed(first * width))];
    for (dimension, &corner) in map.dimensions.iter().zip(corner).skip(1) {
        let indices =
            (corner..corner + i64::from(dimension.box_size)).step_by(dimension.step as usize);
        let inside = |index: i64| {
            u64::try_from(index)
                .ok()
                .filter(|&index| index < dimension.size)
        };
        let moved = |index| {
            starts.iter().map(move |&start| {
                Some(start?.wrapping_add(inside(index)?.wrapping_mul(dimension.stride)))
            })
        };
        starts = indices.flat_map(moved).collect();
        if starts.len() as u64 * row_bytes as u64 > MAX_BYTES {
            return Err(Fault::IllegalInstruction(
                "the box does not fit shared memory",
            ));
        }
    }
    let row = |(index, start): (i64, &Option<u64>)| {
        let offset = |x: i64| (index * row_bytes + (x - corner[0]) * width) as usize;
        Some(Row {
            tensor: Location::indirect((*start)?),
            bytes: offset(first)..offset(end),
        })
    };
    Ok((
        (0..).zip(&starts).filter_map(row).collect(),
        starts.len() * row_bytes as usize,
    ))
}
