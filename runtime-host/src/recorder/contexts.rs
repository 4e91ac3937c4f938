//! The program's contexts, each with its recorder.

use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use uvmprof_trace::{Event, GpuId, StreamId};

use super::device::DeviceRecorder;
use super::services::Services;
use crate::driver::{self, Context, ContextId, Device, Stream};
use crate::os::settings;

pub struct KnownContext {
    pub id: ContextId,
    pub gpu: GpuId,
    pub handle: Context,
    pub primary: bool,
    /// Holds `None` if the probes are off, or the recorder could not be set up.
    recorder: OnceLock<Option<DeviceRecorder>>,
    proxies: Mutex<HashMap<StreamId, Stream>>,
}

impl KnownContext {
    pub fn has_proxies(&self) -> bool {
        !self.proxies.lock().is_empty()
    }

    pub fn recorder(&self) -> Option<&DeviceRecorder> {
        self.recorder.get()?.as_ref()
    }

    /// Our stream in this context, for the collectors of graphs that are launched on a stream of
    /// another. One for each, as sharing one would order the program's streams.
    pub fn proxy_for(&self, services: &Services, foreign: StreamId) -> driver::Result<Stream> {
        let mut proxies = self.proxies.lock();
        Ok(match proxies.entry(foreign) {
            Entry::Occupied(proxy) => *proxy.get(),
            Entry::Vacant(place) => *place.insert(self.handle.enter(|| services.private_stream())?),
        })
    }
}

pub struct Contexts {
    services: &'static Services,
    known: Mutex<HashMap<ContextId, Arc<KnownContext>>>,
    described: Mutex<HashSet<GpuId>>,
    pub primary_retains: Mutex<HashMap<Device, u32>>,
    /// The primary context behind each green one. They share memory and code, and so a recorder.
    pub green: Mutex<HashMap<Context, (Context, Device)>>,
}

impl Contexts {
    pub fn new(services: &'static Services) -> Self {
        Self {
            services,
            known: Mutex::default(),
            described: Mutex::default(),
            primary_retains: Mutex::default(),
            green: Mutex::default(),
        }
    }

    /// A context that we did not see made is a primary one that came back after a reset.
    pub fn get(&self, handle: Context) -> driver::Result<Arc<KnownContext>> {
        self.get_or_add(self.behind(handle), true)
    }

    /// The context itself, unless it is a green one.
    pub fn behind(&self, handle: Context) -> Context {
        self.green.lock().get(&handle).map_or(handle, |it| it.0)
    }

    /// Sets the recorder up as early as can be: that may wait for running kernels.
    pub fn get_or_add(&self, handle: Context, primary: bool) -> driver::Result<Arc<KnownContext>> {
        let id = handle.id()?;
        let known = self.known.lock().get(&id).cloned();
        let known = match known {
            Some(known) => known,
            None => {
                let (gpu, recorder) = (handle.enter(driver::current_gpu)?, OnceLock::new());
                let new = Arc::new(KnownContext {
                    id,
                    gpu,
                    handle,
                    primary,
                    recorder,
                    proxies: Mutex::default(),
                });
                self.known.lock().entry(id).or_insert(new).clone()
            }
        };
        known.recorder.get_or_init(|| {
            let set_up = handle.enter(|| {
                let gpu = driver::describe_gpu(known.gpu)?;
                if self.described.lock().insert(gpu.id) {
                    self.services.sink.record(Event::Gpu(gpu.clone()));
                    super::free_memory::record(self.services.sink);
                }
                let set_up = || {
                    driver::with_relaxed_capture(|| {
                        let recorder = DeviceRecorder::set_up(self.services, id, &gpu);
                        // The driver's own memory, such as a cooperative grid's barrier, tends to lie beside the arena.
                        recorder.inspect(|recorder| self.give_bitmaps(recorder.arena, 1))
                    })
                };
                Ok(settings::probes_are_on().then(set_up).transpose())
            });
            (set_up.unwrap_or_else(|error| Err(error.into())))
                .inspect_err(|error| {
                    self.services
                        .sink
                        .gap(format_args!("{} is not recorded: {error}", known.gpu))
                })
                .unwrap_or_default()
        });
        Ok(known)
    }

    pub fn matching(&self, wanted: impl Fn(&KnownContext) -> bool) -> Vec<Arc<KnownContext>> {
        self.known
            .lock()
            .values()
            .filter(|known| wanted(known))
            .cloned()
            .collect()
    }

    pub fn handles(&self) -> Vec<Context> {
        self.known
            .lock()
            .values()
            .map(|known| known.handle)
            .collect()
    }

    /// Gives some memory bitmaps in every context, for running kernels too.
    pub fn give_bitmaps(&self, address: u64, bytes: u64) {
        self.services.add_granules(address, bytes);
        // Also if another thread added the granules: it may not have got this far.
        for known in self.matching(|_| true) {
            known.recorder().inspect(|it| it.cover_running_kernels());
        }
    }

    pub fn remove(&self, id: ContextId) {
        self.known.lock().remove(&id);
    }
}
