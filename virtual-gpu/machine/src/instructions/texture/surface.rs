//! Loads, stores and reductions on surfaces, whose x counts bytes.

use super::{Geometry, object};
use crate::Fault;
use crate::code::Source;
use crate::decode::{Decoded, Decoder};
use crate::instructions::atomic::operation;
use crate::row::each_lane;
use crate::run::{Context, Location, little_endian};
use crate::types::Type;

/// What `suld`, `sust` and `sured` have in common.
struct Target {
    handle: Source,
    layer: Source,
    coordinates: Vec<Source>,
    /// What happens outside the surface: `trap`, `clamp` or `zero`.
    outside: &'static str,
    bytes: u64,
}

impl Target {
    /// `None` if the lane is to access nothing.
    fn locate(
        &self,
        context: &mut Context<'_, '_>,
        lane: usize,
    ) -> Result<Option<Location>, Fault> {
        let surface = object(context, self.handle, lane)?;
        let level = &surface.levels[0];
        let value = |source: &Source| i64::from(context.read(*source)[lane] as i32);
        let [x, y, z] = [0, 1, 2].map(|axis| self.coordinates.get(axis).map_or(0, value));
        let ([width, height, depth], bytes) = (level.size.map(i64::from), self.bytes as i64);
        let across = width * surface.texel_bytes() as i64 / bytes;
        let wanted = [x.div_euclid(bytes), y, z, value(&self.layer)];
        let sizes = [across, height, depth, surface.layers.max(1).into()];
        let nearest = [0, 1, 2, 3].map(|axis| wanted[axis].min(sizes[axis] - 1).max(0));
        let [column, y, z, layer] = nearest.map(|index| index as u64);
        let address = level.row(y, z + layer).wrapping_add(column * self.bytes);
        match (nearest == wanted && across > 0, self.outside) {
            _ if x % bytes != 0 => Err(Fault::MisalignedAddress(
                address.wrapping_add_signed(x.rem_euclid(bytes)),
            )),
            (false, "trap") => Err(Fault::IllegalAddress(address)),
            (false, "zero") => Ok(None),
            _ => Ok(Some(Location::indirect(address))),
        }
    }
}

/// `suld.b.geometry{.vN}.type.clamp d, [object, c]`, `sust.b… [object, c], a` and `sured.b.op…`
pub(in crate::instructions) fn surface(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    d.mode(&["b"])?;
    d.ignore(&["ca", "cg", "cs", "cv", "wb", "wt"]);
    let (geometry, outside) = (Geometry::take(d)?, d.mode(&["trap", "clamp", "zero"])?);
    let (ty, count) = (d.integer_type()?, d.vector_length().min(4));
    let reduction = d.one_of(&["add", "min", "max", "and", "or"]);
    let reduction = reduction.map(|name| operation(name, ty)).transpose()?;
    let to = (opcode == "suld")
        .then(|| d.destination_vector(count))
        .transpose()?;
    let (handle, layer, coordinates) = geometry.operand(d, Type::S32)?;
    let from = to
        .is_none()
        .then(|| d.source_vector(ty, count))
        .transpose()?;
    let width = ty.bytes() as usize;
    let target = Target {
        handle,
        layer,
        coordinates,
        outside,
        bytes: (ty.bytes() * count).into(),
    };
    d.step(move |context, lanes| {
        for lane in each_lane(lanes) {
            let mut buffer = [0; 32];
            let bytes = &mut buffer[..target.bytes as usize];
            for (element, &source) in bytes.chunks_mut(width).zip(from.iter().flatten()) {
                element.copy_from_slice(&context.read(source)[lane].to_le_bytes()[..width]);
            }
            match (target.locate(context, lane)?, &reduction) {
                (None, _) => {}
                (Some(at), _) if to.is_some() => context.read_bytes(at, bytes)?,
                (Some(at), None) => context.write_bytes(at, bytes)?,
                (Some(at), Some(reduction)) => {
                    context.reduce_bytes(at, bytes, ty.bytes(), &**reduction)?
                }
            }
            for (element, &register) in bytes.chunks(width).zip(to.iter().flatten()) {
                context.register(register)[lane] = little_endian(element);
            }
        }
        Ok(())
    });
    Ok(())
}
