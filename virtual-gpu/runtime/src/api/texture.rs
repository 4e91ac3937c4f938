//! Arrays, textures and surfaces.

use std::mem::MaybeUninit;

use uvmprof_virtual_abi::*;

use crate::copies::describe_array;
use crate::driver::*;

/// `cudaChannelFormatDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Channels {
    bits: [u32; 4],
    kind: u32,
}

/// `cudaResourceDesc`, without what CUDA 13 appends. The fields are as in [`Resource`], and only
/// those that the type uses are filled in.
#[repr(C)]
pub struct RuntimeResource {
    resource_type: u32,
    object: u64,
    channels: MaybeUninit<Channels>,
    sizes: [MaybeUninit<u64>; 3],
}

/// `cudaTextureDesc`.
#[repr(C)]
pub struct RuntimeSampling {
    address_modes: [u32; 3],
    filter: u32,
    normalized_reads: u32,
    srgb: u32,
    border: [u32; 4],
    normalized_coordinates: u32,
    max_anisotropy: u32,
    mipmap_filter: u32,
    level_bias: f32,
    level_clamp: [f32; 2],
    exact_trilinear: u32,
    seamless_cubemap: u32,
}

/// `cudaChannelFormatKindNone`. Those after it are for video and compressed blocks.
const NO_KIND: u32 = 3;

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: u32, y: u32, z: u32, w: u32, kind: u32) -> Channels {
    Channels {
        bits: [x, y, z, w],
        kind,
    }
}

entry_points! {
    with_context {
        cudaMallocArray (
            array: Out<Handle>, channels: In<Channels>, width: u64, height: u64, flags: u32,
        ) => {
            let extent = Extent { width, height, depth: 0 };
            cuArray3DCreate_v2(array, Some(&description(channels, extent, flags)?))
        };
        cudaMalloc3DArray
            (array: Out<Handle>, channels: In<Channels>, extent: Extent, flags: u32) =>
            cuArray3DCreate_v2(array, Some(&description(channels, extent, flags)?));
        cudaMallocMipmappedArray (
            mipmap: Out<Handle>, channels: In<Channels>, extent: Extent, levels: u32,
            flags: u32,
        ) =>
            cuMipmappedArrayCreate(mipmap, Some(&description(channels, extent, flags)?), levels);
        cudaFreeArray (array: Handle) =>
            if array == Handle::NULL { Ok(()) } else { cuArrayDestroy(array) };
        cudaFreeMipmappedArray (mipmap: Handle) =>
            if mipmap == Handle::NULL { Ok(()) } else { cuMipmappedArrayDestroy(mipmap) };
        cudaGetChannelDesc (channels: Out<Channels>, array: Handle) =>
            channels.put(Channels::of(describe_array(array)?.texel)?);
        cudaArrayGetInfo
            (channels: Out<Channels>, extent: Out<Extent>, flags: Out<u32>, array: Handle) => {
            let found = describe_array(array)?;
            channels.offer(Channels::of(found.texel)?);
            extent.offer(found.extent);
            flags.offer(found.flags);
            Ok(())
        };

        abi12_cudaCreateTextureObject (
            texture: Out<Handle>, resource: In<RuntimeResource>,
            sampling: In<RuntimeSampling>, view: usize,
        ) => {
            let resource = given(resource)?.for_driver()?;
            let sampling = given(sampling)?.for_driver(&resource)?;
            cuTexObjectCreate(texture, Some(&resource), Some(&sampling), view)
        };
        cudaCreateSurfaceObject (surface: Out<Handle>, resource: In<RuntimeResource>) =>
            cuSurfObjectCreate(surface, Some(&given(resource)?.for_driver()?));
        cudaGetTextureObjectResourceDesc (found: Out<RuntimeResource>, texture: Handle) => {
            let resource = ask(|found| cuTexObjectGetResourceDesc(found, texture))?;
            found.put(RuntimeResource::of(resource))
        };
        cudaGetSurfaceObjectResourceDesc (found: Out<RuntimeResource>, surface: Handle) => {
            let resource = ask(|found| cuSurfObjectGetResourceDesc(found, surface))?;
            found.put(RuntimeResource::of(resource))
        };
        abi12_cudaGetTextureObjectTextureDesc (found: Out<RuntimeSampling>, texture: Handle) =>
            found.put(RuntimeSampling::of(ask(|found| cuTexObjectGetTextureDesc(found, texture))?));
        cudaDeviceGetTexture1DLinearMaxWidth
            (texels: Out<u64>, channels: In<Channels>, device: i32) => {
            let texel = given(channels)?.texel()?;
            cuDeviceGetTexture1DLinearMaxWidth(texels, texel.format, texel.channels, device)
        };
    }
}

forwarded! {
    cudaGetMipmappedArrayLevel = cuMipmappedArrayGetLevel;
    cudaDestroyTextureObject = cuTexObjectDestroy;
    cudaDestroySurfaceObject = cuSurfObjectDestroy;
}

