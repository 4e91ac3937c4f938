//! A stream while a thread queues work on it, and the room in its queue.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::MutexGuard;

use super::polling::{LONGEST_COLLECTOR, POLL_INTERVAL, wait_until};
use crate::driver::Stream;
use crate::recorder::device::DeviceRecorder;
use crate::recorder::session::Session;
use crate::recorder::streams::{ContextStream, KnownStream, StreamState};

/// The driver holds about 1,024 entries for a stream, and 900 are kept for the program.
const OUR_ENTRIES: usize = 112;
/// A stream that does not move for this long may be waiting for the host.
const LONGEST_STALL: Duration = Duration::from_secs(1);

/// With their times from elsewhere, so many repeated launches share an event.
const REPEATS_PER_MARK: u32 = 64;

/// Whether the program has ever made a stream wait for something that no launch of its own brings about.
static HAS_OUTSIDE_WAITS: AtomicBool = AtomicBool::new(false);

pub fn note_outside_wait() {
    HAS_OUTSIDE_WAITS.store(true, Ordering::Relaxed);
}

fn has_waits(session: &Session) -> bool {
    session.services.polling_launches.count() > 0 || HAS_OUTSIDE_WAITS.load(Ordering::Relaxed)
}

/// Whether work that is queued may wait for the host, or for a later launch. Skipped launches are not followed.
pub fn may_wait_for_host(session: &Session, recorder: &DeviceRecorder) -> bool {
    has_waits(session) || recorder.switches.is_some()
}

/// A stream that this thread is queuing work on. Other threads pass it over meanwhile, since the
/// driver may hold this one up for as long as any kernel runs.
pub struct LockedStream<'r> {
    session: &'r Session,
    recorder: &'r DeviceRecorder,
    stream: &'r Arc<KnownStream>,
    state: MutexGuard<'r, StreamState>,
}

impl<'r> LockedStream<'r> {
    pub fn new(
        session: &'r Session,
        recorder: &'r DeviceRecorder,
        stream: &'r Arc<KnownStream>,
    ) -> Self {
        Self::of(session, recorder, stream, stream.state.lock())
    }

    /// Fails only if a thread has begun to queue work on it since it was listed.
    pub(super) fn if_free(
        session: &'r Session,
        recorder: &'r DeviceRecorder,
        stream: &'r Arc<KnownStream>,
    ) -> Option<Self> {
        Some(Self::of(
            session,
            recorder,
            stream,
            lock_unless_busy(recorder, stream)?,
        ))
    }

    /// For a thread that holds another stream.
    pub(super) fn at_once(
        session: &'r Session,
        recorder: &'r DeviceRecorder,
        stream: &'r Arc<KnownStream>,
    ) -> Option<Self> {
        Some(Self::of(
            session,
            recorder,
            stream,
            stream.state.try_lock_for(POLL_INTERVAL)?,
        ))
    }

    fn of(
        session: &'r Session,
        recorder: &'r DeviceRecorder,
        stream: &'r Arc<KnownStream>,
        mut state: MutexGuard<'r, StreamState>,
    ) -> Self {
        recorder.unfinished.lock().remove(&stream.id);
        // One that runs on another stream would take the next launch's pages.
        if state.order != stream.id {
            wait_until(LONGEST_COLLECTOR, || state.has_collected());
        }
        state.collecting.take().inspect(|end| end.destroy());
        Self {
            session,
            recorder,
            stream,
            state,
        }
    }

    /// Whether more of our work fits in the stream's queue. Behind something that may wait for the
    /// host, a queue that we had filled would never drain, so there we wait for ours while it moves.
    pub fn has_room(&mut self) -> bool {
        let may_wait = || has_waits(self.session);
        loop {
            let queued = self.queued.count();
            if queued < OUR_ENTRIES || !may_wait() {
                self.is_stalled = false;
                return true;
            } else if self.is_stalled {
                return false;
            }
            self.is_stalled = !wait_until(LONGEST_STALL, || {
                self.queued.count() < queued || !may_wait()
            });
        }
    }

    /// Queues the collector behind the stream's work, whether or not that has ended.
    pub fn collect(&mut self) {
        // The legacy stream waits for every thread's.
        let on = self.stream.handle().unwrap_or(Stream::LEGACY);
        collect(
            self.session,
            self.recorder,
            self.stream,
            &mut self.state,
            on,
        );
    }

    pub fn collect_if_room(&mut self) {
        let needs_mark = self.unmarked.as_ref().is_some_and(|it| {
            it.launches >= REPEATS_PER_MARK || !self.session.services.observer.times_kernels()
        });
        // Without its event a launch only loses its own time, so that is not worth a wait.
        let has_room_now = || self.queued.count() < OUR_ENTRIES || !has_waits(self.session);
        let is_due = match self.owes_collector() {
            true => self.has_room(),
            false => needs_mark && has_room_now(),
        };
        if is_due {
            self.collect();
        }
    }
}

impl Drop for LockedStream<'_> {
    fn drop(&mut self) {
        if self.owes_anything() {
            (self.recorder.unfinished.lock()).insert(self.stream.id, self.stream.clone());
        }
        if self.owes_anything() || self.recorder.end_marks.pending.count() > 0 {
            self.session.poller.wake();
        }
    }
}

impl Deref for LockedStream<'_> {
    type Target = StreamState;

    fn deref(&self) -> &StreamState {
        &self.state
    }
}

impl DerefMut for LockedStream<'_> {
    fn deref_mut(&mut self) -> &mut StreamState {
        &mut self.state
    }
}

/// Queues the collectors that a stream owes on `on`: those of its proxies, and then its own.
pub fn collect(
    session: &Session,
    recorder: &DeviceRecorder,
    of: &KnownStream,
    state: &mut StreamState,
    on: Stream,
) {
    let launcher = ContextStream {
        context: of.context,
        stream: on,
    };
    // Each runs between what the launching stream holds and what it gets next.
    for proxy in std::mem::take(&mut state.proxies) {
        proxy.follow(session.sink, launcher);
        with_stream(session, proxy.stream, |recorder, stream| {
            LockedStream::new(session, recorder, stream).collect()
        });
        launcher.follow(session.sink, proxy);
    }
    recorder.collect(of, state, on);
}

/// Does nothing if the stream is not recorded.
pub fn with_stream(
    session: &Session,
    stream: Stream,
    work: impl FnOnce(&DeviceRecorder, &Arc<KnownStream>),
) {
    // The program's own call fails too if these do.
    if let Ok(queue) = ContextStream::of(stream)
        && let Ok(known) = session.contexts.get(queue.context)
        && let Some(recorder) = known.recorder()
        && let Ok(stream) = recorder.stream(queue)
    {
        work(recorder, &stream);
    }
}

/// Gives `None` if a thread is queuing work on the stream.
pub fn lock_unless_busy<'s>(
    recorder: &DeviceRecorder,
    stream: &'s KnownStream,
) -> Option<MutexGuard<'s, StreamState>> {
    loop {
        let state = stream.state.try_lock_for(POLL_INTERVAL);
        if state.is_some() || !recorder.unfinished.lock().contains_key(&stream.id) {
            return state;
        }
    }
}
