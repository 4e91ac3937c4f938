//! The handle of the thread that collects launches which no call of the program follows.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;

#[derive(Default)]
pub struct Poller {
    is_stopped: AtomicBool,
    /// Holds `None` if it could not start.
    thread: OnceLock<Option<Thread>>,
}

impl Poller {
    /// Starts it the first time.
    pub fn is_running(&self, start: impl FnOnce() -> Option<Thread>) -> bool {
        !self.is_stopped() && self.thread.get_or_init(start).is_some()
    }

    pub fn wake(&self) {
        self.thread
            .get()
            .into_iter()
            .flatten()
            .for_each(Thread::unpark);
    }

    /// For the program's exit. From then on, nothing is left to queue a collector later.
    pub fn stop(&self) {
        self.is_stopped.store(true, Ordering::SeqCst);
    }

    pub fn is_stopped(&self) -> bool {
        self.is_stopped.load(Ordering::SeqCst)
    }
}
