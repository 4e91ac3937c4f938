//! Images of code in memory and in files.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use parking_lot::Mutex;

use super::budget;
use crate::driver::{Code, SUCCESS, Status};

/// What the driver may read until a library is unloaded, by the library's handle.
pub static IMAGES: Mutex<BTreeMap<usize, Image>> = Mutex::new(BTreeMap::new());

/// An image of our own making.
pub struct Image {
    pub start: usize,
    pub _storage: Box<dyn Any + Send>,
}

impl From<Vec<u8>> for Image {
    fn from(bytes: Vec<u8>) -> Self {
        Self {
            start: bytes.as_ptr() as usize,
            _storage: Box::new(bytes),
        }
    }
}

/// Leaves a pipe's contents to the driver.
///
/// # Safety
///
/// `path` must be null, or a C string that outlives `'a`.
pub unsafe fn read<'a>(path: *const c_char) -> Option<(&'a Path, Vec<u8>)> {
    // SAFETY: the caller's promise.
    let path = (budget::is_on() && !path.is_null()).then(|| unsafe { CStr::from_ptr(path) })?;
    let path = Path::new(OsStr::from_bytes(path.to_bytes()));
    Some((path, path.is_file().then(|| std::fs::read(path))?.ok()?))
}

pub fn unload_library(library: Code, call: impl FnOnce() -> Status) -> Status {
    // Taken first, because another thread may get the same handle as soon as it is free.
    let image = IMAGES.lock().remove(&library.0.0);
    let status = call();
    if status != SUCCESS {
        std::mem::forget(image);
    }
    status
}
