//! Finds and calls a function of the driver.
//!
//! It must be the driver that the program loaded: loading `libcuda.so` by name may give the
//! toolkit's stub.

use std::ffi::{CStr, c_char, c_void};
use std::sync::atomic::{AtomicPtr, Ordering};

use uvmprof_cuda_abi::Error;
pub use uvmprof_cuda_abi::Status;

use crate::os::loader::Scope;

pub const SUCCESS: Status = Status::SUCCESS;

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum DriverError {
    #[error("the driver lacks {0}; it needs to support CUDA 12.0 or later")]
    Missing(&'static str),
    #[error("{0} failed with {name}", name = error_name(*.1))]
    Failed(&'static str, Status),
}

impl DriverError {
    pub fn is_busy(self) -> bool {
        self.is(Error::NotReady)
    }

    pub fn is(self, error: Error) -> bool {
        matches!(self, Self::Failed(_, status) if status == error.status())
    }
}

pub type Result<T> = std::result::Result<T, DriverError>;

/// Calls a driver function. A first argument of `out` is a place that the driver writes, and gives
/// the result.
macro_rules! call {
    ($name:ident(out $(, $argument:expr)*)) => {
        $crate::driver::call::output(|place| call!($name(place $(, $argument)*)))
    };
    ($name:ident($($argument:expr),*)) => {{
        use std::{ffi::c_void, sync::atomic::AtomicPtr};
        use uvmprof_cuda_abi::{entry, function};
        static ADDRESS: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        let address = $crate::driver::call::cached_symbol(&ADDRESS, entry::$name.symbol);
        log::debug!("our {}", stringify!($name));
        // SAFETY: the type is the table's. Pointers are to our own live values, and handles are
        // those that the driver gave out.
        let status = address.map(|at| unsafe { std::mem::transmute::<*mut c_void, function::$name>(at)($($argument),*) });
        $crate::driver::call::check(stringify!($name), status)
    }};
}
pub(super) use call;

/// `status` is `None` if the driver lacks the function.
pub fn check(name: &'static str, status: Option<Status>) -> Result<()> {
    match status.ok_or(DriverError::Missing(name))? {
        SUCCESS => Ok(()),
        status => {
            log::debug!("our {name} gave {}", status.0);
            Err(DriverError::Failed(name, status))
        }
    }
}

/// What `call` writes to the place that it is given.
pub fn output<T: Default>(call: impl FnOnce(*mut T) -> Result<()>) -> Result<T> {
    let mut value = T::default();
    call(&raw mut value).map(|()| value)
}

/// Looks in the driver only if the program has loaded it.
pub fn symbol(name: &CStr) -> Option<*mut c_void> {
    Scope::of_library("libcuda.so.1".as_ref())?.symbol(name)
}

pub fn cached_symbol(cache: &AtomicPtr<c_void>, name: &CStr) -> Option<*mut c_void> {
    match cache.load(Ordering::Relaxed) {
        address if address.is_null() => {
            symbol(name).inspect(|&at| cache.store(at, Ordering::Relaxed))
        }
        address => Some(address),
    }
}

pub fn is_virtual() -> bool {
    symbol(c"uvmprof_virtual_driver").is_some()
}

pub fn text_at(text: *const c_char) -> String {
    // SAFETY: the driver gave us this C string.
    let text = (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) });
    text.unwrap_or_default().to_string_lossy().into_owned()
}

fn error_name(status: Status) -> String {
    output(|name| call!(cuGetErrorName(status, name)))
        .map_or_else(|_| format!("error {}", status.0), text_at)
}
