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

pub fn resolve(
    cache: &OnceLock<Result<usize>>,
    name: &str,
    version: i32,
    flags: u64,
) -> Result<usize> {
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
        use uvmprof_virtual_abi::Status;
        // SAFETY: each table gives the signature that `cudaTypedefs.h` has for that version.
        let function = unsafe {
            std::mem::transmute::<usize, extern "C" fn($($type),*) -> Status>($address)
        };
        function($($name),*).result()
    }};
}

/// The address of a driver function at a version, or at either of two as `$default` says.
macro_rules! address {
    ($function:ident $version:literal) => {
        address!($function $version, 0)
    };
    ($function:ident $legacy:literal $per_thread:literal $default:ident) => {
        match $default {
            uvmprof_virtual_abi::DefaultStream::Legacy => address!($function $legacy, 0),
            _ => address!($function $per_thread, uvmprof_virtual_abi::PER_THREAD_LOOKUP),
        }
    };
    ($function:ident $version:literal, $flags:expr) => {{
        use std::sync::OnceLock;
        static ADDRESS: OnceLock<uvmprof_virtual_abi::Result<usize>> = OnceLock::new();
        crate::driver::resolve(&ADDRESS, stringify!($function), $version, $flags)
    }};
}

/// Each row is a name, the version to ask for, and the parameters.
macro_rules! functions {
    ($($function:ident $version:literal ($($name:ident: $type:ty),*);)*) => {$(
        pub fn $function($($name: $type),*) -> Result {
            let address = address!($function $version)?;
            call!(address, $($name: $type),*)
        }
    )*};
}

/// Like `functions!`, with the version of the per-thread form too. The caller picks the form.
macro_rules! stream_functions {
    ($($function:ident $legacy:literal $per_thread:literal ($($name:ident: $type:ty),*);)*) => {$(
        pub fn $function(default: DefaultStream, $($name: $type),*) -> Result {
            let address = address!($function $legacy $per_thread default)?;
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
    cuDeviceGetByPCIBusId 4010 (device: Out<i32>, id: Text);
    cuDeviceGetUuid 9020 (uuid: Out<[u8; 16]>, device: i32);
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
    cuCtxGetCurrent 4000 (context: Out<Handle>);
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
    cuStreamGetCtx 9020 (stream: Handle, context: Out<Handle>);
    cuEventCreate 2000 (event: Out<Handle>, flags: u32);

    cuGraphAddKernelNode 12000 (
        node: Out<Handle>, graph: Handle, after: *const Handle, count: usize,
        wanted: &KernelNodeParams
    );
    cuGraphKernelNodeGetParams 12000 (node: Handle, found: Out<KernelNodeParams>);
    cuGraphKernelNodeSetParams 12000 (node: Handle, wanted: &KernelNodeParams);
    cuGraphExecKernelNodeSetParams 12000
        (executable: Handle, node: Handle, wanted: &KernelNodeParams);
    cuGraphAddMemcpyNode 10000 (
        node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, wanted: &Memcpy3D,
        context: Handle
    );
    cuGraphMemcpyNodeGetParams 10000 (node: Handle, found: Out<Memcpy3D>);
    cuGraphMemcpyNodeSetParams 10000 (node: Handle, wanted: &Memcpy3D);
    cuGraphExecMemcpyNodeSetParams 10020
        (executable: Handle, node: Handle, wanted: &Memcpy3D, context: Handle);
    cuGraphAddMemsetNode 10000 (
        node: Out<Handle>, graph: Handle, after: *const Handle, count: usize, wanted: &Memset,
        context: Handle
    );
    cuGraphExecMemsetNodeSetParams 10020
        (executable: Handle, node: Handle, wanted: &Memset, context: Handle);
    cuGraphAddNode 12030 (
        node: Out<Handle>, graph: Handle, after: *const Handle, data: *const EdgeData, count: usize,
        wanted: &mut NodeParams
    );
    cuGraphNodeSetParams 12020 (node: Handle, wanted: &mut NodeParams);
    cuGraphExecNodeSetParams 12020 (executable: Handle, node: Handle, wanted: &mut NodeParams);
    cuGraphConditionalHandleCreate 12030
        (condition: Out<Handle>, graph: Handle, context: Handle, default: u32, flags: u32);

    cuArray3DCreate 3020 (array: Out<Handle>, wanted: &ArrayDescription);
    cuArray3DGetDescriptor 3020 (found: Out<ArrayDescription>, array: Handle);
    cuArrayDestroy 2000 (array: Handle);
    cuMipmappedArrayCreate 5000 (mipmap: Out<Handle>, wanted: &ArrayDescription, levels: u32);
    cuMipmappedArrayGetLevel 5000 (array: Out<Handle>, mipmap: Handle, level: u32);
    cuMipmappedArrayDestroy 5000 (mipmap: Handle);
    cuTexObjectCreate 5000
        (texture: Out<Handle>, resource: &Resource, sampling: &Sampling, view: usize);
    cuTexObjectGetResourceDesc 5000 (found: Out<Resource>, texture: Handle);
    cuTexObjectGetTextureDesc 5000 (found: Out<Sampling>, texture: Handle);
    cuSurfObjectCreate 5000 (surface: Out<Handle>, resource: &Resource);
    cuSurfObjectGetResourceDesc 5000 (found: Out<Resource>, surface: Handle);
    cuDeviceGetTexture1DLinearMaxWidth 11010
        (texels: Out<u64>, format: u32, channels: u32, device: i32);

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
    cuFuncSetSharedMemConfig 4020 (function: Handle, banks: u32);
    cuLaunchCooperativeKernelMultiDevice 9000
        (launches: *const DeviceLaunch, count: u32, flags: u32);
    cuOccupancyAvailableDynamicSMemPerBlock 10020
        (bytes: Out<u64>, function: Handle, blocks: i32, block_threads: i32);
    cuOccupancyMaxPotentialClusterSize 11070
        (size: Out<i32>, function: Handle, config: &LaunchConfig);
    cuOccupancyMaxActiveClusters 11070
        (clusters: Out<i32>, function: Handle, config: &LaunchConfig);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags 7000
        (blocks: Out<i32>, function: Handle, block_threads: i32, shared_bytes: u64, flags: u32);
}

stream_functions! {
    cuMemAllocAsync 11020 11020 (address: Out<Address>, bytes: u64, stream: Handle);
    cuMemAllocFromPoolAsync 11020 11020
        (address: Out<Address>, bytes: u64, pool: Handle, stream: Handle);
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
    cuMemcpy2DUnaligned 3020 7000 (copy: &Memcpy2D);
    cuMemcpy2DAsync 3020 7000 (copy: &Memcpy2D, stream: Handle);
    cuMemcpy3D 3020 7000 (copy: &Memcpy3D);
    cuMemcpy3DAsync 3020 7000 (copy: &Memcpy3D, stream: Handle);
    cuMemcpy3DPeer 4000 7000 (copy: &Memcpy3D);
    cuMemcpy3DPeerAsync 4000 7000 (copy: &Memcpy3D, stream: Handle);
    cuMemsetD8 3020 7000 (to: Address, value: u8, bytes: u64);
    cuMemsetD8Async 3020 7000 (to: Address, value: u8, bytes: u64, stream: Handle);
    cuMemsetD2D8 3020 7000 (to: Address, pitch: u64, value: u8, width: u64, rows: u64);
    cuMemsetD2D8Async 3020 7000
        (to: Address, pitch: u64, value: u8, width: u64, rows: u64, stream: Handle);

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
