//! A count that goes down by itself.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Clone, Default)]
pub struct Counter(Arc<AtomicUsize>);

/// Counts until it is dropped.
pub struct CounterGuard(Counter, usize);

impl Counter {
    pub fn count(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, count: usize) -> CounterGuard {
        self.0.fetch_add(count, Ordering::Relaxed);
        CounterGuard(self.clone(), count)
    }
}

impl Drop for CounterGuard {
    fn drop(&mut self) {
        self.0.0.fetch_sub(self.1, Ordering::Relaxed);
    }
}
