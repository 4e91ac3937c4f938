//! `cudaDeviceProp`, whose layout differs between the ABIs.

use uvmprof_virtual_abi::DeviceAttribute::{self, *};
use uvmprof_virtual_abi::Result;

use crate::Abi;
use crate::driver::{self, ask};

pub const BYTES_11: usize = 728;
pub const BYTES_12: usize = 1032;
pub const BYTES_13: usize = 1008;

/// The name, UUID and LUID, the LUID's node mask with padding, and the total memory come first.
const UUID_OFFSET: usize = 256;
const TOTAL_MEMORY_OFFSET: usize = 288;
const FIELDS_OFFSET: usize = 296;

/// Consecutive fields of one type, each the value of an attribute.
enum Run {
    Ints(&'static [DeviceAttribute]),
    Sizes(&'static [DeviceAttribute]),
    /// Integers that only one ABI has.
    Only(Abi, &'static [DeviceAttribute]),
}

use Abi::{Cuda12, Cuda13};
use Run::{Ints, Only, Sizes};

/// The remaining fields in order, up to the reserved ones.
#[rustfmt::skip]
const FIELDS: &[Run] = &[
    Sizes(&[MaxSharedMemoryPerBlock]),
    Ints(&[MaxRegistersPerBlock, WarpSize]),
    Sizes(&[MaxPitch]),
    Ints(&[MaxThreadsPerBlock, MaxBlockDimX, MaxBlockDimY, MaxBlockDimZ]),
    Ints(&[MaxGridDimX, MaxGridDimY, MaxGridDimZ]),
    Only(Cuda12, &[ClockRate]),
    Sizes(&[TotalConstantMemory]),
    Ints(&[ComputeCapabilityMajor, ComputeCapabilityMinor]),
    Sizes(&[TextureAlignment, TexturePitchAlignment]),
    Only(Cuda12, &[GpuOverlap]),
    Ints(&[MultiprocessorCount]),
    Only(Cuda12, &[KernelExecTimeout]),
    Ints(&[Integrated, CanMapHostMemory]),
    Only(Cuda12, &[ComputeMode]),
    Ints(&[MaximumTexture1dWidth, MaximumTexture1dMipmappedWidth]),
    Only(Cuda12, &[MaximumTexture1dLinearWidth]),
    Ints(&[
        MaximumTexture2dWidth, MaximumTexture2dHeight,
        MaximumTexture2dMipmappedWidth, MaximumTexture2dMipmappedHeight,
        MaximumTexture2dLinearWidth, MaximumTexture2dLinearHeight, MaximumTexture2dLinearPitch,
        MaximumTexture2dGatherWidth, MaximumTexture2dGatherHeight,
        MaximumTexture3dWidth, MaximumTexture3dHeight, MaximumTexture3dDepth,
        MaximumTexture3dWidthAlternate, MaximumTexture3dHeightAlternate,
        MaximumTexture3dDepthAlternate,
        MaximumTexturecubemapWidth,
        MaximumTexture1dLayeredWidth, MaximumTexture1dLayeredLayers,
        MaximumTexture2dLayeredWidth, MaximumTexture2dLayeredHeight, MaximumTexture2dLayeredLayers,
        MaximumTexturecubemapLayeredWidth, MaximumTexturecubemapLayeredLayers,
        MaximumSurface1dWidth,
        MaximumSurface2dWidth, MaximumSurface2dHeight,
        MaximumSurface3dWidth, MaximumSurface3dHeight, MaximumSurface3dDepth,
        MaximumSurface1dLayeredWidth, MaximumSurface1dLayeredLayers,
        MaximumSurface2dLayeredWidth, MaximumSurface2dLayeredHeight, MaximumSurface2dLayeredLayers,
        MaximumSurfacecubemapWidth,
        MaximumSurfacecubemapLayeredWidth, MaximumSurfacecubemapLayeredLayers,
    ]),
    Sizes(&[SurfaceAlignment]),
    Ints(&[ConcurrentKernels, EccEnabled, PciBusId, PciDeviceId, PciDomainId, TccDriver]),
    Ints(&[AsyncEngineCount, UnifiedAddressing]),
    Only(Cuda12, &[MemoryClockRate]),
    Ints(&[GlobalMemoryBusWidth, L2CacheSize, MaxPersistingL2CacheSize]),
    Ints(&[MaxThreadsPerMultiprocessor, StreamPrioritiesSupported]),
    Ints(&[GlobalL1CacheSupported, LocalL1CacheSupported]),
    Sizes(&[MaxSharedMemoryPerMultiprocessor]),
    Ints(&[MaxRegistersPerMultiprocessor, ManagedMemory, MultiGpuBoard, MultiGpuBoardGroupId]),
    Ints(&[HostNativeAtomicSupported]),
    Only(Cuda12, &[SingleToDoublePrecisionPerfRatio]),
    Ints(&[PageableMemoryAccess, ConcurrentManagedAccess, ComputePreemptionSupported]),
    Ints(&[CanUseHostPointerForRegisteredMem, CooperativeLaunch]),
    Only(Cuda12, &[CooperativeMultiDeviceLaunch]),
    Sizes(&[MaxSharedMemoryPerBlockOptin]),
    Ints(&[PageableMemoryAccessUsesHostPageTables, DirectManagedMemAccessFromHost]),
    Ints(&[MaxBlocksPerMultiprocessor, MaxAccessPolicyWindowSize]),
    Sizes(&[ReservedSharedMemoryPerBlock]),
    Ints(&[
        HostRegisterSupported, SparseCudaArraySupported, ReadOnlyHostRegisterSupported,
        TimelineSemaphoreInteropSupported, MemoryPoolsSupported,
        GpuDirectRdmaSupported, GpuDirectRdmaFlushWritesOptions, GpuDirectRdmaWritesOrdering,
        MempoolSupportedHandleTypes, DeferredMappingCudaArraySupported, IpcEventSupported,
        ClusterLaunch, UnifiedFunctionPointers,
    ]),
    Only(Cuda13, &[NumaConfig, NumaId, MpsEnabled, HostNumaId]),
    Only(Cuda13, &[GpuPciDeviceId, GpuPciSubsystemId, HostNumaMultinodeIpcSupported]),
];

/// Each field's attribute and bytes, placed as a C compiler would.
fn layout(abi: Abi) -> impl Iterator<Item = (DeviceAttribute, std::ops::Range<usize>)> {
    let runs = FIELDS.iter().map(move |run| match *run {
        Ints(attributes) => (attributes, 4),
        Sizes(attributes) => (attributes, 8),
        Only(only, attributes) => (if only == abi { attributes } else { &[] }, 4),
    });
    let fields = runs.flat_map(|(attributes, bytes)| {
        attributes.iter().map(move |&attribute| (attribute, bytes))
    });
    fields.scan(FIELDS_OFFSET, |end, (attribute, bytes)| {
        let start = end.next_multiple_of(bytes);
        *end = start + bytes;
        Some((attribute, start..*end))
    })
}

pub fn device_properties<const BYTES: usize>(abi: Abi, device: i32) -> Result<[u8; BYTES]> {
    let mut properties = [0; BYTES];
    let mut name = [0; UUID_OFFSET];
    driver::cuDeviceGetName(name.as_mut_ptr(), UUID_OFFSET as i32, device)?;
    let uuid = ask(|uuid| driver::cuDeviceGetUuid(uuid, device))?;
    let total_memory = ask(|bytes| driver::cuDeviceTotalMem_v2(bytes, device))?;
    properties[..UUID_OFFSET].copy_from_slice(&name);
    properties[UUID_OFFSET..][..uuid.len()].copy_from_slice(&uuid);
    properties[TOTAL_MEMORY_OFFSET..FIELDS_OFFSET].copy_from_slice(&total_memory.to_le_bytes());
    for (attribute, place) in layout(abi) {
        let value = ask(|value| driver::cuDeviceGetAttribute(value, attribute as u32, device))?;
        properties[place.clone()].copy_from_slice(&i64::from(value).to_le_bytes()[..place.len()]);
    }
    Ok(properties)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_reserved_integers_follow_the_fields() {
        for (abi, reserved, bytes) in [(Cuda12, 63, BYTES_12), (Cuda13, 56, BYTES_13)] {
            let end = layout(abi).last().unwrap().1.end;
            assert_eq!((end + reserved * 4).next_multiple_of(8), bytes);
        }
    }
}