fn description(channels: In<Channels>, extent: Extent, flags: u32) -> Result<ArrayDescription> {
    Ok(ArrayDescription {
        extent,
        texel: given(channels)?.texel()?,
        flags,
    })
}

impl Channels {
    fn of(texel: Texel) -> Result<Self> {
        let (number, bits) = texel.channel()?;
        let bits = [0, 1, 2, 3].map(|channel| if channel < texel.channels { bits } else { 0 });
        Ok(Self {
            bits,
            kind: number as u32,
        })
    }

    fn texel(&self) -> Result<Texel> {
        if self.kind > NO_KIND {
            stop_unsupported(format_args!("the channel format kind {}", self.kind));
        }
        let mut texels = FORMATS.iter().flat_map(|row| {
            [1, 2, 4].map(|channels| Texel {
                format: row.0,
                channels,
            })
        });
        let is_this = |texel: &Texel| {
            Self::of(*texel).is_ok_and(|it| (it.bits, it.kind) == (self.bits, self.kind))
        };
        texels.find(is_this).ok_or(Error::InvalidChannelDescriptor)
    }
}

impl RuntimeResource {
    fn of(resource: Resource) -> Self {
        Self {
            resource_type: resource.resource_type,
            object: resource.object,
            channels: Channels::of(resource.texel).map_or(MaybeUninit::zeroed(), MaybeUninit::new),
            sizes: resource.sizes.map(MaybeUninit::new),
        }
    }

    fn for_driver(&self) -> Result<Resource> {
        let &Self {
            resource_type,
            object,
            ..
        } = self;
        let mut resource = Resource {
            resource_type,
            object,
            ..Resource::default()
        };
        let sizes = match resource_type {
            resource_type::LINEAR => &self.sizes[..1],
            resource_type::PITCHED => &self.sizes[..],
            _ => return Ok(resource),
        };
        // SAFETY: these two types use the channels, and that many sizes.
        unsafe {
            resource.texel = self.channels.assume_init().texel()?;
            resource
                .sizes
                .iter_mut()
                .zip(sizes)
                .for_each(|(size, given)| *size = given.assume_init());
        }
        Ok(resource)
    }
}

impl RuntimeSampling {
    fn of(sampling: Sampling) -> Self {
        let has = |flag: u32| u32::from(sampling.flags & flag != 0);
        Self {
            address_modes: sampling.address_modes,
            filter: sampling.filter,
            normalized_reads: 1 - has(Sampling::READ_AS_INTEGER),
            srgb: has(Sampling::SRGB),
            border: sampling.border,
            normalized_coordinates: has(Sampling::NORMALIZED_COORDINATES),
            max_anisotropy: sampling.max_anisotropy,
            mipmap_filter: sampling.mipmap_filter,
            level_bias: sampling.level_bias,
            level_clamp: sampling.level_clamp,
            exact_trilinear: has(Sampling::EXACT_TRILINEAR),
            seamless_cubemap: has(Sampling::SEAMLESS_CUBEMAP),
        }
    }

    /// Only floats can be filtered, and only short integers made fractions.
    fn for_driver(&self, resource: &Resource) -> Result<Sampling> {
        let (number, bits) = texel_of(resource)?.channel()?;
        let (is_float, normalizes) = (number == Number::Float, self.normalized_reads != 0);
        ensure(!normalizes || bits < 32, Error::InvalidNormSetting)?;
        let filters = self.filter != 0 && resource.resource_type != resource_type::LINEAR;
        ensure(
            !filters || is_float || normalizes,
            Error::InvalidFilterSetting,
        )?;
        let flags = [
            (!normalizes, Sampling::READ_AS_INTEGER),
            (
                self.normalized_coordinates != 0,
                Sampling::NORMALIZED_COORDINATES,
            ),
            (self.srgb != 0, Sampling::SRGB),
            (self.exact_trilinear != 0, Sampling::EXACT_TRILINEAR),
            (self.seamless_cubemap != 0, Sampling::SEAMLESS_CUBEMAP),
        ];
        Ok(Sampling {
            address_modes: self.address_modes,
            filter: self.filter,
            flags: flags.iter().filter(|flag| flag.0).map(|flag| flag.1).sum(),
            max_anisotropy: self.max_anisotropy,
            mipmap_filter: self.mipmap_filter,
            level_bias: self.level_bias,
            level_clamp: self.level_clamp,
            border: self.border,
            reserved: [0; 12],
        })
    }
}

fn texel_of(resource: &Resource) -> Result<Texel> {
    let object = Handle(resource.object as usize);
    let array = match resource.resource_type {
        resource_type::ARRAY => object,
        resource_type::MIPMAP => ask(|array| cuMipmappedArrayGetLevel(array, object, 0))?,
        _ => return Ok(resource.texel),
    };
    Ok(describe_array(array)?.texel)
}
