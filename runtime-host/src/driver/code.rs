//! Modules and their functions.

use std::ffi::{CStr, CString};
use std::ptr;

use uvmprof_cuda_abi::{Error, FunctionAttribute, PointerList};

use super::call::{Result, call, text_at};
use super::context::version;
use super::handles::{Function, Module, Stream};

/// A launch's arguments as the program gives them, good only during its call.
#[derive(Clone, Copy, Debug)]
pub struct Parameters {
    /// A pointer to each value.
    pub each: *const *const u8,
    /// Or else keys and values, which describe one buffer.
    pub extra: *const usize,
}

// SAFETY: they are read only by the thread that made the call, and during it.
unsafe impl Send for Parameters {}

impl Parameters {
    pub fn new(each: PointerList, extra: PointerList) -> Self {
        Self {
            each: each.cast(),
            extra: extra.cast(),
        }
    }
}

impl Module {
    pub fn load(ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).unwrap_or_default();
        call!(cuModuleLoadData(out, ptx.as_ptr().cast())).map(Self)
    }

    pub fn unload(self) {
        let _ = call!(cuModuleUnload(self.0));
    }

    pub fn function(self, name: &CStr) -> Result<Function> {
        call!(cuModuleGetFunction(out, self.0, name.as_ptr())).map(Function)
    }

    /// Loads it now: loading at its first launch could wait for a kernel that spins. Drivers
    /// before CUDA 12.4 have no call for that, and load a function as it is looked up.
    pub fn loaded_function(self, name: &CStr) -> Result<Function> {
        let function = self.function(name)?;
        if version()? >= 12040 {
            call!(cuFuncLoad(function.0))?;
        }
        Ok(function)
    }

    /// A variable's address and size, or `None` if the module has no such variable.
    pub fn variable(self, name: &str) -> Result<Option<(u64, u64)>> {
        let name = CString::new(name).unwrap_or_default();

        let mut bytes = 0;
        match call!(cuModuleGetGlobal_v2(out, &mut bytes, self.0, name.as_ptr())) {
            Ok(address) => Ok(Some((address, bytes as u64))),
            Err(error) if error.is(Error::SymbolNotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Function {
    /// Of a `CUfunction`.
    pub fn module(self) -> Result<Module> {
        call!(cuFuncGetModule(out, self.0)).map(Module)
    }

    /// Of a `CUfunction`, on a driver for CUDA 12.3 or later.
    pub fn name(self) -> Result<String> {
        call!(cuFuncGetName(out, self.0)).map(text_at)
    }

    /// Of a `CUfunction`, on a driver for CUDA 12.4 or later.
    pub fn parameter_bytes(self) -> Option<Vec<u32>> {
        let mut all = Vec::new();
        loop {
            let (mut offset, mut bytes) = (0, 0);
            match call!(cuFuncGetParamInfo(
                self.0,
                all.len(),
                &raw mut offset,
                &raw mut bytes
            )) {
                Ok(()) => all.push(bytes as u32),
                Err(error) => return error.is(Error::InvalidValue).then_some(all),
            }
        }
    }

    /// The function of a `CUkernel` in the current context. Any other handle crashes the driver.
    pub fn in_current_context(self) -> Result<Self> {
        call!(cuKernelGetFunction(out, self.0)).map(Self)
    }

    /// Of a `CUfunction`. Drivers before CUDA 12.4 do not tell, and load one as it is looked up.
    pub fn is_loaded(self) -> bool {
        call!(cuFuncIsLoaded(out, self.0)).ok() != Some(0)
    }

    /// Gives a `CUfunction` all the attributes that a program can have set on another.
    pub fn copy_attributes(self, from: Self) -> Result<()> {
        use FunctionAttribute::*;
        for attribute in [
            MaxDynamicSharedSizeBytes,
            PreferredSharedMemoryCarveout,
            NonPortableClusterSizeAllowed,
            RequiredClusterWidth,
            RequiredClusterHeight,
            RequiredClusterDepth,
            ClusterSchedulingPolicyPreference,
        ] {
            let get =
                |function: Self| call!(cuFuncGetAttribute(out, attribute as u32, function.0)).ok();
            if let Some(value) = get(from).filter(|value| get(self) != Some(*value)) {
                call!(cuFuncSetAttribute(self.0, attribute as u32, value))?;
            }
        }
        Ok(())
    }

    /// Whether it is a `CUfunction` or a `CUkernel` that the current context could launch.
    pub fn is_launchable(self) -> bool {
        call!(cuOccupancyMaxActiveBlocksPerMultiprocessor(
            out, self.0, 1, 0
        ))
        .is_ok()
    }

    /// Launches one of our own kernels. A 32-bit parameter reads the low half of its argument.
    pub fn launch<const N: usize>(
        self,
        blocks: u32,
        threads: u32,
        stream: Stream,
        arguments: [u64; N],
    ) -> Result<()> {
        let pointers = arguments.each_ref().map(ptr::from_ref);
        let (list, extra) = (pointers.as_ptr().cast(), ptr::null());
        call!(cuLaunchKernel(
            self.0, blocks, 1, 1, threads, 1, 1, 0, stream.0, list, extra
        ))
    }
}
