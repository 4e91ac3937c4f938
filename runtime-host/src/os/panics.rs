//! A panic that reached the program's frames would abort it.

use std::cell::OnceCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

/// Called after each panic that is contained, so that the trace can say that events were lost.
pub static ON_PANIC: OnceLock<fn()> = OnceLock::new();

/// Gives `None` if `work` panics.
pub fn contain<T>(work: impl FnOnce() -> T) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    if outcome.is_err()
        && let Some(report) = ON_PANIC.get()
    {
        let _ = catch_unwind(report);
    }
    outcome.ok()
}

/// Whatever becomes of `action`, the program's call is made at most once, and a panic gives that
/// call's status.
pub fn around<S: Copy>(real: &dyn Fn() -> S, action: impl FnOnce(&dyn Fn() -> S) -> S) -> S {
    let made = OnceCell::new();
    let call = || *made.get_or_init(real);
    contain(|| action(&call)).unwrap_or_else(call)
}
