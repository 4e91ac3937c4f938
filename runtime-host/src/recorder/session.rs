//! All that the recorder knows of one process.

use std::io;
use std::sync::Arc;

use uvmprof_libraries::PoolChange;
use uvmprof_trace::{Event, Frame, LaunchId, MAX_BYTES, Memory, Site};

use super::allocations::Allocations;
use super::arguments::Words;
use super::block::MemoryBlock;
use super::contexts::Contexts;
use super::device::DeviceRecorder;
use super::identity::PhysicalHandles;
use super::kernels::{KernelTable, LoadedKernel};
use super::observer::Observer;
use super::pageable::Pageable;
use super::part::LaunchPart;
use super::peers::Peers;
use super::poller::Poller;
use super::services::Services;
use crate::driver::{self, Context, Function};
use crate::sink::Sink;
use crate::sink::sites::{MAX_FRAMES, Origin};

/// How nvcc and clang name string literals.
const LITERAL_PREFIXES: [&str; 3] = ["$", "_$_", "__unnamed_"];

pub struct Session {
    pub sink: &'static dyn Sink,
    pub allocations: Allocations,
    pub contexts: Contexts,
    pub physical_handles: PhysicalHandles,
    pub(super) services: &'static Services,
    pub(super) peers: Peers,
    pub(super) poller: Poller,
    pub(super) pageable: Pageable,
    pub(super) kernels: KernelTable,
}

impl Session {
    /// It is never freed, as its threads live as long as the process.
    pub fn start(
        sink: &'static dyn Sink,
        observer: &'static dyn Observer,
    ) -> io::Result<&'static Self> {
        let services = Box::leak(Box::new(Services::start(sink, observer)?));
        Ok(Box::leak(Box::new(Self {
            sink,
            allocations: Allocations::new(sink),
            contexts: Contexts::new(services),
            services,
            physical_handles: PhysicalHandles::default(),
            peers: Peers::default(),
            poller: Poller::default(),
            pageable: Pageable::new(),
            kernels: KernelTable::default(),
        })))
    }

    /// Passes on all that the GPUs have published. The sink may then be closed.
    pub fn finish(&self) {
        self.poller.stop();
        self.services.drain.catch_up();
        self.kernels.warn_if_nothing_was_probed();
    }

    /// Adds memory that the calling thread has just been given.
    pub fn add_allocation(&self, block: MemoryBlock) {
        self.add_from(
            block,
            Origin::here(self.services.observer.script_frames(MAX_FRAMES)),
        );
    }

    /// An allocator has handed out an array, or been given one back, on the calling thread.
    pub fn change_pool(&self, change: PoolChange) {
        match change {
            PoolChange::Taken { address, bytes } => {
                let origin = Origin::of_array(self.services.observer.script_frames(MAX_FRAMES));
                self.allocations.add_array(address, bytes, origin)
            }
            PoolChange::Returned { address } => self.allocations.remove_array(address, true),
        }
    }

    /// The calling thread has named an allocation, or a part of one.
    pub fn name_memory(&self, address: u64, name: &str) {
        self.allocations.name(address, name, || {
            Origin::named(self.services.observer.script_frames(MAX_FRAMES), name)
        });
    }

    /// `__device__` and `__managed__` variables pass through no allocating call. One is added when
    /// the host asks for its address, or a kernel that names it is first launched.
    pub fn add_variable(&self, name: &str, address: u64, bytes: u64) {
        if LITERAL_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
        {
            // Each `printf` and `assert` has some, and rows for them would bury the program's own.
            return self.contexts.give_bitmaps(address, bytes);
        }
        let (memory, qualifier) = match driver::is_managed(address) {
            true => (Memory::Managed, "__managed__"),
            false => (Memory::Device, "__device__"),
        };
        let site = Site {
            expressions: None,
            variable: Some(name.into()),
            frames: vec![Frame {
                function: qualifier.into(),
                source: None,
            }],
        };
        self.add_from(
            MemoryBlock::variable(memory, address, bytes),
            Origin::Known(site),
        );
    }

    fn add_from(&self, block: MemoryBlock, origin: Origin) {
        if block.bytes == 0 {
            return;
        }
        if block.bytes > MAX_BYTES {
            let limit = MAX_BYTES >> 40;
            return self.sink.gap(format_args!(
                "an allocation of over {limit} TiB is not recorded"
            ));
        }
        let context = Context::current().and_then(|current| self.contexts.get(current));
        let context = context.ok().map(|known| (known.id, known.gpu));
        self.contexts.give_bitmaps(block.address, block.bytes);
        self.allocations.add(block, origin, context, |block| {
            let watch = || {
                (self.services.observer).host_memory_added(block.handle, block.address, block.bytes)
            };
            (block.memory != Memory::Device).then(watch)
        });
    }

    /// Notes the pointers of a launch that the driver has accepted, if any is to packed memory or
    /// a kernel has no probes.
    pub(super) fn record_arguments(
        &self,
        launch: LaunchId,
        part: &LaunchPart,
        kernels: &[Arc<LoadedKernel>],
    ) {
        let words = part.arguments.words(kernels);
        let pointers = |mut words: Words| match kernels.iter().all(|it| it.has_probes) {
            true => self.allocations.pointers_if_packed(words),
            false => {
                words.retain(|it| (1 << 16..1 << 56).contains(it));
                words.retain(|it| self.allocations.has_pointer(*it) || self.pageable.has(*it));
                Some(words.into_vec())
            }
        };
        if let Some(pointers) = words.and_then(pointers) {
            self.sink.record(Event::Arguments(launch, pointers));
        }
    }

    /// What a launch handle stands for. The context of `recorder` must be current.
    pub(super) fn kernel(
        &self,
        recorder: &DeviceRecorder,
        function: Function,
    ) -> driver::Result<Arc<LoadedKernel>> {
        recorder.kernel(function, |staging, manifests| {
            let add_variable = |name: &str, address, bytes| self.add_variable(name, address, bytes);
            let gpu = recorder.shared().gpu;
            (self.kernels).look_up(
                self.services,
                function,
                gpu,
                staging,
                manifests,
                add_variable,
            )
        })
    }
}
