//! Arrays, textures, surfaces and tensor maps.

use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::{TensorDimension, TensorMap};

use crate::context::Context;
use crate::device::properties;
use crate::driver::Driver;
use crate::texture::Object;
use crate::texture::array::{Array, Mipmap};

entry_points! {
    cuArrayCreate_v2(array, parameters) => {
        let &FlatArrayDescription { width, height, texel } = given(parameters)?;
        let extent = Extent { width, height, depth: 0 };
        array.put_with(|| Array::create(&ArrayDescription { extent, texel, flags: 0 }))
    };
    cuArray3DCreate_v2(array, parameters) => array.put_with(|| Array::create(given(parameters)?));
    cuArrayDestroy(array) => Array::destroy(array);
    cuArrayGetDescriptor_v2(found, array) => {
        let ArrayDescription { extent, texel, .. } = Array::get(array)?.description;
        ensure(extent.depth == 0, Error::InvalidValue)?;
        found.put(FlatArrayDescription { width: extent.width, height: extent.height, texel })
    };
    cuArray3DGetDescriptor_v2(found, array) => found.put(Array::get(array)?.description);

    cuMipmappedArrayCreate(mipmap, parameters, levels) =>
        mipmap.put_with(|| Mipmap::create(given(parameters)?, levels));
    cuMipmappedArrayDestroy(mipmap) => Mipmap::destroy(mipmap);
    cuMipmappedArrayGetLevel(array, mipmap, level) =>
        array.put(given(Mipmap::get(mipmap)?.levels.get(level as usize))?.handle);

    cuTexObjectCreate(texture, resource, sampling, view) => {
        if view != 0 {
            stop_unsupported("resource views of textures");
        }
        texture.put_with(|| Object::create(given(resource)?, Some(given(sampling)?)))
    };
    cuSurfObjectCreate(surface, resource) =>
        surface.put_with(|| Object::create(given(resource)?, None));
    cuTexObjectDestroy, cuSurfObjectDestroy(object) => Object::destroy(object);
    cuTexObjectGetResourceDesc, cuSurfObjectGetResourceDesc
        (resource, object) => resource.put(Object::get(object)?.resource);
    cuTexObjectGetTextureDesc(sampling, texture) =>
        sampling.put(given(Object::get(texture)?.sampling)?);

    cuTensorMapEncodeTiled(
        map, data_type, rank, address, sizes, strides, box_sizes, steps, interleave, swizzle,
        _cache_hint, fill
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
    cuTensorMapReplaceAddress(map, address) => {
        Context::current()?;
        ensure(address.is_multiple_of(16), Error::InvalidValue)?;
        given(map)?[..8].copy_from_slice(&address.to_le_bytes());
        Ok(())
    };

    cuDeviceGetTexture1DLinearMaxWidth(texels, format, channels, device) => {
        Driver::gpu(device).and(Texel { format, channels }.bytes())?;
        texels.put(properties::value(DeviceAttribute::MaximumTexture1dLinearWidth).into())
    };
}
