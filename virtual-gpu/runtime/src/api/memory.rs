//! Allocation, and questions and hints about memory.

use uvmprof_virtual_abi::*;

use crate::copies::Pitched;
use crate::{driver, registry};

/// `cudaPointerAttributes`, without the reserved words that CUDA 13 appends.
#[repr(C)]
pub struct PointerAttributes {
    memory_type: u32,
    device: i32,
    device_address: Address,
    host_address: Address,
}

/// `cudaMemoryTypeManaged`. The other types are numbered as the driver's are.
const MANAGED: u32 = 3;

entry_points! {
    with_context {
        cudaMalloc (address: Out<Address>, bytes: u64) =>
            allocate(address, bytes, |address| driver::cuMemAlloc_v2(address, bytes));
        cudaMallocPitch (address: Out<Address>, pitch: Out<u64>, width: u64, height: u64) =>
            allocate(address, width.min(height), |address| {
                driver::cuMemAllocPitch_v2(address, pitch, width, height, 4)
            });
        cudaMallocManaged (address: Out<Address>, bytes: u64, flags: u32) =>
            allocate(address, bytes, |address| driver::cuMemAllocManaged(address, bytes, flags));
        cudaMallocHost (address: Out<Address>, bytes: u64) =>
            allocate(address, bytes, |address| driver::cuMemHostAlloc(address, bytes, 0));
        cudaHostAlloc (address: Out<Address>, bytes: u64, flags: u32) =>
            allocate(address, bytes, |address| driver::cuMemHostAlloc(address, bytes, flags));
        cudaMallocAsync, cudaMallocAsync_ptsz (address: Out<Address>, bytes: u64, stream: Handle) =>
            allocate(address, bytes, |address| {
                driver::cuMemAllocAsync(DEFAULT, address, bytes, stream)
            });
        cudaMallocFromPoolAsync, cudaMallocFromPoolAsync_ptsz
            (address: Out<Address>, bytes: u64, pool: Handle, stream: Handle) =>
            allocate(address, bytes, |address| {
                driver::cuMemAllocFromPoolAsync(DEFAULT, address, bytes, pool, stream)
            });
        cudaMalloc3D (memory: Out<Pitched>, extent: Extent) => memory.put_with(|| {
            let Extent { width, height, depth } = extent;
            let mut made = Pitched { width, height, ..Pitched::default() };
            if !extent.is_empty() {
                let (address, pitch) = (Out::new(&mut made.address), Out::new(&mut made.pitch));
                driver::cuMemAllocPitch_v2(address, pitch, width, height.saturating_mul(depth), 4)?;
            }
            Ok(made)
        });
        cudaHostRegister (address: Address, bytes: u64, flags: u32) =>
            driver::cuMemHostRegister_v2(address, bytes, flags);

        cudaFree (address: Address) => free(address, driver::cuMemFree_v2);
        cudaFreeHost (address: Address) => free(address, driver::cuMemFreeHost);
        cudaFreeAsync, cudaFreeAsync_ptsz (address: Address, stream: Handle) =>
            free(address, |address| driver::cuMemFreeAsync(DEFAULT, address, stream));
        cudaHostUnregister (address: Address) => driver::cuMemHostUnregister(address);

        cudaMemGetInfo (free: Out<u64>, total: Out<u64>) => driver::cuMemGetInfo_v2(free, total);
        cudaHostGetDevicePointer (device: Out<Address>, host: Address, flags: u32) =>
            driver::cuMemHostGetDevicePointer_v2(device, host, flags);
        cudaHostGetFlags (flags: Out<u32>, host: Address) => driver::cuMemHostGetFlags(flags, host);
        cudaPointerGetAttributes (attributes: Out<PointerAttributes>, address: Address) =>
            attributes.put(pointer_attributes(address)?);
        cudaGetSymbolAddress (address: Out<Address>, symbol: Address) =>
            address.put(registry::variable(symbol)?.0);
        cudaGetSymbolSize (bytes: Out<u64>, symbol: Address) =>
            bytes.put(registry::variable(symbol)?.1);

        abi12_cudaMemPrefetchAsync, abi12_cudaMemPrefetchAsync_ptsz
            (address: Address, bytes: u64, device: i32, stream: Handle) =>
            driver::cuMemPrefetchAsync_v2(DEFAULT, address, bytes, Location::of(device), 0, stream);
        abi13_cudaMemPrefetchAsync, abi13_cudaMemPrefetchAsync_ptsz,
        cudaMemPrefetchAsync_v2, cudaMemPrefetchAsync_v2_ptsz
            (address: Address, bytes: u64, location: Location, flags: u32, stream: Handle) =>
            driver::cuMemPrefetchAsync_v2(DEFAULT, address, bytes, location, flags, stream);
        abi12_cudaMemAdvise (address: Address, bytes: u64, advice: u32, device: i32) =>
            driver::cuMemAdvise_v2(address, bytes, advice, Location::of(device));
        abi13_cudaMemAdvise, cudaMemAdvise_v2
            (address: Address, bytes: u64, advice: u32, location: Location) =>
            driver::cuMemAdvise_v2(address, bytes, advice, location);
        cudaStreamAttachMemAsync, cudaStreamAttachMemAsync_ptsz
            (stream: Handle, address: Address, bytes: u64, flags: u32) =>
            driver::cuStreamAttachMemAsync(DEFAULT, stream, address, bytes, flags);
    }
}

