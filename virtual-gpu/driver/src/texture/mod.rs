//! Texture and surface objects.

pub mod array;

use std::sync::Arc;

use uvmprof_virtual_abi::DeviceAttribute::*;
use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::{AddressMode, Channel, Level, Texture};

use self::array::{Array, Mipmap};
use crate::context::Context;
use crate::device::properties;
use crate::handles::{Kind, Table};
use crate::memory::allocation::Allocation;

static OBJECTS: Table<Object> = Table::new(Kind::Texture);

/// `CU_TR_FILTER_MODE_LINEAR`.
const LINEAR_FILTER: u32 = 1;

pub struct Object {
    pub resource: Resource,
    /// None for a surface.
    pub sampling: Option<Sampling>,
    context_id: u64,
    texture: Texture,
}

impl Object {
    pub fn create(resource: &Resource, sampling: Option<&Sampling>) -> Result<Handle> {
        let context_id = Context::current()?.id;
        if sampling.is_none() {
            ensure(
                resource.resource_type == resource_type::ARRAY,
                Error::InvalidValue,
            )?;
            let flags = Array::get(Handle(resource.object as usize))?
                .description
                .flags;
            ensure(flags & array::SURFACE != 0, Error::InvalidValue)?;
        }
        let plain = Sampling {
            flags: Sampling::READ_AS_INTEGER,
            ..Sampling::default()
        };
        let texture = texture(resource, sampling.unwrap_or(&plain))?;
        Ok(OBJECTS.insert(Arc::new(Self {
            resource: *resource,
            sampling: sampling.copied(),
            context_id,
            texture,
        })))
    }

    /// One of the current context's.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        given(Self::find(handle, &*Context::current()?))
    }

    pub fn destroy(handle: Handle) -> Result {
        if handle == Handle::NULL {
            return Context::current().map(drop);
        }
        Self::get(handle)?;
        // Kernels that are still queued have yet to look it up.
        let context = Context::current()?;
        let running = context.schedule.tails();
        if running.iter().all(|tail| tail.is_reached()) {
            return OBJECTS.remove(handle).map(drop);
        }
        let remove = move || {
            running.iter().for_each(|tail| tail.wait());
            let _ = OBJECTS.remove(handle);
        };
        context
            .schedule
            .add_queue(false, 0)
            .push(Box::new(remove), false);
        Ok(())
    }

    pub fn for_kernel(handle: u64, context: &Context) -> Option<Texture> {
        Some(
            Self::find(Handle(handle as usize), context)?
                .texture
                .clone(),
        )
    }

    fn find(handle: Handle, context: &Context) -> Option<Arc<Self>> {
        OBJECTS
            .get(handle)
            .ok()
            .filter(|object| object.context_id == context.id)
    }
}

fn texture(resource: &Resource, sampling: &Sampling) -> Result<Texture> {
    if sampling.flags & Sampling::SRGB != 0 {
        stop_unsupported("sRGB textures");
    }
    let (levels, layers, texel) = images(resource)?;
    let (number, bits) = texel.channel()?;
    let linear_memory = resource.resource_type == resource_type::LINEAR;
    let normalized_reads =
        number != Number::Float && bits < 32 && sampling.flags & Sampling::READ_AS_INTEGER == 0;
    let linear_filter = sampling.filter == LINEAR_FILTER && !linear_memory;
    let gives_floats = number == Number::Float || normalized_reads;
    ensure(
        sampling.filter <= LINEAR_FILTER && (gives_floats || !linear_filter),
        Error::InvalidValue,
    )?;
    let modes = [
        AddressMode::Wrap,
        AddressMode::Clamp,
        AddressMode::Mirror,
        AddressMode::Border,
    ];
    let mode = |axis: usize| given(modes.get(sampling.address_modes[axis] as usize).copied());
    Ok(Texture {
        levels,
        layers,
        channels: texel.channels,
        channel: match number {
            Number::Signed => Channel::Signed(bits),
            Number::Unsigned => Channel::Unsigned(bits),
            Number::Float => Channel::Float(bits),
        },
        linear_memory,
        normalized_reads,
        normalized_coordinates: sampling.flags & Sampling::NORMALIZED_COORDINATES != 0,
        linear_filter,
        linear_mipmap_filter: sampling.mipmap_filter == LINEAR_FILTER,
        level_bias: sampling.level_bias,
        level_clamp: sampling.level_clamp,
        address_modes: [mode(0)?, mode(1)?, mode(2)?],
        border: sampling.border,
    })
}

/// A resource's levels, its number of layers, and its type of texel.
fn images(resource: &Resource) -> Result<(Vec<Level>, u32, Texel)> {
    let handle = Handle(resource.object as usize);
    let arrays = match resource.resource_type {
        resource_type::ARRAY => vec![Array::get(handle)?],
        resource_type::MIPMAP => Mipmap::get(handle)?.levels.clone(),
        _ => return Ok((vec![plain_memory(resource)?], 0, resource.texel)),
    };
    Ok((
        arrays.iter().map(|array| array.level()).collect(),
        arrays[0].layers(),
        arrays[0].description.texel,
    ))
}

fn plain_memory(resource: &Resource) -> Result<Level> {
    let (address, texel_bytes) = (resource.object, resource.texel.bytes()?);
    let limit = |attribute| u64::from(properties::value(attribute));
    let (valid, [width, height, pitch]) = match (resource.resource_type, resource.sizes) {
        (resource_type::LINEAR, [bytes, ..]) => (
            bytes / texel_bytes <= limit(MaximumTexture1dLinearWidth),
            [bytes / texel_bytes, 1, bytes],
        ),
        (resource_type::PITCHED, sizes @ [width, height, pitch]) => {
            let valid = width <= limit(MaximumTexture2dLinearWidth)
                && height <= limit(MaximumTexture2dLinearHeight)
                && (width * texel_bytes..=limit(MaximumTexture2dLinearPitch)).contains(&pitch)
                && pitch.is_multiple_of(limit(TexturePitchAlignment));
            (valid, sizes)
        }
        _ => return Err(Error::InvalidValue),
    };
    // Small managed allocations are less aligned than `TextureAlignment`, and still serve.
    let found = Allocation::containing(address);
    let placed = found.is_some_and(|found| {
        found.address == address || address.is_multiple_of(limit(TextureAlignment))
    });
    ensure(
        valid && placed && width > 0 && height > 0,
        Error::InvalidValue,
    )?;
    Ok(Level {
        address,
        size: [width as u32, height as u32, 1],
        pitch,
    })
}

pub fn destroy_all(context_id: u64) {
    OBJECTS.remove_all(|object| object.context_id == context_id);
    array::destroy_all(context_id);
}
