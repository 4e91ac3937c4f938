//! The driver's functions, found as NVIDIA's runtime finds them, so that hooks see the same calls.
#![allow(non_snake_case, clippy::too_many_arguments)]

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{LazyLock, OnceLock};

use uvmprof_virtual_abi::*;

type GetProcAddress = extern "C" fn(Text, Out<usize>, i32, u64, Out<u32>) -> Status;

static GET_PROC_ADDRESS: LazyLock<Option<GetProcAddress>> = LazyLock::new(|| {
    // SAFETY: both names are C strings, and the symbol has this type in `cuda.h`.
    unsafe {
        let library = libc::dlopen(c"libcuda.so.1".as_ptr(), libc::RTLD_NOW);
        if library.is_null() {
            return None;
        }
        let symbol = libc::dlsym(library, c"cuGetProcAddress_v2".as_ptr());
        std::mem::transmute::<*mut c_void, Option<GetProcAddress>>(symbol)
    }
});

/// A driver function's address, null if there is none, and the driver's account of the search.
pub fn look_up(name: &CStr, version: i32, flags: u64) -> Result<(usize, u32)> {
    let get = GET_PROC_ADDRESS.ok_or(Error::InsufficientDriver)?;
    let mut outcome = 0;
    let address =
        Out::receive(|address| get(name.into(), address, version, flags, Out::new(&mut outcome)))?;
    Ok((address, outcome))
}

fn resolve(cache: &OnceLock<Result<usize>>, name: &str, version: i32, flags: u64) -> Result<usize> {
    *cache.get_or_init(|| {
        let name = CString::new(name).expect("identifiers hold no NUL");
        match look_up(&name, version, flags)? {
            (0, _) => Err(Error::CallRequiresNewerDriver),
            (address, _) => Ok(address),
        }
    })
}

/// The result that `call` writes.
pub fn ask<T: Default>(call: impl FnOnce(Out<T>) -> Result) -> Result<T> {
    Out::receive(|place| call(place).into())
}

macro_rules! call {
    ($address:expr, $($name:ident: $type:ty),*) => {{
        // SAFETY: each table below gives the signature that `cudaTypedefs.h` has for that version.
        let function = unsafe {
            std::mem::transmute::<usize, extern "C" fn($($type),*) -> Status>($address)
        };
        function($($name),*).result()
    }};
}

/// Each row is a name, the version to ask for, and the parameters.
macro_rules! functions {
    ($($function:ident $version:literal ($($name:ident: $type:ty),*);)*) => {$(
        pub fn $function($($name: $type),*) -> Result {
            static ADDRESS: OnceLock<Result<usize>> = OnceLock::new();
            let address = resolve(&ADDRESS, stringify!($function), $version, 0)?;
            call!(address, $($name: $type),*)
        }
    )*};
}

/// Like `functions!`, with the version of the per-thread form too. The caller picks the form.
macro_rules! stream_functions {
    ($($function:ident $legacy:literal $per_thread:literal ($($name:ident: $type:ty),*);)*) => {$(
        pub fn $function(default: DefaultStream, $($name: $type),*) -> Result {
            static ADDRESSES: [OnceLock<Result<usize>>; 2] = [OnceLock::new(), OnceLock::new()];
            let (cache, version, flags) = match default {
                DefaultStream::Legacy => (&ADDRESSES[0], $legacy, 0),
                DefaultStream::PerThread => (&ADDRESSES[1], $per_thread, PER_THREAD_LOOKUP),
            };
            let address = resolve(cache, stringify!($function), version, flags)?;
            call!(address, $($name: $type),*)
        }
    )*};
}