forwarded! {
    cudaMemRangeGetAttribute = cuMemRangeGetAttribute;
    cudaMemRangeGetAttributes = cuMemRangeGetAttributes;

    cudaIpcGetMemHandle = cuIpcGetMemHandle;
    cudaIpcOpenMemHandle = cuIpcOpenMemHandle_v2;
    cudaIpcCloseMemHandle = cuIpcCloseMemHandle;

    cudaMemPoolCreate = cuMemPoolCreate;
    cudaMemPoolDestroy = cuMemPoolDestroy;
    cudaMemPoolTrimTo = cuMemPoolTrimTo;
    cudaMemPoolGetAttribute = cuMemPoolGetAttribute;
    cudaMemPoolSetAttribute = cuMemPoolSetAttribute;
    cudaMemPoolGetAccess = cuMemPoolGetAccess;
    cudaMemPoolSetAccess = cuMemPoolSetAccess;
    cudaDeviceGetDefaultMemPool = cuDeviceGetDefaultMemPool;
    cudaDeviceGetMemPool = cuDeviceGetMemPool;
    cudaDeviceSetMemPool = cuDeviceSetMemPool;
    cudaMemGetDefaultMemPool = cuMemGetDefaultMemPool;
    cudaMemGetMemPool = cuMemGetMemPool;
    cudaMemSetMemPool = cuMemSetMemPool;

    cudaMemPrefetchBatchAsync cudaMemPrefetchBatchAsync_ptsz = cuMemPrefetchBatchAsync;
    cudaMemDiscardAndPrefetchBatchAsync cudaMemDiscardAndPrefetchBatchAsync_ptsz =
        cuMemDiscardAndPrefetchBatchAsync;
    cudaMemDiscardBatchAsync cudaMemDiscardBatchAsync_ptsz = cuMemDiscardBatchAsync;
}

/// Unlike the driver, the runtime gives null for no bytes.
fn allocate(
    address: Out<Address>,
    bytes: u64,
    allocate: impl FnOnce(Out<Address>) -> Result,
) -> Result {
    if bytes == 0 {
        address.put(0)
    } else {
        allocate(address)
    }
}

fn free(address: Address, free: impl FnOnce(Address) -> Result) -> Result {
    if address == 0 { Ok(()) } else { free(address) }
}

fn pointer_attributes(address: Address) -> Result<PointerAttributes> {
    use PointerAttribute::*;
    let names = [
        MemoryType,
        IsManaged,
        DeviceOrdinal,
        DevicePointer,
        HostPointer,
    ]
    .map(|name| name as u32);
    // The driver writes only the low half of a narrow value.
    let mut values = [0_u64; 5];
    let places = values
        .each_mut()
        .map(|value| std::ptr::from_mut(value).cast());
    driver::cuPointerGetAttributes(names.len() as u32, names.as_ptr(), places.as_ptr(), address)?;
    let [memory_type, managed, device, device_address, host_address] = values;
    Ok(PointerAttributes {
        memory_type: if managed != 0 {
            MANAGED
        } else {
            memory_type as u32
        },
        device: device as i32,
        device_address,
        host_address,
    })
}
