//! One context's recorder: its arena and ring, and the kernels queued around each launch.
//!
//! ```text
//! stream:  [opener]  program's launch  collector
//! ```
//!
//! An opener is queued only if the stream has something to install, other streams are busy, or time
//! slices need a start. [`super::collectors`] decides when the collector is.

mod set_up;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;
use uvmprof_runtime_device::layout::FIRST_GENERATION;
use uvmprof_runtime_device::{BLOCK_THREADS, Placement};
use uvmprof_trace::{Event, Evidence, Launch, LaunchId, StreamId};

use super::arguments::Key;
use super::directory::Directory;
use super::drain::{Message, SharedRing};
use super::end_marks::EndMarks;
use super::epochs::{Submission, ticket_of};
use super::flight::{Flight, Original, Role};
use super::kernels::LoadedKernel;
use super::manifests::ManifestCache;
use super::part::{LaunchPart, LaunchingStream};
use super::services::Services;
use super::streams::{ContextStream, KnownStream, StreamState, Uncollected};
use super::switches::Switches;
use crate::driver::{self, Context, Function, StagingBuffer, Stream, StreamKind};
use crate::os::clock;
use crate::sink::calls;

/// A program whose arguments never repeat would otherwise fill the host's memory with keys.
const MAX_KEY_BYTES: usize = 8 << 20;
/// Tags hold 29 bits of a grid's id, and an epoch has far fewer grids than the rest of those allow.
const EPOCHS_BETWEEN_CLEARINGS: u64 = 1 << 16;
/// A collector gets a block for so many threads of its launch, or records of the kernel's last one.
const THREADS_PER_BLOCK: u64 = 1 << 15;
const RECORDS_PER_BLOCK: u32 = 16;
const MIN_BLOCKS: u32 = 2;
const MIN_BLOCKS_FOR_TALLIES: u32 = 16;

pub struct DeviceRecorder {
    services: &'static Services,
    shared: Arc<SharedRing>,
    context: Context,
    pub arena: u64,
    ring_address: u64,
    sm_count: u32,
    /// Before compute capability 9.0, a programmatic dependent launch is an ordinary one.
    pub overlaps_dependents: bool,
    pub reaches_pageable_memory: bool,
    open: Function,
    close: Function,
    pub own_stream: Stream,
    staging: StagingBuffer,
    /// If some launches are to be skipped.
    pub switches: Option<Switches>,
    /// When streams are serialised: the end of the last launch's collector.
    pub last_collector: Mutex<Option<driver::Event>>,
    directory: Mutex<Directory>,
    code: Mutex<Code>,
    streams: Mutex<HashMap<StreamId, Arc<KnownStream>>>,
    /// Those with a collector to queue or to wait for, and that no thread is queuing work on.
    pub unfinished: Mutex<HashMap<StreamId, Arc<KnownStream>>>,
    pub flight: Flight,
    pub end_marks: EndMarks,
    /// How many of each have been queued.
    openers: AtomicU64,
    collectors: AtomicU64,
}

#[derive(Default)]
struct Code {
    unloads: u64,
    kernels: HashMap<Function, Arc<LoadedKernel>>,
    manifests: Arc<ManifestCache>,
    originals: HashMap<Key, Arc<Original>>,
    key_bytes: usize,
}

/// A launch that the drain expects, and that must be confirmed or cancelled.
pub struct Opened {
    pub launch: Launch,
    pub original: Option<Arc<Original>>,
    is_sliced: bool,
    collector_blocks: u32,
    clears_tags: bool,
    pub has_opener: bool,
}

impl Opened {
    pub fn id(&self) -> LaunchId {
        self.launch.id
    }
}

impl DeviceRecorder {
    pub fn shared(&self) -> &Arc<SharedRing> {
        &self.shared
    }

    pub fn stream(&self, queue: ContextStream) -> driver::Result<Arc<KnownStream>> {
        let id = queue.context.enter(|| queue.stream.id())?;
        if let Some(known) = self.streams.lock().get(&id) {
            return Ok(known.clone());
        }
        let new = Arc::new(KnownStream::new(id, queue, self.context)?);
        Ok(self.streams.lock().entry(id).or_insert(new).clone())
    }

