//! When a launch's collector is queued.
//!
//! A collector waits for its kernel. Queued at once, it would hold up other streams that share its
//! hardware queue, and stand between a kernel and its programmatic dependent. So it is put off
//! until it adds no wait: until the program queues other work behind that kernel, or the kernel has
//! ended.
//!
//! ```text
//! program   launch a   launch b   record an event   launch c   synchronise
//! stream    a          A b        B event           c                     C     capitals are collectors
//! ```
//!
//! Where even that would harm the program, the next launch joins the epoch of the last.

mod ended;
mod locked;
mod ordering;
mod polling;

pub use self::ended::{may_defer, wait};
pub use self::locked::{LockedStream, note_outside_wait};
pub use self::ordering::*;
