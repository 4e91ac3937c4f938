//! The queues of one context, and the legacy stream's ordering among them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::connections::Connections;
use super::queue::{Marker, Queue};

/// A number for the calling thread, which no other ever gets. It still works in exit handlers.
pub fn thread_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    thread_local! {
        static NUMBER: u64 = NEXT.fetch_add(1, Ordering::Relaxed);
    }
    NUMBER.with(|number| *number)
}

pub struct Schedule {
    pub legacy: Arc<Queue>,
    /// Every queue. Its worker keeps that of a destroyed stream alive until it has drained.
    queues: Mutex<Vec<Weak<Queue>>>,
    per_thread: Mutex<HashMap<u64, Arc<Queue>>>,
    connections: Mutex<Connections>,
}

impl Schedule {
    pub fn new(connections: usize) -> Self {
        let legacy = Queue::new(true, 0);
        Self {
            queues: Mutex::new(vec![Arc::downgrade(&legacy)]),
            legacy,
            per_thread: Mutex::default(),
            connections: Mutex::new(Connections::new(connections)),
        }
    }

    pub fn add_queue(&self, blocking: bool, priority: i32) -> Arc<Queue> {
        let queue = Queue::new(blocking, priority);
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    pub fn per_thread_queue(&self) -> Arc<Queue> {
        let mut queues = self.per_thread.lock();
        queues
            .entry(thread_number())
            .or_insert_with(|| self.add_queue(true, 0))
            .clone()
    }

    pub fn push(
        &self,
        queue: &Arc<Queue>,
        runs_kernels: bool,
        job: impl FnOnce() + Send + 'static,
    ) -> Marker {
        // Held throughout, so that of two racing submissions one is ordered after the other.
        let queues = self.queues.lock();
        let earlier = self.implicit_dependencies(&queues, queue);
        let start = runs_kernels.then(|| self.connections.lock().enqueue_kernel(queue));
        let job = move || {
            earlier.iter().for_each(Marker::wait);
            start.into_iter().for_each(|start| start());
            job();
        };
        queue.push(Box::new(job), runs_kernels)
    }

    /// What must finish for `queue` to be idle. The legacy stream also waits for blocking ones.
    pub fn pending(&self, queue: &Arc<Queue>) -> Vec<Marker> {
        if queue.id == self.legacy.id {
            let queues = self.all_queues();
            queues
                .iter()
                .filter(|queue| queue.blocking)
                .map(Queue::tail)
                .collect()
        } else {
            vec![queue.tail()]
        }
    }

    /// The points after everything submitted so far.
    pub fn tails(&self) -> Vec<Marker> {
        self.all_queues().iter().map(Queue::tail).collect()
    }

    pub fn wait_for_everything(&self) {
        self.tails().iter().for_each(Marker::wait);
    }

    pub fn wait_for_kernels(&self) {
        let markers: Vec<_> = self.all_queues().iter().map(Queue::kernel_tail).collect();
        markers.iter().for_each(Marker::wait);
    }

    fn all_queues(&self) -> Vec<Arc<Queue>> {
        self.queues
            .lock()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    fn implicit_dependencies(&self, queues: &[Weak<Queue>], queue: &Queue) -> Vec<Marker> {
        if queue.id == self.legacy.id {
            let others = queues.iter().filter_map(Weak::upgrade);
            let others = others.filter(|other| other.blocking && other.id != queue.id);
            others.map(|other| other.tail()).collect()
        } else if queue.blocking {
            vec![self.legacy.tail()]
        } else {
            Vec::new()
        }
    }
}
