//! The caller's description of a texture or surface object.

/// Texels in device memory, and how to sample them. A surface uses only `levels[0]`, `channels`,
/// `channel` and `layers`.
#[derive(Debug, Clone, PartialEq)]
pub struct Texture {
    /// The mipmap levels, finest first. Not empty.
    pub levels: Vec<Level>,
    /// Layers of a layered array, each face of a cubemap counting as one; otherwise 0.
    pub layers: u32,
    /// 1, 2 or 4.
    pub channels: u32,
    /// The type of each.
    pub channel: Channel,
    /// Whether this is `cudaResourceTypeLinear` memory, outside which a fetch gives zero.
    pub linear_memory: bool,
    /// `cudaReadModeNormalizedFloat`: 8- and 16-bit integers are read as fractions.
    pub normalized_reads: bool,
    /// Whether coordinates run from 0 to 1.
    pub normalized_coordinates: bool,
    /// `cudaFilterModeLinear` between texels.
    pub linear_filter: bool,
    /// `cudaFilterModeLinear` between levels.
    pub linear_mipmap_filter: bool,
    /// Added to a fetch's level of detail.
    pub level_bias: f32,
    /// The least and greatest level of detail.
    pub level_clamp: [f32; 2],
    /// For x, y and z.
    pub address_modes: [AddressMode; 3],
    /// The bits of each channel's result outside the texture, under [`AddressMode::Border`].
    pub border: [u32; 4],
}

/// One image, row after row. Texel (x, y) of slice or layer z starts at
/// `address + (z * size[1] + y) * pitch + x * texel bytes`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Level {
    /// A device address.
    pub address: u64,
    /// Width, height and depth in texels; 1 for a dimension that it lacks. Layers are not depth.
    pub size: [u32; 3],
    /// Bytes from one row to the next.
    pub pitch: u64,
}

/// The type of a channel, with its bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    /// Of 8, 16 or 32 bits.
    Unsigned(u32),
    /// Of 8, 16 or 32 bits.
    Signed(u32),
    /// Of 16 or 32 bits.
    Float(u32),
}

/// What a coordinate outside the texture means. The first two need normalised coordinates, and
/// otherwise clamp.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AddressMode {
    /// The texture repeats.
    Wrap,
    /// It repeats, every other copy reversed.
    Mirror,
    /// The nearest texel.
    Clamp,
    /// [`Texture::border`].
    Border,
}

impl Texture {
    pub(crate) fn is_valid(&self) -> bool {
        let has_texels = |level: &Level| !level.size.contains(&0);
        (1..=4).contains(&self.channels)
            && matches!(self.channel.bits(), 8 | 16 | 32)
            && !self.levels.is_empty()
            && self.levels.iter().all(has_texels)
    }

    pub(crate) fn texel_bytes(&self) -> u64 {
        (self.channels * self.channel.bits() / 8).into()
    }
}

impl Channel {
    pub(crate) fn bits(self) -> u32 {
        let (Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits)) = self;
        bits
    }
}
