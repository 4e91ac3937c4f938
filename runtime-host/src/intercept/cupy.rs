//! Learns of the arrays in CuPy's pools, through a hook that is installed as CuPy is imported.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use uvmprof_libraries::PoolChange;

use super::process;
use crate::os::loader::{self, Scope};
use crate::os::panics::contain;

const SCRIPT: &str = include_str!("cupy_hook.py");

/// The interpreter holds its lock while it looks for an extension's entry point, so Python can run.
pub fn watch_if_importing(scope: Scope, name: &CStr) -> Option<()> {
    let path = loader::path_of(scope.symbol(Some(name).filter(|it| *it == c"PyInit_memory")?)?)?;
    let run = Scope::GLOBAL
        .symbol(c"PyRun_SimpleString")
        .filter(|_| path.parent().is_some_and(|it| it.ends_with("cupy/cuda")))?;
    // It has globals of its own, so that the script sees none of it.
    let code = format!(
        "exec(compile({SCRIPT:?} 'watch({})', '<uvmprof>', 'exec'), {{}})",
        note as *const () as usize
    );
    let code = CString::new(code).ok()?;
    // SAFETY: that is its type in `Python.h`.
    unsafe {
        std::mem::transmute::<*mut c_void, unsafe extern "C" fn(*const c_char) -> c_int>(run)(
            code.as_ptr(),
        )
    };
    Some(())
}

/// With no bytes, the array is given back.
extern "C" fn note(address: u64, bytes: u64) {
    let change = match bytes {
        0 => PoolChange::Returned { address },
        _ => PoolChange::Taken { address, bytes },
    };
    contain(|| process::session().inspect(|session| session.change_pool(change)));
}
