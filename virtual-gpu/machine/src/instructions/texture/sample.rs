//! One lane's texture fetch, by the rules under "Texture Fetching" in the CUDA programming guide.

use super::Geometry;
use crate::format::widen_half;
use crate::run::{Context, Location, little_endian};
use crate::types::{Type, low_mask};
use crate::{AddressMode, Channel, Fault, Level, Texture};

/// Hardware's weights have eight fractional bits.
const WEIGHT_STEPS: i64 = 256;
/// Coordinates are cut to this, far outside any texture, so that their sums cannot overflow.
const MAX_COORDINATE: f64 = 1e15;

/// The bits of each channel's 32-bit result.
type Texel = [u32; 4];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    /// Integer coordinates name a texel.
    Exact,
    Filter,
    /// This channel of the four texels that filtering would blend.
    Gather(usize),
}

#[derive(Clone, Copy)]
pub(super) struct Fetch<'t> {
    pub texture: &'t Texture,
    pub geometry: Geometry,
    pub mode: Mode,
    pub layer: u32,
    pub point: [f64; 3],
    /// In texels.
    pub offsets: [f64; 3],
}

impl Texture {
    /// The level of detail at which the longer of two gradients spans one texel.
    pub(super) fn detail_of(&self, gradients: [[f64; 3]; 2]) -> f64 {
        let length = |gradient: [f64; 3]| {
            let texels = (0..3).map(|axis| gradient[axis] * self.scale(&self.levels[0], axis));
            texels.fold(0.0, f64::hypot)
        };
        length(gradients[0]).max(length(gradients[1])).log2()
    }

    /// Texels in one unit of a coordinate.
    fn scale(&self, level: &Level, axis: usize) -> f64 {
        if self.normalized_coordinates {
            level.size[axis].into()
        } else {
            1.0
        }
    }

    fn gives_floats(&self) -> bool {
        matches!(self.channel, Channel::Float(_))
            || self.normalized_reads && self.channel.bits() < 32
    }

    fn channel_value(&self, stored: u64) -> u32 {
        let (signed, bits) = match self.channel {
            Channel::Float(16) => return widen_half(stored).to_bits(),
            Channel::Float(_) => return stored as u32,
            Channel::Signed(bits) => (true, bits),
            Channel::Unsigned(bits) => (false, bits),
        };
        let value = Type::integer(signed, bits).value(stored) as i64;
        match self.gives_floats() {
            true => (value as f32 / low_mask(bits - u32::from(signed)) as f32)
                .max(-1.0)
                .to_bits(),
            false => value as u32,
        }
    }
}

/// A texel with no weight counts for nothing, even if it is not a number.
fn blend(
    first: Texel,
    second: impl FnOnce() -> Result<Texel, Fault>,
    weight: f64,
) -> Result<Texel, Fault> {
    if weight == 0.0 {
        return Ok(first);
    }
    let (second, value) = (second()?, |bits| f64::from(f32::from_bits(bits)));
    let mixed =
        |channel: usize| value(first[channel]) * (1.0 - weight) + value(second[channel]) * weight;
    Ok([0, 1, 2, 3].map(|channel| (mixed(channel) as f32).to_bits()))
}

/// Without SSE4, `f64::floor` is a call.
fn floor(value: f64) -> i64 {
    let whole = value as i64;
    whole - i64::from(value < whole as f64)
}

/// The whole part of a position, and the weight of the next whole.
fn split(position: f64) -> (i64, f64) {
    let steps = floor(position * WEIGHT_STEPS as f64 + 0.5);
    (
        steps.div_euclid(WEIGHT_STEPS),
        steps.rem_euclid(WEIGHT_STEPS) as f64 / WEIGHT_STEPS as f64,
    )
}

