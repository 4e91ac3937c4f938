//! Collects launches that have ended: after the program's waits, and on a thread of our own.

use std::thread::{self, Thread};
use std::time::Instant;

use uvmprof_trace::{Event, Nanos};

use super::locked::{collect, lock_unless_busy};
use super::polling::{LONGEST_COLLECTOR, POLL_INTERVAL, wait_until};
use crate::driver::{self, Context, DriverError, SUCCESS, Status};
use crate::os::debug_log::muting;
use crate::os::{clock, panics, threads};
use crate::recorder::device::DeviceRecorder;
use crate::recorder::drain::{LONGEST_STALL, LONGEST_WAIT};
use crate::recorder::end_marks::Unmarked;
use crate::recorder::session::Session;
use crate::recorder::streams::KnownStream;
use crate::sink::calls;

/// Whether a collector may be left for later, because the poller is there to queue it.
pub fn may_defer(session: &'static Session) -> bool {
    session.poller.is_running(|| start_poller(session))
}

/// For a call that may tell the program that kernels have ended. Their epochs then end too, before
/// it can launch others. `covers_all` if the call waits for the whole context.
pub fn wait(
    session: &Session,
    context: impl FnOnce() -> driver::Result<Context>,
    covers_all: bool,
    call: impl FnOnce() -> Status,
) -> Status {
    let began = clock::now();
    let status = call();
    if status == SUCCESS
        && let Ok(known) = context().and_then(|context| session.contexts.get(context))
        && let Some(recorder) = known.recorder()
    {
        driver::with_relaxed_capture(|| {
            let streams = recorder.unfinished_streams(|_| true);
            for stream in &streams {
                collect_if_ended(session, recorder, stream, covers_all.then_some(began));
            }
            recorder.read_end_marks();
            // The program may count on finding its streams idle.
            wait_until(LONGEST_COLLECTOR, || {
                streams.iter().all(|it| is_past_collector(recorder, it))
            });
        });
    }
    status
}

/// Launches from before `all_ended` are known to have ended.
fn collect_if_ended(
    session: &Session,
    recorder: &DeviceRecorder,
    stream: &KnownStream,
    all_ended: Option<Nanos>,
) {
    let Some(mut state) = lock_unless_busy(recorder, stream) else {
        return;
    };
    if !state.owes_anything() {
        return;
    }
    // After a fault, the collector fails too, and the epoch counts as lost.
    let is_over = |outcome: driver::Result<()>| !outcome.is_err_and(DriverError::is_busy);
    let is_past = |submitted| all_ended.is_some_and(|time| submitted < time);
    let outcome = stream
        .handle()
        .map(|own| stream.context.enter(|| own.query()));
    let has_ended = |repeat: &mut Unmarked| outcome.map_or(is_past(repeat.submitted), is_over);
    if let Some(repeat) = state.unmarked.take_if(has_ended)
        && outcome.is_none_or(|outcome| outcome.is_ok())
    {
        session
            .sink
            .record(Event::Ended(repeat.launch, clock::now()));
    }
    let on = match outcome {
        _ if !state.owes_collector() => None,
        Some(outcome) => stream.handle().filter(|_| is_over(outcome)),
        None => (state.uncollected.as_ref())
            .is_some_and(|epoch| {
                state.unmarked.is_none()
                    && (is_past(epoch.latest_submitted)
                        || epoch.end.is_some_and(|end| is_over(end.query())))
            })
            .then_some(recorder.own_stream),
    };
    if let Some(on) = on {
        muting(false, || {
            collect(session, recorder, stream, &mut state, on);
            state.collecting = stream.context.enter(|| on.mark()).ok();
        });
    }
}

fn is_past_collector(recorder: &DeviceRecorder, stream: &KnownStream) -> bool {
    lock_unless_busy(recorder, stream).is_none_or(|mut state| {
        let is_past = state.has_collected();
        if is_past && !state.owes_anything() {
            recorder.unfinished.lock().remove(&stream.id);
        }
        is_past
    })
}

/// Waits, within bounds, for the repeated launches that have events.
pub fn settle_repeats(recorder: &DeviceRecorder) {
    let (pending, began) = (|| recorder.end_marks.pending.count(), Instant::now());
    while let left @ 1.. = pending()
        && began.elapsed() < LONGEST_WAIT
        && wait_until(LONGEST_STALL, || {
            recorder.read_end_marks();
            pending() != left
        })
    {}
}

/// Collects launches that no call of the program follows, so that their epochs have their times,
/// and are in the trace if it is killed.
fn start_poller(session: &'static Session) -> Option<Thread> {
    let poll = move || {
        calls::disown_thread();
        while !session.poller.is_stopped() {
            let mut is_needed = false;
            for known in session.contexts.matching(|_| true) {
                let Some(recorder) = known.recorder() else {
                    continue;
                };
                panics::contain(|| recorder.read_end_marks());
                is_needed |= recorder.end_marks.pending.count() > 0;
                for stream in recorder.unfinished_streams(|_| true) {
                    is_needed = true;
                    panics::contain(|| {
                        driver::with_relaxed_capture(|| {
                            collect_if_ended(session, recorder, &stream, None)
                        });
                        is_past_collector(recorder, &stream)
                    });
                }
            }
            if !is_needed {
                thread::park();
            }
            thread::sleep(POLL_INTERVAL);
        }
    };
    threads::spawn("uvmprof-collect", move || muting(true, poll)).ok()
}
