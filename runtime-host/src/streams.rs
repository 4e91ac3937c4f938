//! What a recorder keeps for each of the program's streams.

use std::collections::HashSet;
use std::sync::Weak;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::FIRST_GENERATION;
use uvmprof_trace::{LaunchId, Nanos, StreamId, ThreadId};

use crate::driver::{self, Context, Event, Stream, StreamKind};
use crate::journal;
use crate::launches::Queue;
use crate::tally::Tally;

pub struct KnownStream {
    pub id: StreamId,
    pub kind: StreamKind,
    /// As the program named it, perhaps in a green context.
    pub queue: Queue,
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
    /// What its last collector raises the arena's turn to. Later kernels see that turn or a later.
    pub turn: u64,
    /// Our own entries in the driver's queue for it.
    pub queued: Tally,
    /// Whether we gave up waiting for those to drain.
    pub is_stalled: bool,
    pub has_programmatic_launches: bool,
    pub uncollected: Option<Uncollected>,
    /// Ours in other contexts, with uncollected epochs of the graphs that it launched.
    pub escorts: Vec<Queue>,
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
    /// For a per-thread stream, which no other thread can ask about.
    pub end: Option<Event>,
    /// Whether other streams have had work since that its stream would wait for.
    pub is_overtaken: bool,
    /// Whether its kernels are really on a stream of another context, which sees to its collector.
    pub is_carried: bool,
    /// Places for an event after its collector.
    pub followers: Vec<Weak<Mutex<Option<Event>>>>,
}

impl StreamState {
    pub fn owes_collector(&self) -> bool {
        self.uncollected
            .as_ref()
            .is_some_and(|epoch| !epoch.is_carried)
            || !self.escorts.is_empty()
    }
}

impl KnownStream {
    pub fn new(id: StreamId, queue: Queue, own_context: Context) -> driver::Result<Self> {
        let kind = queue.stream.kind()?;
        Ok(Self {
            id,
            kind,
            queue,
            context: match kind {
                StreamKind::Legacy | StreamKind::PerThread => queue.context,
                _ => own_context,
            },
            thread: journal::this_thread(),
            state: Mutex::new(StreamState {
                order: id,
                installed: 0,
                unloads: 0,
                armed: HashSet::new(),
                turn: FIRST_GENERATION.into(),
                queued: Tally::default(),
                is_stalled: false,
                has_programmatic_launches: false,
                uncollected: None,
                escorts: Vec::new(),
                collecting: None,
            }),
        })
    }

    /// `None` for another thread's default stream, which has no handle.
    pub fn handle(&self) -> Option<Stream> {
        let is_reachable =
            self.kind != StreamKind::PerThread || self.thread == journal::this_thread();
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
