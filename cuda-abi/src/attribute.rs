//! The numbers by which attributes are asked for. The runtime's are the same as the driver's.

use crate::{Error, Result};

macro_rules! numbered {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $number:literal,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $name {
            $($variant = $number,)*
        }

        impl $name {
            /// The attribute with this number. Any other number is an invalid value.
            pub fn from_number(number: u32) -> Result<Self> {
                match number {
                    $($number => Ok(Self::$variant),)*
                    _ => Err(Error::InvalidValue),
                }
            }
        }
    };
}

numbered! {
    /// `CUdevice_attribute`.
    DeviceAttribute {
        MaxThreadsPerBlock = 1, MaxBlockDimX = 2, MaxBlockDimY = 3, MaxBlockDimZ = 4,
        MaxGridDimX = 5, MaxGridDimY = 6, MaxGridDimZ = 7, MaxSharedMemoryPerBlock = 8,
        TotalConstantMemory = 9, WarpSize = 10, MaxPitch = 11, MaxRegistersPerBlock = 12,
        ClockRate = 13, TextureAlignment = 14, GpuOverlap = 15, MultiprocessorCount = 16,
        KernelExecTimeout = 17, Integrated = 18, CanMapHostMemory = 19, ComputeMode = 20,
        MaximumTexture1dWidth = 21, MaximumTexture2dWidth = 22, MaximumTexture2dHeight = 23,
        MaximumTexture3dWidth = 24, MaximumTexture3dHeight = 25, MaximumTexture3dDepth = 26,
        MaximumTexture2dLayeredWidth = 27, MaximumTexture2dLayeredHeight = 28,
        MaximumTexture2dLayeredLayers = 29, SurfaceAlignment = 30, ConcurrentKernels = 31,
        EccEnabled = 32, PciBusId = 33, PciDeviceId = 34, TccDriver = 35, MemoryClockRate = 36,
        GlobalMemoryBusWidth = 37, L2CacheSize = 38, MaxThreadsPerMultiprocessor = 39,
        AsyncEngineCount = 40, UnifiedAddressing = 41, MaximumTexture1dLayeredWidth = 42,
        MaximumTexture1dLayeredLayers = 43, CanTex2dGather = 44, MaximumTexture2dGatherWidth = 45,
        MaximumTexture2dGatherHeight = 46, MaximumTexture3dWidthAlternate = 47,
        MaximumTexture3dHeightAlternate = 48, MaximumTexture3dDepthAlternate = 49, PciDomainId = 50,
        TexturePitchAlignment = 51, MaximumTexturecubemapWidth = 52,
        MaximumTexturecubemapLayeredWidth = 53, MaximumTexturecubemapLayeredLayers = 54,
        MaximumSurface1dWidth = 55, MaximumSurface2dWidth = 56, MaximumSurface2dHeight = 57,
        MaximumSurface3dWidth = 58, MaximumSurface3dHeight = 59, MaximumSurface3dDepth = 60,
        MaximumSurface1dLayeredWidth = 61, MaximumSurface1dLayeredLayers = 62,
        MaximumSurface2dLayeredWidth = 63, MaximumSurface2dLayeredHeight = 64,
        MaximumSurface2dLayeredLayers = 65, MaximumSurfacecubemapWidth = 66,
        MaximumSurfacecubemapLayeredWidth = 67, MaximumSurfacecubemapLayeredLayers = 68,
        MaximumTexture1dLinearWidth = 69, MaximumTexture2dLinearWidth = 70,
        MaximumTexture2dLinearHeight = 71, MaximumTexture2dLinearPitch = 72,
        MaximumTexture2dMipmappedWidth = 73, MaximumTexture2dMipmappedHeight = 74,
        ComputeCapabilityMajor = 75, ComputeCapabilityMinor = 76,
        MaximumTexture1dMipmappedWidth = 77, StreamPrioritiesSupported = 78,
        GlobalL1CacheSupported = 79, LocalL1CacheSupported = 80,
        MaxSharedMemoryPerMultiprocessor = 81, MaxRegistersPerMultiprocessor = 82,
        ManagedMemory = 83, MultiGpuBoard = 84, MultiGpuBoardGroupId = 85,
        HostNativeAtomicSupported = 86, SingleToDoublePrecisionPerfRatio = 87,
        PageableMemoryAccess = 88, ConcurrentManagedAccess = 89, ComputePreemptionSupported = 90,
        CanUseHostPointerForRegisteredMem = 91, CanUseStreamMemOpsV1 = 92,
        CanUse64BitStreamMemOpsV1 = 93, CanUseStreamWaitValueNorV1 = 94, CooperativeLaunch = 95,
        CooperativeMultiDeviceLaunch = 96, MaxSharedMemoryPerBlockOptin = 97,
        CanFlushRemoteWrites = 98, HostRegisterSupported = 99,
        PageableMemoryAccessUsesHostPageTables = 100, DirectManagedMemAccessFromHost = 101,
        VirtualAddressManagementSupported = 102, HandleTypePosixFileDescriptorSupported = 103,
        HandleTypeWin32HandleSupported = 104, HandleTypeWin32KmtHandleSupported = 105,
        MaxBlocksPerMultiprocessor = 106, GenericCompressionSupported = 107,
        MaxPersistingL2CacheSize = 108, MaxAccessPolicyWindowSize = 109,
        GpuDirectRdmaWithCudaVmmSupported = 110, ReservedSharedMemoryPerBlock = 111,
        SparseCudaArraySupported = 112, ReadOnlyHostRegisterSupported = 113,
        TimelineSemaphoreInteropSupported = 114, MemoryPoolsSupported = 115,
        GpuDirectRdmaSupported = 116, GpuDirectRdmaFlushWritesOptions = 117,
        GpuDirectRdmaWritesOrdering = 118, MempoolSupportedHandleTypes = 119, ClusterLaunch = 120,
        DeferredMappingCudaArraySupported = 121, CanUse64BitStreamMemOps = 122,
        CanUseStreamWaitValueNor = 123, DmaBufSupported = 124, IpcEventSupported = 125,
        MemSyncDomainCount = 126, TensorMapAccessSupported = 127, HandleTypeFabricSupported = 128,
        UnifiedFunctionPointers = 129, NumaConfig = 130, NumaId = 131, MulticastSupported = 132,
        MpsEnabled = 133, HostNumaId = 134, D3d12CigSupported = 135,
        MemDecompressAlgorithmMask = 136, MemDecompressMaximumLength = 137,
        VulkanCigSupported = 138, GpuPciDeviceId = 139, GpuPciSubsystemId = 140,
        HostNumaVirtualMemoryManagementSupported = 141, HostNumaMemoryPoolsSupported = 142,
        HostNumaMultinodeIpcSupported = 143, HostMemoryPoolsSupported = 144,
        HostVirtualMemoryManagementSupported = 145, HostAllocDmaBufSupported = 146,
        OnlyPartialHostNativeAtomicSupported = 147, AtomicReductionSupported = 148,
    }
}

