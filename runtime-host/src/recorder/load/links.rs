//! The inputs of the links that the program has open, with the driver or with nvJitLink.

use std::collections::BTreeMap;
use std::ffi::{CString, c_char};

use parking_lot::Mutex;
use uvmprof_cuda_abi::Handle;
use uvmprof_fatbin::Source;

use super::recipes::{Input, Recipe};
use super::{budget, image};
use crate::driver::{InputKind, Options, SUCCESS, Status};

/// By handle.
static LINKS: Mutex<BTreeMap<usize, Link>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
pub struct Link {
    pub options: Options,
    /// nvJitLink's form of options.
    pub arguments: Vec<CString>,
    /// Each with the linker's own number for its kind.
    pub inputs: Vec<(u32, Input)>,
}

impl Link {
    pub fn with_options(options: Options) -> Self {
        Self {
            options: options.for_code(),
            ..Self::default()
        }
    }

    pub fn get(handle: Handle) -> Option<Self> {
        LINKS.lock().get(&handle.0).cloned()
    }

    pub fn recipe(self) -> Option<Recipe> {
        let inputs = Vec::from_iter(self.inputs.into_iter().map(|(_, input)| input));
        Recipe::linked(self.options, &inputs)
    }
}

/// Where an input is.
pub enum Place {
    Memory(*const u8, usize),
    File(*const c_char),
}

/// # Safety
///
/// `handle` must be where `call` puts its result.
pub unsafe fn create(link: Link, handle: *mut Handle, call: impl FnOnce() -> Status) -> Status {
    let status = call();
    if status == SUCCESS && budget::is_on() {
        // SAFETY: the linker has just written it.
        LINKS.lock().insert(unsafe { *handle }.0, link);
    }
    status
}

/// Without a `kind`, the contents tell.
///
/// # Safety
///
/// `place` must be as the linker requires of `call`.
pub unsafe fn add(
    handle: Handle,
    (number, kind): (u32, Option<InputKind>),
    place: Place,
    options: Options,
    call: impl FnOnce() -> Status,
) -> Status {
    let status = call();
    if status != SUCCESS || !budget::is_on() {
        return status;
    }
    // SAFETY: the linker has just read it.
    let bytes = unsafe {
        match place {
            Place::Memory(start, bytes) => Some(std::slice::from_raw_parts(start, bytes).to_vec()),
            Place::File(path) => image::read(path).map(|(_, bytes)| bytes),
        }
    };
    let mut links = LINKS.lock();
    match (links.get_mut(&handle.0), bytes) {
        (Some(link), Some(bytes)) => {
            let (kind, options) = (kind.unwrap_or_else(|| kind_of(&bytes)), options.for_code());
            link.inputs.push((
                number,
                Input {
                    kind,
                    bytes,
                    options,
                },
            ));
        }
        // It could not be made again.
        _ => drop(links.remove(&handle.0)),
    }
    status
}

fn kind_of(bytes: &[u8]) -> InputKind {
    const EM_CUDA: u8 = 190;
    match Source::from_bytes(bytes) {
        Source::Cubin(elf) if elf.get(18) == Some(&EM_CUDA) => InputKind::CUBIN,
        Source::Cubin(_) => InputKind::OBJECT,
        Source::Fatbin { .. } => InputKind::FATBIN,
        Source::Ptx(text) if text.starts_with(b"!<arch>") => InputKind::LIBRARY,
        Source::Ptx(_) => InputKind::PTX,
    }
}

/// # Safety
///
/// `cubin` must be where `call` puts the address of its result.
pub unsafe fn complete(
    handle: Handle,
    cubin: *mut *const u8,
    call: impl FnOnce() -> Status,
) -> Status {
    let status = call();
    if status == SUCCESS
        && !cubin.is_null()
        && let Some(recipe) = Link::get(handle).and_then(Link::recipe)
        // SAFETY: the driver has just made it.
        && let Ok(Source::Cubin(cubin)) = unsafe { Source::from_pointer((*cubin).cast()) }
    {
        recipe.remember(cubin);
    }
    status
}

pub fn destroy(handle: Handle, call: impl FnOnce() -> Status) -> Status {
    LINKS.lock().remove(&handle.0);
    call()
}