    /// Those with a collector to queue or to wait for, and that no thread is queuing work on.
    pub fn unfinished_streams(
        &self,
        is_wanted: impl Fn(&KnownStream) -> bool,
    ) -> Vec<Arc<KnownStream>> {
        self.unfinished
            .lock()
            .values()
            .filter(|it| is_wanted(it))
            .cloned()
            .collect()
    }

    /// Unless the program has destroyed it.
    pub fn known_stream(&self, id: StreamId) -> Option<Arc<KnownStream>> {
        self.streams.lock().get(&id).cloned()
    }

    pub fn is_backed_up(&self) -> bool {
        self.shared.ring.is_backed_up()
    }

    /// Whether all launches that were recorded are known to have ended.
    pub fn is_idle(&self) -> bool {
        self.switches.is_none()
            && self.shared.in_flight.load(Ordering::SeqCst) == 0
            && self.end_marks.pending.count() == 0
            && self.unfinished.lock().is_empty()
    }

    pub fn original(&self, key: &Key) -> Option<Arc<Original>> {
        self.code.lock().originals.get(key).cloned()
    }

    /// It holds until code is unloaded. Freeing memory changes no address that a kernel works out.
    pub fn remember(&self, key: Key, original: Arc<Original>) {
        let mut code = self.code.lock();
        code.key_bytes += key.len() + size_of::<(Key, Original)>();
        if code.key_bytes > MAX_KEY_BYTES {
            (code.originals, code.key_bytes) = Default::default();
        }
        code.originals.insert(key, original);
    }

    /// Records the ends of the repeated launches that have ended.
    pub fn read_end_marks(&self) {
        if self.end_marks.pending.count() > 0 {
            let read = || {
                self.end_marks.read(self.services.sink);
                Ok(())
            };
            // If the context is gone, they count as lost.
            _ = driver::with_relaxed_capture(|| self.context.enter(read));
        }
    }

    pub fn forget_streams(&self, is_gone: impl Fn(&KnownStream) -> bool) {
        self.streams.lock().retain(|_, stream| !is_gone(stream));
    }

    pub fn forget_code(&self) {
        let mut code = self.code.lock();
        code.unloads += 1;
        code.kernels.clear();
        code.originals.clear();
        code.manifests = Arc::default();
    }

