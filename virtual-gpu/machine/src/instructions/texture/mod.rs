//! Textures and surfaces, through their objects. All their accesses are logged as indirect.

mod sample;
mod surface;

use std::rc::Rc;

use uvmprof_ptx::Operand;

use crate::code::Source;
use crate::decode::{Decoded, Decoder, unsupported};
use crate::format::{Format, NEAREST};
use crate::row::{LaneValue, Row, each_lane};
use crate::run::Context;
use crate::types::Type;
use crate::{AddressMode, Fault, Level, Texture};
use sample::{Fetch, Mode};
pub(super) use surface::surface;

#[derive(Clone, Copy)]
struct Geometry {
    /// How many coordinates there are, not counting the layer.
    axes: usize,
    layered: bool,
    cube: bool,
}

impl Geometry {
    fn take(d: &mut Decoder<'_>) -> Decoded<Self> {
        let name = d.mode(&["1d", "2d", "3d", "a1d", "a2d", "cube", "acube"])?;
        let axes = match name {
            "1d" | "a1d" => 1,
            "2d" | "a2d" => 2,
            _ => 3,
        };
        Ok(Self {
            axes,
            layered: name.starts_with('a'),
            cube: name.ends_with("cube"),
        })
    }

    /// Takes `[object, {layer, x, y}]`, and gives the object, the layer and the coordinates.
    fn operand(self, d: &mut Decoder<'_>, ty: Type) -> Decoded<(Source, Source, Vec<Source>)> {
        let Operand::Coordinates(parts) = d.operand()? else {
            return unsupported("this form of coordinates");
        };
        let [object, coordinates] = &parts[..] else {
            return unsupported("a separate sampler");
        };
        let (layer, coordinates) = match (self.layered, members(coordinates)) {
            (true, [layer, rest @ ..]) => (d.source_in(layer, Type::U32)?, rest),
            (_, all) => (d.constant(0), all),
        };
        Ok((
            d.source_in(object, Type::U64)?,
            layer,
            self.vector(d, coordinates, ty)?,
        ))
    }

    /// One source for each axis; vectors of three are padded to four.
    fn vector<'a>(
        self,
        d: &mut Decoder<'a>,
        parts: &'a [Operand<'a>],
        ty: Type,
    ) -> Decoded<Vec<Source>> {
        match parts.get(..self.axes) {
            Some(parts) => parts.iter().map(|part| d.source_in(part, ty)).collect(),
            None => unsupported("so few coordinates"),
        }
    }

    fn next_vector(self, d: &mut Decoder<'_>, ty: Type) -> Decoded<Vec<Source>> {
        let parts = members(d.operand()?);
        self.vector(d, parts, ty)
    }
}

fn members<'a>(operand: &'a Operand<'a>) -> &'a [Operand<'a>] {
    match operand {
        Operand::Vector(parts) => parts,
        scalar => std::slice::from_ref(scalar),
    }
}

fn object(
    context: &mut Context<'_, '_>,
    source: Source,
    lane: usize,
) -> Result<Rc<Texture>, Fault> {
    let handle = context.read(source)[lane];
    if let Some(known) = context.grid.textures.get(&handle) {
        return Ok(known.clone());
    }
    let texture = context
        .grid
        .device
        .texture(handle)
        .filter(Texture::is_valid);
    let texture = texture.ok_or(Fault::IllegalInstruction(
        "there is no such texture or surface object",
    ))?;
    Ok(context
        .grid
        .textures
        .entry(handle)
        .or_insert(texture.into())
        .clone())
}

impl Level {
    /// The address of row `y` in slice or layer `z`.
    fn row(&self, y: u64, z: u64) -> u64 {
        let rows = z * u64::from(self.size[1]) + y;
        self.address.wrapping_add(rows.wrapping_mul(self.pitch))
    }
}

