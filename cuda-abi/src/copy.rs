//! Descriptions of copies and memsets.

use crate::{Address, Handle, Location};

/// `CUmemorytype`.
pub mod memory_type {
    pub const HOST: u32 = 1;
    pub const DEVICE: u32 = 2;
    pub const ARRAY: u32 = 3;
    pub const UNIFIED: u32 = 4;
}

/// `CUDA_MEMCPY2D`.
#[repr(C)]
pub struct Memcpy2D {
    pub source: Memcpy2DSide,
    pub destination: Memcpy2DSide,
    pub width: u64,
    pub height: u64,
}

/// The source or destination fields of [`Memcpy2D`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memcpy2DSide {
    pub x: u64,
    pub y: u64,
    pub memory_type: u32,
    pub host: Address,
    pub device: Address,
    pub array: Handle,
    pub pitch: u64,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`. Any other copy can be written as one.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Memcpy3D {
    pub source: Side,
    pub destination: Side,
    pub extent: Extent,
}

/// The source or destination fields of [`Memcpy3D`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Side {
    /// In bytes, rows and slices.
    pub offset: [u64; 3],
    pub level: u64,
    pub memory_type: u32,
    pub host: Address,
    pub device: Address,
    pub array: Handle,
    /// Only a peer copy has one.
    pub context: Handle,
    pub pitch: u64,
    /// The rows from one slice to the next.
    pub height: u64,
}

/// The size of a copy or array. A copy's width is in bytes for the driver, an array's in texels.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Extent {
    pub width: u64,
    pub height: u64,
    pub depth: u64,
}

impl Extent {
    pub fn flat(width: u64, height: u64) -> Self {
        Self {
            width,
            height,
            depth: 1,
        }
    }

    pub fn is_empty(self) -> bool {
        self.width == 0 || self.height == 0 || self.depth == 0
    }

    pub fn is_linear(self) -> bool {
        self.height == 1 && self.depth == 1
    }
}

impl Side {
    pub fn new(memory_type: u32, address: Address) -> Self {
        let (host, device) = if memory_type == memory_type::HOST {
            (address, 0)
        } else {
            (0, address)
        };
        Self {
            memory_type,
            host,
            device,
            ..Self::default()
        }
    }

    pub fn host(address: Address) -> Self {
        Self::new(memory_type::HOST, address)
    }

    pub fn device(address: Address) -> Self {
        Self::new(memory_type::DEVICE, address)
    }

    pub fn unified(address: Address) -> Self {
        Self::new(memory_type::UNIFIED, address)
    }

    pub fn array(array: Handle, offset: [u64; 3]) -> Self {
        Self {
            memory_type: memory_type::ARRAY,
            array,
            offset,
            ..Self::default()
        }
    }

    pub fn pitched(self, pitch: u64) -> Self {
        Self { pitch, ..self }
    }

    /// The pointer that the memory type selects, before any offset.
    pub fn address(&self) -> Address {
        match self.memory_type {
            memory_type::HOST => self.host,
            memory_type::ARRAY => 0,
            _ => self.device,
        }
    }
}

impl Memcpy3D {
    pub fn linear(destination: Side, source: Side, bytes: u64) -> Self {
        Self {
            source,
            destination,
            extent: Extent::flat(bytes, 1),
        }
    }

    /// The first slice.
    pub fn flattened(&self) -> Memcpy2D {
        let side = |&Side {
                        offset: [x, y, _],
                        memory_type,
                        host,
                        device,
                        array,
                        pitch,
                        ..
                    }| {
            Memcpy2DSide {
                x,
                y,
                memory_type,
                host,
                device,
                array,
                pitch,
            }
        };
        Memcpy2D {
            source: side(&self.source),
            destination: side(&self.destination),
            width: self.extent.width,
            height: self.extent.height,
        }
    }
}

impl From<&Memcpy2D> for Memcpy3D {
    fn from(copy: &Memcpy2D) -> Self {
        let side = |Memcpy2DSide {
                        x,
                        y,
                        memory_type,
                        host,
                        device,
                        array,
                        pitch,
                    }| {
            Side {
                offset: [x, y, 0],
                memory_type,
                host,
                device,
                array,
                pitch,
                ..Side::default()
            }
        };
        Self {
            source: side(copy.source),
            destination: side(copy.destination),
            extent: Extent::flat(copy.width, copy.height),
        }
    }
}

/// `CUDA_MEMSET_NODE_PARAMS`, and the runtime's `cudaMemsetParams`. The width is in elements.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Memset {
    pub address: Address,
    pub pitch: u64,
    pub value: u32,
    pub element_bytes: u32,
    pub width: u64,
    pub height: u64,
}

/// `CUmemcpyAttributes`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct CopyAttributes {
    pub source_order: u32,
    pub location_hints: [Location; 2],
    pub flags: u32,
}

/// `CUDA_MEMCPY3D_BATCH_OP`. The width is in elements.
#[repr(C)]
pub struct BatchedCopy {
    pub source: BatchOperand,
    pub destination: BatchOperand,
    pub extent: Extent,
    pub source_order: u32,
    pub flags: u32,
}

/// `CUmemcpy3DOperand`.
#[repr(C)]
pub struct BatchOperand {
    pub kind: u32,
    /// A pointer, its row length, its layer height and a hint; or an array and an offset in it.
    pub words: [u64; 4],
}

/// `CUmemDecompressParams`.
#[repr(C)]
pub struct Decompression {
    pub source_bytes: u64,
    /// Zero if the program did not say.
    pub destination_bytes: u64,
    /// Where the number of bytes written goes.
    pub written: Address,
    pub source: Address,
    pub destination: Address,
    pub algorithm_and_padding: [u64; 3],
}

/// `CUstreamBatchMemOpParams`, as whole words: the operation, address, value and flags come first.
pub type WordParameters = [u64; 6];
