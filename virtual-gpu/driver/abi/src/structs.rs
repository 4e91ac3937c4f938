//! Structures, callbacks and constants of `cuda.h`.

use std::ffi::c_void;

use crate::{Handle, Status};

/// The extent of a grid or block.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

impl Dim3 {
    /// The product of the three extents.
    pub fn volume(self) -> u64 {
        let extents = self.0.into_iter().map(u64::from);
        extents.fold(1, u64::saturating_mul)
    }
}

/// The geometry of a launch, as it opens `CUlaunchConfig`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
}

/// A launch's `kernelParams` or `extra`.
pub type PointerList = *const *const c_void;

/// `CUlaunchConfig`.
#[repr(C)]
pub struct LaunchConfig {
    pub shape: Shape,
    pub stream: Handle,
    pub attributes: *const LaunchAttribute,
    pub attribute_count: u32,
}

/// `CUlaunchAttribute`, and the runtime's `cudaLaunchAttribute`.
#[repr(C, align(8))]
pub struct LaunchAttribute {
    pub id: u32,
    pub padding: std::mem::MaybeUninit<u32>,
    pub value: AttributeValue,
}

/// `CUlaunchAttributeValue`: a union, of which the caller fills only the member that an id selects.
pub type AttributeValue = [std::mem::MaybeUninit<u32>; 16];

/// `CUDA_LAUNCH_PARAMS`.
#[repr(C)]
pub struct DeviceLaunch {
    pub function: Handle,
    pub shape: Shape,
    pub stream: Handle,
    pub arguments: PointerList,
}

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

/// `CUhostFn`.
pub type HostFunction = Option<extern "C" fn(data: usize)>;

/// `CUstreamCallback`.
pub type StreamCallback = Option<extern "C" fn(stream: Handle, status: Status, data: usize)>;

/// `CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM`.
pub const PER_THREAD_LOOKUP: u64 = 2;

/// `CU_MODULE_EAGER_LOADING`.
pub const EAGER_LOADING: u32 = 1;
