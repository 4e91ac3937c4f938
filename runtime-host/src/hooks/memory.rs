//! Calls that give the program memory, or take it back.

use cudarc::driver::sys::CUipcMemHandle;
use uvmprof_trace::Memory;

use super::*;
use crate::allocations::{self, Block};
use crate::variables;

hooks! {
    "cuMemAlloc" [cuMemAlloc_v2 3020 LEGACY]
    (address: *mut CUdeviceptr, bytes: usize)
    { |call| allocations::allocate(call, || Block::new(Memory::Device, *address, bytes)) }

    "cuMemAllocPitch" [cuMemAllocPitch_v2 3020 LEGACY]
    (address: *mut CUdeviceptr, pitch: *mut usize, width: usize, height: usize, element: c_uint)
    { |call| allocations::allocate(call, || Block::new(Memory::Device, *address, *pitch * height)) }

    "cuMemAllocManaged" [cuMemAllocManaged 6000 LEGACY]
    (address: *mut CUdeviceptr, bytes: usize, flags: c_uint)
    { |call| allocations::allocate(call, || Block::new(Memory::Managed, *address, bytes)) }

    "cuMemAllocHost" [cuMemAllocHost_v2 3020 LEGACY]
    (address: *mut Opaque, bytes: usize)
    { |call| allocations::allocate(call, || Block::pinned(*address, bytes)) }

    "cuMemHostAlloc" [cuMemHostAlloc 2020 LEGACY]
    (address: *mut Opaque, bytes: usize, flags: c_uint)
    { |call| allocations::allocate(call, || Block::pinned(*address, bytes)) }

    "cuMemHostRegister" [cuMemHostRegister_v2 6050 LEGACY]
    (address: Opaque, bytes: usize, flags: c_uint)
    { |call| allocations::allocate(call, || Block::pinned(address, bytes)) }

    "cuMemAllocAsync" [cuMemAllocAsync 11020 LEGACY, cuMemAllocAsync_ptsz 11020 PER_THREAD]
    (address: *mut CUdeviceptr, bytes: usize, handle: CUstream)
    { |call, stream: stream| allocations::allocate_in(stream(handle), call, || Block::pooled(*address, bytes)) }

    "cuMemAllocFromPoolAsync" [cuMemAllocFromPoolAsync 11020 LEGACY, cuMemAllocFromPoolAsync_ptsz 11020 PER_THREAD]
    (address: *mut CUdeviceptr, bytes: usize, pool: Opaque, handle: CUstream)
    { |call, stream: stream| allocations::allocate_in(stream(handle), call, || Block::pooled(*address, bytes)) }

    "cuMemFree" [cuMemFree_v2 3020 LEGACY] (address: CUdeviceptr) { |call| allocations::free(address, call) }
    "cuMemFreeHost" [cuMemFreeHost 2000 LEGACY] (address: Opaque) { |call| allocations::free(address as u64, call) }
    "cuMemHostUnregister" [cuMemHostUnregister 4000 LEGACY] (address: Opaque) { |call| allocations::free(address as u64, call) }

    "cuMemFreeAsync" [cuMemFreeAsync 11020 LEGACY, cuMemFreeAsync_ptsz 11020 PER_THREAD]
    (address: CUdeviceptr, handle: CUstream)
    { |call, stream: stream| allocations::free_in(stream(handle), address, call) }

    "cuMemMap" [cuMemMap 10020 LEGACY]
    (address: CUdeviceptr, bytes: usize, offset: usize, memory: u64, flags: u64)
    { |call| allocations::allocate(call, || Block::pooled(address, bytes)) }

    "cuMemUnmap" [cuMemUnmap 10020 LEGACY]
    (address: CUdeviceptr, bytes: usize)
    { |call| allocations::free_range(address..address.saturating_add(bytes as u64), call) }

    "cuIpcOpenMemHandle" [cuIpcOpenMemHandle 4010 LEGACY, cuIpcOpenMemHandle_v2 11000 LEGACY]
    (address: *mut CUdeviceptr, handle: CUipcMemHandle, flags: c_uint)
    { |call| allocations::allocate(call, || Block::imported(*address)) }

    "cuMemPoolImportPointer" [cuMemPoolImportPointer 11020 LEGACY]
    (address: *mut CUdeviceptr, pool: Opaque, exported: Opaque)
    { |call| allocations::allocate(call, || Block::imported(*address)) }

    "cuIpcCloseMemHandle" [cuIpcCloseMemHandle 4010 LEGACY] (address: CUdeviceptr) { |call| allocations::free(address, call) }

    "cuModuleGetGlobal" [cuModuleGetGlobal_v2 3020 LEGACY]
    (address: *mut CUdeviceptr, bytes: *mut usize, code: Opaque, name: *const c_char)
    { |call, real: real| variables::asked_for(name, call, |at, size| real(at, size, code, name)) }

    "cuLibraryGetGlobal" [cuLibraryGetGlobal 12000 LEGACY]
    (address: *mut CUdeviceptr, bytes: *mut usize, code: Opaque, name: *const c_char)
    { |call, real: real| variables::asked_for(name, call, |at, size| real(at, size, code, name)) }

    "cuLibraryGetManaged" [cuLibraryGetManaged 12000 LEGACY]
    (address: *mut CUdeviceptr, bytes: *mut usize, code: Opaque, name: *const c_char)
    { |call, real: real| variables::asked_for(name, call, |at, size| real(at, size, code, name)) }
}