functions! {
    cuInit 2000 (flags: u32);
    cuDriverGetVersion 2020 (version: Out<i32>);
    cuDeviceGetCount 2000 (count: Out<i32>);
    cuDeviceGetName 2000 (name: Out<[u8; 256]>, room: i32, device: i32);
    cuDeviceGetPCIBusId 4010 (id: *mut c_char, room: i32, device: i32);
    cuDeviceGetUuid 11040 (uuid: Out<[u8; 16]>, device: i32);
    cuDeviceTotalMem 3020 (bytes: Out<u64>, device: i32);
    cuDeviceGetAttribute 2000 (value: Out<i32>, attribute: u32, device: i32);
    cuDeviceCanAccessPeer 4000 (can: Out<i32>, device: i32, peer: i32);
    cuDeviceGetP2PAttribute 8000 (value: Out<i32>, attribute: u32, device: i32, peer: i32);
    cuProfilerStart 4000 ();
    cuProfilerStop 4000 ();

    cuDevicePrimaryCtxRetain 7000 (context: Out<Handle>, device: i32);
    cuDevicePrimaryCtxReset 7000 (device: i32);
    cuDevicePrimaryCtxSetFlags 11000 (device: i32, flags: u32);
    cuDevicePrimaryCtxGetState 7000 (device: i32, flags: Out<u32>, active: Out<i32>);
    cuCtxSetCurrent 4000 (context: Handle);
    cuCtxPushCurrent 4000 (context: Handle);
    cuCtxPopCurrent 4000 (context: Out<Handle>);
    cuCtxGetDevice 2000 (device: Out<i32>);
    cuCtxSynchronize 2000 ();
    cuCtxGetLimit 3010 (value: Out<usize>, limit: u32);
    cuCtxSetLimit 3010 (limit: u32, value: usize);
    cuCtxGetCacheConfig 3020 (preference: Out<u32>);
    cuCtxSetCacheConfig 3020 (preference: u32);
    cuCtxGetStreamPriorityRange 5050 (least: Out<i32>, greatest: Out<i32>);
    cuCtxEnablePeerAccess 4000 (peer: Handle, flags: u32);
    cuCtxDisablePeerAccess 4000 (peer: Handle);

    cuMemAlloc 3020 (address: Out<Address>, bytes: u64);
    cuMemAllocPitch 3020
        (address: Out<Address>, pitch: Out<u64>, width: u64, height: u64, element: u32);
    cuMemAllocManaged 6000 (address: Out<Address>, bytes: u64, flags: u32);
    cuMemHostAlloc 2020 (address: Out<Address>, bytes: u64, flags: u32);
    cuMemHostRegister 6050 (address: Address, bytes: u64, flags: u32);
    cuMemHostUnregister 4000 (address: Address);
    cuMemFree 3020 (address: Address);
    cuMemFreeHost 2000 (address: Address);
    cuMemGetInfo 3020 (free: Out<u64>, total: Out<u64>);
    cuMemHostGetDevicePointer 3020 (device: Out<Address>, host: Address, flags: u32);
    cuMemHostGetFlags 2030 (flags: Out<u32>, host: Address);
    cuPointerGetAttributes 7000
        (count: u32, names: *const u32, values: *const *mut u64, address: Address);
    cuMemAdvise 12020 (address: Address, bytes: u64, advice: u32, location: Location);

    cuStreamCreate 2000 (stream: Out<Handle>, flags: u32);
    cuStreamCreateWithPriority 5050 (stream: Out<Handle>, flags: u32, priority: i32);
    cuStreamDestroy 4000 (stream: Handle);
    cuEventCreate 2000 (event: Out<Handle>, flags: u32);
    cuEventDestroy 4000 (event: Handle);
    cuEventSynchronize 2000 (event: Handle);
    cuEventQuery 2000 (event: Handle);
    cuEventElapsedTime 2000 (milliseconds: Out<f32>, start: Handle, end: Handle);

    cuThreadExchangeStreamCaptureMode 10010 (mode: Option<&mut u32>);
    cuGraphDestroy 10000 (graph: Handle);
    cuGraphGetNodes 10000 (graph: Handle, nodes: *mut Handle, count: Option<&mut usize>);
    cuGraphNodeGetType 10000 (node: Handle, kind: Out<u32>);
    cuGraphInstantiateWithFlags 11040 (executable: Out<Handle>, graph: Handle, flags: u64);
    cuGraphExecDestroy 10000 (executable: Handle);

    cuModuleGetLoadingMode 11070 (mode: Out<u32>);
    cuLibraryLoadData 12000 (
        library: Out<Handle>, image: usize,
        compiler_options: usize, compiler_values: usize, compiler_count: u32,
        options: usize, values: usize, count: u32
    );
    cuLibraryUnload 12000 (library: Handle);
    cuLibraryGetModule 12000 (module: Out<Handle>, library: Handle);
    cuLibraryGetKernel 12000 (kernel: Out<Handle>, library: Handle, name: Text);
    cuLibraryGetGlobal 12000 (address: Out<Address>, bytes: Out<u64>, library: Handle, name: Text);
    cuLibraryGetManaged 12000 (address: Out<Address>, bytes: Out<u64>, library: Handle, name: Text);
    cuKernelGetFunction 12000 (function: Out<Handle>, kernel: Handle);
    cuKernelGetName 12030 (name: Out<Text>, kernel: Handle);
    cuFuncGetParamInfo 12040
        (function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>);
    cuFuncGetAttribute 2020 (value: Out<i32>, attribute: u32, function: Handle);
    cuFuncSetAttribute 9000 (function: Handle, attribute: u32, value: i32);
    cuFuncSetCacheConfig 3000 (function: Handle, preference: u32);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags 7000
        (blocks: Out<i32>, function: Handle, block_threads: i32, shared_bytes: u64, flags: u32);
}

