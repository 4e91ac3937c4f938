//! Each thread's stack of current contexts.

use std::cell::RefCell;
use std::mem::ManuallyDrop;

use uvmprof_virtual_abi::{Error, Handle, Result};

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
pub fn top() -> Result<Handle> {
    with_stack(|stack| stack.last().copied().unwrap_or_default())
}

pub fn push(handle: Handle) -> Result {
    with_stack(|stack| stack.push(handle))
}

pub fn pop() -> Result<Handle> {
    with_stack(Vec::pop)?.ok_or(Error::DeviceUninitialized)
}

/// Replaces the top of the stack; null only pops it.
pub fn set(handle: Handle) -> Result {
    with_stack(|stack| {
        stack.pop();
        stack.extend(Some(handle).filter(|it| *it != Handle::NULL));
    })
}

/// Pops a context that this thread destroyed.
pub fn forget(handle: Handle) {
    STACK.with(|stack| stack.borrow_mut().pop_if(|top| *top == handle));
}
