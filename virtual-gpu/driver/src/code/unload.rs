//! Unloading modules and libraries.

use uvmprof_virtual_abi::{Error, Handle, Result, ensure};

use super::function;
use super::library::{self, Library};
use super::module::{self, Module};
use crate::streams::capture;

pub fn module(handle: Handle) -> Result {
    let module = Module::get(handle)?;
    ensure(module.library == Handle::NULL, Error::NotPermitted)?;
    capture::forbid_in_context(module.context.id)?;
    module.context.schedule.wait_for_kernels();
    unload_where(|other| other.handle == handle);
    module.context.after_waiting()
}

/// Waits for no kernel, because the runtime unloads its libraries at exit.
pub fn library(handle: Handle) -> Result {
    let contexts = Vec::from_iter(Library::get(handle)?.modules.lock().keys().copied());
    contexts
        .into_iter()
        .try_for_each(capture::forbid_in_context)?;
    library::KERNELS.remove_all(|kernel| kernel.library.handle == handle);
    unload_where(|module| module.library == handle);
    library::LIBRARIES.remove(handle).map(drop)
}

pub fn all_in_context(context_id: u64) {
    for library in library::LIBRARIES.all() {
        library.modules.lock().remove(&context_id);
    }
    unload_where(|module| module.context.id == context_id);
}

/// Ends the handles of some modules and their functions. Running kernels keep what they need.
fn unload_where(matches: impl Fn(&Module) -> bool) {
    function::FUNCTIONS.remove_all(|function| matches(&function.module));
    module::MODULES.remove_all(matches);
}
