//! The runtime's descriptions of copies, and how they become the driver's.

use uvmprof_virtual_abi::*;

use crate::driver::{self, ask};
use crate::{context, registry};

/// `cudaMemcpyKind`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    HostToHost,
    HostToDevice,
    DeviceToHost,
    DeviceToDevice,
    Inferred,
}

use Direction::*;

impl Direction {
    pub fn from_number(kind: u32) -> Result<Self> {
        let all = [
            HostToHost,
            HostToDevice,
            DeviceToHost,
            DeviceToDevice,
            Inferred,
        ];
        all.get(kind as usize)
            .copied()
            .ok_or(Error::InvalidMemcpyDirection)
    }

    fn of(copy: &Memcpy3D) -> Self {
        use memory_type::{HOST, UNIFIED};
        match (copy.source.memory_type, copy.destination.memory_type) {
            (UNIFIED, _) | (_, UNIFIED) => Inferred,
            (HOST, HOST) => HostToHost,
            (HOST, _) => HostToDevice,
            (_, HOST) => DeviceToHost,
            _ => DeviceToDevice,
        }
    }

    pub fn source(self, address: Address) -> Side {
        self.side(address, DeviceToHost)
    }

    pub fn destination(self, address: Address) -> Side {
        self.side(address, HostToDevice)
    }

    fn side(self, address: Address, also_on_device: Self) -> Side {
        match self {
            Inferred => Side::unified(address),
            _ if self == DeviceToDevice || self == also_on_device => Side::device(address),
            _ => Side::host(address),
        }
    }
}

/// A copy of consecutive bytes.
pub struct Linear {
    pub to: Address,
    pub from: Address,
    pub bytes: u64,
    pub direction: Direction,
}

impl Linear {
    pub fn new(to: Address, from: Address, bytes: u64, kind: u32) -> Result<Self> {
        Ok(Self {
            to,
            from,
            bytes,
            direction: Direction::from_number(kind)?,
        })
    }

    pub fn to_symbol(
        symbol: Address,
        from: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<Self> {
        on_device(Direction::from_number(kind)?.destination(0))?;
        Self::new(inside(symbol, offset, bytes)?, from, bytes, kind)
    }

    pub fn from_symbol(
        to: Address,
        symbol: Address,
        bytes: u64,
        offset: u64,
        kind: u32,
    ) -> Result<Self> {
        on_device(Direction::from_number(kind)?.source(0))?;
        Self::new(to, inside(symbol, offset, bytes)?, bytes, kind)
    }

    pub fn solid(&self) -> Memcpy3D {
        Memcpy3D::linear(
            self.direction.destination(self.to),
            self.direction.source(self.from),
            self.bytes,
        )
    }
}

/// For the side of a copy that is a symbol or an array.
pub fn on_device(side: Side) -> Result {
    ensure(
        side.memory_type != memory_type::HOST,
        Error::InvalidMemcpyDirection,
    )
}

/// The address of part of a variable.
fn inside(symbol: Address, offset: u64, bytes: u64) -> Result<Address> {
    let (address, size) = registry::variable(symbol)?;
    ensure(offset.saturating_add(bytes) <= size, Error::InvalidValue)?;
    Ok(address + offset)
}

/// `cudaPitchedPtr`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Pitched {
    pub address: Address,
    pub pitch: u64,
    pub width: u64,
    pub height: u64,
}

/// Either an array, with a position in texels, or memory, with one in bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct End {
    array: Handle,
    position: [u64; 3],
    memory: Pitched,
}

/// `cudaMemcpy3DParms`. The width is in texels if either end is an array.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3D {
    source: End,
    destination: End,
    extent: Extent,
    kind: u32,
}

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
pub struct PeerCopy3D {
    source: End,
    source_device: i32,
    destination: End,
    destination_device: i32,
    extent: Extent,
}

impl Copy3D {
    pub fn for_driver(&self) -> Result<Memcpy3D> {
        let direction = Direction::from_number(self.kind)?;
        let element = element_bytes([self.source.array, self.destination.array])?;
        let extent = Extent {
            width: self.extent.width.saturating_mul(element),
            ..self.extent
        };
        let side = |end: &End, memory: Side| {
            let [x, y, z] = end.position;
            ensure(
                (end.array == Handle::NULL) != (end.memory.address == 0),
                Error::InvalidValue,
            )?;
            if end.array != Handle::NULL {
                return on_device(memory)
                    .map(|()| Side::array(end.array, [x.saturating_mul(element), y, z]));
            }
            let Pitched { pitch, height, .. } = end.memory;
            ensure(
                extent.is_linear() || extent.is_empty() || pitch >= extent.width,
                Error::InvalidPitchValue,
            )?;
            Ok(Side {
                offset: end.position,
                pitch,
                height,
                ..memory
            })
        };
        Ok(Memcpy3D {
            source: side(&self.source, direction.source(self.source.memory.address))?,
            destination: side(
                &self.destination,
                direction.destination(self.destination.memory.address),
            )?,
            extent,
        })
    }

    pub fn from_driver(copy: &Memcpy3D) -> Result<Self> {
        let array = |side: &Side| {
            if side.memory_type == memory_type::ARRAY {
                side.array
            } else {
                Handle::NULL
            }
        };
        let element = element_bytes([array(&copy.source), array(&copy.destination)])?;
        let end = |side: &Side| {
            let ([x, y, z], array) = (side.offset, array(side));
            End {
                array,
                position: [
                    if array == Handle::NULL {
                        x
                    } else {
                        x / element
                    },
                    y,
                    z,
                ],
                memory: Pitched {
                    address: side.address(),
                    pitch: side.pitch,
                    width: 0,
                    height: side.height,
                },
            }
        };
        Ok(Self {
            source: end(&copy.source),
            destination: end(&copy.destination),
            extent: Extent {
                width: copy.extent.width / element,
                ..copy.extent
            },
            kind: Direction::of(copy) as u32,
        })
    }
}

impl PeerCopy3D {
    pub fn for_driver(&self) -> Result<Memcpy3D> {
        let &Self {
            source,
            destination,
            extent,
            ..
        } = self;
        let mut copy = Copy3D {
            source,
            destination,
            extent,
            kind: DeviceToDevice as u32,
        }
        .for_driver()?;
        copy.source.context = context::primary(self.source_device)?;
        copy.destination.context = context::primary(self.destination_device)?;
        Ok(copy)
    }
}

pub fn describe_array(array: Handle) -> Result<ArrayDescription> {
    ask(|description| driver::cuArray3DGetDescriptor_v2(description, array))
}

/// The size of a texel of whichever are not null, or else one.
fn element_bytes(arrays: [Handle; 2]) -> Result<u64> {
    let [one, other] =
        arrays.map(|array| (array != Handle::NULL).then(|| describe_array(array)?.texel.bytes()));
    match (one.transpose()?, other.transpose()?) {
        (Some(one), Some(other)) if one != other => Err(Error::InvalidValue),
        (one, other) => Ok(one.or(other).unwrap_or(1)),
    }
}
