//! One context's recorder: its arena and ring, and the kernels queued around each launch.
//!
//! ```text
//! stream:  [opener]  program's launch  collector
//! ```
//!
//! An opener is queued only if the stream has something to install, other streams are busy, or time
//! slices need a start. [`super::collectors`] decides when the collector is.

mod set_up;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::FIRST_GENERATION;
use uvmprof_runtime_device::{BLOCK_THREADS, Placement};
use uvmprof_trace::{Event, Evidence, Launch, LaunchId, StreamId};

use super::directory::Directory;
use super::drain::{Message, SharedRing};
use super::epochs::{Submission, ticket_of};
use super::kernels::LoadedKernel;
use super::manifests::ManifestCache;
use super::part::{LaunchPart, LaunchingStream};
use super::services::Services;
use super::streams::{ContextStream, KnownStream, StreamState, Uncollected};
use super::switches::Switches;
use crate::driver::{self, Context, Function, StagingBuffer, Stream, StreamKind};
use crate::os::clock;
use crate::sink::calls;

pub struct DeviceRecorder {
    services: &'static Services,
    shared: Arc<SharedRing>,
    context: Context,
    pub arena: u64,
    ring_address: u64,
    sm_count: u32,
    /// Before compute capability 9.0, a programmatic dependent launch is an ordinary one.
    pub overlaps_dependents: bool,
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
    /// The order of all launches in flight, if they have one.
    sole_order: Mutex<Option<StreamId>>,
}

#[derive(Default)]
struct Code {
    unloads: u64,
    kernels: HashMap<Function, Arc<LoadedKernel>>,
    manifests: Arc<ManifestCache>,
}

/// A launch that the drain expects, and that must be confirmed or cancelled.
pub struct Opened {
    pub launch: Launch,
    kernels: Vec<Arc<LoadedKernel>>,
    is_sliced: bool,
    pub has_opener: bool,
}

impl Opened {
    pub fn id(&self) -> LaunchId {
        self.launch.id
    }

    /// Whether any of its kernels is in a module with probes.
    pub fn uses_recorder(&self) -> bool {
        self.kernels.iter().any(|kernel| kernel.variable.is_some())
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

    pub fn forget_streams(&self, is_gone: impl Fn(&KnownStream) -> bool) {
        self.streams.lock().retain(|_, stream| !is_gone(stream));
    }

    pub fn forget_code(&self) {
        let mut code = self.code.lock();
        code.unloads += 1;
        code.kernels.clear();
        code.manifests = Arc::default();
    }

    /// Queues what must run before a launch, which joins the stream's uncollected epoch if it has
    /// one. The context must be current.
    pub fn open(
        &self,
        part: &LaunchPart,
        stream: &KnownStream,
        state: &mut StreamState,
        look_up: impl Fn(Function) -> driver::Result<Arc<LoadedKernel>>,
    ) -> driver::Result<Opened> {
        let unloads = self.code.lock().unloads;
        if std::mem::replace(&mut state.unloads, unloads) != unloads {
            state.armed.clear();
        }
        let kernels = (part.functions.iter()).map(|function| look_up(*function));
        let kernels = kernels.collect::<driver::Result<Vec<_>>>()?;
        let variables = kernels.iter().filter_map(|kernel| kernel.variable);
        let mut unarmed: HashSet<_> = variables.filter(|it| !state.armed.contains(it)).collect();

        let joins = state.uncollected.as_ref().map(|epoch| epoch.first);
        // Before planning: an allocation must find this launch in flight, or be found by it.
        let overlaps = joins.is_none() && !self.enter_flight(state.order);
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
            id: self.services.next_launch(),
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
        };
        let Launch { id, submitted, .. } = launch;
        let events = usize::from(part.is_graph) + usize::from(stream.kind == StreamKind::PerThread);
        let entries = unarmed.len() + joins.map_or(1 + events, |_| 0);
        let polls = kernels.iter().any(|kernel| kernel.polls);
        let submission = Submission {
            id,
            stream: state.order,
            submitted,
            announced: !unarmed.is_empty(),
            slice_shift,
            collector_blocks: self.sm_count,
            joins,
            guards: [
                state.queued.add(entries),
                self.services.polling_launches.add(polls.into()),
            ]
            .into_iter()
            .chain(part.launcher.as_ref().map(LaunchingStream::count_events))
            .collect(),
        };
        self.services
            .drain
            .send(Message::Submitted(self.shared.context, submission));

        let has_opener = !unarmed.is_empty();
        for variable in unarmed {
            let [arena, ring, ticket] = self.arguments(joins.unwrap_or(id));
            let [first, end] = [state.installed, placed].map(|count| count as u64);
            let arguments = [arena, ring, ticket, first, end, variable];
            (self
                .open
                .launch(self.sm_count, BLOCK_THREADS, part.queue.stream, arguments))
            .inspect_err(|_| self.cancel(id))?;
            state.installed = placed;
            state.armed.insert(variable);
        }
        Ok(Opened {
            launch,
            kernels,
            is_sliced: slice_shift.is_some(),
            has_opener,
        })
    }

    /// Records a launch that the driver accepted. Its collector is still to be queued.
    pub fn confirm(
        &self,
        opened: Opened,
        part: &LaunchPart,
        pointers_if_packed: impl FnOnce(Vec<u64>) -> Option<Vec<u64>>,
        state: &mut StreamState,
    ) {
        let Launch { id, submitted, .. } = opened.launch;
        self.services.sink.record(Event::Launch(opened.launch));
        let words = part.arguments.words(&opened.kernels);
        if let Some(pointers) = words.and_then(pointers_if_packed) {
            self.services.sink.record(Event::Arguments(id, pointers));
        }
        let epoch = state.uncollected.get_or_insert(Uncollected {
            first: id,
            launches: 0,
            latest_submitted: submitted,
            is_sliced: opened.is_sliced,
            end: None,
            is_overtaken: false,
            is_proxied: part.launcher.is_some(),
            followers: Vec::new(),
        });
        epoch.launches += 1;
        // Only now is it certain to be covered by a wait that begins.
        epoch.latest_submitted = clock::now();
        epoch.is_overtaken = false;
        epoch.end.take().inspect(|end| end.destroy());
    }

    /// Queues the collector of a stream's uncollected epoch, on a stream where it runs after that
    /// epoch. If that fails, the trace has launches with no epoch: lost ones.
    pub fn collect(&self, of: &KnownStream, state: &mut StreamState, on: Stream) {
        static NEXT_ORDER: AtomicU64 = AtomicU64::new(u64::MAX);
        let Some(epoch) = state.uncollected.take() else {
            return;
        };
        epoch.end.inspect(|end| end.destroy());
        let [arena, ring, ticket] = self.arguments(epoch.first);
        // Once the generation stops rising, collectors scan all that was used since: slower, but exact.
        let next_generation =
            (u64::from(FIRST_GENERATION) + epoch.first.0 + 1).min(u32::MAX.into());
        let merges = !epoch.is_sliced;
        let arguments = [
            arena,
            ring,
            ticket,
            merges.into(),
            state.generation,
            next_generation,
        ];
        let queued = of.context.enter(|| {
            (self.close).launch(self.sm_count, BLOCK_THREADS, on, arguments)?;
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

    /// Counts an epoch as in flight, and says whether all others in flight are ordered before it.
    fn enter_flight(&self, order: StreamId) -> bool {
        let mut sole = self.sole_order.lock();
        let idle = self.shared.in_flight.fetch_add(1, Ordering::SeqCst) == 0;
        *sole = (idle || *sole == Some(order)).then_some(order);
        sole.is_some()
    }
}
