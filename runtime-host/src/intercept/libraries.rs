//! Stands in for the functions in the table of `uvmprof_libraries`, whatever their signatures.
//!
//! Each function has a *stub* that passes on its number. The first set of stubs is exported, for
//! code that is linked to a library. Each further set is for one copy of a library, for `dlsym`.

use std::arch::global_asm;
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_void};
use std::sync::OnceLock;

use parking_lot::Mutex;
use uvmprof_libraries::{Call, Library, MAX_WORDS, Routine, routines};

use super::process;
use crate::os::loader::{self, Scope};
use crate::os::panics::contain;
use crate::recorder::library_calls::Running;

const COUNT: usize = include!(concat!(env!("OUT_DIR"), "/count"));
const COPIES: usize = 12;
const STUB_BYTES: usize = 16;
const IN_REGISTERS: usize = 6;
/// `NOT_INITIALIZED`, or for NCCL an error of CUDA's.
const MISSING: u64 = 1;

static SLOTS: [OnceLock<Scope>; COPIES] = [const { OnceLock::new() }; COPIES];

// No function in the table has more than two floating-point parameters, so the last two of their
// registers are free for the stub's number and the stack pointer.
global_asm!(
    ".pushsection .text.uvmprof_library_stubs, \"ax\", @progbits",
    ".set .Lstub_number, 0",
    ".macro library_stub",
    "endbr64",
    "mov eax, offset .Lstub_number",
    "jmp .Lstubs_end",
    ".balign {bytes}",
    ".set .Lstub_number, .Lstub_number + 1",
    ".endm",
    ".balign {bytes}",
    ".globl uvmprof_library_stubs",
    ".hidden uvmprof_library_stubs",
    "uvmprof_library_stubs:",
    include_str!(concat!(env!("OUT_DIR"), "/exports.s")),
    ".rept {more}",
    "library_stub",
    ".endr",
    ".Lstubs_end:",
    "movq xmm6, rax",
    "movq xmm7, rsp",
    "jmp {dispatch}",
    ".purgem library_stub",
    ".popsection",
    bytes = const STUB_BYTES,
    more = const COUNT * COPIES,
    dispatch = sym dispatch,
);

unsafe extern "C" {
    static uvmprof_library_stubs: u8;
}

#[repr(C)]
#[derive(Clone, Copy)]
struct OnStack([u64; MAX_WORDS - IN_REGISTERS]);

type Function = unsafe extern "C-unwind" fn(u64, u64, u64, u64, u64, u64, f64, f64, OnStack) -> u64;

/// A function ignores the arguments beyond its own.
unsafe fn call(address: usize, words: &[u64; MAX_WORDS], [x, y]: [f64; 2]) -> u64 {
    let [a, b, c, d, e, f, rest @ ..] = *words;
    // SAFETY: the caller passes a function, and its arguments.
    unsafe {
        std::mem::transmute::<usize, Function>(address)(a, b, c, d, e, f, x, y, OnStack(rest))
    }
}

impl Library for Scope {
    fn id(&self) -> usize {
        self.0
    }

    unsafe fn call(&self, name: &'static CStr, arguments: &[u64]) -> bool {
        let mut words = [0; MAX_WORDS];
        words[..arguments.len()].copy_from_slice(arguments);
        let found = remembered((self.0, name.as_ptr() as usize), || {
            Some((*self, self.symbol(name)? as usize))
        });
        // SAFETY: the caller's promise.
        found.is_some_and(|(_, address)| unsafe { call(address, &words, [0.0; 2]) } as u32 == 0)
    }
}

/// A library and a function in it.
type Target = (Scope, usize);

/// The loader takes microseconds to answer. The lock is never waited for, as a forked child may find it taken.
fn remembered(key: (usize, usize), find: impl FnOnce() -> Option<Target>) -> Option<Target> {
    static KNOWN: Mutex<BTreeMap<(usize, usize), Option<Target>>> = Mutex::new(BTreeMap::new());
    let known = KNOWN.try_lock().and_then(|known| known.get(&key).copied());
    known.unwrap_or_else(|| {
        let found = find();
        KNOWN.try_lock().map(|mut known| known.insert(key, found));
        found
    })
}

/// What a call would have reached without us.
fn target(stub: usize, routine: &Routine, caller: usize) -> Option<Target> {
    let name = CString::new(routine.name.as_str()).ok()?;
    let library = match (stub / COUNT).checked_sub(1) {
        Some(slot) => *SLOTS[slot].get()?,
        None => {
            // The caller's own libraries come first: there may be two versions, with one name.
            let callers =
                loader::path_of(caller as *const c_void).and_then(|path| Scope::of_library(&path));
            let mut scopes = callers.into_iter().chain([Scope::NEXT]);
            scopes
                .find_map(|it| it.library_with(&name))
                .or_else(|| loader::any_library_with(&name))?
        }
    };
    Some((library, library.symbol(&name)? as usize))
}

#[allow(clippy::too_many_arguments)]
unsafe extern "C-unwind" fn dispatch(
    a: u64,
    b: u64,
    c: u64,
    d: u64,
    e: u64,
    f: u64,
    x: f64,
    y: f64,
    _: f64,
    _: f64,
    _: f64,
    _: f64,
    stub: f64,
    stack: f64,
) -> u64 {
    let (stub, stack) = (stub.to_bits() as usize, stack.to_bits() as *const u64);
    let (routine, mut words) = (&routines()[stub % COUNT], [0; MAX_WORDS]);
    words[..IN_REGISTERS].copy_from_slice(&[a, b, c, d, e, f]);
    // SAFETY: the return address is on top, and the other arguments follow. Beyond them are the callers' frames.
    let caller = unsafe {
        words[IN_REGISTERS..].copy_from_slice(&stack.add(1).cast::<OnStack>().read().0);
        *stack as usize
    };
    let Some((library, address)) =
        contain(|| remembered((stub, caller), || target(stub, routine, caller))).flatten()
    else {
        return MISSING;
    };
    let running = Running::begin(routine);
    // SAFETY: the arguments are the program's own.
    let result = unsafe { call(address, &words, [x, y]) };
    // SAFETY: likewise; `end` heeds the status.
    let call = unsafe { Call::new(routine, &words, &library) };
    contain(|| running.end(process::session(), &call, result as u32));
    result
}

/// The stub that `dlsym` should give in place of a library's function.
pub fn hook(scope: Scope, name: &CStr) -> Option<*mut c_void> {
    let text = name
        .to_str()
        .ok()
        .filter(|it| it.starts_with("cu") || it.starts_with("nccl"))?;
    let index = routines()
        .binary_search_by(|it| it.name.as_str().cmp(text))
        .ok()?;
    // A global search already finds our export, and `RTLD_NEXT` wants what lies beyond its caller.
    let library = Some(scope)
        .filter(|it| ![Scope::GLOBAL, Scope::NEXT].contains(it))?
        .library_with(name)?;
    let slot = SLOTS
        .iter()
        .position(|slot| *slot.get_or_init(|| library) == library)?;
    Some(
        (&raw const uvmprof_library_stubs)
            .wrapping_add(((slot + 1) * COUNT + index) * STUB_BYTES)
            .cast_mut()
            .cast(),
    )
}
