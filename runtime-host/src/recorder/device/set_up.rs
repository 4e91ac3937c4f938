//! What a context gives to its recorder.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::{
    FIRST_GENERATION, GENERATION, SLICE_SHIFT, TAG_BYTES, TALLY_BYTES, TALLY_SLOTS, units_in,
};
use uvmprof_runtime_device::{CLOSE_KERNEL, OPEN_KERNEL, Planner, collector_module};
use uvmprof_settings::{ARENA_MIB, COUNTS_MIB};
use uvmprof_trace::Gpu;

use super::DeviceRecorder;
use crate::driver::{self, Context, ContextId, DriverError, Module, StagingBuffer, pinned};
use crate::recorder::detail::SLICES;
use crate::recorder::directory::Directory;
use crate::recorder::drain::{Message, SharedRing};
use crate::recorder::end_marks::EndMarks;
use crate::recorder::filter::LaunchFilter;
use crate::recorder::flight::Flight;
use crate::recorder::ring::Ring;
use crate::recorder::services::Services;
use crate::recorder::switches::Switches;

#[derive(Debug, thiserror::Error)]
pub enum SetUpError {
    #[error(transparent)]
    Driver(#[from] DriverError),
    #[error(
        "there is no room for the recorder ({0}); free some GPU memory or lower {ARENA_MIB}, or with --detail {COUNTS_MIB}"
    )]
    Arena(DriverError),
    #[error(
        "the collector does not load ({0}); it needs compute capability 7.0 and the driver's PTX compiler"
    )]
    Collector(DriverError),
    #[error("there is no host memory for the ring: {0}")]
    Ring(#[from] std::io::Error),
}

impl DeviceRecorder {
    /// The context must be current. After a failure, the program has all the GPU's memory again.
    pub fn set_up(
        services: &'static Services,
        id: ContextId,
        gpu: &Gpu,
    ) -> Result<Self, SetUpError> {
        let module = Module::load(&collector_module()).map_err(SetUpError::Collector)?;
        let memory =
            driver::allocate(bytes_below(services) + u64::from(services.settings.arena_bytes));
        let recorder = memory.map_err(SetUpError::Arena).and_then(|memory| {
            let arena = memory + bytes_below(services);
            Self::with_arena(services, id, gpu, module, arena).inspect_err(|_| driver::free(memory))
        });
        recorder.inspect_err(|_| module.unload())
    }

    fn with_arena(
        services: &'static Services,
        id: ContextId,
        gpu: &Gpu,
        module: Module,
        arena: u64,
    ) -> Result<Self, SetUpError> {
        let (arena_bytes, detail) = (services.settings.arena_bytes, services.settings.detail);
        let own_stream = services.private_stream()?;
        let counts_bytes = services.settings.counts_bytes;
        let below = bytes_below(services);
        own_stream.fill(arena - below, 0, (below + u64::from(arena_bytes)) / 4)?;
        for (offset, word) in [
            (GENERATION, FIRST_GENERATION),
            (TALLY_SLOTS, (counts_bytes / u64::from(TALLY_BYTES)) as u32),
            (SLICE_SHIFT, detail.slice_shift.unwrap_or(0)),
        ] {
            own_stream.fill(arena + u64::from(offset), word, 1)?;
        }
        let copies = detail.slice_shift.map_or(gpu.sm_count, |_| SLICES);
        let mut recorder = Self {
            services,
            shared: Arc::new(SharedRing {
                context: id,
                gpu: gpu.id,
                ring: Ring::new(units_in(arena_bytes))?,
                detail,
                in_flight: AtomicU64::new(0),
                finished: AtomicU64::new(0),
            }),
            context: Context::current()?,
            arena,
            ring_address: 0,
            sm_count: gpu.sm_count,
            reaches_pageable_memory: driver::reaches_pageable_memory(gpu.id),
            overlaps_dependents: driver::compute_capabilities()?[gpu.id.0 as usize] >= 90,
            open: module.loaded_function(OPEN_KERNEL)?,
            close: module.loaded_function(CLOSE_KERNEL)?,
            own_stream,
            staging: StagingBuffer::new(own_stream)?,
            switches: LaunchFilter::get()
                .map(|_| Switches::set_up())
                .transpose()?,
            last_collector: Mutex::default(),
            directory: Mutex::new(Directory::new(Planner::new(arena_bytes, copies))),
            code: Mutex::default(),
            streams: Mutex::default(),
            unfinished: Mutex::default(),
            flight: Flight::default(),
            end_marks: EndMarks::default(),
            openers: AtomicU64::new(0),
            collectors: AtomicU64::new(0),
        };
        // Last, because any later failure would unmap them.
        let memory = [recorder.shared.ring.memory(), recorder.staging.memory()];
        recorder.ring_address = pinned::register(&memory)?;
        services
            .drain
            .send(Message::Attach(recorder.shared.clone()));
        Ok(recorder)
    }
}

/// The tallies and the tags lie below the arena's address.
fn bytes_below(services: &Services) -> u64 {
    services.settings.counts_bytes + u64::from(TAG_BYTES)
}
