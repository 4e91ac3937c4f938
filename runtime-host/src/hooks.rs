//! The driver functions that we intercept. Signatures and versions follow `cudaTypedefs.h`.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_uint, c_void};
use std::ptr;
use std::sync::atomic::AtomicPtr;

use cudarc::driver::sys::{
    CUDA_KERNEL_NODE_PARAMS, CUcontext, CUdevice, CUdeviceptr, CUfunction, CUgraph, CUgraphExec,
    CUlaunchConfig, CUstream,
};
use uvmprof_trace::Memory;

use crate::allocations::{self, Block};
use crate::driver::{NOT_INITIALIZED, Status, Stream, c_string};
use crate::gate::{self, Hook};
use crate::{contexts, graphs, launches};

/// The flags of `cuGetProcAddress`, which decide what a null stream means.
const LEGACY: u64 = 0;
const PER_THREAD: u64 = 2;

type Opaque = *mut c_void;

thread_local! {
    static INSIDE_HOOK: Cell<bool> = const { Cell::new(false) };
}

/// Each entry is: the name asked for, its variants (symbol, version, flags), their parameters,
/// and what to do. There `call()` makes the program's own call, and `stream` reads a handle.
macro_rules! hooks {
    ($($name:literal [$($symbol:ident $version:literal $flags:ident),+] $parameters:tt $action:tt)*) => {
        $($(hook!($name, $symbol, $version, $flags, $parameters, $action);)+)*
        pub static HOOKS: &[&[&Hook]] = &[$(&[$(&$symbol::HOOK),+]),*];
    };
}

macro_rules! hook {
    (
        $name:literal, $symbol:ident, $version:literal, $flags:ident,
        ($($parameter:ident: $type:ty),*),
        { |$call:ident $(, stream: $stream:ident)? $(, real: $real:ident)?| $body:expr }
    ) => {
        mod $symbol {
            use super::*;

            pub static HOOK: Hook = Hook {
                symbol: c_string!(stringify!($symbol)),
                request: (c_string!($name), $version, $flags),
                ours: $symbol as *const c_void,
                real: AtomicPtr::new(ptr::null_mut()),
            };

            #[unsafe(no_mangle)]
            #[allow(unused_unsafe)]
            unsafe extern "C" fn $symbol($($parameter: $type),*) -> Status {
                type Real = unsafe extern "C" fn($($type),*) -> Status;
                let Some(real) = HOOK.real() else { return NOT_INITIALIZED };
                // SAFETY: the driver gave this address for this symbol, which has this signature.
                let real = unsafe { std::mem::transmute::<*mut c_void, Real>(real) };
                // SAFETY: the arguments are the program's own.
                let $call = || unsafe { real($($parameter),*) };
                if INSIDE_HOOK.replace(true) {
                    return $call();
                }
                $(let $stream = |handle| Stream::new(handle, $flags == PER_THREAD);)?
                $(let $real = real;)?
                // SAFETY: an action reads only pointers that the driver reads or has just written.
                let status = unsafe { $body };
                INSIDE_HOOK.set(false);
                status
            }
        }
    };
}