numbered! {
    /// `CUfunction_attribute`.
    FunctionAttribute {
        MaxThreadsPerBlock = 0, SharedSizeBytes = 1, ConstSizeBytes = 2, LocalSizeBytes = 3,
        NumRegs = 4, PtxVersion = 5, BinaryVersion = 6, CacheModeCa = 7,
        MaxDynamicSharedSizeBytes = 8, PreferredSharedMemoryCarveout = 9, ClusterSizeMustBeSet = 10,
        RequiredClusterWidth = 11, RequiredClusterHeight = 12, RequiredClusterDepth = 13,
        NonPortableClusterSizeAllowed = 14, ClusterSchedulingPolicyPreference = 15,
    }
}

numbered! {
    /// `CUpointer_attribute`.
    PointerAttribute {
        Context = 1, MemoryType = 2, DevicePointer = 3, HostPointer = 4, P2pTokens = 5,
        SyncMemops = 6, BufferId = 7, IsManaged = 8, DeviceOrdinal = 9, IsLegacyCudaIpcCapable = 10,
        RangeStartAddr = 11, RangeSize = 12, Mapped = 13, AllowedHandleTypes = 14,
        IsGpuDirectRdmaCapable = 15, AccessFlags = 16, MempoolHandle = 17, MappingSize = 18,
        MappingBaseAddr = 19, MemoryBlockId = 20, IsHwDecompressCapable = 21,
    }
}
