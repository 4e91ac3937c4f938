//! Hooks for NVRTC and nvJitLink, which make cubins without the driver. They only take notes.
//!
//! A process may have several copies of each, and a handle is good for one. So each copy gets a
//! slot, and hooks of its own.

use std::arch::naked_asm;
use std::ffi::{CStr, CString, c_char, c_void};

use std::sync::OnceLock;

use uvmprof_cuda_abi::Handle;

use crate::driver::{InputKind, Options, SUCCESS, Status};
use crate::os::loader::{self, Scope, c_string};
use crate::os::panics::{around, contain};
use crate::recorder::load::budget;
use crate::recorder::load::links::{self, Link, Place};
use crate::recorder::load::recipes::Recipe;

/// `NVRTC_ERROR_INTERNAL_ERROR`, and for nvJitLink an error too.
const MISSING: Status = Status(11);

static SLOTS: [OnceLock<Scope>; 4] = [const { OnceLock::new() }; 4];

/// Calls a library's own function, with the types of `nvrtc.h` or `nvJitLink.h`.
macro_rules! call {
    ($library:expr, $name:expr, $($argument:expr => $type:ty),*) => {
        $library.symbol($name).map_or(MISSING, |address| {
            std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> Status>(address)($($argument),*)
        })
    };
}

macro_rules! hooks {
    ($($name:ident($($parameter:ident: $type:ty),*) |$library:pat_param, $call:ident| $body:expr;)*) => {
        /// The hook for each slot.
        fn hooks_for(name: &CStr) -> Option<[*const c_void; 4]> {
            $(if name.to_bytes() == stringify!($name).as_bytes() {
                unsafe extern "C" fn hook<const SLOT: usize>($($parameter: $type),*) -> Status {
                    let Some(&library) = SLOTS[SLOT].get() else { return MISSING };
                    let $library = library;
                    // SAFETY: the arguments are the program's own, and a hook reads only what the
                    // library reads or has just written.
                    unsafe {
                        let real = || call!(library, c_string!(stringify!($name)), $($parameter => $type),*);
                        around(&real, |$call| $body)
                    }
                }
                return Some([hook::<0> as _, hook::<1> as _, hook::<2> as _, hook::<3> as _]);
            })*
            None
        }
    };
}

hooks! {
    nvrtcGetCUBIN(program: Handle, cubin: *mut u8) |library, call| note_compiled(library, program, cubin, call());

    nvJitLinkCreate(link: *mut Handle, count: u32, arguments: *const *const c_char) |_, call| {
        let each = (0..count as usize).map_while(|at| arguments.as_ref().and_then(|_| (*arguments.add(at)).as_ref()));
        let arguments = each.map(|argument| CStr::from_ptr(argument).into()).collect();
        links::create(Link { arguments, ..Link::default() }, link, call)
    };
    nvJitLinkAddData(link: Handle, kind: u32, data: *const u8, bytes: usize, name: *const c_char) |_, call|
        links::add(link, input_kind(kind), Place::Memory(data, bytes), Options::default(), call);
    nvJitLinkAddFile(link: Handle, kind: u32, path: *const c_char) |_, call|
        links::add(link, input_kind(kind), Place::File(path), Options::default(), call);
    nvJitLinkGetLinkedCubin(link: Handle, cubin: *mut u8) |library, call| note_linked(library, link, cubin, call());
    nvJitLinkDestroy(link: *mut Handle) |_, call| links::destroy(link.as_ref().copied().unwrap_or_default(), call);
}

/// The hook that `dlsym` should give in place of a library's function.
pub fn hook(scope: Scope, name: &CStr) -> Option<*mut c_void> {
    let hooks = hooks_for(name).filter(|_| scope != Scope::NEXT && budget::is_on())?;
    let scope = if scope == Scope::GLOBAL {
        Scope::NEXT
    } else {
        scope
    };
    let library = scope.library_with(name)?;
    let slot = SLOTS
        .iter()
        .position(|slot| *slot.get_or_init(|| library) == library)?;
    Some(hooks[slot].cast_mut())
}

/// For programs that are linked to NVRTC. Passes on its return address, which tells whose copy is meant.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn nvrtcGetCUBIN(program: Handle, cubin: *mut u8) -> Status {
    naked_asm!("mov rdx, [rsp]", "jmp {}", sym get_cubin_for)
}

unsafe extern "C" fn get_cubin_for(
    program: Handle,
    cubin: *mut u8,
    caller: *const c_void,
) -> Status {
    const NAME: &CStr = c"nvrtcGetCUBIN";
    let callers = loader::path_of(caller).and_then(|path| Scope::of_library(&path));
    let loaded = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so.11.2"].into_iter();
    let loaded = loaded.filter_map(|name| Scope::of_library(name.as_ref()));
    let mut scopes = callers.into_iter().chain([Scope::NEXT]).chain(loaded);
    let Some(library) = scopes.find_map(|scope| scope.library_with(NAME)) else {
        return MISSING;
    };
    // SAFETY: the arguments are the program's own.
    unsafe {
        let status = call!(library, NAME, program => Handle, cubin => *mut u8);
        contain(|| note_compiled(library, program, cubin, status));
        status
    }
}

