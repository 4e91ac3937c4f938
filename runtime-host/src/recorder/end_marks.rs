//! Tells when repeated launches end. They have no collector, so an event takes its place.

use std::collections::{HashMap, VecDeque};

use parking_lot::Mutex;
use smallvec::SmallVec;
use uvmprof_trace::{Event as TraceEvent, LaunchId, Nanos, StreamId};

use crate::driver::{self, Event, Stream};
use crate::os::clock::{self, GpuClock};
use crate::os::counter::{Counter, CounterGuard};
use crate::sink::Sink;

/// The driver gives intervals as 32-bit floats, which this keeps within a few nanoseconds.
const LONGEST_INTERVAL_MS: f32 = 100.0;

/// The latest of the repeated launches on a stream that nothing follows yet.
pub struct Unmarked {
    pub launch: LaunchId,
    pub submitted: Nanos,
    /// Itself and those before it.
    pub launches: u32,
    /// For our own entries in its stream's queue.
    pub entries: SmallVec<[CounterGuard; 1]>,
}

struct Mark {
    event: Event,
    after: Unmarked,
    _pending: CounterGuard,
}

/// Of one context.
#[derive(Default)]
pub struct EndMarks {
    inbox: Mutex<Inbox>,
    reader: Mutex<Reader>,
    pub pending: Counter,
}

#[derive(Default)]
struct Inbox {
    /// Those that the reader has not taken yet.
    marks: Vec<(StreamId, Mark)>,
    spare: Vec<Event>,
}

#[derive(Default)]
struct Reader {
    streams: HashMap<StreamId, VecDeque<Mark>>,
    /// An event that has happened, and when that was on a clock of these events' own.
    base: Option<(Event, u64)>,
    clock: GpuClock,
}

impl EndMarks {
    /// The context of `on` must be current. If this fails, the launches count as lost.
    pub fn add(&self, stream: StreamId, on: Stream, after: Unmarked) -> driver::Result<()> {
        let spare = self.inbox.lock().spare.pop();
        // A spare one may be from another of the green contexts that share a recorder.
        let spare = spare.filter(|event| event.record(on).inspect_err(|_| event.destroy()).is_ok());
        let event = spare.map_or_else(
            || Event::timed().and_then(|new| new.record(on).map(|()| new)),
            Ok,
        )?;
        let _pending = self.pending.add(1);
        self.inbox.lock().marks.push((
            stream,
            Mark {
                event,
                after,
                _pending,
            },
        ));
        Ok(())
    }

    /// Records the ends that have happened. The context must be current.
    pub fn read(&self, sink: &dyn Sink) {
        let mut reader = self.reader.lock();
        let Reader {
            streams,
            base,
            clock,
        } = &mut *reader;
        let (new, mut spare) = (std::mem::take(&mut self.inbox.lock().marks), Vec::new());
        for (stream, mark) in new {
            streams.entry(stream).or_default().push_back(mark);
        }
        streams.retain(|_, marks| {
            while let Some(outcome) = marks.front().map(|mark| mark.event.query())
                && !outcome.is_err_and(|error| error.is_busy())
                && let Some(Mark {
                    mut event,
                    after,
                    _pending,
                }) = marks.pop_front()
            {
                // After a fault, the launches count as lost.
                if outcome.is_err() {
                    continue;
                }
                let (seen, since) = (
                    clock::now(),
                    base.and_then(|(base, at)| Some((event.milliseconds_since(base).ok()?, at))),
                );
                let gpu_ns = match since {
                    Some((since, at)) => at.wrapping_add_signed((f64::from(since) * 1e6) as i64),
                    None => {
                        *clock = GpuClock::default();
                        u64::MAX / 2
                    }
                };
                sink.record(TraceEvent::Ended(
                    after.launch,
                    clock.anchor(gpu_ns, after.submitted, seen),
                ));
                if since.is_none_or(|(since, _)| since > LONGEST_INTERVAL_MS) {
                    let Some((old, _)) = base.replace((event, gpu_ns)) else {
                        continue;
                    };
                    event = old;
                }
                spare.push(event);
            }
            !marks.is_empty()
        });
        self.inbox.lock().spare.append(&mut spare);
    }
}
