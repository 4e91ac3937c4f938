//! The driver never lets two launches of one graph overlap, even on different streams. This extends
//! that to a graph's pieces, and to its collector: a launch may repeat the last one's grid ids, so
//! the tags of that one must be gone.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::driver::{Event, Status, Stream};
use crate::recorder::collectors::{self, LockedStream};
use crate::recorder::contexts::KnownContext;
use crate::recorder::session::Session;
use crate::recorder::streams::{ContextStream, KnownStream};

pub struct LastLaunch {
    /// The event lives and dies with it.
    context: Weak<KnownContext>,
    stream: Arc<KnownStream>,
    /// After its collector, once that is queued.
    end: Arc<Mutex<Option<Event>>>,
}

impl LastLaunch {
    pub fn then(
        last: &mut Option<Self>,
        session: &Session,
        stream: Stream,
        launch: impl FnOnce() -> Status,
    ) -> Status {
        let found = ContextStream::of(stream).ok().and_then(|queue| {
            let known = session.contexts.get(queue.context).ok()?;
            Some((known.recorder()?.stream(queue).ok()?, known))
        });
        let Some((known_stream, known)) = found else {
            return launch();
        };
        if let Some(other) = last.take_if(|last| !Arc::ptr_eq(&last.stream, &known_stream))
            && let Some(end) = other.end(session)
        {
            collectors::before_work(session, stream);
            // A stream that refuses this refuses the launch too.
            let _ = stream.wait_for(end);
        }
        let status = launch();

        let last = last.get_or_insert_with(|| Self {
            context: Arc::downgrade(&known),
            stream: known_stream,
            end: Arc::default(),
        });
        let Some(recorder) = known.recorder() else {
            return status;
        };
        let place = Arc::downgrade(&last.end);
        let mut locked = LockedStream::new(session, recorder, &last.stream);
        let is_full = locked.is_stalled;
        match &mut locked.uncollected {
            Some(epoch) if epoch.followers.iter().any(|other| other.ptr_eq(&place)) => {}
            Some(epoch) => epoch.followers.push(place),
            None if is_full => {}
            None => {
                let marked = last.stream.context.enter(|| stream.mark()).ok();
                std::mem::replace(&mut *last.end.lock(), marked).inspect(|event| event.destroy());
            }
        }
        status
    }

    fn end(&self, session: &Session) -> Option<Event> {
        let (known, place) = (self.context.upgrade()?, Arc::downgrade(&self.end));
        let mut locked = LockedStream::new(session, known.recorder()?, &self.stream);
        let mut followers = locked.uncollected.iter().flat_map(|epoch| &epoch.followers);
        if followers.any(|other| other.ptr_eq(&place)) {
            locked.collect();
        }
        *self.end.lock()
    }
}

impl Drop for LastLaunch {
    fn drop(&mut self) {
        let end = self.end.lock().filter(|_| self.context.strong_count() > 0);
        end.inspect(|event| event.destroy());
    }
}