hooks! {
    "cuGetProcAddress" [cuGetProcAddress 11030 LEGACY]
    (name: *const c_char, function: *mut Opaque, version: c_int, flags: u64)
    { |call, real: real| gate::substitute_address(name, function, call, |f, v, fl| real(name, f, v, fl)) }

    "cuGetProcAddress" [cuGetProcAddress_v2 12000 LEGACY]
    (name: *const c_char, function: *mut Opaque, version: c_int, flags: u64, found: *mut c_int)
    { |call, real: real| gate::substitute_address(name, function, call, |f, v, fl| real(name, f, v, fl, &mut 0)) }

    "cuDevicePrimaryCtxRetain" [cuDevicePrimaryCtxRetain 7000 LEGACY]
    (context: *mut CUcontext, device: CUdevice)
    { |call| contexts::retain_primary(device, call, || *context) }

    "cuDevicePrimaryCtxRelease" [cuDevicePrimaryCtxRelease 7000 LEGACY, cuDevicePrimaryCtxRelease_v2 11000 LEGACY]
    (device: CUdevice)
    { |call| contexts::release_primary(device, call) }

    "cuDevicePrimaryCtxReset" [cuDevicePrimaryCtxReset 7000 LEGACY, cuDevicePrimaryCtxReset_v2 11000 LEGACY]
    (device: CUdevice)
    { |call| contexts::reset_primary(device, call) }

    "cuCtxCreate" [cuCtxCreate_v2 3020 LEGACY]
    (context: *mut CUcontext, flags: c_uint, device: CUdevice)
    { |call| contexts::create(call, || *context) }

    "cuCtxCreate" [cuCtxCreate_v3 11040 LEGACY]
    (context: *mut CUcontext, affinities: Opaque, count: c_int, flags: c_uint, device: CUdevice)
    { |call| contexts::create(call, || *context) }

    "cuCtxCreate" [cuCtxCreate_v4 12050 LEGACY]
    (context: *mut CUcontext, parameters: Opaque, flags: c_uint, device: CUdevice)
    { |call| contexts::create(call, || *context) }

    "cuCtxDestroy" [cuCtxDestroy_v2 4000 LEGACY]
    (context: CUcontext)
    { |call| contexts::destroy(context, call) }

    "cuModuleUnload" [cuModuleUnload 2000 LEGACY] (module: Opaque) { |call| launches::unload_code(call) }
    "cuLibraryUnload" [cuLibraryUnload 12000 LEGACY] (library: Opaque) { |call| launches::unload_code(call) }

    "cuStreamDestroy" [cuStreamDestroy_v2 4000 LEGACY]
    (handle: CUstream)
    { |call, stream: stream| launches::destroy_stream(stream(handle), call) }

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
    { |call| allocations::free(address, call) }

    "cuLaunchKernel" [cuLaunchKernel 4000 LEGACY, cuLaunchKernel_ptsz 7000 PER_THREAD]
    (
        kernel: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, handle: CUstream, arguments: *mut Opaque, extra: *mut Opaque
    )
    { |call, stream: stream| launches::launch(&[kernel.into()], stream(handle), call) }

    "cuLaunchCooperativeKernel" [cuLaunchCooperativeKernel 9000 LEGACY, cuLaunchCooperativeKernel_ptsz 9000 PER_THREAD]
    (
        kernel: CUfunction, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint, block_x: c_uint, block_y: c_uint,
        block_z: c_uint, shared_bytes: c_uint, handle: CUstream, arguments: *mut Opaque
    )
    { |call, stream: stream| launches::launch(&[kernel.into()], stream(handle), call) }

    "cuLaunchKernelEx" [cuLaunchKernelEx 11060 LEGACY, cuLaunchKernelEx_ptsz 11060 PER_THREAD]
    (config: *const CUlaunchConfig, kernel: CUfunction, arguments: *mut Opaque, extra: *mut Opaque)
    { |call, stream: stream| match config.as_ref() {
        Some(config) => launches::launch(&[kernel.into()], stream(config.hStream), call),
        None => call(),
    } }

    "cuLaunchCooperativeKernelMultiDevice" [cuLaunchCooperativeKernelMultiDevice 9000 LEGACY]
    (list: Opaque, count: c_uint, flags: c_uint)
    { |call| launches::unrecorded("cudaLaunchCooperativeKernelMultiDevice", call) }

    "cuGraphInstantiate" [cuGraphInstantiate 10000 LEGACY, cuGraphInstantiate_v2 11000 LEGACY]
    (executable: *mut CUgraphExec, graph: CUgraph, failed: Opaque, log: *mut c_char, log_bytes: usize)
    { |call| graphs::instantiate(graph, call, || *executable) }

    "cuGraphInstantiateWithFlags" [cuGraphInstantiateWithFlags 11040 LEGACY]
    (executable: *mut CUgraphExec, graph: CUgraph, flags: u64)
    { |call| graphs::instantiate(graph, call, || *executable) }

    "cuGraphInstantiateWithParams" [cuGraphInstantiateWithParams 12000 LEGACY, cuGraphInstantiateWithParams_ptsz 12000 PER_THREAD]
    (executable: *mut CUgraphExec, graph: CUgraph, parameters: Opaque)
    { |call| graphs::instantiate(graph, call, || *executable) }

    "cuGraphExecUpdate" [cuGraphExecUpdate_v2 12000 LEGACY]
    (executable: CUgraphExec, graph: CUgraph, result: Opaque)
    { |call| graphs::instantiate(graph, call, || executable) }

    "cuGraphExecKernelNodeSetParams" [cuGraphExecKernelNodeSetParams_v2 12000 LEGACY]
    (executable: CUgraphExec, node: Opaque, parameters: *const CUDA_KERNEL_NODE_PARAMS)
    { |call| graphs::add_kernel(executable, call, || (&*parameters).into()) }

    "cuGraphExecDestroy" [cuGraphExecDestroy 10000 LEGACY]
    (executable: CUgraphExec)
    { |call| graphs::destroy(executable, call) }

    "cuGraphLaunch" [cuGraphLaunch 10000 LEGACY, cuGraphLaunch_ptsz 10000 PER_THREAD]
    (executable: CUgraphExec, handle: CUstream)
    { |call, stream: stream| graphs::launch(executable, stream(handle), call) }
}