stream_functions! {
    cuMemAllocAsync 11020 11020 (address: Out<Address>, bytes: u64, stream: Handle);
    cuMemFreeAsync 11020 11020 (address: Address, stream: Handle);
    cuMemPrefetchAsync 12020 12020
        (address: Address, bytes: u64, location: Location, flags: u32, stream: Handle);
    cuStreamAttachMemAsync 6000 7000 (stream: Handle, address: Address, bytes: u64, flags: u32);

    cuMemcpy 4000 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyHtoD 3020 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyDtoH 3020 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyDtoD 3020 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyAsync 4000 7000 (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyHtoDAsync 3020 7000 (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyDtoHAsync 3020 7000 (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyDtoDAsync 3020 7000 (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyPeer 4000 7000
        (to: Address, to_context: Handle, from: Address, from_context: Handle, bytes: u64);
    cuMemcpyPeerAsync 4000 7000 (
        to: Address, to_context: Handle, from: Address, from_context: Handle, bytes: u64,
        stream: Handle
    );
    cuMemcpy2D 3020 7000 (copy: &Memcpy2D);
    cuMemcpy2DAsync 3020 7000 (copy: &Memcpy2D, stream: Handle);
    cuMemsetD8 3020 7000 (to: Address, value: u8, bytes: u64);
    cuMemsetD8Async 3020 7000 (to: Address, value: u8, bytes: u64, stream: Handle);
    cuMemsetD2D8 3020 7000 (to: Address, pitch: u64, value: u8, width: u64, rows: u64);
    cuMemsetD2D8Async 3020 7000
        (to: Address, pitch: u64, value: u8, width: u64, rows: u64, stream: Handle);

    cuStreamSynchronize 2000 7000 (stream: Handle);
    cuStreamQuery 2000 7000 (stream: Handle);
    cuStreamGetDevice 12080 12080 (stream: Handle, device: Out<i32>);
    cuStreamGetId 12000 12000 (stream: Handle, id: Out<u64>);
    cuStreamGetFlags 5050 7000 (stream: Handle, flags: Out<u32>);
    cuStreamGetPriority 5050 7000 (stream: Handle, priority: Out<i32>);
    cuStreamWaitEvent 3020 7000 (stream: Handle, event: Handle, flags: u32);
    cuStreamAddCallback 5000 7000
        (stream: Handle, callback: StreamCallback, data: usize, flags: u32);
    cuLaunchHostFunc 10000 10000 (stream: Handle, function: HostFunction, data: usize);
    cuEventRecord 2000 7000 (event: Handle, stream: Handle);
    cuEventRecordWithFlags 11010 11010 (event: Handle, stream: Handle, flags: u32);

    cuStreamBeginCapture 10010 10010 (stream: Handle, mode: u32);
    cuStreamEndCapture 10000 10000 (stream: Handle, graph: Out<Handle>);
    cuStreamIsCapturing 10000 10000 (stream: Handle, status: Out<u32>);
    cuGraphLaunch 10000 10000 (executable: Handle, stream: Handle);

    cuLaunchKernel 4000 7000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList, extra: PointerList
    );
    cuLaunchCooperativeKernel 9000 9000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList
    );
    cuLaunchKernelEx 11060 11060
        (config: &LaunchConfig, function: Handle, arguments: PointerList, extra: PointerList);
}
