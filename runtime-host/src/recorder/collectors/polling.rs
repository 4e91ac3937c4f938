//! Bounded waits for collectors.

use std::thread;
use std::time::{Duration, Instant};

use crate::os::debug_log::muting;

pub const LONGEST_COLLECTOR: Duration = Duration::from_secs(5);
pub const POLL_INTERVAL: Duration = Duration::from_micros(500);

/// Says whether it came true in time.
pub fn wait_until(limit: Duration, mut is_true: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !muting(true, &mut is_true) {
        match began.elapsed() {
            // A collector takes microseconds, and any sleep far longer.
            waited if waited < Duration::from_micros(100) => std::hint::spin_loop(),
            waited if waited < limit => thread::sleep((waited / 8).min(POLL_INTERVAL)),
            _ => return false,
        }
    }
    true
}