/// `tex{.base, .level or .grad}.geometry.v4.dtype.ctype d{|p}, [object, c]{, level or gradients}
/// {, offsets}` and `tld4.channel.geometry.v4.dtype.f32 d{|p}, [object, c]{, offsets}`
pub(super) fn fetch(d: &mut Decoder<'_>, opcode: &str) -> Decoded {
    let (geometry, mipmap) = (Geometry::take(d)?, d.one_of(&["base", "level", "grad"]));
    let (count, result, ty) = (d.vector_length(), d.ty()?, d.ty()?);
    let gathered = d.modifier(|name| ["r", "g", "b", "a"].iter().position(|&each| each == name));
    let mode = match gathered {
        Some(channel) if opcode == "tld4" => Mode::Gather(channel),
        _ if ty.format().is_none() => Mode::Exact,
        _ => Mode::Filter,
    };
    let (registers, resident) = match d.operand()? {
        Operand::Pair(registers, resident) => (&**registers, Some(d.destination_in(resident)?)),
        registers => (registers, None),
    };
    let registers = members(registers).iter().map(|each| d.destination_in(each));
    let registers = registers.collect::<Decoded<Vec<_>>>()?;
    if registers.len() != count as usize || count << u32::from(result.paired) != 4 {
        return unsupported("a texture fetch of other than four values");
    }
    let (handle, layer, coordinates) = geometry.operand(d, ty)?;
    let level = (mipmap == Some("level"))
        .then(|| d.source(ty))
        .transpose()?;
    let single = Type::float(Format::F32);
    let gradients =
        (0..if mipmap == Some("grad") { 2 } else { 0 }).map(|_| geometry.next_vector(d, single));
    let gradients = gradients.collect::<Decoded<Vec<_>>>()?;
    let offsets = match d.peek() {
        Some(Operand::Vector(_)) => geometry.next_vector(d, Type::S32)?,
        _ => Vec::new(),
    };
    d.step(move |context, lanes| {
        for lane in each_lane(lanes) {
            let texture = object(context, handle, lane)?;
            let number = |source: Source, ty: Type| match context.read(source)[lane] {
                bits if ty == single => f32::from_lane(bits).into(),
                bits => f64::from(bits as i32),
            };
            let point = |sources: &[Source], ty| {
                [0, 1, 2].map(|axis| sources.get(axis).map_or(0.0, |&each| number(each, ty)))
            };
            let detail = match &gradients[..] {
                [dx, dy] => Some(texture.detail_of([point(dx, single), point(dy, single)])),
                _ => level.map(|level| number(level, ty)),
            };
            let fetch = Fetch {
                texture: &texture,
                geometry,
                mode,
                layer: context.read(layer)[lane] as u32,
                point: point(&coordinates, ty),
                offsets: point(&offsets, Type::S32),
            };
            let values = fetch
                .run(context, detail)?
                .map(|bits| match result.format() {
                    Some(Format::F16) => Format::F16.narrow(f32::from_bits(bits).into(), NEAREST),
                    _ => bits.into(),
                });
            for (&register, values) in registers.iter().zip(values.chunks(4 / registers.len())) {
                context.register(register)[lane] =
                    values.iter().rfold(0, |all, each| all << 16 | each);
            }
        }
        if let Some(resident) = resident {
            context.write(resident, lanes, &Row::splat(true.to_lane()));
        }
        Ok(())
    });
    Ok(())
}

/// `txq{.level}.query.b32 d, [object]{, level}` and `suq.query.b32 d, [object]`
pub(super) fn query(d: &mut Decoder<'_>) -> Decoded {
    fn address_mode(mode: AddressMode) -> u32 {
        match mode {
            AddressMode::Wrap => 0,
            AddressMode::Mirror => 1,
            AddressMode::Clamp => 3,
            AddressMode::Border => 4,
        }
    }
    d.mode(&["b32"])?;
    let answer = d.modifier(|name| -> Option<fn(&Texture, &Level) -> u32> {
        Some(match name {
            "width" => |_, level| level.size[0],
            "height" => |_, level| level.size[1],
            "depth" => |_, level| level.size[2],
            "array_size" => |texture, _| texture.layers,
            "normalized_coords" => |texture, _| texture.normalized_coordinates.into(),
            "filter_mode" => |texture, _| texture.linear_filter.into(),
            "addr_mode_0" => |texture, _| address_mode(texture.address_modes[0]),
            "addr_mode_1" => |texture, _| address_mode(texture.address_modes[1]),
            "addr_mode_2" => |texture, _| address_mode(texture.address_modes[2]),
            "num_mipmap_levels" => {
                |texture, _| texture.levels.len() as u32 * u32::from(texture.levels.len() > 1)
            }
            "num_samples" => |_, _| 0,
            _ => return None,
        })
    });
    let (to, address) = (d.destination()?, d.address(None)?);
    let (Some(answer), Some(handle)) = (answer, address.register) else {
        return unsupported("this query of a texture or surface");
    };
    let level = if d.flag("level") {
        d.source(Type::U32)?
    } else {
        d.constant(0)
    };
    d.step(move |context, lanes| {
        for lane in each_lane(lanes) {
            let texture = object(context, handle.into(), lane)?;
            let level = (context.read(level)[lane] as u32 as usize).min(texture.levels.len() - 1);
            context.register(to)[lane] = answer(&texture, &texture.levels[level]).into();
        }
        Ok(())
    });
    Ok(())
}
