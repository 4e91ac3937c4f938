//! Every property of a virtual GPU: an A100 with few SMs, unless the user has changed it.

use std::sync::LazyLock;

use uvmprof_virtual_abi::DeviceAttribute::{self, *};

use super::settings::SETTINGS;

pub const WARP_THREADS: u32 = 32;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

pub const SM_REGISTERS: u32 = 65536;
/// An SM's registers are split among its schedulers, and a warp lives on one of them.
pub const SM_SCHEDULERS: u32 = 4;
pub const REGISTER_GRANULE: u32 = 256;

pub const RESERVED_SHARED_BYTES: u32 = 1 << 10;
pub const SHARED_GRANULE: u32 = 128;

pub const PITCH_ALIGNMENT: u32 = 512;
/// Stream priorities run from this, the most urgent, to zero.
pub const GREATEST_PRIORITY: i32 = -5;
/// A new context's limits, by `CUlimit`: stack, `printf` buffer, heap, synchronisation depth,
/// pending launches, L2 fetch granularity and persisting L2.
pub const DEFAULT_LIMITS: [usize; 7] = [1 << 10, 1 << 20, 8 << 20, 2, 2048, 64, 0];

/// The slot comes first, so that a short prefix picks out one GPU.
pub fn uuid(slot: u8) -> [u8; 16] {
    let mut uuid = *b"_virtual-uvmprof";
    uuid[0] = slot;
    uuid
}

pub fn uuid_in_hex(slot: u8) -> String {
    format!("{:032x}", u128::from_be_bytes(uuid(slot)))
}

/// Whether the GPUs in two slots are the same one, or can map each other's memory.
pub fn has_nvlink() -> bool {
    SETTINGS.has_nvlink
}

pub fn are_peers(slot: u8, other: u8) -> bool {
    (SETTINGS.peer_group_size).is_none_or(|size| slot / size == other / size)
}

pub fn pci_bus(slot: u8) -> u32 {
    u32::from(slot) + 1
}

pub fn name() -> &'static str {
    SETTINGS.name.as_deref().unwrap_or("uvmprof virtual GPU")
}

pub fn memory_bytes() -> u64 {
    SETTINGS.memory_bytes.unwrap_or(40 << 30)
}

/// The compute capability, as in `sm_80`.
pub fn architecture() -> u32 {
    value(ComputeCapabilityMajor) * 10 + value(ComputeCapabilityMinor)
}

/// The values of `%smid`, and `%nsmid`. Real chips have gaps where SMs are fused off.
pub fn sm_ids() -> (&'static [u32], u32) {
    const WORKING: [u32; 8] = [0, 1, 2, 4, 5, 8, 9, 12];
    const GROUP: u32 = 14;
    static IDS: LazyLock<Vec<u32>> = LazyLock::new(|| {
        let ids = (0..).flat_map(|group| WORKING.map(|id| group * GROUP + id));
        ids.take(value(MultiprocessorCount) as usize).collect()
    });
    (&IDS, IDS[IDS.len() - 1] + 2)
}

pub fn has(feature: DeviceAttribute) -> bool {
    value(feature) != 0
}

pub fn attribute(attribute: DeviceAttribute, slot: u8) -> i32 {
    match attribute {
        PciBusId => pci_bus(slot) as i32,
        MultiGpuBoardGroupId => slot.into(),
        NumaId | HostNumaId => -1,
        _ => value(attribute) as i32,
    }
}

/// An attribute that all the GPUs share.
pub fn value(attribute: DeviceAttribute) -> u32 {
    SETTINGS
        .value(attribute)
        .unwrap_or_else(|| default(attribute))
}

