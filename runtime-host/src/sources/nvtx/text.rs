//! NVTX's three kinds of string: narrow, wide and registered.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::{c_char, c_void};
use std::slice;
use std::sync::LazyLock;

use crate::os::per_process::PerProcess;

/// In bytes or wide characters. The rest is cut.
const LONGEST_NAME: usize = 1024;
const MAX_REGISTERED_BYTES: usize = 16 << 20;
const BYTES_PER_ENTRY: usize = 128;

/// A domain or a registered string. Null is the default domain.
pub type Handle = Option<&'static String>;

#[derive(Default)]
struct Registry {
    handles: HashMap<&'static str, &'static String>,
    bytes: usize,
}

static REGISTRY: PerProcess<Registry> = PerProcess::new();

/// The same text always gives the same handle, which is never freed.
pub fn register(text: &str) -> Handle {
    static LOST: LazyLock<String> = LazyLock::new(|| "(too many registered names)".into());
    let mut registry = REGISTRY.lock();
    if let Some(handle) = registry.handles.get(text) {
        return Some(handle);
    }
    if registry.bytes > MAX_REGISTERED_BYTES {
        return Some(&LOST);
    }
    let handle: &'static String = Box::leak(Box::new(text.into()));
    registry.bytes += text.len() + BYTES_PER_ENTRY;
    registry.handles.insert(handle, handle);
    Some(handle)
}

pub fn start_afresh_in_child() {
    REGISTRY.abandon();
}

/// `text` must be null or a C string that outlives the result.
pub unsafe fn narrow<'t>(text: *const c_char) -> Cow<'t, str> {
    if text.is_null() {
        return "".into();
    }
    // SAFETY: `strnlen` has just read these bytes.
    let bytes = unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, LONGEST_NAME)) };
    String::from_utf8_lossy(bytes)
}

/// `text` must be null or a wide C string.
pub unsafe fn wide(text: *const u32) -> Cow<'static, str> {
    let longest = if text.is_null() { 0 } else { LONGEST_NAME };
    // SAFETY: nothing is read past the terminator.
    let units = (0..longest).map(|index| unsafe { *text.add(index) });
    let decode = |unit| char::from_u32(unit).unwrap_or(char::REPLACEMENT_CHARACTER);
    units.take_while(|unit| *unit != 0).map(decode).collect()
}

/// `value` must be what `kind`, an `nvtxMessageType_t`, says.
pub unsafe fn message<'t>(kind: u32, value: *const c_void) -> Cow<'t, str> {
    // SAFETY: as the caller promises; only `register` makes handles.
    unsafe {
        match kind {
            1 => narrow(value.cast()),
            2 => wide(value.cast()),
            3 => (value.cast::<String>().as_ref()).map_or("".into(), Cow::from),
            _ => "".into(),
        }
    }
}
