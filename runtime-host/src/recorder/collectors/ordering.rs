//! Queues collectors ahead of the program's work that would wait for their kernels anyway.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::locked::{LockedStream, with_stream};
use crate::driver::{self, Context, Stream, StreamKind};
use crate::os::counter::Counter;
use crate::recorder::device::DeviceRecorder;
use crate::recorder::part::LaunchingStream;
use crate::recorder::session::Session;
use crate::recorder::streams::{ContextStream, KnownStream};

/// Never too low: a capture that is abandoned stays counted.
static CAPTURES: AtomicUsize = AtomicUsize::new(0);

/// Collects the other streams that new work on `stream` is about to wait for.
pub fn before_work_on(session: &Session, recorder: &DeviceRecorder, stream: &KnownStream) {
    if stream.kind == StreamKind::NonBlocking {
        return;
    }
    for other in &recorder.unfinished_streams(|it| stream.waits_for(it)) {
        if let Some(mut locked) = LockedStream::if_free(session, recorder, other) {
            if locked
                .uncollected
                .as_ref()
                .is_none_or(|it| !it.is_overtaken)
            {
                locked.collect_if_room();
            }
            (locked.uncollected.iter_mut()).for_each(|it| it.is_overtaken = true);
        }
    }
}

/// For a call that queues work other than a kernel on a stream that is not capturing.
pub fn before_work(session: &Session, stream: Stream) {
    with_stream(session, stream, |recorder, stream| {
        before_work_on(session, recorder, stream);
        LockedStream::new(session, recorder, stream).collect_if_room();
    });
}

/// As [`before_work`], for a graph with kernels in other contexts.
pub fn before_launching_elsewhere(session: &Session, queue: ContextStream) -> LaunchingStream {
    let mut launcher = LaunchingStream {
        queue,
        queued: Counter::default(),
        is_full: false,
    };
    with_stream(session, queue.stream, |recorder, stream| {
        before_work_on(session, recorder, stream);
        let mut locked = LockedStream::new(session, recorder, stream);
        locked.collect_if_room();
        (launcher.is_full, launcher.queued) = (!locked.has_room(), locked.queued.clone());
    });
    launcher
}

/// Has `proxy` collected whenever the launching stream's own launches are.
pub fn leave_to(session: &Session, launcher: &LaunchingStream, proxy: ContextStream) {
    with_stream(session, launcher.queue.stream, |recorder, stream| {
        let mut locked = LockedStream::new(session, recorder, stream);
        if !locked.proxies.contains(&proxy) {
            locked.proxies.push(proxy);
        }
    });
}

/// The stream must not be capturing.
pub fn before_destroying(session: &Session, stream: Stream) {
    with_stream(session, stream, |recorder, stream| {
        let mut locked = LockedStream::new(session, recorder, stream);
        locked.collect();
        recorder.forget_streams(|other| other.id == stream.id);
    });
}

/// To be called before the call that begins it.
pub fn note_capture_begins() {
    CAPTURES.fetch_add(1, Ordering::SeqCst);
}

pub(super) fn is_any_capturing() -> bool {
    CAPTURES.load(Ordering::SeqCst) > 0
}

pub fn note_capture_ended() {
    let _ = CAPTURES.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |it| it.checked_sub(1));
}

/// For a call that may draw a stream into a capture: one that begins it, or waits for an event. We
/// could then queue nothing on it, nor on the legacy stream, so their collectors go now, room or not.
pub fn before_joining_capture(session: &Session, stream: Stream) {
    if is_any_capturing() {
        with_stream(session, stream, |recorder, stream| {
            collect_all(session, recorder, |it| {
                it.id == stream.id || stream.waits_for(it)
            });
        });
    }
    before_work(session, stream);
}

/// Queues the collectors of all the streams that `wanted` picks.
pub fn collect_all(
    session: &Session,
    recorder: &DeviceRecorder,
    wanted: impl Fn(&KnownStream) -> bool,
) {
    for stream in &recorder.unfinished_streams(wanted) {
        LockedStream::if_free(session, recorder, stream)
            .iter_mut()
            .for_each(|it| it.collect());
    }
}

/// For a call that makes an event follow all the work of a context.
pub fn before_all_work(session: &Session, context: driver::Result<Context>) {
    if let Ok(known) = context.and_then(|context| session.contexts.get(context))
        && let Some(recorder) = known.recorder()
    {
        collect_all(session, recorder, |_| true);
    }
}