fn default(attribute: DeviceAttribute) -> u32 {
    match attribute {
        ComputeCapabilityMajor | MultiprocessorCount => 8,
        WarpSize => WARP_THREADS,
        MaxThreadsPerBlock => 1024,
        MaxBlockDimX => MAX_BLOCK[0],
        MaxBlockDimY => MAX_BLOCK[1],
        MaxBlockDimZ => MAX_BLOCK[2],
        MaxGridDimX => MAX_GRID[0],
        MaxGridDimY => MAX_GRID[1],
        MaxGridDimZ => MAX_GRID[2],
        MaxThreadsPerMultiprocessor => 2048,
        MaxBlocksPerMultiprocessor => 32,
        MaxRegistersPerBlock | MaxRegistersPerMultiprocessor => SM_REGISTERS,
        MaxSharedMemoryPerMultiprocessor => 164 << 10,
        MaxSharedMemoryPerBlock => 48 << 10,
        MaxSharedMemoryPerBlockOptin => {
            value(MaxSharedMemoryPerMultiprocessor) - RESERVED_SHARED_BYTES
        }
        ReservedSharedMemoryPerBlock => RESERVED_SHARED_BYTES,
        TotalConstantMemory => 64 << 10,
        L2CacheSize => 40 << 20,
        MaxPersistingL2CacheSize => value(L2CacheSize) / 4 * 3,
        MaxAccessPolicyWindowSize => (128 << 20) - 4096,
        MaxPitch => i32::MAX as u32,
        TextureAlignment | SurfaceAlignment => PITCH_ALIGNMENT,
        TexturePitchAlignment => 32,
        // In kHz. `%clock` counts at this rate.
        ClockRate => 1_000_000,
        MemoryClockRate => 1_215_000,
        GlobalMemoryBusWidth => 5120,
        AsyncEngineCount => 3,
        SingleToDoublePrecisionPerfRatio => 2,
        ClusterLaunch | TensorMapAccessSupported => (value(ComputeCapabilityMajor) >= 9).into(),
        CooperativeMultiDeviceLaunch => value(CooperativeLaunch),
        HostMemoryPoolsSupported | HostNumaMemoryPoolsSupported => value(MemoryPoolsSupported),
        CanMapHostMemory
        | CanUse64BitStreamMemOps
        | CanUseHostPointerForRegisteredMem
        | CanUseStreamWaitValueNor
        | ComputePreemptionSupported
        | ConcurrentKernels
        | ConcurrentManagedAccess
        | CooperativeLaunch
        | GlobalL1CacheSupported
        | GpuOverlap
        | HandleTypePosixFileDescriptorSupported
        | HostRegisterSupported
        | IpcEventSupported
        | LocalL1CacheSupported
        | ManagedMemory
        | MemSyncDomainCount
        | MemoryPoolsSupported
        | ReadOnlyHostRegisterSupported
        | StreamPrioritiesSupported
        | UnifiedAddressing
        | VirtualAddressManagementSupported => 1,
        _ => texture_limit(attribute),
    }
}

/// Zero for the remaining attributes, which are optional features.
#[rustfmt::skip]
fn texture_limit(attribute: DeviceAttribute) -> u32 {
    match attribute {
        MaximumTexture1dLinearWidth => 1 << 28,
        MaximumTexture2dLinearPitch => (2 << 20) - 32,
        MaximumTexture1dWidth | MaximumTexture2dWidth | MaximumTexture2dLinearWidth
        | MaximumSurface2dWidth => 131_072,
        MaximumTexture2dHeight | MaximumSurface2dHeight => 65_536,
        MaximumTexture2dLinearHeight => 65_000,
        MaximumTexture1dMipmappedWidth | MaximumTexture2dMipmappedWidth
        | MaximumTexture2dMipmappedHeight | MaximumTexture2dGatherWidth
        | MaximumTexture2dGatherHeight | MaximumTexture1dLayeredWidth
        | MaximumTexture2dLayeredWidth | MaximumTexture2dLayeredHeight | MaximumTexturecubemapWidth
        | MaximumTexturecubemapLayeredWidth | MaximumTexture3dDepthAlternate | MaximumSurface1dWidth
        | MaximumSurface1dLayeredWidth | MaximumSurface2dLayeredWidth
        | MaximumSurface2dLayeredHeight | MaximumSurfacecubemapWidth
        | MaximumSurfacecubemapLayeredWidth => 32_768,
        MaximumTexture3dWidth | MaximumTexture3dHeight | MaximumTexture3dDepth
        | MaximumSurface3dWidth | MaximumSurface3dHeight | MaximumSurface3dDepth => 16_384,
        MaximumTexture3dWidthAlternate | MaximumTexture3dHeightAlternate => 8192,
        MaximumTexture1dLayeredLayers | MaximumTexture2dLayeredLayers
        | MaximumSurface1dLayeredLayers | MaximumSurface2dLayeredLayers => 2048,
        MaximumTexturecubemapLayeredLayers | MaximumSurfacecubemapLayeredLayers => 2046,
        _ => 0,
    }
}
