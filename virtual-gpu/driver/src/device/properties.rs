//! Every property of a virtual GPU: an A100 with few SMs.

use uvmprof_virtual_abi::DeviceAttribute;

pub const NAME: &str = "uvmprof virtual GPU";
/// Compute capability 8.0.
pub const ARCHITECTURE: u32 = 80;
pub const MEMORY_BYTES: u64 = 40 << 30;

/// The values of `%smid`. Real chips have gaps where SMs are fused off.
pub const SM_IDS: [u32; 8] = [0, 1, 2, 4, 5, 8, 9, 12];
pub const SM_ID_LIMIT: u32 = 14;

pub const WARP_THREADS: u32 = 32;
pub const MAX_BLOCK_THREADS: u32 = 1024;
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];

pub const SM_THREADS: u32 = 2048;
pub const SM_BLOCKS: u32 = 32;
pub const SM_REGISTERS: u32 = 65536;
/// An SM's registers are split among its schedulers, and a warp lives on one of them.
pub const SM_SCHEDULERS: u32 = 4;
pub const REGISTER_GRANULE: u32 = 256;

pub const SM_SHARED_BYTES: u32 = 164 << 10;
pub const BLOCK_SHARED_BYTES: u32 = 48 << 10;
pub const RESERVED_SHARED_BYTES: u32 = 1 << 10;
pub const OPT_IN_SHARED_BYTES: u32 = SM_SHARED_BYTES - RESERVED_SHARED_BYTES;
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

pub fn pci_bus(slot: u8) -> u32 {
    u32::from(slot) + 1
}

pub fn attribute(attribute: DeviceAttribute, slot: u8) -> i32 {
    use DeviceAttribute::*;
    let value = match attribute {
        ComputeCapabilityMajor => ARCHITECTURE / 10,
        ComputeCapabilityMinor => ARCHITECTURE % 10,
        MultiprocessorCount => SM_IDS.len() as u32,
        WarpSize => WARP_THREADS,
        MaxThreadsPerBlock => MAX_BLOCK_THREADS,
        MaxBlockDimX => MAX_BLOCK[0],
        MaxBlockDimY => MAX_BLOCK[1],
        MaxBlockDimZ => MAX_BLOCK[2],
        MaxGridDimX => MAX_GRID[0],
        MaxGridDimY => MAX_GRID[1],
        MaxGridDimZ => MAX_GRID[2],
        MaxThreadsPerMultiprocessor => SM_THREADS,
        MaxBlocksPerMultiprocessor => SM_BLOCKS,
        MaxRegistersPerBlock | MaxRegistersPerMultiprocessor => SM_REGISTERS,
        MaxSharedMemoryPerMultiprocessor => SM_SHARED_BYTES,
        MaxSharedMemoryPerBlock => BLOCK_SHARED_BYTES,
        MaxSharedMemoryPerBlockOptin => OPT_IN_SHARED_BYTES,
        ReservedSharedMemoryPerBlock => RESERVED_SHARED_BYTES,
        TotalConstantMemory => 64 << 10,
        L2CacheSize => 40 << 20,
        MaxPitch => i32::MAX as u32,
        TextureAlignment | SurfaceAlignment => PITCH_ALIGNMENT,
        TexturePitchAlignment => 32,
        // In kHz. `%clock` counts at this rate.
        ClockRate => 1_000_000,
        MemoryClockRate => 1_215_000,
        GlobalMemoryBusWidth => 5120,
        AsyncEngineCount => 3,
        SingleToDoublePrecisionPerfRatio => 2,
        PciBusId => pci_bus(slot),
        MultiGpuBoardGroupId => slot.into(),
        NumaId | HostNumaId => return -1,
        CanMapHostMemory
        | CanUseHostPointerForRegisteredMem
        | ComputePreemptionSupported
        | ConcurrentKernels
        | ConcurrentManagedAccess
        | CooperativeLaunch
        | GlobalL1CacheSupported
        | GpuOverlap
        | HostRegisterSupported
        | LocalL1CacheSupported
        | ManagedMemory
        | MemSyncDomainCount
        | MemoryPoolsSupported
        | ReadOnlyHostRegisterSupported
        | StreamPrioritiesSupported
        | UnifiedAddressing => 1,
        // Textures, surfaces, access to pageable memory and the other optional features are absent.
        _ => 0,
    };
    value as i32
}
