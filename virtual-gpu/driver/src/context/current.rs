//! Each thread's stack of current contexts.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use uvmprof_virtual_abi::{Error, Handle, Result};

use super::Context;
use crate::driver::Driver;

thread_local! {
    // Never dropped: exit handlers call CUDA after the thread's destructors have run.
    static STACK: ManuallyDrop<RefCell<Vec<Handle>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

fn with_stack<T>(change: impl FnOnce(&mut Vec<Handle>) -> T) -> Result<T> {
    Driver::get()?;
    Ok(STACK.with(|stack| change(&mut stack.borrow_mut())))
}

/// Null if the thread has no context.
pub fn handle() -> Result<Handle> {
    with_stack(|stack| stack.last().copied().unwrap_or_default())
}

pub(super) fn context() -> Result<Arc<Context>> {
    match handle()? {
        Handle::NULL => Err(Error::DeviceUninitialized),
        handle => Context::find(handle).map_err(|_| Error::ContextIsDestroyed),
    }
}

pub fn push(handle: Handle) -> Result {
    Context::find(handle)?;
    with_stack(|stack| stack.push(handle))
}

pub fn pop() -> Result<Handle> {
    with_stack(Vec::pop)?.ok_or(Error::DeviceUninitialized)
}

/// Replaces the top of the stack; null only pops it.
pub fn set(handle: Handle) -> Result {
    let replacement = (handle != Handle::NULL)
        .then(|| Context::find(handle))
        .transpose()?;
    with_stack(|stack| {
        stack.pop();
        stack.extend(replacement.map(|context| context.handle));
    })
}

/// Pops a context that this thread destroyed.
pub(super) fn forget(handle: Handle) {
    STACK.with(|stack| stack.borrow_mut().pop_if(|top| *top == handle));
}
