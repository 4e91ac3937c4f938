//! Modules and their functions.

use std::ffi::{CStr, CString, c_char, c_uint};
use std::ptr;

use cudarc::driver::sys::{CUfunction, CUmodule, CUresult, CUstream};

use super::{DriverError, Function, Module, Result, Status, Stream, call, text_at};

impl Module {
    pub fn load(ptx: &str) -> Result<Self> {
        let ptx = CString::new(ptx).unwrap_or_default();
        call!(cuModuleLoadData(out: CUmodule, ptx.as_ptr() => *const c_char)).map(Self)
    }

    /// Loads it now: loading at its first launch could wait for a kernel that spins.
    pub fn loaded_function(self, name: &CStr) -> Result<Function> {
        let function = call!(cuModuleGetFunction(out: CUfunction, self.0 => CUmodule, name.as_ptr() => *const c_char))?;
        call!(cuFuncLoad(function => CUfunction))?;
        Ok(Function(function))
    }

    /// A variable's address and size, or `None` if the module has no such variable.
    pub fn variable(self, name: &str) -> Result<Option<(u64, usize)>> {
        let name = CString::new(name).unwrap_or_default();
        const NOT_FOUND: Status = CUresult::CUDA_ERROR_NOT_FOUND as Status;
        let mut bytes = 0;
        match call!(cuModuleGetGlobal_v2(out: u64, &mut bytes => *mut usize, self.0 => CUmodule, name.as_ptr() => *const c_char))
        {
            Ok(address) => Ok(Some((address, bytes))),
            Err(DriverError::Failed(_, NOT_FOUND)) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

impl Function {
    /// The kernel's name and module, in the current context.
    pub fn identify(self) -> Result<(String, Module)> {
        let module_of = |function| call!(cuFuncGetModule(out: CUmodule, function => CUfunction));
        let (function, module) = match module_of(self.0) {
            Ok(module) => (self.0, module),
            Err(_) => {
                let function = call!(cuKernelGetFunction(out: CUfunction, self.0 => CUfunction))?;
                (function, module_of(function)?)
            }
        };
        let name = call!(cuFuncGetName(out: *const c_char, function => CUfunction))?;
        Ok((text_at(name), Module(module)))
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
        call!(cuLaunchKernel(
            self.0 => CUfunction, blocks => c_uint, 1 => c_uint, 1 => c_uint, threads => c_uint, 1 => c_uint,
            1 => c_uint, 0 => c_uint, stream.0 => CUstream, pointers.as_ptr() => *const *const u64,
            ptr::null() => *const c_void
        ))
    }
}
