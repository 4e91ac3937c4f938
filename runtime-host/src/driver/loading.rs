//! Loading and linking code on the program's behalf.

use std::ffi::{c_uint, c_void};
use std::{ptr, slice};

use serde::{Deserialize, Serialize};
use uvmprof_cuda_abi::Handle;

use super::call::{Result, call, output};
use super::handles::{Code, Context};

/// `CUjit_option`s or `CUlibraryOption`s, with their values.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Options {
    names: Vec<u32>,
    values: Vec<usize>,
}

impl Options {
    /// # Safety
    ///
    /// Each array must be null, or hold `count` items.
    pub unsafe fn copy(count: c_uint, names: *const u32, values: *const usize) -> Self {
        let count = if names.is_null() { 0 } else { count as usize };
        // SAFETY: the caller's promise.
        let option = |at| unsafe {
            (
                *names.add(at),
                values.as_ref().map_or(0, |_| *values.add(at)),
            )
        };
        let (names, values) = (0..count).map(option).unzip();
        Self { names, values }
    }

    /// Sets `CU_JIT_MAX_REGISTERS`, unless it is lower already.
    fn limit_registers(&mut self, max: u32) {
        match self.names.iter().position(|name| *name == 0) {
            Some(at) => self.values[at] = (self.values[at] as u32).min(max) as usize,
            None => {
                self.names.push(0);
                self.values.push(max as usize);
            }
        }
    }

    /// The plain numbers that shape machine code: registers, block sizes, optimisation, debugging
    /// information and caching.
    pub fn for_code(self) -> Self {
        self.only(|name| matches!(name, 0 | 7 | 11 | 13 | 14 | 30..=33))
    }

    fn only(self, is_kept: impl Fn(u32) -> bool) -> Self {
        let all = self.names.into_iter().zip(self.values);
        let (names, values) = all.filter(|(name, _)| is_kept(*name)).unzip();
        Self { names, values }
    }

    /// As the driver takes them. It may write to the values.
    fn parts(&mut self) -> (c_uint, *mut u32, *mut usize) {
        match self.names.len() {
            0 => (0, ptr::null_mut(), ptr::null_mut()),
            count => (
                count as c_uint,
                self.names.as_mut_ptr(),
                self.values.as_mut_ptr(),
            ),
        }
    }
}

/// How the program asked for code to be loaded.
#[derive(Clone)]
pub struct Loader {
    jit: Options,
    /// The program's own array, for the time and the sizes of the logs.
    jit_values: *mut usize,
    /// `None` for a module.
    library: Option<Options>,
    /// Finds one of the program's contexts, for work that needs one when none is current.
    pub any_context: fn() -> Option<Context>,
}

impl Loader {
    /// # Safety
    ///
    /// As for [`Options::copy`], and the values must outlive this.
    pub unsafe fn new(
        count: c_uint,
        names: *const u32,
        values: *mut usize,
        any_context: fn() -> Option<Context>,
    ) -> Self {
        Self {
            any_context,
            // SAFETY: the caller's promise.
            jit: unsafe { Options::copy(count, names, values) },
            jit_values: values,
            library: None,
        }
    }

    /// For a module of our own, in the current context.
    pub fn of_module(jit: Options) -> Self {
        Self {
            jit,
            jit_values: ptr::null_mut(),
            library: None,
            any_context: || None,
        }
    }

    pub fn of_library(self, options: Options) -> Self {
        let library = Some(options);
        Self { library, ..self }
    }

    pub fn makes_libraries(&self) -> bool {
        self.library.is_some()
    }

    pub fn options_for_code(&self) -> Options {
        self.jit.clone().for_code()
    }

    /// `max_registers` holds for each function that has no limit of its own.
    pub fn load(&self, image: *const c_void, max_registers: Option<u32>) -> Result<Code> {
        let mut jit = self.jit.clone();
        max_registers.inspect(|max| jit.limit_registers(*max));
        let (count, names, values) = jit.parts();
        let mut library = self.library.clone();
        let code = match library.as_mut().map(Options::parts) {
            None => call!(cuModuleLoadDataEx(out, image, count, names, values)),
            Some(library) => call!(cuLibraryLoadData(
                out, image, names, values, count, library.1, library.2, library.0
            )),
        }?;
        for (at, name) in self.jit.names.iter().enumerate() {
            if matches!(name, 2 | 4 | 6) && !self.jit_values.is_null() {
                // SAFETY: the program gave this place for the driver to write to.
                unsafe { self.jit_values.add(at).write(jit.values[at]) };
            }
        }
        Ok(Code(code))
    }
}

/// `CUjitInputType`.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct InputKind(pub u32);

impl InputKind {
    pub const CUBIN: Self = Self(0);
    pub const PTX: Self = Self(1);
    pub const FATBIN: Self = Self(2);
    pub const OBJECT: Self = Self(3);
    pub const LIBRARY: Self = Self(4);
    pub const IR: Self = Self(5);
}

/// A link of our own, for the current context's GPU.
pub struct Link {
    state: Handle,
    _options: Options,
}

impl Link {
    pub fn new(options: &Options) -> Result<Self> {
        let mut options = options.clone();
        let (count, names, values) = options.parts();
        let state = output(|state| call!(cuLinkCreate_v2(count, names, values, state)))?;
        Ok(Self {
            state,
            _options: options,
        })
    }

    pub fn add(&self, kind: InputKind, bytes: &[u8], options: &Options) -> Result<()> {
        let mut options = options.clone();
        let (count, names, values) = options.parts();
        call!(cuLinkAddData_v2(
            self.state,
            kind.0,
            bytes.as_ptr(),
            bytes.len(),
            c"input".as_ptr(),
            count,
            names,
            values
        ))
    }

    pub fn complete(&self) -> Result<Vec<u8>> {
        let (mut cubin, mut bytes) = (ptr::null(), 0);
        call!(cuLinkComplete(self.state, &mut cubin, &mut bytes))?;
        // SAFETY: the driver keeps the cubin until the link is destroyed.
        Ok(unsafe { slice::from_raw_parts(cubin, bytes) }.to_vec())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let _ = call!(cuLinkDestroy(self.state));
    }
}
