//! Calls into NVIDIA's driver, or the virtual one.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;

use anyhow::{Context, Result, bail};
use libloading::Library;
use uvmprof_cuda_abi::{DeviceAttribute, Status, function};

use super::subprocess::announce;

pub const LIBRARY: &str = "libcuda.so.1";

/// Calls a function of the driver, and returns from the caller if it fails.
macro_rules! call {
    ($name:ident($($argument:expr),*)) => {{
        let name = stringify!($name);
        let function = $crate::doctor::driver::function::<uvmprof_cuda_abi::function::$name>(name)?;
        // SAFETY: the type is the table's, and the pointers are to live values.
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

pub fn check(call: &str, status: Status) -> Result<()> {
    if status == Status::SUCCESS {
        return Ok(());
    }
    let mut name = std::ptr::null();
    // SAFETY: on success the driver gives a static C string.
    let name = function::<function::cuGetErrorName>("cuGetErrorName")
        .ok()
        .and_then(|namer| unsafe {
            (namer(status, &mut name) == Status::SUCCESS && !name.is_null())
                .then(|| CStr::from_ptr(name))
        });
    let name = name.map_or(String::new(), |name| {
        format!(" ({})", name.to_string_lossy())
    });
    bail!("{call} failed with error {}{name}", status.0)
}

/// Starts the driver, and gives each GPU's handle.
pub fn devices() -> Result<Vec<c_int>> {
    let mut count = 0;
    call!(cuInit(0));
    call!(cuDeviceGetCount(&mut count));
    let device = |ordinal| {
        let mut device = 0;
        call!(cuDeviceGet(&mut device, ordinal));
        Ok(device)
    };
    (0..count).map(device).collect()
}

pub fn attribute(device: c_int, which: DeviceAttribute) -> Result<c_int> {
    let mut value = 0;
    call!(cuDeviceGetAttribute(&mut value, which as u32, device));
    Ok(value)
}
