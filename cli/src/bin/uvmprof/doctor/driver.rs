//! Calls into NVIDIA's driver, or the virtual one.

use std::ffi::{CStr, c_char, c_int};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use libloading::Library;

use super::subprocess::announce;

pub const LIBRARY: &str = "libcuda.so.1";

/// Calls a function whose parameters have the given types, as in `cuda.h`.
macro_rules! call {
    ($name:ident($($argument:expr => $type:ty),*)) => {{
        let name = stringify!($name);
        let function = $crate::doctor::driver::function::<unsafe extern "C" fn($($type),*) -> std::ffi::c_int>(name)?;
        // SAFETY: the types are those of `cuda.h`, and the pointers are to live values.
        $crate::doctor::driver::check(name, unsafe { function($($argument),*) })?
    }};
}
pub(super) use call;

pub fn library() -> Result<&'static Library> {
    static DRIVER: OnceLock<Library> = OnceLock::new();
    if let Some(driver) = DRIVER.get() {
        return Ok(driver);
    }
    announce("dlopen");
    // SAFETY: this process exists to find out what loading it does.
    let driver = unsafe { Library::new(LIBRARY) }.context("the driver does not load")?;
    Ok(DRIVER.get_or_init(|| driver))
}

pub fn function<F: Copy>(name: &str) -> Result<F> {
    let library = library()?;
    announce(name);
    // SAFETY: callers give the function's type, and the library is never unloaded.
    let found = unsafe { library.get::<F>(name) }.ok();
    Ok(*found.with_context(|| format!("the driver lacks {name}"))?)
}

pub fn check(call: &str, status: c_int) -> Result<()> {
    if status == 0 {
        return Ok(());
    }
    type Namer = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
    let mut name = std::ptr::null();
    // SAFETY: on success the driver gives a static C string.
    let name = function::<Namer>("cuGetErrorName")
        .ok()
        .and_then(|namer| unsafe {
            (namer(status, &mut name) == 0 && !name.is_null()).then(|| CStr::from_ptr(name))
        });
    let name = name.map_or(String::new(), |name| {
        format!(" ({})", name.to_string_lossy())
    });
    bail!("{call} failed with error {status}{name}")
}

/// Starts the driver, and gives each GPU's handle.
pub fn devices() -> Result<Vec<c_int>> {
    let mut count = 0;
    call!(cuInit(0 => u32));
    call!(cuDeviceGetCount(&mut count => *mut c_int));
    let device = |ordinal| {
        let mut device = 0;
        call!(cuDeviceGet(&mut device => *mut c_int, ordinal => c_int));
        Ok(device)
    };
    (0..count).map(device).collect()
}

/// `CUdevice_attribute`.
#[derive(Clone, Copy)]
pub enum Attribute {
    Major = 75,
    Minor = 76,
    ConcurrentManagedAccess = 89,
}

pub fn attribute(device: c_int, which: Attribute) -> Result<c_int> {
    let mut value = 0;
    call!(cuDeviceGetAttribute(&mut value => *mut c_int, which as c_int => c_int, device => c_int));
    Ok(value)
}
