//! How we learn that the program wants CUPTI, before it would be refused.
//!
//! | It uses | We see |
//! |---|---|
//! | the copy that we use | a call that starts or changes a session, through our export or `dlsym` |
//! | another copy, shared or static | that copy asking the driver for its table of callbacks |

#![allow(non_snake_case)]

use std::arch::naked_asm;
use std::ffi::{CStr, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{mem, ptr};

use super::{abi, client, dynamic, find};
use crate::driver;
use crate::os::loader::{self, Scope, c_string};
use crate::os::panics;

/// The id of that table. CUPTI and its libnvperf ask for it; the runtime and the maths libraries do not.
const CALLBACK_TABLE: [u8; 16] = 0x2c8e0ad8_0710_ab4e_90dd_54719fe5f74b_u128.to_be_bytes();

/// Each takes up to four pointers or integers, so one signature passes them all on.
type Claim = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;

macro_rules! claims {
    ($($name:ident)*) => {
        const NAMES: &[&CStr] = &[$(c_string!(stringify!($name))),*];

        $(mod $name {
            use super::*;

            /// The function of each copy that `dlsym` has been asked about.
            pub static REAL: [OnceLock<usize>; 4] = [const { OnceLock::new() }; 4];
            pub const HOOKS: [Claim; 4] = [hook::<0>, hook::<1>, hook::<2>, hook::<3>];

            unsafe extern "C" fn hook<const COPY: usize>(a: usize, b: usize, c: usize, d: usize) -> u32 {
                // SAFETY: the arguments are the program's own, for this function.
                unsafe { claim(REAL[COPY].get().map(|it| *it as _), [a, b, c, d]) }
            }

            /// Passes on its return address, which tells whose copy is meant.
            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                naked_asm!("mov r8, [rsp]", "jmp {}", sym exported)
            }

            unsafe extern "C" fn exported(a: usize, b: usize, c: usize, d: usize, caller: *const c_void) -> u32 {
                let real = panics::contain(|| meant_by(caller, c_string!(stringify!($name))));
                // SAFETY: as above.
                unsafe { claim(real.flatten(), [a, b, c, d]) }
            }
        })*

        fn hooks_for(name: &CStr) -> Option<(&'static [OnceLock<usize>; 4], [Claim; 4])> {
            $(if name.to_bytes() == stringify!($name).as_bytes() {
                return Some((&$name::REAL, $name::HOOKS));
            })*
            None
        }
    };
}

claims! {
    cuptiSubscribe cuptiSubscribe_v2 cuptiFinalize cuptiSetThreadIdType
    cuptiActivityRegisterCallbacks cuptiActivityRegisterTimestampCallback cuptiActivitySetAttribute
    cuptiActivityConfigureUnifiedMemoryCounter cuptiActivityConfigurePCSampling
    cuptiActivityEnable cuptiActivityEnableAndDump cuptiActivityEnableContext
    cuptiActivityEnableHWTrace cuptiActivityEnableLatencyTimestamps cuptiActivityDisable
    cuptiProfilerInitialize cuptiPCSamplingEnable cuptiSassMetricsSetConfig cuptiEventGroupCreate
}

unsafe fn claim(real: Option<*mut c_void>, [a, b, c, d]: [usize; 4]) -> u32 {
    let Some(real) = real else {
        return abi::NOT_INITIALIZED;
    };
    panics::contain(|| client::give_to(&file_of(real)));
    // SAFETY: the caller passes one of those functions, and its arguments.
    unsafe { mem::transmute::<*mut c_void, Claim>(real)(a, b, c, d) }
}

fn file_of(address: *const c_void) -> PathBuf {
    loader::path_of(address).unwrap_or_default()
}

fn is_our_export(address: *mut c_void) -> bool {
    file_of(address) == loader::own_path()
}