    /// Queues what must run before a launch, which joins the stream's uncollected epoch if it has
    /// one. The context must be current.
    pub fn open(
        &self,
        part: &LaunchPart,
        stream: &KnownStream,
        state: &mut StreamState,
        kernels: &[Arc<LoadedKernel>],
        role: Role,
    ) -> driver::Result<Opened> {
        let unloads = self.code.lock().unloads;
        if std::mem::replace(&mut state.unloads, unloads) != unloads {
            state.armed.clear();
        }
        let variables = kernels.iter().filter_map(|kernel| kernel.variable);
        let mut unarmed: HashSet<_> = variables.filter(|it| !state.armed.contains(it)).collect();

        let joins = state.uncollected.as_ref().map(|epoch| epoch.first);
        // Before planning: an allocation must find this launch in flight, or be found by it.
        self.shared
            .in_flight
            .fetch_add(joins.is_none().into(), Ordering::SeqCst);
        let id = self.services.next_launch();
        let mut entered = self.flight.enter(id, state.order, joins.is_some(), role);
        let overlaps = joins.is_none() && entered.has_company;
        let stand_ins = kernels
            .iter()
            .flat_map(|kernel| kernel.stand_ins.iter().copied());
        let placed = (self.directory.lock()).plan(self.services, &self.shared, stand_ins);
        let slice_shift = (self.shared.detail.slice_shift)
            .filter(|_| joins.is_none() && kernels.iter().all(|kernel| kernel.detailed));
        if unarmed.is_empty() && (placed > state.installed || overlaps || slice_shift.is_some()) {
            unarmed.insert(0);
        }
        let launch = Launch {
            id,
            gpu: self.shared.gpu,
            stream: stream.id,
            kernels: kernels.iter().map(|kernel| kernel.id).collect(),
            submitted: clock::now(),
            call: calls::current(),
            shapes: part.known_shapes(),
            evidence: match kernels.iter().any(|kernel| kernel.has_probes) {
                true => Evidence::Probed,
                false => Evidence::None,
            },
            repeats: None,
        };
        let submitted = launch.submitted;
        let clears_tags = part.is_graph || kernels.iter().any(|kernel| kernel.has_children);
        let collector_blocks = match (clears_tags, self.shared.detail.counts) {
            (true, _) => self.sm_count,
            (_, true) => blocks_for(part, kernels)
                .max(MIN_BLOCKS_FOR_TALLIES)
                .min(self.sm_count),
            _ => blocks_for(part, kernels).min(self.sm_count),
        };
        let events = usize::from(part.is_graph) + usize::from(stream.kind == StreamKind::PerThread);
        let entries = unarmed.len() + joins.map_or(1 + events, |_| 0);
        let polls = kernels.iter().any(|kernel| kernel.polls);
        let submission = Submission {
            id,
            stream: state.order,
            submitted,
            announced: !unarmed.is_empty(),
            slice_shift,
            collector_blocks,
            records: kernels.first().map(|kernel| kernel.records.clone()),
            joins,
            guards: [
                state.queued.add(entries),
                self.services.polling_launches.add(polls.into()),
            ]
            .into_iter()
            .chain(std::mem::take(&mut entered.guards))
            .chain(part.launcher.as_ref().map(LaunchingStream::count_events))
            .collect(),
        };
        self.services
            .drain
            .send(Message::Submitted(self.shared.context, submission));

        if polls {
            drop(self.services.loading.lock());
        }
        entered
            .wait_on(part.queue.stream)
            .inspect_err(|_| self.cancel(id))?;
        let has_opener = !unarmed.is_empty();
        for variable in unarmed {
            let [arena, ring, ticket] = self.arguments(joins.unwrap_or(id));
            let [first, end] = [state.installed, placed].map(|count| count as u64);
            let arguments = [arena, ring, ticket, first, end, variable];
            self.openers.fetch_add(1, Ordering::SeqCst);
            self.open
                .launch(1, 32, part.queue.stream, arguments)
                .inspect_err(|_| {
                    self.openers.fetch_sub(1, Ordering::SeqCst);
                    self.cancel(id)
                })?;
            state.installed = placed;
            state.armed.insert(variable);
        }
        Ok(Opened {
            launch,
            original: entered.original,
            is_sliced: slice_shift.is_some(),
            collector_blocks,
            clears_tags,
            has_opener,
        })
    }

    /// Records a launch that the driver accepted. Its collector is still to be queued.
    pub fn confirm(&self, opened: Opened, part: &LaunchPart, state: &mut StreamState) {
        let Launch { id, submitted, .. } = opened.launch;
        self.services.sink.record(Event::Launch(opened.launch));
        // Its collector will tell that they have ended.
        state.unmarked = None;
        let epoch = state.uncollected.get_or_insert(Uncollected {
            first: id,
            launches: 0,
            latest_submitted: submitted,
            is_sliced: opened.is_sliced,
            collector_blocks: opened.collector_blocks,
            clears_tags: false,
            end: None,
            is_overtaken: false,
            is_proxied: part.launcher.is_some(),
            followers: Vec::new(),
        });
        epoch.launches += 1;
        epoch.clears_tags |= opened.clears_tags;
        // Only now is it certain to be covered by a wait that begins.
        epoch.latest_submitted = clock::now();
        epoch.is_overtaken = false;
        epoch.end.take().inspect(|end| end.destroy());
    }

