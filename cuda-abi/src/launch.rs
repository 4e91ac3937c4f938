//! Descriptions of launches, and callbacks.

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

/// `CUhostFn`.
pub type HostFunction = Option<extern "C" fn(data: usize)>;

/// `CUstreamCallback`.
pub type StreamCallback = Option<extern "C" fn(stream: Handle, status: Status, data: usize)>;

/// `CU_MODULE_EAGER_LOADING`.
pub const EAGER_LOADING: u32 = 1;

/// `CUoccupancyB2DSize`.
pub type SharedBytesFor = Option<extern "C" fn(block_threads: i32) -> u64>;