impl Fetch<'_> {
    pub fn run(
        mut self,
        context: &mut Context<'_, '_>,
        detail: Option<f64>,
    ) -> Result<Texel, Fault> {
        let texture = self.texture;
        if self.geometry.cube {
            self.choose_face();
        }
        let Some(detail) = detail else {
            return self.sample(context, &texture.levels[0]);
        };
        let [least, greatest] = texture.level_clamp.map(f64::from);
        let biased = (detail + f64::from(texture.level_bias))
            .min(greatest)
            .max(least);
        let detail = biased.max(0.0).min((texture.levels.len() - 1) as f64);
        let blends = texture.linear_mipmap_filter && texture.gives_floats();
        let (level, weight) = split(if blends { detail } else { detail.round() });
        let mut sample = |level: i64| self.sample(context, &texture.levels[level as usize]);
        blend(sample(level)?, || sample(level + 1), weight)
    }

    /// Turns a direction into a layer and a point on it.
    fn choose_face(&mut self) {
        let [x, y, z] = self.point;
        let (face, major, s, t) = if x.abs() > y.abs() && x.abs() > z.abs() {
            (0, x, -z * x.signum(), -y)
        } else if y.abs() > z.abs() {
            (2, y, x, z * y.signum())
        } else {
            (4, z, x * z.signum(), -y)
        };
        let cube = self.layer.min((self.texture.layers / 6).saturating_sub(1));
        self.layer = cube * 6 + face + u32::from(major < 0.0);
        self.point = [s, t, 0.0].map(|minor| (minor / major.abs() + 1.0) / 2.0);
        self.geometry.axes = 2;
    }

    fn sample(&self, context: &mut Context<'_, '_>, level: &Level) -> Result<Texel, Fault> {
        let position = |axis: usize| {
            let scale = match self.mode {
                Mode::Exact => 1.0,
                _ if self.geometry.cube => level.size[axis].into(),
                _ => self.texture.scale(level, axis),
            };
            let position = self.point[axis] * scale + self.offsets[axis];
            if position.is_nan() {
                0.0
            } else {
                position.clamp(-MAX_COORDINATE, MAX_COORDINATE)
            }
        };
        let filters = self.texture.linear_filter && self.texture.gives_floats();
        let blends = matches!(self.mode, Mode::Gather(_)) || self.mode == Mode::Filter && filters;
        let corner = [0, 1, 2].map(|axis| match axis < self.geometry.axes {
            false => (0, 0.0),
            true if blends => split(position(axis) - 0.5),
            true => (floor(position(axis)), 0.0),
        });
        let (index, weights) = (corner.map(|each| each.0), corner.map(|each| each.1));
        if !blends {
            return self.texel(context, level, index);
        }
        let Mode::Gather(channel) = self.mode else {
            return self.filtered(context, level, index, &weights[..self.geometry.axes]);
        };
        let mut gathered = [0; 4];
        for (value, (right, down)) in gathered.iter_mut().zip([(0, 1), (1, 1), (1, 0), (0, 0)]) {
            *value = self.texel(context, level, [index[0] + right, index[1] + down, 0])?[channel];
        }
        Ok(gathered)
    }

    /// Blends along each axis that has a weight, the last one outermost.
    fn filtered(
        &self,
        context: &mut Context<'_, '_>,
        level: &Level,
        mut index: [i64; 3],
        weights: &[f64],
    ) -> Result<Texel, Fault> {
        let Some((&weight, inner)) = weights.split_last() else {
            return self.texel(context, level, index);
        };
        let first = self.filtered(context, level, index, inner)?;
        index[inner.len()] += 1;
        blend(
            first,
            || self.filtered(context, level, index, inner),
            weight,
        )
    }

    /// Brings an index into the texture; `None` for the border.
    fn within(&self, axis: usize, index: i64, size: i64) -> Option<u64> {
        let (texture, clamped) = (self.texture, index.clamp(0, size - 1));
        let repeats = texture.normalized_coordinates && self.mode != Mode::Exact;
        Some(match texture.address_modes[axis] {
            _ if index == clamped || self.geometry.cube => clamped,
            _ if texture.linear_memory => return None,
            AddressMode::Border => return None,
            AddressMode::Wrap if repeats => index.rem_euclid(size),
            AddressMode::Mirror if repeats => index
                .rem_euclid(2 * size)
                .min((!index).rem_euclid(2 * size)),
            _ => clamped,
        } as u64)
    }

    fn texel(
        &self,
        context: &mut Context<'_, '_>,
        level: &Level,
        index: [i64; 3],
    ) -> Result<Texel, Fault> {
        let texture = self.texture;
        let [Some(x), Some(y), Some(z)] =
            [0, 1, 2].map(|axis| self.within(axis, index[axis], level.size[axis].into()))
        else {
            return Ok(if texture.linear_memory {
                [0; 4]
            } else {
                texture.border
            });
        };
        let layer = u64::from(self.layer.min(texture.layers.saturating_sub(1)));
        let mut buffer = [0; 16];
        let bytes = &mut buffer[..texture.texel_bytes() as usize];
        let address = level
            .row(y, z + layer)
            .wrapping_add(x * texture.texel_bytes());
        context.read_bytes(Location::indirect(address), bytes)?;
        let mut texel = [0; 4];
        for (value, stored) in texel
            .iter_mut()
            .zip(bytes.chunks(texture.channel.bits() as usize / 8))
        {
            *value = texture.channel_value(little_endian(stored));
        }
        Ok(texel)
    }
}