    /// Queues the collector of a stream's uncollected epoch, on a stream where it runs after that
    /// epoch. If that fails, the trace has launches with no epoch: lost ones.
    pub fn collect(&self, of: &KnownStream, state: &mut StreamState, on: Stream) {
        static NEXT_ORDER: AtomicU64 = AtomicU64::new(u64::MAX);
        if let Some(mut after) = state.unmarked.take() {
            after.entries.push(state.queued.add(1));
            _ = of.context.enter(|| self.end_marks.add(of.id, on, after));
        }
        let Some(epoch) = state.uncollected.take() else {
            return;
        };
        epoch.end.inspect(|end| end.destroy());
        let [arena, ring, ticket] = self.arguments(epoch.first);
        // Once the generation stops rising, collectors scan all that was used since: slower, but exact.
        let next_generation =
            (u64::from(FIRST_GENERATION) + epoch.first.0 + 1).min(u32::MAX.into());
        let merges = !epoch.is_sliced;
        let number = self.collectors.fetch_add(1, Ordering::Relaxed) + 1;
        let clears_tags = epoch.clears_tags || number.is_multiple_of(EPOCHS_BETWEEN_CLEARINGS);
        // Counted first: a launch that the next line does not see has an opener that this count lacks.
        let openers = self.openers.load(Ordering::SeqCst);
        let is_alone = self.shared.detail.counts && self.flight.others(state.order).0.is_empty();
        let arguments = [
            arena,
            ring,
            ticket,
            merges.into(),
            state.generation,
            next_generation,
            clears_tags.into(),
            if is_alone { openers } else { u64::MAX },
        ];
        let queued = of.context.enter(|| {
            (self.close).launch(epoch.collector_blocks, BLOCK_THREADS, on, arguments)?;
            for place in epoch.followers.iter().filter_map(|place| place.upgrade()) {
                let earlier = std::mem::replace(&mut *place.lock(), on.mark().ok());
                earlier.inspect(|event| event.destroy());
            }
            Ok(())
        });
        match queued {
            // The stream's next launch does not wait for it.
            Ok(()) if on == self.own_stream => {
                state.order = StreamId(NEXT_ORDER.fetch_sub(1, Ordering::Relaxed))
            }
            Ok(()) => state.generation = next_generation,
            Err(_) => self.cancel(epoch.first),
        }
    }

    /// Lets kernels that are queued or running record memory that was allocated since their launch.
    pub fn cover_running_kernels(&self) {
        let mut directory = self.directory.lock();
        if self.shared.in_flight.load(Ordering::SeqCst) == 0 {
            return;
        }
        directory.plan(self.services, &self.shared, std::iter::empty());
        let writes = Placement::writes_for(directory.take_unwritten());
        let writes = Vec::from_iter(writes.map(|(at, word)| (self.arena + u64::from(at), word)));
        let write = || self.context.enter(|| self.staging.write(&writes));
        if !writes.is_empty()
            && let Err(error) = driver::with_relaxed_capture(write)
        {
            self.services.sink.gap(format_args!(
                "accesses of {} to memory that was allocated during a kernel may be missing: {error}",
                self.shared.gpu
            ));
        }
    }

    pub fn cancel(&self, launch: LaunchId) {
        self.services
            .drain
            .send(Message::Cancelled(self.shared.context, launch));
    }

    fn arguments(&self, launch: LaunchId) -> [u64; 3] {
        [self.arena, self.ring_address, ticket_of(launch).0.into()]
    }

    /// `describe` is called only for a kernel that this context has not met since code was unloaded.
    pub fn kernel(
        &self,
        function: Function,
        describe: impl FnOnce(&StagingBuffer, &ManifestCache) -> driver::Result<LoadedKernel>,
    ) -> driver::Result<Arc<LoadedKernel>> {
        if let Some(loaded) = self.code.lock().kernels.get(&function) {
            return Ok(loaded.clone());
        }
        let manifests = self.code.lock().manifests.clone();
        let loaded = Arc::new(driver::with_relaxed_capture(|| {
            describe(&self.staging, &manifests)
        })?);
        self.code.lock().kernels.insert(function, loaded.clone());
        Ok(loaded)
    }
}

/// Each block costs instructions even if it finds nothing, and too few take long over much.
fn blocks_for(part: &LaunchPart, kernels: &[Arc<LoadedKernel>]) -> u32 {
    let threads = part
        .shapes
        .iter()
        .flatten()
        .map(|it| it.grid.volume().saturating_mul(it.block.volume()));
    let by_threads = threads.map(|it| u32::try_from(it / THREADS_PER_BLOCK).unwrap_or(u32::MAX));
    let by_records = kernels
        .iter()
        .map(|it| it.records.load(Ordering::Relaxed) / RECORDS_PER_BLOCK);
    by_threads.chain(by_records).fold(MIN_BLOCKS, u32::max)
}
