//! The linker.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::slice;

use uvmprof_virtual_abi::*;

use crate::code::link::Link;

/// `CU_JIT_NUM_OPTIONS`.
const OPTIONS: u32 = 36;
/// `CU_JIT_FALLBACK_STRATEGY`.
const NOT_FOR_A_LINK: &[u32] = &[10];
/// That, the time, the logs and the target.
const NOT_FOR_AN_INPUT: &[u32] = &[10, 2, 3, 5, 8, 9];

// Options only tune NVIDIA's compiler, so their values are not read.
entry_points! {
    cuLinkCreate, cuLinkCreate_v2(count, options, _values, link) => {
        // SAFETY: the caller passed that many.
        unsafe { check(count, options, NOT_FOR_A_LINK) }?;
        link.put_with(Link::create)
    };
    cuLinkAddData, cuLinkAddData_v2(link, kind, data, bytes, _name, count, options, ..) =>
        // SAFETY: the caller passed that many of each.
        Link::with(link, |link| unsafe {
            check(count, options, NOT_FOR_AN_INPUT)?;
            ensure(!data.is_null() && bytes > 0, Error::InvalidValue)?;
            link.add(kind, slice::from_raw_parts(data, bytes))
        });
    cuLinkAddFile, cuLinkAddFile_v2(link, kind, path, count, options, ..) =>
        Link::with(link, |link| {
            // SAFETY: the caller passed that many.
            unsafe { check(count, options, NOT_FOR_AN_INPUT) }?;
            let contents = std::fs::read(OsStr::from_bytes(path.get()?.to_bytes()));
            link.add(kind, &contents.map_err(|_| Error::FileNotFound)?)
        });
    cuLinkComplete(link, cubin, bytes) =>
        Link::with(link, |link| {
            let result = link.complete()?;
            bytes.offer(result.len());
            cubin.put(result.as_ptr())
        });
    cuLinkDestroy(link) => Link::destroy(link);
}

/// # Safety
///
/// `options` must be null, or hold `count` items.
unsafe fn check(count: u32, options: *const u32, refused: &[u32]) -> Result {
    ensure(count == 0 || !options.is_null(), Error::InvalidValue)?;
    // SAFETY: the caller's promise.
    let mut options = (0..count as usize).map(|at| unsafe { *options.add(at) });
    ensure(
        options.all(|option| option < OPTIONS && !refused.contains(&option)),
        Error::InvalidValue,
    )
}
