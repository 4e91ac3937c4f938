//! Devices and contexts.

use std::ffi::CStr;

use uvmprof_cuda_abi::{DeviceAttribute, Handle};
use uvmprof_trace::{Gpu, GpuId, Link, Topology};

use super::call::{Result, call, output};
use super::handles::Context;

/// `CU_LIMIT_MALLOC_HEAP_SIZE`.
const HEAP_LIMIT: u32 = 2;

/// A `CUdevice`, which is its ordinal.
pub type Device = i32;

/// Of the current context's GPU.
pub fn free_bytes() -> Result<u64> {
    let mut total = 0;
    call!(cuMemGetInfo_v2(out, &raw mut total))
}

pub fn describe_gpu(id: GpuId) -> Result<Gpu> {
    let (device, mut name) = (id.0 as Device, [0; 256]);
    call!(cuDeviceGetName(name.as_mut_ptr(), 255, device))?;
    Ok(Gpu {
        id,
        uuid: call!(cuDeviceGetUuid_v2(out, device))?,
        name: CStr::from_bytes_until_nul(&name)
            .unwrap_or_default()
            .to_string_lossy()
            .into(),
        sm_count: attribute(device, DeviceAttribute::MultiprocessorCount)?,
        memory_bytes: call!(cuDeviceTotalMem_v2(out, device))?,
    })
}

/// Of all GPUs that the process can see. It needs no context on them.
pub fn topology() -> Result<Topology> {
    // The numbers are those of `CUdevice_P2PAttribute`.
    const PERFORMANCE_RANK: u32 = 1;
    const ACCESS: u32 = 2;
    const NATIVE_ATOMICS: u32 = 3;
    let devices = 0..call!(cuDeviceGetCount(out))?;
    let link = |(from, to): (Device, Device)| {
        let ask = |attribute| call!(cuDeviceGetP2PAttribute(out, attribute, from, to));
        Ok(Link {
            from: GpuId(from as u32),
            to: GpuId(to as u32),
            peer_access: ask(ACCESS)? != 0,
            // Where there is no link, a driver may refuse to describe it.
            native_atomics: ask(NATIVE_ATOMICS).is_ok_and(|has| has != 0),
            performance_rank: ask(PERFORMANCE_RANK).unwrap_or(0) as u32,
        })
    };
    let pairs = devices
        .clone()
        .flat_map(|from| devices.clone().map(move |to| (from, to)));
    Ok(Topology {
        links: pairs
            .filter(|(from, to)| from != to)
            .map(link)
            .collect::<Result<_>>()?,
        uuids: devices
            .map(|device| call!(cuDeviceGetUuid_v2(out, device)))
            .collect::<Result<_>>()?,
    })
}

fn attribute(device: Device, which: DeviceAttribute) -> Result<u32> {
    Ok(call!(cuDeviceGetAttribute(out, which as u32, device))? as u32)
}

/// Of each GPU: 86 for 8.6.
pub fn compute_capabilities() -> Result<Vec<u32>> {
    let capability = |device| {
        let major = attribute(device, DeviceAttribute::ComputeCapabilityMajor)?;
        Ok(10 * major + attribute(device, DeviceAttribute::ComputeCapabilityMinor)?)
    };
    (0..call!(cuDeviceGetCount(out))?).map(capability).collect()
}

/// The newest CUDA that the driver supports: 12060 for 12.6.
/// Whether its kernels can reach all of the process's memory.
pub fn reaches_pageable_memory(gpu: GpuId) -> bool {
    attribute(gpu.0 as Device, DeviceAttribute::PageableMemoryAccess).is_ok_and(|it| it != 0)
}

pub fn version() -> Result<u32> {
    Ok(call!(cuDriverGetVersion(out))? as u32)
}

pub fn current_gpu() -> Result<GpuId> {
    Ok(GpuId(call!(cuCtxGetDevice(out))? as u32))
}

pub fn primary_is_active(device: Device) -> Result<bool> {
    let mut active = 0;
    call!(cuDevicePrimaryCtxGetState(device, &mut 0, &mut active))?;
    Ok(active != 0)
}

pub fn heap_bytes() -> Result<u64> {
    Ok(call!(cuCtxGetLimit(out, HEAP_LIMIT))? as u64)
}

/// Unlike a context's handle, its id changes at a reset.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ContextId(pub u64);

impl Context {
    /// The primary context of a device, which something else must be keeping active.
    pub fn active_primary(device: Device) -> Result<Self> {
        let context = call!(cuDevicePrimaryCtxRetain(out, device))?;
        call!(cuDevicePrimaryCtxRelease_v2(device))?;
        Ok(Self(context))
    }

    pub fn of_green(green: Handle) -> Result<Self> {
        call!(cuCtxFromGreenCtx(out, green)).map(Self)
    }

    pub fn current() -> Result<Self> {
        call!(cuCtxGetCurrent(out)).map(Self)
    }

    /// Null stands for the current context.
    pub fn or_current(self) -> Result<Self> {
        if self.0 == Handle::NULL {
            Self::current()
        } else {
            Ok(self)
        }
    }

    pub fn id(self) -> Result<ContextId> {
        output(|id| call!(cuCtxGetId(self.0, id))).map(ContextId)
    }

    /// Runs `work` with this context current.
    pub fn enter<T>(self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if Self::current()? == self {
            return work();
        }
        call!(cuCtxPushCurrent_v2(self.0))?;
        let result = work();
        call!(cuCtxPopCurrent_v2(out)).and(result)
    }
}
