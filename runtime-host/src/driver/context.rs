//! Devices and contexts.

use std::ffi::CStr;

use uvmprof_cuda_abi::{DeviceAttribute, Handle};
use uvmprof_trace::{Gpu, GpuId};

use super::call::{Result, call, output};
use super::handles::Context;

/// `CU_LIMIT_MALLOC_HEAP_SIZE`.
const HEAP_LIMIT: u32 = 2;

/// A `CUdevice`, which is its ordinal.
pub type Device = i32;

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
