//! Gives a launch that repeats a turn with no other probed launch beside it: see [`crate::recorder::flight`].
//!
//! That makes one stream wait for another. So it is done only while nothing queued may wait for the
//! host or for a later launch, when all such waits end by themselves.

use uvmprof_trace::StreamId;

use super::locked::{LockedStream, may_wait_for_host};
use super::ordering::is_any_capturing;
use crate::recorder::device::DeviceRecorder;
use crate::recorder::flight::{Isolation, Original};
use crate::recorder::session::Session;
use crate::recorder::streams::{ContextStream, KnownStream};

/// Makes a stream, whose context is current, wait for the epochs of all other orders.
pub fn isolate(
    session: &Session,
    recorder: &DeviceRecorder,
    stream: &KnownStream,
    order: StreamId,
) -> Option<Isolation> {
    let (others, isolation) = recorder.flight.others(order);
    if may_wait_for_host(session, recorder) {
        return None;
    }
    for id in others {
        let other = recorder.known_stream(id)?;
        let mut locked = LockedStream::at_once(session, recorder, &other)?;
        // While we hold it, it cannot be destroyed or begin to capture.
        recorder.known_stream(id).filter(|_| !is_any_capturing())?;
        let earlier = ContextStream {
            context: other.context,
            stream: other.handle()?,
        };
        locked.collect();
        stream.queue.try_to_follow(earlier).ok()?;
    }
    Some(isolation)
}

/// Says whether an original that may not have run yet can now be relied on. The context must be current.
pub fn protect(
    session: &Session,
    recorder: &DeviceRecorder,
    stream: &KnownStream,
    locked: &mut LockedStream<'_>,
    original: &Original,
) -> bool {
    if original.is_spoiled()
        || original.order != locked.order
        || may_wait_for_host(session, recorder)
    {
        return false;
    }
    locked.collect();
    stream
        .queue
        .stream
        .mark()
        .is_ok_and(|collected| recorder.flight.protect(original, collected))
}
