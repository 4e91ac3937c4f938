//! Descriptions of memory pools and of physical memory.

use crate::Location;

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