unsafe fn note_compiled(library: Scope, program: Handle, cubin: *mut u8, status: Status) -> Status {
    let recipe = || {
        // SAFETY: the program is NVRTC's, and compiled.
        Recipe::compiled(unsafe { output(library, c"nvrtcGetPTXSize", c"nvrtcGetPTX", program) }?)
    };
    // SAFETY: the caller passes what the call was given.
    unsafe {
        note(
            status,
            size(library, c"nvrtcGetCUBINSize", program),
            cubin,
            recipe,
        )
    }
}

unsafe fn note_linked(library: Scope, handle: Handle, cubin: *mut u8, status: Status) -> Status {
    let recipe = || {
        let link = Link::get(handle)?;
        let is_optimised = link.arguments.iter().any(|argument| argument == c"-lto");
        // SAFETY: these inputs have just linked.
        let ptx = is_optimised.then(|| unsafe { optimised_ptx(library, &link) });
        match ptx.flatten() {
            Some(ptx) => Recipe::compiled(ptx),
            None => link.recipe(),
        }
    };
    // SAFETY: the caller passes what the call was given.
    unsafe {
        note(
            status,
            size(library, c"nvJitLinkGetLinkedCubinSize", handle),
            cubin,
            recipe,
        )
    }
}

unsafe fn note(
    status: Status,
    bytes: Option<usize>,
    cubin: *mut u8,
    recipe: impl FnOnce() -> Option<Recipe>,
) -> Status {
    if let Some(bytes) = bytes.filter(|_| status == SUCCESS && budget::is_on())
        && let Some(recipe) = recipe()
    {
        // SAFETY: the library has just written that many.
        recipe.remember(unsafe { std::slice::from_raw_parts(cubin, bytes) });
    }
    status
}

/// Link-time optimisation starts from IR. Linking that again with `-ptx` gives its PTX, but is
/// refused if some input has no IR.
unsafe fn optimised_ptx(library: Scope, link: &Link) -> Option<Vec<u8>> {
    let arguments = link
        .arguments
        .iter()
        .map(CString::as_c_str)
        .chain([c"-ptx"]);
    let arguments = Vec::from_iter(arguments.map(CStr::as_ptr));
    let mut own = Handle::NULL;
    // SAFETY: all pointers are to live values, and the handle is ours.
    unsafe {
        let created = call!(library, c"nvJitLinkCreate", &mut own => *mut Handle,
            arguments.len() as u32 => u32, arguments.as_ptr() => *const *const c_char);
        let is_linked = created == SUCCESS
            && link.inputs.iter().all(|(kind, input)| {
                let bytes = [input.bytes.as_slice(), b"\0"].concat();
                call!(library, c"nvJitLinkAddData", own => Handle, *kind => u32, bytes.as_ptr() => *const u8,
                    input.bytes.len() => usize, c"input".as_ptr() => *const c_char) == SUCCESS
            })
            && call!(library, c"nvJitLinkComplete", own => Handle) == SUCCESS;
        let ptx = is_linked.then(|| {
            output(
                library,
                c"nvJitLinkGetLinkedPtxSize",
                c"nvJitLinkGetLinkedPtx",
                own,
            )
        });
        if own != Handle::NULL {
            let _ = call!(library, c"nvJitLinkDestroy", &mut own => *mut Handle);
        }
        ptx.flatten()
    }
}

unsafe fn size(library: Scope, getter: &CStr, handle: Handle) -> Option<usize> {
    let mut bytes = 0;
    // SAFETY: the caller names such a function, and passes a handle of that library.
    let status = unsafe { call!(library, getter, handle => Handle, &mut bytes => *mut usize) };
    (status == SUCCESS && bytes > 0).then_some(bytes)
}

unsafe fn output(
    library: Scope,
    size_getter: &CStr,
    getter: &CStr,
    handle: Handle,
) -> Option<Vec<u8>> {
    // SAFETY: as for `size`, and there is room for the output and a NUL.
    unsafe {
        let mut bytes = vec![0; size(library, size_getter, handle)? + 1];
        (call!(library, getter, handle => Handle, bytes.as_mut_ptr() => *mut u8) == SUCCESS)
            .then_some(bytes)
    }
}

/// From `nvJitLinkInputType`.
fn input_kind(number: u32) -> (u32, Option<InputKind>) {
    use InputKind as Kind;
    let kinds = [
        Kind::CUBIN,
        Kind::PTX,
        Kind::IR,
        Kind::FATBIN,
        Kind::OBJECT,
        Kind::LIBRARY,
    ];
    (
        number,
        kinds.get((number as usize).wrapping_sub(1)).copied(),
    )
}
