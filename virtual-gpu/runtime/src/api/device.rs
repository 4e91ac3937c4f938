//! Devices, their contexts and their properties.

use uvmprof_virtual_abi::*;

use crate::driver::{self, ask};
use crate::properties::{BYTES_11, BYTES_12, BYTES_13, device_properties};
use crate::{Abi, context};

const VERSION_11: i32 = 11080;
const VERSION_12: i32 = 12060;
const VERSION_13: i32 = 13010;

/// `cudaDeviceMapHost`, which is always on.
const MAP_HOST: u32 = 8;
/// `cudaInitDeviceFlagsAreValid`.
const FLAGS_ARE_VALID: u32 = 1;

entry_points! {
    at_once {
        abi11_cudaRuntimeGetVersion (version: Out<i32>) => version.put(VERSION_11);
        abi12_cudaRuntimeGetVersion (version: Out<i32>) => version.put(VERSION_12);
        abi13_cudaRuntimeGetVersion (version: Out<i32>) => version.put(VERSION_13);
        cudaDriverGetVersion (version: Out<i32>) =>
            version.put(ask(driver::cuDriverGetVersion).unwrap_or(0));
        cudaGetDeviceCount (count: Out<i32>) => {
            let found = context::init_driver().and_then(|()| ask(driver::cuDeviceGetCount));
            count.put(found.unwrap_or(0)).and(found.map(drop))
        };
        abi11_cudaGetDriverEntryPoint, abi11_cudaGetDriverEntryPoint_ptsz
            (name: Text, address: Out<usize>, flags: u64) =>
            entry_point(DEFAULT, name, address, VERSION_11, flags, Out::new(&mut 0));
        abi12_cudaGetDriverEntryPoint, abi12_cudaGetDriverEntryPoint_ptsz
            (name: Text, address: Out<usize>, flags: u64, outcome: Out<u32>) =>
            entry_point(DEFAULT, name, address, VERSION_12, flags, outcome);
        abi13_cudaGetDriverEntryPoint, abi13_cudaGetDriverEntryPoint_ptsz
            (name: Text, address: Out<usize>, flags: u64, outcome: Out<u32>) =>
            entry_point(DEFAULT, name, address, VERSION_13, flags, outcome);
        cudaGetDriverEntryPointByVersion, cudaGetDriverEntryPointByVersion_ptsz
            (name: Text, address: Out<usize>, version: i32, flags: u64, outcome: Out<u32>) =>
            entry_point(DEFAULT, name, address, version, flags, outcome);
    }

    with_driver {
        cudaSetDevice (device: i32) => context::set_device(device);
        cudaGetDevice (device: Out<i32>) => device.put(context::device()?);
        cudaDeviceReset, cudaThreadExit () => context::reset_device();
        cudaInitDevice (device: i32, device_flags: u32, flags: u32) => {
            if flags & FLAGS_ARE_VALID != 0 {
                driver::cuDevicePrimaryCtxSetFlags_v2(device, device_flags)?;
            }
            context::primary(device).map(drop)
        };
        cudaSetDeviceFlags (flags: u32) =>
            driver::cuDevicePrimaryCtxSetFlags_v2(context::device()?, flags);
        cudaGetDeviceFlags (flags: Out<u32>) => {
            let device = context::device()?;
            let set = ask(|set| driver::cuDevicePrimaryCtxGetState(device, set, Out::new(&mut 0)))?;
            flags.put(set | MAP_HOST)
        };

        cudaGetDeviceProperties_v2 (properties: Out<[u8; BYTES_12]>, device: i32) =>
            properties.put(device_properties(Abi::Cuda12, device)?);
        abi13_cudaGetDeviceProperties (properties: Out<[u8; BYTES_13]>, device: i32) =>
            properties.put(device_properties(Abi::Cuda13, device)?);
        // In CUDA 12 too this name is the form of CUDA 11, whose structure ends sooner.
        abi11_cudaGetDeviceProperties, abi12_cudaGetDeviceProperties
            (properties: Out<[u8; BYTES_11]>, device: i32) => {
            let all: [u8; BYTES_12] = device_properties(Abi::Cuda12, device)?;
            properties.put(std::array::from_fn(|index| all[index]))
        };
        cudaDeviceGetAttribute (value: Out<i32>, attribute: u32, device: i32) =>
            driver::cuDeviceGetAttribute(value, attribute, device);
        cudaDeviceGetPCIBusId (id: *mut u8, capacity: i32, device: i32) =>
            driver::cuDeviceGetPCIBusId(id, capacity, device);
        cudaDeviceGetByPCIBusId (device: Out<i32>, id: Text) =>
            driver::cuDeviceGetByPCIBusId(device, id);
        // The GPUs are all alike.
        cudaChooseDevice (device: Out<i32>, parameters: In<u8>) =>
            given(parameters).and(device.put(0));
        cudaSetValidDevices (devices: *const i32, count: i32) =>
            // SAFETY: the caller passed that many.
            context::prefer(unsafe { list(devices, given(count.try_into().ok())?) }?);
        cudaDeviceCanAccessPeer (can: Out<i32>, device: i32, peer: i32) =>
            driver::cuDeviceCanAccessPeer(can, device, peer);
        cudaDeviceGetP2PAttribute (value: Out<i32>, attribute: u32, device: i32, peer: i32) =>
            driver::cuDeviceGetP2PAttribute(value, attribute, device, peer);
    }

    with_context {
        cudaDeviceSynchronize, cudaThreadSynchronize () => driver::cuCtxSynchronize();
        cudaDeviceGetLimit, cudaThreadGetLimit (value: Out<usize>, limit: u32) =>
            driver::cuCtxGetLimit(value, limit);
        cudaDeviceSetLimit, cudaThreadSetLimit (limit: u32, value: usize) =>
            driver::cuCtxSetLimit(limit, value);
        cudaDeviceGetCacheConfig, cudaThreadGetCacheConfig (preference: Out<u32>) =>
            driver::cuCtxGetCacheConfig(preference);
        cudaDeviceSetCacheConfig, cudaThreadSetCacheConfig (preference: u32) =>
            driver::cuCtxSetCacheConfig(preference);
        cudaDeviceGetStreamPriorityRange (least: Out<i32>, greatest: Out<i32>) =>
            driver::cuCtxGetStreamPriorityRange(least, greatest);
        cudaDeviceEnablePeerAccess (peer: i32, flags: u32) =>
            driver::cuCtxEnablePeerAccess(context::primary(peer)?, flags);
        cudaDeviceDisablePeerAccess (peer: i32) =>
            driver::cuCtxDisablePeerAccess(context::primary(peer)?);
        cudaProfilerStart () => driver::cuProfilerStart();
        cudaProfilerStop () => driver::cuProfilerStop();
    }
}

forwarded! {
    cudaDeviceGetSharedMemConfig = cuCtxGetSharedMemConfig;
    cudaDeviceSetSharedMemConfig = cuCtxSetSharedMemConfig;
    cudaCtxResetPersistingL2Cache = cuCtxResetPersistingL2Cache;
}

fn entry_point(
    default: DefaultStream,
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    outcome: Out<u32>,
) -> Result {
    let flags = match (flags, default) {
        (0, DefaultStream::PerThread) => PER_THREAD_LOOKUP,
        _ => flags,
    };
    let found = driver::look_up(name.get()?, version, flags)?;
    outcome.offer(found.1);
    address.put(found.0)
}
