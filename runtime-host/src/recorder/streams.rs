//! What a recorder keeps for each of the program's streams.

use std::collections::HashSet;
use std::sync::Weak;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::FIRST_GENERATION;
use uvmprof_trace::{LaunchId, Nanos, StreamId, ThreadId};

use super::end_marks::Unmarked;
use crate::driver::{self, Context, DriverError, Event, Stream, StreamKind};
use crate::os::counter::Counter;
use crate::os::threads;
use crate::sink::Sink;

/// A stream, with the context that gives a default stream's handle its meaning.
#[derive(Clone, Copy, PartialEq)]
pub struct ContextStream {
    pub context: Context,
    pub stream: Stream,
}

impl ContextStream {
    pub fn of(stream: Stream) -> driver::Result<Self> {
        let context = stream.context()?;
        Ok(Self { context, stream })
    }

    pub fn try_to_follow(self, earlier: Self) -> driver::Result<()> {
        let event = earlier.context.enter(|| earlier.stream.mark())?;
        let waiting = self.context.enter(|| self.stream.wait_for(event));
        event.destroy();
        waiting
    }

    /// Makes what is queued here from now on wait for all that `earlier` holds.
    pub fn follow(self, sink: &dyn Sink, earlier: Self) {
        if let Err(error) = self.try_to_follow(earlier) {
            sink.gap(format_args!(
                "accesses of a graph that spans GPUs may be in the wrong epoch: {error}"
            ));
        }
    }
}

pub struct KnownStream {
    pub id: StreamId,
    pub kind: StreamKind,
    /// As the program named it, perhaps in a green context.
    pub queue: ContextStream,
    /// The context to make current for it. A green one suits one thread at a time, so this is the
    /// recorder's own where the handle allows that.
    pub context: Context,
    thread: ThreadId,
    pub state: Mutex<StreamState>,
}

/// What has been queued on one stream. Another stream's queue proves nothing: it may run later.
pub struct StreamState {
    /// Epochs with the same key run one after the other.
    pub order: StreamId,
    /// How many placements its openers have installed.
    pub installed: usize,
    pub unloads: u64,
    /// The recorder variables that its openers have set.
    pub armed: HashSet<u64>,
    /// What its last collector raises the arena's generation to. Later kernels see that or a later one.
    pub generation: u64,
    /// Our own entries in the driver's queue for it.
    pub queued: Counter,
    /// Whether we gave up waiting for those to drain.
    pub is_stalled: bool,
    pub has_programmatic_launches: bool,
    pub uncollected: Option<Uncollected>,
    pub unmarked: Option<Unmarked>,
    /// Our streams in other contexts that have uncollected epochs of the graphs that it launched.
    pub proxies: Vec<ContextStream>,
    /// The end of a collector that the program knows nothing of, and so does not wait for.
    pub collecting: Option<Event>,
}

/// An epoch whose launches are queued, and whose collector is not.
pub struct Uncollected {
    /// The epoch's records carry its ticket.
    pub first: LaunchId,
    pub launches: u32,
    pub latest_submitted: Nanos,
    pub is_sliced: bool,
    pub collector_blocks: u32,
    /// Whether its grids' ids may come again, so that their tags must go.
    pub clears_tags: bool,
    /// For a per-thread stream, which no other thread can ask about.
    pub end: Option<Event>,
    /// Whether other streams have had work since that its stream would wait for.
    pub is_overtaken: bool,
    /// Whether its kernels are really on a stream of another context, which sees to its collector.
    pub is_proxied: bool,
    /// Places for an event after its collector.
    pub followers: Vec<Weak<Mutex<Option<Event>>>>,
}

impl StreamState {
    /// Whether the collector in [`Self::collecting`] has ended.
    pub fn has_collected(&mut self) -> bool {
        let is_over = |end: &mut Event| {
            !driver::with_relaxed_capture(|| end.query()).is_err_and(DriverError::is_busy)
        };
        self.collecting
            .take_if(is_over)
            .inspect(|end| end.destroy());
        self.collecting.is_none()
    }

    /// A collector, or an event in the place of one.
    pub fn owes_anything(&self) -> bool {
        self.owes_collector() || self.unmarked.is_some()
    }

    pub fn owes_collector(&self) -> bool {
        self.uncollected
            .as_ref()
            .is_some_and(|epoch| !epoch.is_proxied)
            || !self.proxies.is_empty()
    }
}

impl KnownStream {
    pub fn new(id: StreamId, queue: ContextStream, own_context: Context) -> driver::Result<Self> {
        let kind = queue.stream.kind()?;
        Ok(Self {
            id,
            kind,
            queue,
            context: match kind {
                StreamKind::Legacy | StreamKind::PerThread => queue.context,
                _ => own_context,
            },
            thread: threads::this_thread(),
            state: Mutex::new(StreamState {
                order: id,
                installed: 0,
                unloads: 0,
                armed: HashSet::new(),
                generation: FIRST_GENERATION.into(),
                queued: Counter::default(),
                is_stalled: false,
                has_programmatic_launches: false,
                uncollected: None,
                unmarked: None,
                proxies: Vec::new(),
                collecting: None,
            }),
        })
    }

    /// `None` for another thread's default stream, which has no handle.
    pub fn handle(&self) -> Option<Stream> {
        let is_reachable =
            self.kind != StreamKind::PerThread || self.thread == threads::this_thread();
        is_reachable.then_some(self.queue.stream)
    }

    /// Whether the driver puts new work on this stream after all that `other` holds.
    pub fn waits_for(&self, other: &Self) -> bool {
        use StreamKind::*;
        self.queue.context == other.queue.context
            && matches!(
                (self.kind, other.kind),
                (Legacy, Blocking | PerThread) | (Blocking | PerThread, Legacy)
            )
    }
}
