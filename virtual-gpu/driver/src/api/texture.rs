//! Arrays, textures, surfaces and tensor maps.

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::{TensorDimension, TensorMap};

use crate::context::Context;
use crate::device::{Gpu, properties};
use crate::texture::Object;
use crate::texture::array::{Array, Mipmap};

entry_points! {
    cuArrayCreate_v2 3020 (array: Out<Handle>, wanted: Option<&FlatArrayDescription>) => {
        let &FlatArrayDescription { width, height, texel } = given(wanted)?;
        let extent = Extent { width, height, depth: 0 };
        array.put_with(|| Array::create(&ArrayDescription { extent, texel, flags: 0 }))
    };
    cuArray3DCreate_v2 3020 (array: Out<Handle>, wanted: Option<&ArrayDescription>) =>
        array.put_with(|| Array::create(given(wanted)?));
    cuArrayDestroy 2000 (array: Handle) => Array::destroy(array);
    cuArrayGetDescriptor_v2 3020 (found: Out<FlatArrayDescription>, array: Handle) => {
        let ArrayDescription { extent, texel, .. } = Array::get(array)?.description;
        ensure(extent.depth == 0, Error::InvalidValue)?;
        found.put(FlatArrayDescription { width: extent.width, height: extent.height, texel })
    };
    cuArray3DGetDescriptor_v2 3020 (found: Out<ArrayDescription>, array: Handle) =>
        found.put(Array::get(array)?.description);

    cuMipmappedArrayCreate 5000
        (mipmap: Out<Handle>, wanted: Option<&ArrayDescription>, levels: u32) =>
        mipmap.put_with(|| Mipmap::create(given(wanted)?, levels));
    cuMipmappedArrayDestroy 5000 (mipmap: Handle) => Mipmap::destroy(mipmap);
    cuMipmappedArrayGetLevel 5000 (array: Out<Handle>, mipmap: Handle, level: u32) =>
        array.put(given(Mipmap::get(mipmap)?.levels.get(level as usize))?.handle);

    cuTexObjectCreate 5000 (
        texture: Out<Handle>, resource: Option<&Resource>, sampling: Option<&Sampling>, view: usize,
    ) => {
        if view != 0 {
            stop_unsupported("resource views of textures");
        }
        texture.put_with(|| Object::create(given(resource)?, Some(given(sampling)?)))
    };
    cuSurfObjectCreate 5000 (surface: Out<Handle>, resource: Option<&Resource>) =>
        surface.put_with(|| Object::create(given(resource)?, None));
    cuTexObjectDestroy 5000, cuSurfObjectDestroy 5000 (object: Handle) => Object::destroy(object);
    cuTexObjectGetResourceDesc 5000, cuSurfObjectGetResourceDesc 5000
        (resource: Out<Resource>, object: Handle) => resource.put(Object::get(object)?.resource);
    cuTexObjectGetTextureDesc 5000 (sampling: Out<Sampling>, texture: Handle) =>
        sampling.put(given(Object::get(texture)?.sampling)?);

    cuTensorMapEncodeTiled 12000 (
        map: Out<[u8; 128]>, data_type: u32, rank: u32, address: Address, sizes: *const u64,
        strides: *const u64, box_sizes: *const u32, steps: *const u32, interleave: u32,
        swizzle: u32, _cache_hint: u32, fill: u32,
    ) => {
        Context::current()?;
        ensure(properties::has(DeviceAttribute::TensorMapAccessSupported), Error::NotSupported)?;
        let known = (data_type | swizzle) < 256 && fill <= 1;
        ensure(known && (1..=5).contains(&rank), Error::InvalidValue)?;
        if interleave != 0 {
            stop_unsupported("interleaved tensor maps");
        }
        let rank = rank as usize;
        // SAFETY: the caller passed a value for each dimension, but no stride for the first.
        let (sizes, strides, box_sizes, steps) = unsafe {
            let strides = list(strides, rank - 1)?;
            (list(sizes, rank)?, strides, list(box_sizes, rank)?, list(steps, rank)?)
        };
        let dimension = |at: usize| TensorDimension {
            size: sizes[at],
            stride: at.checked_sub(1).map_or(0, |outer| strides[outer]),
            box_size: box_sizes[at],
            step: steps[at],
        };
        let (data_type, swizzle, fills_nan) = (data_type as u8, swizzle as u8, fill == 1);
        let dimensions = (0..rank).map(dimension).collect();
        map.put(given(TensorMap { address, data_type, swizzle, fills_nan, dimensions }.encode())?)
    };
    cuTensorMapReplaceAddress 12000 (map: Out<Address>, address: Address) => {
        Context::current()?;
        ensure(address.is_multiple_of(16), Error::InvalidValue)?;
        map.put(address)
    };

    cuDeviceGetTexture1DLinearMaxWidth 11010
        (texels: Out<u64>, format: u32, channels: u32, device: i32) => {
        Gpu::get(device).and(Texel { format, channels }.bytes())?;
        texels.put(properties::value(DeviceAttribute::MaximumTexture1dLinearWidth).into())
    };
}