/// What `caller` would have called without us.
fn meant_by(caller: *const c_void, name: &CStr) -> Option<*mut c_void> {
    let in_scope = |scope: Scope| scope.symbol(name).filter(|it| !is_our_export(*it));
    let in_library = |file: &Path| in_scope(Scope::of_library(file)?);
    // The last is for a caller that jumped here, or that was linked to us before CUPTI.
    let in_any_copy = || {
        let mut copies = find::mapped_files();
        copies.retain(|file| is_named(file, "libcupti"));
        copies.sort_by_key(|file| client::is_our_copy(file));
        copies.iter().find_map(|file| in_library(file))
    };
    (loader::path_of(caller).and_then(|file| in_library(&file)))
        .or_else(|| in_scope(Scope::NEXT))
        .or_else(in_any_copy)
}

fn is_named(file: &Path, start: &str) -> bool {
    (file.file_name()).is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// What `dlsym` should give, if not its own answer.
pub fn hook(scope: Scope, name: &CStr) -> Option<*mut c_void> {
    if name == c"cuGetExportTable" {
        let real = driver::symbol(name).filter(|_| scope != Scope::NEXT)?;
        REAL_GET_TABLE.store(real, Ordering::Relaxed);
        return (scope.symbol(name)? == real).then_some(get_table as _);
    }
    let (copies, hooks) = hooks_for(name).filter(|_| scope != Scope::NEXT)?;
    let scope = if scope == Scope::GLOBAL {
        Scope::of_program()
    } else {
        scope
    };
    let real = scope.symbol(name).filter(|it| !is_our_export(*it))?;
    let fits = |copy: &OnceLock<usize>| *copy.get_or_init(|| real as usize) == real as usize;
    let hook = copies.iter().position(fits).map(|copy| hooks[copy] as _);
    Some(hook.unwrap_or_else(|| {
        client::give_to(&file_of(real));
        real
    }))
}

/// Whether something that is loaded can call this copy unseen, as the loader finds it before us.
pub fn could_bypass_us(copy: &Path) -> bool {
    let first = Scope::of_program().symbol(NAMES[0]);
    first.is_some_and(|first| file_of(first) == copy)
        && dynamic::objects_that_name(NAMES)
            .iter()
            .any(|file| *file != copy && *file != loader::own_path())
}

static REAL_GET_TABLE: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());

/// Jumps to the driver's function, which so sees its real caller.
#[unsafe(naked)]
unsafe extern "C" fn get_table() {
    naked_asm!(
        "push rdi",
        "push rsi",
        "mov rdi, [rsp + 16]",
        "sub rsp, 8",
        "call {note}",
        "add rsp, 8",
        "pop rsi",
        "pop rdi",
        "jmp rax",
        note = sym note_table,
    )
}

extern "C" fn note_table(caller: *const c_void, id: Option<&[u8; 16]>) -> *mut c_void {
    if id == Some(&CALLBACK_TABLE) {
        panics::contain(|| {
            let file = file_of(caller);
            if !client::is_our_copy(&file) && !is_named(&file, "libnvperf") {
                client::give_to(&file);
            }
        });
    }
    REAL_GET_TABLE.load(Ordering::Relaxed)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::sources::cupti::tests::toolkits;

    #[test]
    fn each_cupti_knows_the_table_and_no_runtime_does() {
        for toolkit in toolkits() {
            let knows = |name| {
                let bytes = fs::read(toolkit.join("lib").join(name)).unwrap();
                memchr::memmem::find(&bytes, &CALLBACK_TABLE).is_some()
            };
            assert!(knows("libcupti.so") && !knows("libcudart.so") && !knows("libcudart_static.a"));
        }
    }

    #[test]
    fn the_newest_cupti_has_every_function_that_we_export() {
        let file = toolkits().pop().unwrap().join("lib/libcupti.so");
        let cupti = dynamic::load_unlisted(&file).unwrap();
        for name in NAMES {
            assert!(cupti.symbol(name).is_some(), "{name:?}");
        }
    }
}
