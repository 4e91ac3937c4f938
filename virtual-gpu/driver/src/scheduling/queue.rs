//! A queue of jobs, and the thread that runs them in order.

use std::cell::Cell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{Builder, Scope};
use std::time::Duration;

use parking_lot::{Condvar, Mutex, MutexGuard};
use uvmprof_virtual_abi::stop;

use super::attributes::{Attributes, PRIORITY};

/// A worker with nothing to do for this long ends, so that nothing ever has to join one.
const IDLE_TIME: Duration = Duration::from_secs(1);
/// Host functions run here, and expect the stack of an ordinary thread.
const STACK_BYTES: usize = 8 << 20;
/// NVIDIA does not document it; its users measure about a thousand for each stream.
const MAX_PENDING: u64 = 1024;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub fn on_worker_thread() -> bool {
    IS_WORKER.get()
}

pub type Job = Box<dyn FnOnce() + Send>;

pub struct Queue {
    pub id: u64,
    /// Whether it orders itself against the legacy stream.
    pub blocking: bool,
    pub priority: i32,
    pub attributes: Mutex<Attributes>,
    state: Mutex<State>,
    job_added: Condvar,
    job_finished: Condvar,
}

#[derive(Default)]
struct State {
    jobs: VecDeque<Job>,
    submitted: u64,
    finished: u64,
    /// What `submitted` became with the latest kernel.
    through_kernels: u64,
    has_worker: bool,
}

impl Queue {
    pub fn new(blocking: bool, priority: i32) -> Arc<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        Arc::new(Self {
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            blocking,
            priority,
            attributes: Mutex::new(Attributes::default().with_word(PRIORITY, priority as u32)),
            state: Mutex::default(),
            job_added: Condvar::new(),
            job_finished: Condvar::new(),
        })
    }

    pub fn push(self: &Arc<Self>, job: Job, runs_kernels: bool) -> Marker {
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        state.submitted += 1;
        if runs_kernels {
            state.through_kernels = state.submitted;
        }
        if !std::mem::replace(&mut state.has_worker, true) {
            let queue = self.clone();
            spawn_with_signals_blocked(move || queue.work());
        }
        self.job_added.notify_one();
        self.marker(state.submitted)
    }

    pub fn wait_for_space(self: &Arc<Self>) {
        let submitted = self.state.lock().submitted;
        self.marker((submitted + 1).saturating_sub(MAX_PENDING))
            .wait();
    }

    /// The point after everything submitted so far.
    pub fn tail(self: &Arc<Self>) -> Marker {
        self.marker(self.state.lock().submitted)
    }

    /// The point after the latest kernel.
    pub fn kernel_tail(self: &Arc<Self>) -> Marker {
        self.marker(self.state.lock().through_kernels)
    }

    fn marker(self: &Arc<Self>, jobs: u64) -> Marker {
        Marker {
            queue: self.clone(),
            jobs,
        }
    }

    fn work(&self) {
        let mut state = self.state.lock();
        loop {
            self.job_added
                .wait_while_for(&mut state, |state| state.jobs.is_empty(), IDLE_TIME);
            let Some(job) = state.jobs.pop_front() else {
                state.has_worker = false;
                return;
            };
            MutexGuard::unlocked(&mut state, || as_worker(job));
            state.finished += 1;
            self.job_finished.notify_all();
        }
    }
}

/// A point in a queue.
#[derive(Clone)]
pub struct Marker {
    queue: Arc<Queue>,
    jobs: u64,
}

impl Marker {
    /// A point in no stream, which is reached when [`reach`](Self::reach) says so.
    pub fn detached() -> Self {
        Queue::new(false, 0).marker(1)
    }

    pub fn reach(&self) {
        self.queue.state.lock().finished = self.jobs;
        self.queue.job_finished.notify_all();
    }

    pub fn is_in(&self, queue: &Queue) -> bool {
        self.queue.id == queue.id
    }

    pub fn is_reached(&self) -> bool {
        self.queue.state.lock().finished >= self.jobs
    }

    pub fn wait(&self) {
        let mut state = self.queue.state.lock();
        self.queue
            .job_finished
            .wait_while(&mut state, |state| state.finished < self.jobs);
    }
}

fn as_worker(job: impl FnOnce()) {
    IS_WORKER.set(true);
    // A dead worker would leave the program waiting for ever.
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(job)).is_err() {
        stop("a virtual GPU failed; this is a bug in uvmprof");
    }
}

fn builder() -> Builder {
    Builder::new()
        .name("virtual-gpu".into())
        .stack_size(STACK_BYTES)
}

/// Lets a worker share out its job.
pub fn spawn_helper<'s>(scope: &'s Scope<'s, '_>, job: impl FnOnce() + Send + 's) {
    if let Err(error) = builder().spawn_scoped(scope, || as_worker(job)) {
        stop(format_args!("cannot start a thread for a graph: {error}"));
    }
}

/// The program's signals are for its own threads. A new thread inherits its creator's mask.
fn spawn_with_signals_blocked(work: impl FnOnce() + Send + 'static) {
    let (mut all, mut previous) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    // SAFETY: the first call fills `all`, and the second `previous`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), previous.as_mut_ptr());
    }
    if let Err(error) = builder().spawn(work) {
        stop(format_args!("cannot start a thread for a stream: {error}"));
    }
    // SAFETY: `previous` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, previous.as_ptr(), std::ptr::null_mut()) };
}
