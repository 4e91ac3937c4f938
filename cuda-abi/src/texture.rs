//! Descriptions of arrays and textures.

use crate::Extent;

/// A `CUarray_format` and a number of channels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Texel {
    pub format: u32,
    pub channels: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`.
#[repr(C)]
pub struct FlatArrayDescription {
    pub width: u64,
    pub height: u64,
    pub texel: Texel,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`. A dimension that the array lacks is zero.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct ArrayDescription {
    pub extent: Extent,
    pub texel: Texel,
    pub flags: u32,
}

/// `CUresourcetype`.
pub mod resource_type {
    pub const ARRAY: u32 = 0;
    pub const MIPMAP: u32 = 1;
    pub const LINEAR: u32 = 2;
    pub const PITCHED: u32 = 3;
}

/// `CUDA_RESOURCE_DESC`, with its union spelled out.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Resource {
    pub resource_type: u32,
    /// The handle of an array or mipmap, or else an address.
    pub object: u64,
    pub texel: Texel,
    /// Of linear memory, the bytes. Of pitched memory, the width, height and pitch.
    pub sizes: [u64; 3],
    pub reserved: [u64; 12],
}

/// `CUDA_TEXTURE_DESC`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sampling {
    pub address_modes: [u32; 3],
    pub filter: u32,
    pub flags: u32,
    pub max_anisotropy: u32,
    pub mipmap_filter: u32,
    pub level_bias: f32,
    pub level_clamp: [f32; 2],
    pub border: [u32; 4],
    pub reserved: [u32; 12],
}

/// `CU_TRSF_*`.
impl Sampling {
    pub const READ_AS_INTEGER: u32 = 0x01;
    pub const NORMALIZED_COORDINATES: u32 = 0x02;
    pub const SRGB: u32 = 0x10;
    pub const EXACT_TRILINEAR: u32 = 0x20;
    pub const SEAMLESS_CUBEMAP: u32 = 0x40;
}
