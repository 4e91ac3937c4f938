//! Locations, memory pools, physical memory and shared memory.

/// `CUmemLocation`, and the runtime's `cudaMemLocation`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Location {
    pub kind: u32,
    pub id: i32,
}

impl Location {
    /// `CUmemLocationType`.
    pub const NONE: u32 = 0;
    pub const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    pub const NUMA_NODE: u32 = 3;
    pub const CURRENT_NUMA_NODE: u32 = 4;

    /// What the older functions mean by a device number, where -1 is the CPU.
    pub fn of(device: i32) -> Self {
        let kind = if device == -1 {
            Self::HOST
        } else {
            Self::DEVICE
        };
        Self { kind, id: device }
    }
}

/// `CUmemAllocationType`.
pub mod allocation_type {
    pub const PINNED: u32 = 1;
    pub const MANAGED: u32 = 2;
}

/// `CUmemPoolProps`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PoolProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub security: usize,
    /// Zero means no limit.
    pub max_bytes: u64,
    pub reserved: [u64; 7],
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct PhysicalProperties {
    pub allocation_type: u32,
    pub handle_types: u32,
    pub location: Location,
    pub security: usize,
    pub flags: [u8; 8],
}

/// `CUmemAccessDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AccessRule {
    pub location: Location,
    pub access: u32,
}

/// `CUmemAccess_flags`.
pub mod access {
    pub const NONE: u32 = 0;
    pub const READ: u32 = 1;
    pub const READ_WRITE: u32 = 3;
}

/// `CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR`.
pub const FILE_DESCRIPTOR_HANDLE: u32 = 1;
/// `CU_MEM_HANDLE_TYPE_FABRIC`.
pub const FABRIC_HANDLE: u32 = 8;

/// `CUipcMemHandle`, `CUipcEventHandle` and `CUmemPoolPtrExportData`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct IpcHandle(pub [u8; 64]);

impl Default for IpcHandle {
    fn default() -> Self {
        Self([0; 64])
    }
}

/// `CUDA_EXTERNAL_MEMORY_BUFFER_DESC`.
#[repr(C)]
pub struct ExternalBuffer {
    pub offset: u64,
    pub bytes: u64,
    pub flags: u32,
    pub reserved: [u32; 16],
}
