//! Loads probed code in the place of the program's.

use std::ffi::{c_char, c_void};
use std::path::Path;

use uvmprof_cuda_abi::Handle;
use uvmprof_fatbin::Source;

use super::budget;
use super::candidate::Candidate;
use super::image::read;
use super::postponed::Postponed;
use super::refusal::attempt;
use crate::driver::{self, Code, Loader, SUCCESS, Status};
use crate::os::{loader, settings};
use crate::recorder::manifests;

/// # Safety
///
/// `handle` and `image` must be as the driver requires of `call`.
pub unsafe fn from_memory(
    loader: Loader,
    handle: *mut Handle,
    image: *const c_void,
    call: impl Fn() -> Status,
) -> Status {
    if settings::probes_are_on() && !image.is_null() {
        // SAFETY: the caller's promise.
        let source = unsafe { Source::from_pointer(image) };
        source.iter().for_each(manifests::note_pointer_calls);
    }
    if !budget::is_on() || image.is_null() {
        return call();
    }
    // SAFETY: the caller's promise.
    unsafe {
        let Ok(source) = Source::from_pointer(image) else {
            return call();
        };
        let file = loader::path_of(image);
        load(&loader, handle, source, file.as_deref(), call)
    }
}

/// # Safety
///
/// `handle` and `path` must be as the driver requires of `call`.
pub unsafe fn from_file(
    loader: Loader,
    handle: *mut Handle,
    path: *const c_char,
    call: impl Fn() -> Status,
) -> Status {
    // SAFETY: the caller's promise.
    unsafe {
        match read(path) {
            Some((path, bytes)) => load(
                &loader,
                handle,
                Source::from_bytes(&bytes),
                Some(path),
                call,
            ),
            None => call(),
        }
    }
}

/// # Safety
///
/// `handle` must be null, or where `call` puts its result.
unsafe fn load(
    loader: &Loader,
    handle: *mut Handle,
    source: Source<'_>,
    file: Option<&Path>,
    call: impl Fn() -> Status,
) -> Status {
    let mut postponed = None;
    let probe = || {
        let Some(candidate) = Candidate::of(source)?.filter(|_| !handle.is_null()) else {
            return Ok(None);
        };
        if let Candidate::Fatbin(it) = &candidate
            && let Err(refusal) = budget::spend(file, it.ptx_bytes, it.is_stateless)
        {
            postponed = it
                .is_stateless
                .then(|| Postponed::new(it.whole(), file, loader));
            return postponed.as_ref().map(|_| None).ok_or(refusal);
        }
        candidate.load(loader).map(Some)
    };
    let status = match driver::with_relaxed_capture(|| attempt(file, probe)).flatten() {
        Some(probed) => {
            // SAFETY: the caller's promise.
            unsafe { *handle = probed.0 };
            SUCCESS
        }
        None => call(),
    };
    if let Some(postponed) = postponed.filter(|_| status == SUCCESS) {
        // SAFETY: as above.
        postponed.stand_by_for(Code(unsafe { *handle }));
    }
    status
}
