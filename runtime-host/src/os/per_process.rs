//! State that a forked child must not inherit: a thread that it lacks may hold the lock.

use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering};

use parking_lot::{Mutex, MutexGuard};

pub struct PerProcess<T>(AtomicPtr<Mutex<T>>);

impl<T: Default + Send + 'static> PerProcess<T> {
    pub const fn new() -> Self {
        Self(AtomicPtr::new(ptr::null_mut()))
    }

    pub fn lock(&self) -> MutexGuard<'static, T> {
        let mut state = self.0.load(Ordering::Acquire);
        if state.is_null() {
            let new = Box::into_raw(Box::default());
            let swapped =
                (self.0).compare_exchange(state, new, Ordering::AcqRel, Ordering::Acquire);
            state = swapped.err().unwrap_or(new);
        }
        // SAFETY: it is a box that is never freed.
        unsafe { &*state }.lock()
    }

    /// For the child's fork handler.
    pub fn abandon(&self) {
        self.0.store(ptr::null_mut(), Ordering::Release);
    }
}
