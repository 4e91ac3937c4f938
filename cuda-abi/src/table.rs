//! The table of the driver's entry points.
//!
//! A row lists symbols that share a signature, each with the CUDA version that introduced it, as
//! `cudaTypedefs.h` gives it. After a `/` comes the symbol's form for the per-thread default
//! stream. `Out`, `In` and `InOut` point to one value, and `Text` to a C string; any may be null.
//! Arrays are raw pointers.

table! {$
    // Initialisation and devices.
    cuInit 2000 (flags: u32);
    cuDriverGetVersion 2020 (version: Out<i32>);
    cuDeviceGetCount 2000 (count: Out<i32>);
    cuDeviceGet 2000 (device: Out<i32>, ordinal: i32);
    cuDeviceGetName 2000 (name: *mut u8, capacity: i32, device: i32);
    cuDeviceGetPCIBusId 4010 (id: *mut u8, capacity: i32, device: i32);
    cuDeviceGetUuid 9020, cuDeviceGetUuid_v2 11040 (uuid: Out<[u8; 16]>, device: i32);
    cuDeviceTotalMem_v2 3020 (bytes: Out<u64>, device: i32);
    cuDeviceGetAttribute 2000 (value: Out<i32>, attribute: u32, device: i32);
    cuDeviceComputeCapability 2000 (major: Out<u32>, minor: Out<u32>, device: i32);
    cuDeviceGetByPCIBusId 4010 (device: Out<i32>, id: Text);
    cuDeviceCanAccessPeer 4000 (can: Out<i32>, device: i32, peer: i32);
    cuDeviceGetP2PAttribute 8000 (value: Out<i32>, attribute: u32, device: i32, peer: i32);
    cuProfilerStart 4000, cuProfilerStop 4000 ();

    // Contexts.
    cuDevicePrimaryCtxRetain 7000 (context: Out<Handle>, device: i32);
    cuDevicePrimaryCtxRelease 7000, cuDevicePrimaryCtxRelease_v2 11000,
    cuDevicePrimaryCtxReset 7000, cuDevicePrimaryCtxReset_v2 11000 (device: i32);
    cuDevicePrimaryCtxSetFlags 7000, cuDevicePrimaryCtxSetFlags_v2 11000 (device: i32, flags: u32);
    cuDevicePrimaryCtxGetState 7000 (device: i32, flags: Out<u32>, active: Out<i32>);
    cuCtxCreate_v2 3020 (context: Out<Handle>, flags: u32, device: i32);
    cuCtxCreate_v3 11040
        (context: Out<Handle>, list: usize, affinity_count: i32, flags: u32, device: i32);
    cuCtxCreate_v4 12050
        (context: Out<Handle>, parameters: In<ContextParameters>, flags: u32, device: i32);
    cuCtxDestroy 2000, cuCtxDestroy_v2 4000, cuCtxPushCurrent 2000, cuCtxPushCurrent_v2 4000
        (context: Handle);
    cuCtxPopCurrent 2000, cuCtxPopCurrent_v2 4000 (context: Out<Handle>);
    cuCtxSetCurrent 4000 (context: Handle);
    cuCtxGetCurrent 4000 (context: Out<Handle>);
    cuCtxGetId 12000 (context: Handle, id: Out<u64>);
    cuCtxGetDevice 2000 (device: Out<i32>);
    cuCtxGetDevice_v2 13000 (device: Out<i32>, context: Handle);
    cuCtxGetFlags 7000 (flags: Out<u32>);
    cuCtxSetFlags 12010 (flags: u32);
    cuCtxGetApiVersion 3020 (context: Handle, version: Out<u32>);
    cuCtxSynchronize 2000 ();
    cuCtxSynchronize_v2 13000 (context: Handle);
    cuCtxGetLimit 3010 (value: Out<usize>, limit: u32);
    cuCtxSetLimit 3010 (limit: u32, value: usize);
    cuCtxGetCacheConfig 3020 (preference: Out<u32>);
    cuCtxSetCacheConfig 3020 (preference: u32);
    cuCtxGetSharedMemConfig 4020 (banks: Out<u32>);
    cuCtxSetSharedMemConfig 4020 (banks: u32);
    cuCtxResetPersistingL2Cache 11000 ();
    cuCtxGetStreamPriorityRange 5050 (least: Out<i32>, greatest: Out<i32>);
    cuCtxEnablePeerAccess 4000 (peer: Handle, flags: u32);
    cuCtxDisablePeerAccess 4000 (peer: Handle);
    cuCtxCreate 2000 (context: Out<Handle>, flags: u32, device: i32);

    // Green contexts.
    cuDeviceGetDevResource 12040 (device: i32, resource: Out<DeviceResource>, kind: u32);
    cuDevSmResourceSplitByCount 12040 (
        groups: *mut DeviceResource, count: InOut<u32>, whole: In<DeviceResource>,
        rest: Out<DeviceResource>, flags: u32, least: u32
    );
    cuDevResourceGenerateDesc 12040
        (description: Out<Handle>, first: In<DeviceResource>, count: u32);
    cuGreenCtxCreate 12040 (context: Out<Handle>, description: Handle, device: i32, flags: u32);
    cuGreenCtxDestroy 12040 (context: Handle);
    cuCtxFromGreenCtx 12040 (converted: Out<Handle>, context: Handle);
    cuGreenCtxStreamCreate 12050 (stream: Out<Handle>, context: Handle, flags: u32, priority: i32);
    cuGreenCtxRecordEvent 12040 (context: Handle, event: Handle);

    // Entry points and error names.
    cuGetProcAddress 11030 (name: Text, address: Out<usize>, version: i32, flags: u64);
    cuGetProcAddress_v2 12000
        (name: Text, address: Out<usize>, version: i32, flags: u64, outcome: Out<u32>);
    cuGetErrorName 6000 (status: Status, name: Out<*const c_char>);
    cuGetErrorString 6000 (status: Status, text: Out<*const c_char>);
    cuGetExportTable 3000 (table: Out<usize>, id: In<[u8; 16]>);

    // Modules, libraries and functions.
    cuModuleLoad 2000 (module: Out<Handle>, path: Text);
    cuModuleLoadData 2000, cuModuleLoadFatBinary 2000 (module: Out<Handle>, image: *const c_void);
    cuModuleLoadDataEx 2010 (
        module: Out<Handle>, image: *const c_void, count: u32, options: *mut u32,
        values: *mut usize
    );
    cuModuleUnload 2000 (module: Handle);
    cuModuleGetLoadingMode 11070 (mode: Out<u32>);
    cuModuleGetFunction 2000 (function: Out<Handle>, module: Handle, name: Text);
    cuModuleGetFunctionCount 12040 (count: Out<u32>, module: Handle);
    cuModuleEnumerateFunctions 12040 (functions: *mut Handle, capacity: u32, module: Handle);
    cuModuleGetGlobal_v2 3020
        (address: Out<Address>, bytes: Out<usize>, module: Handle, name: Text);
    cuLibraryLoadFromFile 12000 (
        library: Out<Handle>, path: Text, jit_options: *mut u32, jit_values: *mut usize,
        jit_count: u32, options: *mut u32, values: *mut usize, count: u32
    );
    cuLibraryLoadData 12000 (
        library: Out<Handle>, image: *const c_void, jit_options: *mut u32, jit_values: *mut usize,
        jit_count: u32, options: *mut u32, values: *mut usize, count: u32
    );
    cuLibraryUnload 12000 (library: Handle);
    cuLibraryGetKernel 12000 (kernel: Out<Handle>, library: Handle, name: Text);
    cuLibraryGetKernelCount 12040 (count: Out<u32>, library: Handle);
    cuLibraryEnumerateKernels 12040 (kernels: *mut Handle, capacity: u32, library: Handle);
    cuLibraryGetModule 12000 (module: Out<Handle>, library: Handle);
    cuLibraryGetGlobal 12000, cuLibraryGetManaged 12000
        (address: Out<Address>, bytes: Out<usize>, library: Handle, name: Text);
    cuKernelGetFunction 12000 (function: Out<Handle>, kernel: Handle);
    cuKernelGetLibrary 12050 (library: Out<Handle>, kernel: Handle);
    cuKernelGetName 12030 (name: Out<*const c_char>, kernel: Handle);
    cuKernelGetParamInfo 12040
        (kernel: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>);
    cuKernelGetAttribute 12000 (value: Out<i32>, attribute: u32, kernel: Handle, device: i32);
    cuKernelSetAttribute 12000 (attribute: u32, value: i32, kernel: Handle, device: i32);
    cuKernelSetCacheConfig 12000 (kernel: Handle, preference: u32, device: i32);
    cuFuncLoad 12040 (function: Handle);
    cuFuncIsLoaded 12040 (state: Out<u32>, function: Handle);
    cuFuncGetModule 11000 (module: Out<Handle>, function: Handle);
    cuFuncGetName 12030 (name: Out<*const c_char>, function: Handle);
    cuFuncGetParamInfo 12040
        (function: Handle, index: usize, offset: Out<usize>, bytes: Out<usize>);
    cuFuncGetAttribute 2020 (value: Out<i32>, attribute: u32, function: Handle);
    cuFuncSetAttribute 9000 (function: Handle, attribute: u32, value: i32);
    cuFuncSetCacheConfig 3000 (function: Handle, preference: u32);
    cuFuncSetSharedMemConfig 4020 (function: Handle, banks: u32);
    cuOccupancyAvailableDynamicSMemPerBlock 10020
        (bytes: Out<u64>, function: Handle, blocks: i32, block_threads: i32);
    cuOccupancyMaxActiveBlocksPerMultiprocessor 6050
        (blocks: Out<i32>, function: Handle, block_threads: i32, shared_bytes: u64);
    cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags 7000
        (blocks: Out<i32>, function: Handle, block_threads: i32, shared_bytes: u64, flags: u32);
    cuOccupancyMaxPotentialBlockSize 6050 (
        grid: Out<i32>, block: Out<i32>, function: Handle, shared_for: SharedBytesFor,
        shared_bytes: u64, limit: i32
    );
    cuOccupancyMaxPotentialBlockSizeWithFlags 7000 (
        grid: Out<i32>, block: Out<i32>, function: Handle, shared_for: SharedBytesFor,
        shared_bytes: u64, limit: i32, flags: u32
    );

    // The linker.
    cuLinkCreate 5050, cuLinkCreate_v2 6050
        (count: u32, options: *mut u32, values: *mut usize, link: Out<Handle>);
    cuLinkAddData 5050, cuLinkAddData_v2 6050 (
        link: Handle, kind: u32, data: *const u8, bytes: usize, name: Text, count: u32,
        options: *mut u32, values: *mut usize
    );
    cuLinkAddFile 5050, cuLinkAddFile_v2 6050
        (link: Handle, kind: u32, path: Text, count: u32, options: *mut u32, values: *mut usize);
    cuLinkComplete 5050 (link: Handle, cubin: Out<*const u8>, bytes: Out<usize>);
    cuLinkDestroy 5050 (link: Handle);

    // Allocation, pointer attributes, prefetches and advice.
    cuMemAlloc_v2 3020 (address: Out<Address>, bytes: u64);
    cuMemAllocPitch_v2 3020
        (address: Out<Address>, pitch: Out<u64>, width: u64, height: u64, element_bytes: u32);
    cuMemAllocManaged 6000 (address: Out<Address>, bytes: u64, flags: u32);
    cuMemAllocHost_v2 3020 (address: Out<Address>, bytes: u64);
    cuMemHostAlloc 2020 (address: Out<Address>, bytes: u64, flags: u32);
    cuMemHostRegister 4000, cuMemHostRegister_v2 6050 (address: Address, bytes: u64, flags: u32);
    cuMemFree_v2 3020, cuMemFreeHost 2000, cuMemHostUnregister 4000 (address: Address);
    cuMemFreeAsync 11020 / cuMemFreeAsync_ptsz 11020 (address: Address, stream: Handle);
    cuMemGetInfo_v2 3020 (free: Out<u64>, total: Out<u64>);
    cuMemGetAddressRange_v2 3020 (start: Out<Address>, bytes: Out<u64>, address: Address);
    cuMemHostGetDevicePointer_v2 3020 (device: Out<Address>, host: Address, flags: u32);
    cuMemHostGetFlags 2030 (flags: Out<u32>, host: Address);
    cuPointerGetAttribute 4000 (value: *mut c_void, attribute: u32, address: Address);
    cuPointerGetAttributes 7000
        (count: u32, attributes: *const u32, values: *const *mut c_void, address: Address);
    cuPointerSetAttribute 6000 (value: *const c_void, attribute: u32, address: Address);
    cuMemRangeGetAttribute 8000
        (value: *mut i32, capacity: usize, attribute: u32, address: Address, bytes: u64);
    cuMemRangeGetAttributes 8000 (
        values: *const *mut i32, capacities: *const usize, attributes: *const u32, count: usize,
        address: Address, bytes: u64
    );
    cuMemPrefetchAsync 8000 / cuMemPrefetchAsync_ptsz 8000
        (address: Address, bytes: u64, device: i32, stream: Handle);
    cuMemPrefetchAsync_v2 12020 / cuMemPrefetchAsync_v2_ptsz 12020
        (address: Address, bytes: u64, location: Location, flags: u32, stream: Handle);
    cuMemPrefetchBatchAsync 13000 / cuMemPrefetchBatchAsync_ptsz 13000,
    cuMemDiscardAndPrefetchBatchAsync 13000 / cuMemDiscardAndPrefetchBatchAsync_ptsz 13000 (
        addresses: *const Address, sizes: *const u64, count: usize, locations: *const Location,
        firsts: *const usize, location_count: usize, flags: u64, stream: Handle
    );
    cuMemDiscardBatchAsync 13000 / cuMemDiscardBatchAsync_ptsz 13000
        (addresses: *const Address, sizes: *const u64, count: usize, flags: u64, stream: Handle);
    cuMemAdvise 8000 (address: Address, bytes: u64, kind: u32, device: i32);
    cuMemAdvise_v2 12020 (address: Address, bytes: u64, kind: u32, location: Location);
    cuStreamAttachMemAsync 6000 / cuStreamAttachMemAsync_ptsz 7000
        (stream: Handle, address: Address, bytes: u64, flags: u32);

    // Memory pools and virtual memory management.
    cuMemAllocAsync 11020 / cuMemAllocAsync_ptsz 11020
        (address: Out<Address>, bytes: u64, stream: Handle);
    cuMemAllocFromPoolAsync 11020 / cuMemAllocFromPoolAsync_ptsz 11020
        (address: Out<Address>, bytes: u64, pool: Handle, stream: Handle);
    cuMemPoolCreate 11020 (pool: Out<Handle>, parameters: In<PoolProperties>);
    cuMemPoolDestroy 11020 (pool: Handle);
    cuMemPoolTrimTo 11020 (pool: Handle, bytes: u64);
    cuMemPoolGetAttribute 11020 (pool: Handle, attribute: u32, value: *mut c_void);
    cuMemPoolSetAttribute 11020 (pool: Handle, attribute: u32, value: *const c_void);
    cuMemPoolGetAccess 11020 (access: Out<u32>, pool: Handle, location: In<Location>);
    cuMemPoolSetAccess 11020 (pool: Handle, rules: *const AccessRule, count: usize);
    cuDeviceGetDefaultMemPool 11020, cuDeviceGetMemPool 11020 (pool: Out<Handle>, device: i32);
    cuDeviceSetMemPool 11020 (device: i32, pool: Handle);
    cuMemGetDefaultMemPool 13000, cuMemGetMemPool 13000
        (pool: Out<Handle>, location: In<Location>, kind: u32);
    cuMemSetMemPool 13000 (location: In<Location>, kind: u32, pool: Handle);
    cuMemGetAllocationGranularity 10020
        (bytes: Out<u64>, parameters: In<PhysicalProperties>, option: u32);
    cuMemCreate 10020
        (memory: Out<Handle>, bytes: u64, parameters: In<PhysicalProperties>, flags: u64);
    cuMemRelease 10020 (memory: Handle);
    cuMemRetainAllocationHandle 11000 (memory: Out<Handle>, address: Address);
    cuMemGetAllocationPropertiesFromHandle 10020 (result: Out<PhysicalProperties>, memory: Handle);
    cuMemAddressReserve 10020
        (address: Out<Address>, bytes: u64, alignment: u64, hint: Address, flags: u64);
    cuMemAddressFree 10020 (address: Address, bytes: u64);
    cuMemMap 10020 (address: Address, bytes: u64, offset: u64, memory: Handle, flags: u64);
    cuMemUnmap 10020 (address: Address, bytes: u64);
    cuMemSetAccess 10020 (address: Address, bytes: u64, rules: *const AccessRule, count: usize);
    cuMemGetAccess 10020 (access: Out<u64>, location: In<Location>, address: Address);

    // Memory and events shared with other processes, APIs and GPUs.
    cuIpcGetMemHandle 4010 (handle: Out<IpcHandle>, address: Address);
    cuIpcOpenMemHandle 4010, cuIpcOpenMemHandle_v2 11000
        (address: Out<Address>, handle: IpcHandle, flags: u32);
    cuIpcCloseMemHandle 4010 (address: Address);
    cuIpcGetEventHandle 4010 (handle: Out<IpcHandle>, event: Handle);
    cuIpcOpenEventHandle 4010 (event: Out<Handle>, handle: IpcHandle);
    cuMemExportToShareableHandle 10020 (shared: *mut c_void, memory: Handle, kind: u32, flags: u64);
    cuMemImportFromShareableHandle 10020 (memory: Out<Handle>, shared: usize, kind: u32);
    cuMemPoolExportToShareableHandle 11020
        (shared: *mut c_void, pool: Handle, kind: u32, flags: u64);
    cuMemPoolImportFromShareableHandle 11020
        (pool: Out<Handle>, shared: usize, kind: u32, flags: u64);
    cuMemPoolExportPointer 11020 (handle: Out<IpcHandle>, address: Address);
    cuMemPoolImportPointer 11020 (address: Out<Address>, pool: Handle, handle: In<IpcHandle>);
    cuExternalMemoryGetMappedBuffer 10000
        (address: Out<Address>, memory: Handle, buffer: In<ExternalBuffer>);
    cuGraphicsResourceGetMappedPointer_v2 3020
        (address: Out<Address>, bytes: Out<u64>, resource: Handle);
    cuSignalExternalSemaphoresAsync 10000 / cuSignalExternalSemaphoresAsync_ptsz 10000,
    cuWaitExternalSemaphoresAsync 10000 / cuWaitExternalSemaphoresAsync_ptsz 10000
        (semaphores: *const Handle, values: *const c_void, count: u32, stream: Handle);
    cuMulticastBindMem 12010
        (object: Handle, at: u64, memory: Handle, offset: u64, bytes: u64, flags: u64);
    cuMulticastBindMem_v2 13010
        (object: Handle, device: i32, at: u64, memory: Handle, offset: u64, bytes: u64, flags: u64);
    cuMulticastBindAddr 12010 (object: Handle, at: u64, address: Address, bytes: u64, flags: u64);
    cuMulticastBindAddr_v2 13010
        (object: Handle, device: i32, at: u64, address: Address, bytes: u64, flags: u64);
    cuLogicalEndpointBindAddr 13030
        (endpoint: u32, device: i32, at: u64, address: Address, bytes: u64, flags: u64);
    cuLogicalEndpointBindMem 13030
        (endpoint: u32, device: i32, at: u64, memory: Handle, offset: u64, bytes: u64, flags: u64);

    // Copies and memsets.
    cuMemcpy 4000 / cuMemcpy_ptds 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyAsync 4000 / cuMemcpyAsync_ptsz 7000
        (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyHtoD_v2 3020 / cuMemcpyHtoD_v2_ptds 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyHtoDAsync_v2 3020 / cuMemcpyHtoDAsync_v2_ptsz 7000
        (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyDtoH_v2 3020 / cuMemcpyDtoH_v2_ptds 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyDtoHAsync_v2 3020 / cuMemcpyDtoHAsync_v2_ptsz 7000
        (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyDtoD_v2 3020 / cuMemcpyDtoD_v2_ptds 7000 (to: Address, from: Address, bytes: u64);
    cuMemcpyDtoDAsync_v2 3020 / cuMemcpyDtoDAsync_v2_ptsz 7000
        (to: Address, from: Address, bytes: u64, stream: Handle);
    cuMemcpyPeer 4000 / cuMemcpyPeer_ptds 7000
        (to: Address, to_context: Handle, from: Address, from_context: Handle, bytes: u64);
    cuMemcpyPeerAsync 4000 / cuMemcpyPeerAsync_ptsz 7000 (
        to: Address, to_context: Handle, from: Address, from_context: Handle, bytes: u64,
        stream: Handle
    );
    cuMemcpy2D_v2 3020 / cuMemcpy2D_v2_ptds 7000 (parameters: In<Memcpy2D>);
    cuMemcpy2DAsync_v2 3020 / cuMemcpy2DAsync_v2_ptsz 7000
        (parameters: In<Memcpy2D>, stream: Handle);
    cuMemcpy3D_v2 3020 / cuMemcpy3D_v2_ptds 7000 (parameters: In<Memcpy3D>);
    cuMemcpy3DAsync_v2 3020 / cuMemcpy3DAsync_v2_ptsz 7000
        (parameters: In<Memcpy3D>, stream: Handle);
    cuMemcpy3DPeer 4000 / cuMemcpy3DPeer_ptds 7000 (parameters: In<Memcpy3D>);
    cuMemcpy3DPeerAsync 4000 / cuMemcpy3DPeerAsync_ptsz 7000
        (parameters: In<Memcpy3D>, stream: Handle);
    cuMemcpyHtoA_v2 3020 / cuMemcpyHtoA_v2_ptds 7000
        (to: Handle, offset: u64, from: Address, bytes: u64);
    cuMemcpyHtoAAsync_v2 3020 / cuMemcpyHtoAAsync_v2_ptsz 7000
        (to: Handle, offset: u64, from: Address, bytes: u64, stream: Handle);
    cuMemcpyAtoH_v2 3020 / cuMemcpyAtoH_v2_ptds 7000
        (to: Address, from: Handle, offset: u64, bytes: u64);
    cuMemcpyAtoHAsync_v2 3020 / cuMemcpyAtoHAsync_v2_ptsz 7000
        (to: Address, from: Handle, offset: u64, bytes: u64, stream: Handle);
    cuMemsetD8_v2 3020 / cuMemsetD8_v2_ptds 7000 (to: Address, value: u8, count: u64);
    cuMemsetD8Async 3020 / cuMemsetD8Async_ptsz 7000
        (to: Address, value: u8, count: u64, stream: Handle);
    cuMemsetD16_v2 3020 / cuMemsetD16_v2_ptds 7000 (to: Address, value: u16, count: u64);
    cuMemsetD16Async 3020 / cuMemsetD16Async_ptsz 7000
        (to: Address, value: u16, count: u64, stream: Handle);
    cuMemsetD32_v2 3020 / cuMemsetD32_v2_ptds 7000 (to: Address, value: u32, count: u64);
    cuMemsetD32Async 3020 / cuMemsetD32Async_ptsz 7000
        (to: Address, value: u32, count: u64, stream: Handle);
    cuMemsetD2D8_v2 3020 / cuMemsetD2D8_v2_ptds 7000
        (to: Address, pitch: u64, value: u8, width: u64, rows: u64);
    cuMemsetD2D8Async 3020 / cuMemsetD2D8Async_ptsz 7000
        (to: Address, pitch: u64, value: u8, width: u64, rows: u64, stream: Handle);
    cuMemsetD2D16_v2 3020 / cuMemsetD2D16_v2_ptds 7000
        (to: Address, pitch: u64, value: u16, width: u64, rows: u64);
    cuMemsetD2D16Async 3020 / cuMemsetD2D16Async_ptsz 7000
        (to: Address, pitch: u64, value: u16, width: u64, rows: u64, stream: Handle);
    cuMemsetD2D32_v2 3020 / cuMemsetD2D32_v2_ptds 7000
        (to: Address, pitch: u64, value: u32, width: u64, rows: u64);
    cuMemsetD2D32Async 3020 / cuMemsetD2D32Async_ptsz 7000
        (to: Address, pitch: u64, value: u32, width: u64, rows: u64, stream: Handle);
    cuMemcpy2DUnaligned_v2 3020 / cuMemcpy2DUnaligned_v2_ptds 7000 (parameters: In<Memcpy2D>);
    cuMemcpyDtoA_v2 3020 / cuMemcpyDtoA_v2_ptds 7000
        (to: Handle, offset: u64, from: Address, bytes: u64);
    cuMemcpyAtoD_v2 3020 / cuMemcpyAtoD_v2_ptds 7000
        (to: Address, from: Handle, offset: u64, bytes: u64);
    cuMemcpyAtoA_v2 3020 / cuMemcpyAtoA_v2_ptds 7000
        (to: Handle, to_offset: u64, from: Handle, from_offset: u64, bytes: u64);
    cuMemcpyBatchAsync 12080 / cuMemcpyBatchAsync_ptsz 12080 (
        to: *const Address, from: *const Address, sizes: *const u64, count: usize,
        attributes: *const CopyAttributes, firsts: *const usize, attribute_count: usize,
        failed: Out<usize>, stream: Handle
    );
    cuMemcpyBatchAsync_v2 13000 / cuMemcpyBatchAsync_v2_ptsz 13000 (
        to: *const Address, from: *const Address, sizes: *const u64, count: usize,
        attributes: *const CopyAttributes, firsts: *const usize, attribute_count: usize,
        stream: Handle
    );
    cuMemcpyWithAttributesAsync 13020 / cuMemcpyWithAttributesAsync_ptsz 13020
        (to: Address, from: Address, bytes: u64, attributes: *const CopyAttributes, stream: Handle);
    cuMemcpy3DWithAttributesAsync 13020 / cuMemcpy3DWithAttributesAsync_ptsz 13020
        (copy: *const BatchedCopy, flags: u64, stream: Handle);
    cuMemcpy3DBatchAsync 12080 / cuMemcpy3DBatchAsync_ptsz 12080
        (count: usize, copies: *const BatchedCopy, failed: Out<usize>, flags: u64, stream: Handle);
    cuMemcpy3DBatchAsync_v2 13000 / cuMemcpy3DBatchAsync_v2_ptsz 13000
        (count: usize, copies: *const BatchedCopy, flags: u64, stream: Handle);
    cuFabricCpyBatchAsync 13050 / cuFabricCpyBatchAsync_ptsz 13050
        (count: usize, copies: *const c_void, flags: u64, stream: Handle);
    cuMemBatchDecompressAsync 12060 / cuMemBatchDecompressAsync_ptsz 12060
        (batch: *const Decompression, count: usize, flags: u32, failed: Out<usize>, stream: Handle);

    // Arrays, textures, surfaces and tensor maps.
    cuArrayCreate_v2 3020 (array: Out<Handle>, parameters: In<FlatArrayDescription>);
    cuArray3DCreate_v2 3020 (array: Out<Handle>, parameters: In<ArrayDescription>);
    cuArrayDestroy 2000 (array: Handle);
    cuArrayGetDescriptor_v2 3020 (result: Out<FlatArrayDescription>, array: Handle);
    cuArray3DGetDescriptor_v2 3020 (result: Out<ArrayDescription>, array: Handle);
    cuMipmappedArrayCreate 5000
        (mipmap: Out<Handle>, parameters: In<ArrayDescription>, levels: u32);
    cuMipmappedArrayDestroy 5000 (mipmap: Handle);
    cuMipmappedArrayGetLevel 5000 (array: Out<Handle>, mipmap: Handle, level: u32);
    cuTexObjectCreate 5000
        (texture: Out<Handle>, resource: In<Resource>, sampling: In<Sampling>, view: usize);
    cuSurfObjectCreate 5000 (surface: Out<Handle>, resource: In<Resource>);
    cuTexObjectDestroy 5000, cuSurfObjectDestroy 5000 (object: Handle);
    cuTexObjectGetResourceDesc 5000, cuSurfObjectGetResourceDesc 5000
        (resource: Out<Resource>, object: Handle);
    cuTexObjectGetTextureDesc 5000 (sampling: Out<Sampling>, texture: Handle);
    cuTensorMapEncodeTiled 12000 (
        map: Out<[u8; 128]>, data_type: u32, rank: u32, address: Address, sizes: *const u64,
        strides: *const u64, box_sizes: *const u32, steps: *const u32, interleave: u32,
        swizzle: u32, cache_hint: u32, fill: u32
    );
    cuTensorMapReplaceAddress 12000 (map: InOut<[u8; 128]>, address: Address);
    cuDeviceGetTexture1DLinearMaxWidth 11010
        (texels: Out<u64>, format: u32, channels: u32, device: i32);
    cuTensorMapEncodeIm2col 12000 (
        map: Out<[u8; 128]>, data_type: u32, rank: u32, address: Address, sizes: *const u64,
        strides: *const u64, lower: *const i32, upper: *const i32, channels: u32, pixels: u32,
        steps: *const u32, interleave: u32, swizzle: u32, cache_hint: u32, fill: u32
    );
    cuTensorMapEncodeIm2colWide 12080 (
        map: Out<[u8; 128]>, data_type: u32, rank: u32, address: Address, sizes: *const u64,
        strides: *const u64, lower: i32, upper: i32, channels: u32, pixels: u32, steps: *const u32,
        interleave: u32, mode: u32, swizzle: u32, cache_hint: u32, fill: u32
    );
    cuTexRefSetAddress_v2 3020 (offset: Out<u64>, reference: Handle, address: Address, bytes: u64);
    cuTexRefSetAddress2D_v2 3020, cuTexRefSetAddress2D_v3 4010
        (reference: Handle, array: In<FlatArrayDescription>, address: Address, pitch: u64);

    // Streams and events.
    cuStreamCreate 2000 (stream: Out<Handle>, flags: u32);
    cuStreamCreateWithPriority 5050 (stream: Out<Handle>, flags: u32, priority: i32);
    cuStreamDestroy 2000, cuStreamDestroy_v2 4000,
    cuStreamSynchronize 2000 / cuStreamSynchronize_ptsz 7000,
    cuStreamQuery 2000 / cuStreamQuery_ptsz 7000 (stream: Handle);
    cuStreamGetCtx 9020 / cuStreamGetCtx_ptsz 9020 (stream: Handle, context: Out<Handle>);
    cuStreamGetCtx_v2 12050 / cuStreamGetCtx_v2_ptsz 12050
        (stream: Handle, context: Out<Handle>, green_context: Out<Handle>);
    cuStreamGetDevice 12080 / cuStreamGetDevice_ptsz 12080 (stream: Handle, device: Out<i32>);
    cuStreamGetId 12000 / cuStreamGetId_ptsz 12000 (stream: Handle, id: Out<u64>);
    cuStreamGetFlags 5050 / cuStreamGetFlags_ptsz 7000 (stream: Handle, flags: Out<u32>);
    cuStreamGetPriority 5050 / cuStreamGetPriority_ptsz 7000 (stream: Handle, priority: Out<i32>);
    cuStreamGetAttribute 11000 / cuStreamGetAttribute_ptsz 11000
        (stream: Handle, id: u32, value: Out<AttributeValue>);
    cuStreamSetAttribute 11000 / cuStreamSetAttribute_ptsz 11000
        (stream: Handle, id: u32, value: In<AttributeValue>);
    cuStreamCopyAttributes 11000 / cuStreamCopyAttributes_ptsz 11000 (to: Handle, from: Handle);
    cuStreamWaitValue32 8000 / cuStreamWaitValue32_ptsz 8000,
    cuStreamWaitValue32_v2 11070 / cuStreamWaitValue32_v2_ptsz 11070
        (stream: Handle, address: Address, value: u32, flags: u32);
    cuStreamWaitValue64 9000 / cuStreamWaitValue64_ptsz 9000,
    cuStreamWaitValue64_v2 11070 / cuStreamWaitValue64_v2_ptsz 11070
        (stream: Handle, address: Address, value: u64, flags: u32);
    cuStreamWriteValue32 8000 / cuStreamWriteValue32_ptsz 8000,
    cuStreamWriteValue32_v2 11070 / cuStreamWriteValue32_v2_ptsz 11070
        (stream: Handle, address: Address, value: u32, flags: u32);
    cuStreamWriteValue64 9000 / cuStreamWriteValue64_ptsz 9000,
    cuStreamWriteValue64_v2 11070 / cuStreamWriteValue64_v2_ptsz 11070
        (stream: Handle, address: Address, value: u64, flags: u32);
    cuStreamBatchMemOp 8000 / cuStreamBatchMemOp_ptsz 8000,
    cuStreamBatchMemOp_v2 11070 / cuStreamBatchMemOp_v2_ptsz 11070
        (stream: Handle, count: u32, batch: *const WordParameters, flags: u32);
    cuLaunchHostFunc 10000 / cuLaunchHostFunc_ptsz 10000
        (stream: Handle, function: HostFunction, data: usize);
    cuLaunchHostFunc_v2 13010 / cuLaunchHostFunc_v2_ptsz 13010
        (stream: Handle, function: HostFunction, data: usize, mode: u32);
    cuStreamAddCallback 5000 / cuStreamAddCallback_ptsz 7000
        (stream: Handle, callback: StreamCallback, data: usize, flags: u32);
    cuEventCreate 2000 (event: Out<Handle>, flags: u32);
    cuEventDestroy 2000, cuEventDestroy_v2 4000 (event: Handle);
    cuEventRecord 2000 / cuEventRecord_ptsz 7000 (event: Handle, stream: Handle);
    cuEventRecordWithFlags 11010 / cuEventRecordWithFlags_ptsz 11010
        (event: Handle, stream: Handle, flags: u32);
    cuStreamWaitEvent 3020 / cuStreamWaitEvent_ptsz 7000
        (stream: Handle, event: Handle, flags: u32);
    cuCtxRecordEvent 12050 (context: Handle, event: Handle);
    cuEventSynchronize 2000, cuEventQuery 2000 (event: Handle);
    cuEventElapsedTime 2000, cuEventElapsedTime_v2 12080
        (milliseconds: Out<f32>, start: Handle, end: Handle);

    // Launches.
    cuLaunchKernel 4000 / cuLaunchKernel_ptsz 7000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList, extra: PointerList
    );
    cuLaunchCooperativeKernel 9000 / cuLaunchCooperativeKernel_ptsz 9000 (
        function: Handle, grid_x: u32, grid_y: u32, grid_z: u32, x: u32, y: u32, z: u32,
        shared_bytes: u32, stream: Handle, arguments: PointerList
    );
    cuLaunchKernelEx 11060 / cuLaunchKernelEx_ptsz 11060
        (config: In<LaunchConfig>, function: Handle, arguments: PointerList, extra: PointerList);
    cuLaunchCooperativeKernelMultiDevice 9000
        (launches: *const DeviceLaunch, count: u32, flags: u32);
    cuOccupancyMaxPotentialClusterSize 11070
        (size: Out<i32>, function: Handle, config: In<LaunchConfig>);
    cuOccupancyMaxActiveClusters 11070
        (clusters: Out<i32>, function: Handle, config: In<LaunchConfig>);
    cuLaunch 2000 (function: Handle);
    cuLaunchGrid 2000 (function: Handle, width: i32, height: i32);
    cuLaunchGridAsync 2000 (function: Handle, width: i32, height: i32, stream: Handle);

    // Stream capture.
    cuStreamBeginCapture 10000 / cuStreamBeginCapture_ptsz 10000 (stream: Handle);
    cuStreamBeginCapture_v2 10010 / cuStreamBeginCapture_v2_ptsz 10010 (stream: Handle, mode: u32);
    cuStreamBeginCaptureToGraph 12030 / cuStreamBeginCaptureToGraph_ptsz 12030 (
        stream: Handle, graph: Handle, dependencies: *const Handle, data: *const EdgeData,
        count: usize, mode: u32
    );
    cuStreamEndCapture 10000 / cuStreamEndCapture_ptsz 10000 (stream: Handle, graph: Out<Handle>);
    cuThreadExchangeStreamCaptureMode 10010 (mode: InOut<u32>);
    cuStreamIsCapturing 10000 / cuStreamIsCapturing_ptsz 10000 (stream: Handle, status: Out<u32>);
    cuStreamGetCaptureInfo 10010 / cuStreamGetCaptureInfo_ptsz 10010
        (stream: Handle, status: Out<u32>, id: Out<u64>);
    cuStreamGetCaptureInfo_v2 11030 / cuStreamGetCaptureInfo_v2_ptsz 11030 (
        stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>,
        nodes: Out<*const Handle>, count: Out<usize>
    );
    cuStreamGetCaptureInfo_v3 12030 / cuStreamGetCaptureInfo_v3_ptsz 12030 (
        stream: Handle, status: Out<u32>, id: Out<u64>, graph: Out<Handle>,
        nodes: Out<*const Handle>, data: Out<*const EdgeData>, count: Out<usize>
    );
    cuStreamUpdateCaptureDependencies 11030 / cuStreamUpdateCaptureDependencies_ptsz 11030
        (stream: Handle, dependencies: *const Handle, count: usize, flags: u32);
    cuStreamUpdateCaptureDependencies_v2 12030 / cuStreamUpdateCaptureDependencies_v2_ptsz 12030 (
        stream: Handle, dependencies: *const Handle, data: *const EdgeData, count: usize,
        flags: u32
    );
    cuStreamBeginRecaptureToGraph 13030 / cuStreamBeginRecaptureToGraph_ptsz 13030
        (stream: Handle, mode: u32, graph: Handle, callback: usize, data: usize);
    cuStreamBeginCaptureToCig 13010 / cuStreamBeginCaptureToCig_ptsz 13010
        (stream: Handle, parameters: *const c_void);

    // Graphs.
    cuGraphCreate 10000 (graph: Out<Handle>, flags: u32);
    cuGraphDestroy 10000 (graph: Handle);
    cuGraphClone 10000 (clone: Out<Handle>, graph: Handle);
    cuGraphNodeFindInClone 10000 (node: Out<Handle>, original: Handle, clone: Handle);
    cuGraphGetId 13010 (graph: Handle, id: Out<u32>);
    cuGraphDebugDotPrint 11030 (graph: Handle, path: Text, flags: u32);
    cuGraphGetNodes 10000, cuGraphGetRootNodes 10000
        (graph: Handle, nodes: *mut Handle, count: InOut<usize>);
    cuGraphGetEdges 10000 (graph: Handle, from: *mut Handle, to: *mut Handle, count: InOut<usize>);
    cuGraphGetEdges_v2 12030 (
        graph: Handle, from: *mut Handle, to: *mut Handle, data: *mut EdgeData,
        count: InOut<usize>
    );
    cuGraphNodeGetDependencies 10000 (node: Handle, from: *mut Handle, count: InOut<usize>);
    cuGraphNodeGetDependencies_v2 12030
        (node: Handle, from: *mut Handle, data: *mut EdgeData, count: InOut<usize>);
    cuGraphNodeGetDependentNodes 10000 (node: Handle, to: *mut Handle, count: InOut<usize>);
    cuGraphNodeGetDependentNodes_v2 12030
        (node: Handle, to: *mut Handle, data: *mut EdgeData, count: InOut<usize>);
    cuGraphAddDependencies 10000
        (graph: Handle, from: *const Handle, to: *const Handle, count: usize);
    cuGraphAddDependencies_v2 12030 (
        graph: Handle, from: *const Handle, to: *const Handle, data: *const EdgeData, count: usize
    );
    cuGraphRemoveDependencies 10000
        (graph: Handle, from: *const Handle, to: *const Handle, count: usize);
    cuGraphRemoveDependencies_v2 12030 (
        graph: Handle, from: *const Handle, to: *const Handle, data: *const EdgeData, count: usize
    );
    cuGraphConditionalHandleCreate 12030
        (condition: Out<Handle>, graph: Handle, context: Handle, default: u32, flags: u32);
    cuUserObjectCreate 11030
        (object: Out<Handle>, data: usize, destructor: HostFunction, count: u32, flags: u32);
    cuUserObjectRetain 11030, cuUserObjectRelease 11030 (object: Handle, count: u32);
    cuGraphRetainUserObject 11030 (graph: Handle, object: Handle, count: u32, flags: u32);
    cuGraphReleaseUserObject 11030 (graph: Handle, object: Handle, count: u32);
    cuDeviceGetGraphMemAttribute 11040 (device: i32, attribute: u32, value: Out<u64>);
    cuDeviceSetGraphMemAttribute 11040 (device: i32, attribute: u32, value: In<u64>);
    cuDeviceGraphMemTrim 11040 (device: i32);

    // Graph nodes.
    cuGraphAddEmptyNode 10000
        (node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize);
    cuGraphAddKernelNode 10000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: In<KernelCall>
    );
    cuGraphAddKernelNode_v2 12000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: In<KernelNodeParams>
    );
    cuGraphAddMemcpyNode 10000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: In<Memcpy3D>, context: Handle
    );
    cuGraphAddMemsetNode 10000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: In<Memset>, context: Handle
    );
    cuGraphAddHostNode 10000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: In<HostNodeParams>
    );
    cuGraphAddChildGraphNode 10000 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize, child: Handle
    );
    cuGraphAddEventRecordNode 11010, cuGraphAddEventWaitNode 11010 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize, event: Handle
    );
    cuGraphAddMemAllocNode 11040 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: InOut<AllocateNodeParams>
    );
    cuGraphAddMemFreeNode 11040 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        address: Address
    );
    cuGraphKernelNodeSetParams 10000 (node: Handle, parameters: In<KernelCall>);
    cuGraphKernelNodeSetParams_v2 12000 (node: Handle, parameters: In<KernelNodeParams>);
    cuGraphMemcpyNodeSetParams 10000 (node: Handle, parameters: In<Memcpy3D>);
    cuGraphMemsetNodeSetParams 10000 (node: Handle, parameters: In<Memset>);
    cuGraphHostNodeSetParams 10000 (node: Handle, parameters: In<HostNodeParams>);
    cuGraphEventRecordNodeSetEvent 11010, cuGraphEventWaitNodeSetEvent 11010
        (node: Handle, event: Handle);
    cuGraphNodeSetParams 12020, cuGraphNodeSetParams_v2 13040
        (node: Handle, parameters: In<NodeParams>);
    cuGraphExecKernelNodeSetParams 10010
        (executable: Handle, node: Handle, parameters: In<KernelCall>);
    cuGraphExecKernelNodeSetParams_v2 12000
        (executable: Handle, node: Handle, parameters: In<KernelNodeParams>);
    cuGraphExecMemcpyNodeSetParams 10020
        (executable: Handle, node: Handle, parameters: In<Memcpy3D>, context: Handle);
    cuGraphExecMemsetNodeSetParams 10020
        (executable: Handle, node: Handle, parameters: In<Memset>, context: Handle);
    cuGraphExecHostNodeSetParams 10020
        (executable: Handle, node: Handle, parameters: In<HostNodeParams>);
    cuGraphExecChildGraphNodeSetParams 11010 (executable: Handle, node: Handle, child: Handle);
    cuGraphExecEventRecordNodeSetEvent 11010, cuGraphExecEventWaitNodeSetEvent 11010
        (executable: Handle, node: Handle, event: Handle);
    cuGraphExecNodeSetParams 12020 (executable: Handle, node: Handle, parameters: In<NodeParams>);
    cuGraphKernelNodeGetParams 10000 (node: Handle, result: Out<KernelCall>);
    cuGraphKernelNodeGetParams_v2 12000 (node: Handle, result: Out<KernelNodeParams>);
    cuGraphMemcpyNodeGetParams 10000 (node: Handle, result: Out<Memcpy3D>);
    cuGraphMemsetNodeGetParams 10000 (node: Handle, result: Out<Memset>);
    cuGraphHostNodeGetParams 10000 (node: Handle, result: Out<HostNodeParams>);
    cuGraphBatchMemOpNodeGetParams 11070 (node: Handle, result: Out<WordNodeParams>);
    cuGraphChildGraphNodeGetGraph 10000, cuGraphEventRecordNodeGetEvent 11010,
    cuGraphEventWaitNodeGetEvent 11010 (node: Handle, result: Out<Handle>);
    cuGraphMemAllocNodeGetParams 11040 (node: Handle, result: Out<AllocateNodeParams>);
    cuGraphMemFreeNodeGetParams 11040 (node: Handle, result: Out<Address>);
    cuGraphAddNode 12020 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, count: usize,
        parameters: InOut<NodeParams>
    );
    cuGraphAddNode_v2 12030 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, data: *const EdgeData,
        count: usize, parameters: InOut<NodeParams>
    );
    cuGraphDestroyNode 10000 (node: Handle);
    cuGraphNodeGetType 10000 (node: Handle, kind: Out<u32>);
    cuGraphNodeGetContainingGraph 13010 (node: Handle, graph: Out<Handle>);
    cuGraphNodeGetLocalId 13010 (node: Handle, id: Out<u32>);
    cuGraphNodeGetToolsId 13010 (node: Handle, id: Out<u64>);
    cuGraphKernelNodeGetAttribute 11000 (node: Handle, id: u32, value: Out<AttributeValue>);
    cuGraphKernelNodeSetAttribute 11000 (node: Handle, id: u32, value: In<AttributeValue>);
    cuGraphKernelNodeCopyAttributes 11000 (to: Handle, from: Handle);
    cuGraphAddNode_v3 13040 (
        node: Out<Handle>, graph: Handle, dependencies: *const Handle, data: *const EdgeData,
        count: usize, parameters: InOut<NodeParams>
    );
    cuGraphExecBatchMemOpNodeSetParams 11070
        (executable: Handle, node: Handle, parameters: In<WordNodeParams>);
    cuGraphExecExternalSemaphoresSignalNodeSetParams 11020,
    cuGraphExecExternalSemaphoresWaitNodeSetParams 11020
        (executable: Handle, node: Handle, parameters: *const c_void);

    // Executable graphs.
    cuGraphInstantiate 10000, cuGraphInstantiate_v2 11000 (
        executable: Out<Handle>, graph: Handle, failed: Out<Handle>, log: Out<u8>, capacity: usize
    );
    cuGraphInstantiateWithFlags 11040 (executable: Out<Handle>, graph: Handle, flags: u64);
    cuGraphInstantiateWithParams 12000 / cuGraphInstantiateWithParams_ptsz 12000
        (executable: Out<Handle>, graph: Handle, parameters: InOut<InstantiateParams>);
    cuGraphExecDestroy 10000 (executable: Handle);
    cuGraphExecGetFlags 12000 (executable: Handle, flags: Out<u64>);
    cuGraphExecGetId 13010 (executable: Handle, id: Out<u32>);
    cuGraphExecUpdate 10020
        (executable: Handle, graph: Handle, node: Out<Handle>, outcome: Out<u32>);
    cuGraphExecUpdate_v2 12000 (executable: Handle, graph: Handle, result: Out<UpdateReport>);
    cuGraphNodeSetEnabled 11060 (executable: Handle, node: Handle, enabled: u32);
    cuGraphNodeGetEnabled 11060 (executable: Handle, node: Handle, enabled: Out<u32>);
    cuGraphUpload 11010 / cuGraphUpload_ptsz 11010, cuGraphLaunch 10000 / cuGraphLaunch_ptsz 10000
        (executable: Handle, stream: Handle);

    // The rest of CUDA 13.2, which nothing here calls, hooks or implements.
    @without_signatures
    cuArray3DCreate 2000, cuArray3DGetDescriptor 2000, cuArrayCreate 2000,
    cuArrayGetDescriptor 2000, cuArrayGetMemoryRequirements 11060, cuArrayGetPlane 11020,
    cuArrayGetSparseProperties 11010, cuCheckpointProcessCheckpoint 12080,
    cuCheckpointProcessGetRestoreThreadId 12080, cuCheckpointProcessGetState 12080,
    cuCheckpointProcessLock 12080, cuCheckpointProcessRestore 12080,
    cuCheckpointProcessUnlock 12080, cuCoredumpDeregisterCompleteCallback 13020,
    cuCoredumpDeregisterStartCallback 13020, cuCoredumpGetAttribute 12010,
    cuCoredumpGetAttributeGlobal 12010, cuCoredumpRegisterCompleteCallback 13020,
    cuCoredumpRegisterStartCallback 13020, cuCoredumpSetAttribute 12010,
    cuCoredumpSetAttributeGlobal 12010, cuCtxAttach 2000, cuCtxDetach 2000,
    cuCtxGetDevResource 12040, cuCtxGetExecAffinity 11040, cuCtxWaitEvent 12050,
    cuDestroyExternalMemory 10000, cuDestroyExternalSemaphore 10000, cuDevSmResourceSplit 13010,
    cuDeviceGetExecAffinitySupport 11040, cuDeviceGetHostAtomicCapabilities 13000,
    cuDeviceGetLuid 10000, cuDeviceGetNvSciSyncAttributes 10020,
    cuDeviceGetP2PAtomicCapabilities 13000, cuDeviceGetProperties 2000,
    cuDeviceRegisterAsyncNotification 12040, cuDeviceTotalMem 2000,
    cuDeviceUnregisterAsyncNotification 12040, cuEGLStreamConsumerAcquireFrame 7000,
    cuEGLStreamConsumerConnect 7000, cuEGLStreamConsumerConnectWithFlags 8000,
    cuEGLStreamConsumerDisconnect 7000, cuEGLStreamConsumerReleaseFrame 7000,
    cuEGLStreamProducerConnect 7000, cuEGLStreamProducerDisconnect 7000,
    cuEGLStreamProducerPresentFrame 7000, cuEGLStreamProducerReturnFrame 7000,
    cuExternalMemoryGetMappedMipmappedArray 10000, cuFlushGPUDirectRDMAWrites 11030,
    cuFuncGetParamCount 13020, cuFuncSetBlockShape 2000, cuFuncSetSharedSize 2000,
    cuGLCtxCreate 2000, cuGLCtxCreate_v2 3020, cuGLGetDevices 4010, cuGLGetDevices_v2 6050,
    cuGLInit 2000, cuGLMapBufferObject 2000, cuGLMapBufferObjectAsync 2030,
    cuGLMapBufferObjectAsync_v2 3020, cuGLMapBufferObjectAsync_v2_ptsz 7000,
    cuGLMapBufferObject_v2 3020, cuGLMapBufferObject_v2_ptds 7000, cuGLRegisterBufferObject 2000,
    cuGLSetBufferObjectMapFlags 2030, cuGLUnmapBufferObject 2000, cuGLUnmapBufferObjectAsync 2030,
    cuGLUnregisterBufferObject 2000, cuGraphAddBatchMemOpNode 11070,
    cuGraphAddExternalSemaphoresSignalNode 11020, cuGraphAddExternalSemaphoresWaitNode 11020,
    cuGraphBatchMemOpNodeSetParams 11070, cuGraphExternalSemaphoresSignalNodeGetParams 11020,
    cuGraphExternalSemaphoresSignalNodeSetParams 11020,
    cuGraphExternalSemaphoresWaitNodeGetParams 11020,
    cuGraphExternalSemaphoresWaitNodeSetParams 11020, cuGraphNodeGetParams 13020,
    cuGraphicsEGLRegisterImage 7000, cuGraphicsGLRegisterBuffer 3000,
    cuGraphicsGLRegisterImage 3000, cuGraphicsMapResources 3000, cuGraphicsMapResources_ptsz 7000,
    cuGraphicsResourceGetMappedEglFrame 7000, cuGraphicsResourceGetMappedMipmappedArray 5000,
    cuGraphicsResourceGetMappedPointer 3000, cuGraphicsResourceSetMapFlags 3000,
    cuGraphicsResourceSetMapFlags_v2 6050, cuGraphicsSubResourceGetMappedArray 3000,
    cuGraphicsUnmapResources 3000, cuGraphicsUnmapResources_ptsz 7000,
    cuGraphicsUnregisterResource 3000, cuGraphicsVDPAURegisterOutputSurface 3010,
    cuGraphicsVDPAURegisterVideoSurface 3010, cuGreenCtxGetDevResource 12040, cuGreenCtxGetId 12090,
    cuGreenCtxWaitEvent 12040, cuImportExternalMemory 10000, cuImportExternalSemaphore 10000,
    cuKernelGetParamCount 13020, cuLibraryGetUnifiedFunction 12000, cuLogsCurrent 12090,
    cuLogsDumpToFile 12090, cuLogsDumpToMemory 12090, cuLogsRegisterCallback 12090,
    cuLogsUnregisterCallback 12090, cuMemAlloc 2000, cuMemAllocHost 2000, cuMemAllocPitch 2000,
    cuMemFree 2000, cuMemGetAddressRange 2000, cuMemGetHandleForAddressRange 11070,
    cuMemGetInfo 2000, cuMemHostGetDevicePointer 2020, cuMemMapArrayAsync 11010,
    cuMemMapArrayAsync_ptsz 11010, cuMemcpy2D 2000, cuMemcpy2DAsync 2000, cuMemcpy2DUnaligned 2000,
    cuMemcpy3D 2000, cuMemcpy3DAsync 2000, cuMemcpyAtoA 2000, cuMemcpyAtoD 2000, cuMemcpyAtoH 2000,
    cuMemcpyAtoHAsync 2000, cuMemcpyDtoA 2000, cuMemcpyDtoD 2000, cuMemcpyDtoDAsync 3000,
    cuMemcpyDtoH 2000, cuMemcpyDtoHAsync 2000, cuMemcpyHtoA 2000, cuMemcpyHtoAAsync 2000,
    cuMemcpyHtoD 2000, cuMemcpyHtoDAsync 2000, cuMemsetD16 2000, cuMemsetD2D16 2000,
    cuMemsetD2D32 2000, cuMemsetD2D8 2000, cuMemsetD32 2000, cuMemsetD8 2000,
    cuMipmappedArrayGetMemoryRequirements 11060, cuMipmappedArrayGetSparseProperties 11010,
    cuModuleGetGlobal 2000, cuModuleGetSurfRef 3000, cuModuleGetTexRef 2000,
    cuMulticastAddDevice 12010, cuMulticastCreate 12010, cuMulticastGetGranularity 12010,
    cuMulticastUnbind 12010, cuParamSetSize 2000, cuParamSetTexRef 2000, cuParamSetf 2000,
    cuParamSeti 2000, cuParamSetv 2000, cuProfilerInitialize 4000, cuStreamEndCaptureToCig 13010,
    cuStreamEndCaptureToCig_ptsz 13010, cuStreamGetDevResource 13010,
    cuStreamGetDevResource_ptsz 13010, cuStreamGetGreenCtx 12040, cuSurfRefGetArray 3000,
    cuSurfRefSetArray 3000, cuTexObjectGetResourceViewDesc 5000, cuTexRefCreate 2000,
    cuTexRefDestroy 2000, cuTexRefGetAddress 2000, cuTexRefGetAddressMode 2000,
    cuTexRefGetAddress_v2 3020, cuTexRefGetArray 2000, cuTexRefGetBorderColor 8000,
    cuTexRefGetFilterMode 2000, cuTexRefGetFlags 2000, cuTexRefGetFormat 2000,
    cuTexRefGetMaxAnisotropy 5000, cuTexRefGetMipmapFilterMode 5000,
    cuTexRefGetMipmapLevelBias 5000, cuTexRefGetMipmapLevelClamp 5000,
    cuTexRefGetMipmappedArray 5000, cuTexRefSetAddress 2000, cuTexRefSetAddress2D 2020,
    cuTexRefSetAddressMode 2000, cuTexRefSetArray 2000, cuTexRefSetBorderColor 8000,
    cuTexRefSetFilterMode 2000, cuTexRefSetFlags 2000, cuTexRefSetFormat 2000,
    cuTexRefSetMaxAnisotropy 5000, cuTexRefSetMipmapFilterMode 5000,
    cuTexRefSetMipmapLevelBias 5000, cuTexRefSetMipmapLevelClamp 5000,
    cuTexRefSetMipmappedArray 5000, cuVDPAUCtxCreate 3010, cuVDPAUCtxCreate_v2 3020,
    cuVDPAUGetDevice 3010,
}
