//! The hardware queues that a context's streams share.
//!
//! A connection starts kernels in the order of their submission. So one that still waits for its
//! own stream holds up all that other streams have put behind it: a false dependency.

use std::collections::HashMap;

use super::queue::{Marker, Queue};

pub struct Connections {
    count: usize,
    /// By queue. NVIDIA does not say how it chooses, so they are given out in turn.
    assigned: HashMap<u64, usize>,
    /// The start of each one's latest kernel.
    latest_starts: HashMap<usize, Marker>,
}

impl Connections {
    pub fn new(count: usize) -> Self {
        Self {
            count,
            assigned: HashMap::new(),
            latest_starts: HashMap::new(),
        }
    }

    /// What the next kernel of `queue` must call before it runs.
    pub fn enqueue_kernel(&mut self, queue: &Queue) -> impl FnOnce() + Send + use<> {
        let next = self.assigned.len() % self.count;
        let connection = *self.assigned.entry(queue.id).or_insert(next);
        let start = Marker::detached();
        let earlier = self.latest_starts.insert(connection, start.clone());
        move || {
            earlier.iter().for_each(Marker::wait);
            start.reach();
        }
    }
}
