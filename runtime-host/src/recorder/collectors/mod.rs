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
//!
//! A repeated launch has no collector. It gets an event at the same moments, or shares a later one's.

mod ended;
mod isolation;
mod locked;
mod ordering;
mod polling;

pub use self::ended::{may_defer, settle_repeats, wait};
pub use self::isolation::{isolate, protect};
pub use self::locked::{LockedStream, may_wait_for_host, note_outside_wait};
pub use self::ordering::*;
