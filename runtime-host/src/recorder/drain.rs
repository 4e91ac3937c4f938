//! The thread that empties the rings. A collector may be waiting for it, so it makes no CUDA call,
//! takes no hook's lock and does no I/O.
//!
//! Nor does it block on a channel. That would register a thread-local destructor, which needs the
//! loader's lock, and a library that launches kernels while `dlopen` initialises it holds that.

use std::collections::HashMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use uvmprof_runtime_device::Placement;
use uvmprof_runtime_device::ring::SLOTS;
use uvmprof_trace::{Event, GpuId, LaunchId};

use super::epochs::{EpochBuilder, Submission, Timeline};
use super::ring::Ring;
use crate::driver::ContextId;
use crate::os::settings::DetailOptions;
use crate::os::{clock, threads};
use crate::sink::Sink;

const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);
/// Even with no launch in flight, records come from what was queued for a refused one.
const IDLE_PAUSE: Duration = Duration::from_millis(100);
/// A kernel may have faulted or spin for ever, so waits for collectors are bounded.
pub const LONGEST_STALL: Duration = Duration::from_secs(2);
pub const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// What one context's launching threads share with the drain.
pub struct SharedRing {
    pub context: ContextId,
    pub gpu: GpuId,
    pub ring: Ring,
    pub detail: DetailOptions,
    /// Epochs that were submitted, and neither collected nor cancelled.
    pub in_flight: AtomicU64,
    /// Epochs that were collected or cancelled.
    pub finished: AtomicU64,
}

impl SharedRing {
    fn finish_epoch(&self) {
        self.in_flight.fetch_sub(1, Ordering::Release);
        self.finished.fetch_add(1, Ordering::Release);
    }
}

/// Each is sent before the GPU can publish a record that depends on it.
pub enum Message {
    Attach(Arc<SharedRing>),
    Placed(ContextId, Vec<Placement>),
    Submitted(ContextId, Submission),
    Cancelled(ContextId, LaunchId),
    /// The context is gone. Whatever it has not published is lost.
    Detach(ContextId),
    /// Dropping the sender says that all that was published before has been passed on.
    CatchUp(Sender<()>),
}

pub struct Drain {
    messages: Sender<Message>,
    thread: Thread,
}

impl Drain {
    pub fn start(sink: &'static dyn Sink) -> io::Result<Self> {
        let (sender, messages) = mpsc::channel();
        let worker = Worker {
            sink,
            messages,
            contexts: HashMap::new(),
            timelines: HashMap::new(),
        };
        let thread = threads::spawn("uvmprof-drain", move || worker.run())?;
        Ok(Self {
            messages: sender,
            thread,
        })
    }

    pub fn send(&self, message: Message) {
        // The thread lives as long as the process.
        let _ = self.messages.send(message);
        self.thread.unpark();
    }

    pub fn catch_up(&self) {
        let (done, caught_up) = mpsc::channel();
        self.send(Message::CatchUp(done));
        let _ = caught_up.recv_timeout(LONGEST_WAIT);
    }
}

/// Waits, within bounds, for as many launches as are now in flight: other threads may go on
/// launching.
pub fn settle(rings: &[Arc<SharedRing>]) {
    let count = |counter: &AtomicU64| counter.load(Ordering::Acquire);
    let goals = Vec::from_iter((rings.iter()).map(|it| count(&it.in_flight) + count(&it.finished)));
    let owed = || -> u64 {
        let each = rings.iter().zip(&goals);
        each.map(|(it, goal)| (goal.saturating_sub(count(&it.finished))).min(count(&it.in_flight)))
            .sum()
    };
    let began = Instant::now();
    let (mut left, mut progressed) = (owed(), began);
    while left > 0 && progressed.elapsed() < LONGEST_STALL && began.elapsed() < LONGEST_WAIT {
        thread::sleep(LONGEST_PAUSE);
        if std::mem::replace(&mut left, owed()) != left {
            progressed = Instant::now();
        }
    }
}

struct Worker {
    sink: &'static dyn Sink,
    messages: Receiver<Message>,
    contexts: HashMap<ContextId, (Arc<SharedRing>, EpochBuilder)>,
    timelines: HashMap<GpuId, Timeline>,
}

impl Worker {
    /// If this thread ended, the program would hang once a ring was full.
    fn run(mut self) {
        while catch_unwind(AssertUnwindSafe(|| self.drain_for_ever())).is_err() {
            self.sink.gap("some epochs are lost to a bug in uvmprof");
        }
    }

    fn drain_for_ever(&mut self) {
        let mut pause = SHORTEST_PAUSE;
        let mut deferred = Vec::new();
        loop {
            // These must see what the rings held when they were sent, so they wait one round.
            let due = std::mem::take(&mut deferred);
            if self.drain_rings(&mut deferred) {
                pause = SHORTEST_PAUSE;
            } else if due.is_empty() && deferred.is_empty() {
                // Probes that count fill the ring even in a launch that we failed to see.
                if self
                    .contexts
                    .values()
                    .all(|(shared, builder)| builder.is_idle() && !shared.detail.counts)
                {
                    thread::park_timeout(IDLE_PAUSE);
                    pause = SHORTEST_PAUSE;
                } else {
                    thread::sleep(pause);
                    pause = (pause * 2).min(LONGEST_PAUSE);
                }
            }
            for message in due {
                match message {
                    Message::Detach(context) => drop(self.contexts.remove(&context)),
                    Message::CatchUp(done) => drop(done),
                    _ => {}
                }
            }
        }
    }

    /// Says whether there was anything to drain.
    fn drain_rings(&mut self, deferred: &mut Vec<Message>) -> bool {
        let batches: Vec<(ContextId, Vec<_>)> = (self.contexts.iter())
            .map(|(id, (shared, _))| {
                (
                    *id,
                    std::iter::from_fn(|| shared.ring.pop())
                        .take(SLOTS as usize)
                        .collect(),
                )
            })
            .collect();
        let seen = clock::now();
        // Records first and messages second, so that no record is ahead of its message.
        while let Ok(message) = self.messages.try_recv() {
            deferred.extend(self.handle(message));
        }

        let drained = batches.iter().any(|(_, records)| !records.is_empty());
        for (context, records) in batches {
            let Some((shared, builder)) = self.contexts.get_mut(&context) else {
                continue;
            };
            builder.anchors = shared.ring.anchors();
            let timeline = self
                .timelines
                .entry(shared.gpu)
                .or_insert_with(|| Timeline::new(shared.gpu));
            for record in records {
                if let Some(collection) = builder.accept(record, seen, timeline) {
                    self.sink.record(Event::Collect(collection));
                    (builder.extras.drain(..)).for_each(|extra| self.sink.record(extra));
                    shared.finish_epoch();
                }
            }
        }
        drained
    }

    /// Gives the message back if it must wait for another round.
    fn handle(&mut self, message: Message) -> Option<Message> {
        match message {
            Message::Attach(shared) => drop(
                self.contexts
                    .insert(shared.context, (shared, EpochBuilder::default())),
            ),
            Message::Placed(context, placements) => self
                .contexts
                .get_mut(&context)?
                .1
                .add_placements(placements),
            Message::Submitted(context, submission) => {
                self.contexts.get_mut(&context)?.1.submit(submission)
            }
            Message::Cancelled(context, launch) => {
                let (shared, builder) = self.contexts.get_mut(&context)?;
                if builder.cancel(launch) {
                    shared.finish_epoch();
                }
            }
            Message::Detach(_) | Message::CatchUp(_) => return Some(message),
        }
        None
    }
}
