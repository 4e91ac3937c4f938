//! Arrays and mipmaps. Each image is pitched device memory whose address the program never learns.

use std::sync::Arc;

use uvmprof_virtual_abi::DeviceAttribute::*;
use uvmprof_virtual_abi::*;
use uvmprof_virtual_machine::Level;

use crate::context::Context;
use crate::device::properties;
use crate::driver::Driver;
use crate::handles::{self, Table};
use crate::memory::allocation::Reservation;
use crate::memory::kind::Kind;
use crate::streams::capture;

static ARRAYS: Table<Array> = Table::new(handles::Kind::Array);
static MIPMAPS: Table<Mipmap> = Table::new(handles::Kind::Mipmap);

/// `CUDA_ARRAY3D_*`.
const LAYERED: u32 = 0x1;
pub const SURFACE: u32 = 0x2;
const CUBEMAP: u32 = 0x4;
const KNOWN_FLAGS: u32 = 0xf;

pub struct Array {
    pub handle: Handle,
    pub description: ArrayDescription,
    pub context: Arc<Context>,
    pitch: u64,
    memory: Reservation,
    is_level: bool,
}

impl Array {
    pub fn create(description: &ArrayDescription) -> Result<Handle> {
        Ok(Self::new(description, false)?.handle)
    }

    fn new(description: &ArrayDescription, is_level: bool) -> Result<Arc<Self>> {
        let context = Context::current()?;
        capture::forbid_unsafe_call()?;
        check_shape(description)?;
        let Extent {
            width,
            height,
            depth,
        } = description.extent;
        let pitch = width * description.texel.bytes()?;
        let memory = Reservation::new(
            Kind::Device,
            &context,
            pitch * height.max(1) * depth.max(1),
            1,
        )?;
        Ok(ARRAYS.insert_with(|handle| Self {
            handle,
            description: *description,
            context,
            pitch,
            memory,
            is_level,
        }))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        ARRAYS.get(handle)
    }

    pub fn destroy(handle: Handle) -> Result {
        let array = Self::get(handle)?;
        ensure(!array.is_level, Error::InvalidValue)?;
        array.remove()
    }

    /// The start, pitch and rows of a slice, if a copy of `extent` at `offset` stays inside.
    pub fn layout_for(&self, offset: [u64; 3], extent: Extent) -> Result<(Address, u64, u64)> {
        let Extent { height, depth, .. } = self.description.extent;
        let (limits, sizes) = (
            [self.pitch, height.max(1), depth.max(1)],
            [extent.width, extent.height, extent.depth],
        );
        let inside = (0..3).all(|axis| offset[axis].saturating_add(sizes[axis]) <= limits[axis]);
        let whole_texels =
            (offset[0] | extent.width).is_multiple_of(self.description.texel.bytes()?);
        ensure(inside && whole_texels, Error::InvalidValue)?;
        Ok((self.memory.address(), self.pitch, limits[1]))
    }

    /// Layers and cube faces, or zero.
    pub fn layers(&self) -> u32 {
        if is_layered(&self.description) {
            self.description.extent.depth as u32
        } else {
            0
        }
    }

    pub fn level(&self) -> Level {
        let Extent {
            width,
            height,
            depth,
        } = self.description.extent;
        let depth = if self.layers() > 0 { 1 } else { depth };
        let size = [width, height, depth].map(|size| size.max(1) as u32);
        Level {
            address: self.memory.address(),
            size,
            pitch: self.pitch,
        }
    }

    /// Waits for the context's work, as freeing any memory does.
    fn remove(&self) -> Result {
        capture::forbid_unsafe_call()?;
        self.context.schedule.wait_for_everything();
        ARRAYS.remove(self.handle)?;
        self.context.after_waiting()
    }
}

pub struct Mipmap {
    pub levels: Vec<Arc<Array>>,
}

impl Mipmap {
    pub fn create(finest: &ArrayDescription, levels: u32) -> Result<Handle> {
        check_shape(finest)?;
        let Extent {
            width,
            height,
            depth,
        } = finest.extent;
        let shrinking_depth = if is_layered(finest) { 0 } else { depth };
        let count = levels.clamp(1, width.max(height).max(shrinking_depth).ilog2() + 1);
        let mut mipmap = Self { levels: Vec::new() };
        for level in 0..count {
            let shrink = |size: u64| (size >> level).max(size.min(1));
            let depth = if is_layered(finest) {
                depth
            } else {
                shrink(depth)
            };
            let extent = Extent {
                width: shrink(width),
                height: shrink(height),
                depth,
            };
            let array = Array::new(&ArrayDescription { extent, ..*finest }, true);
            mipmap
                .levels
                .push(array.inspect_err(|_| _ = mipmap.remove_levels())?);
        }
        Ok(MIPMAPS.insert(Arc::new(mipmap)))
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        MIPMAPS.get(handle)
    }

    pub fn destroy(handle: Handle) -> Result {
        Self::get(handle)?.remove_levels()?;
        MIPMAPS.remove(handle).map(drop)
    }

    fn remove_levels(&self) -> Result {
        self.levels.iter().try_for_each(|level| level.remove())
    }
}

fn is_layered(description: &ArrayDescription) -> bool {
    description.flags & (LAYERED | CUBEMAP) != 0
}

fn check_shape(description: &ArrayDescription) -> Result {
    let Extent {
        width,
        height,
        depth,
    } = description.extent;
    ensure(description.flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
    let is_cube = width == height && depth > 0 && depth % 6 == 0;
    let limits: &[_] = match (description.flags & (LAYERED | CUBEMAP), height, depth) {
        (0, 0, 0) => &[MaximumTexture1dWidth],
        (0, _, 0) => &[MaximumTexture2dWidth, MaximumTexture2dHeight],
        (0, 1.., _) => &[
            MaximumTexture3dWidth,
            MaximumTexture3dHeight,
            MaximumTexture3dDepth,
        ],
        (LAYERED, _, 1..) => &[
            MaximumTexture2dLayeredWidth,
            MaximumTexture2dLayeredHeight,
            MaximumTexture2dLayeredLayers,
        ],
        (CUBEMAP, _, 6) if is_cube => &[MaximumTexturecubemapWidth],
        (3.., ..) if is_cube && description.flags & LAYERED != 0 => &[
            MaximumTexturecubemapLayeredWidth,
            MaximumTexturecubemapLayeredWidth,
            MaximumTexturecubemapLayeredLayers,
        ],
        _ => return Err(Error::InvalidValue),
    };
    let mut sizes = [width, height, depth].into_iter().zip(limits);
    ensure(
        width > 0 && sizes.all(|(size, &limit)| size <= properties::value(limit).into()),
        Error::InvalidValue,
    )
}

pub(super) fn destroy_all(context_id: u64) {
    MIPMAPS.remove_all(|mipmap| mipmap.levels[0].context.id == context_id);
    ARRAYS.remove_all(|array| array.context.id == context_id);
}
