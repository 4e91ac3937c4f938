//! What a context gives to its recorder.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::{
    DETAIL_IS_ON, FIRST_GENERATION, GENERATION, SLICE_SHIFT, TAG_BYTES, units_in,
};
use uvmprof_runtime_device::{CLOSE_KERNEL, OPEN_KERNEL, Planner, collector_module};
use uvmprof_trace::Gpu;

use super::Recorder;
use crate::detail::SLICES;
use crate::directory::Directory;
use crate::drain::{Channel, Message};
use crate::driver::{self, Context, ContextId, DriverError, Module, Stream};
use crate::pinned;
use crate::reader::Reader;
use crate::ring::Ring;
use crate::session::Session;
use crate::settings::ARENA_VARIABLE;
use crate::skipping::{Switches, Wishes};

#[derive(Debug, thiserror::Error)]
pub enum SetUpError {
    #[error(transparent)]
    Driver(#[from] DriverError),
    #[error(
        "there is no room for the recorder ({0}); free some GPU memory or lower {ARENA_VARIABLE}"
    )]
    Arena(DriverError),
    #[error(
        "the collector does not load ({0}); it needs compute capability 7.0 and the driver's PTX compiler"
    )]
    Collector(DriverError),
    #[error("there is no host memory for the ring: {0}")]
    Ring(#[from] std::io::Error),
}

impl Recorder {
    /// The context must be current. After a failure, the program has all the GPU's memory again.
    pub fn set_up(session: &Session, id: ContextId, gpu: &Gpu) -> Result<Self, SetUpError> {
        let module = Module::load(&collector_module()).map_err(SetUpError::Collector)?;
        let memory = driver::allocate((session.settings.arena_bytes + TAG_BYTES) as usize);
        let recorder = memory.map_err(SetUpError::Arena).and_then(|memory| {
            let arena = memory.next_multiple_of(TAG_BYTES.into());
            Self::around(session, id, gpu, module, arena).inspect_err(|_| driver::free(memory))
        });
        recorder.inspect_err(|_| module.unload())
    }

    fn around(
        session: &Session,
        id: ContextId,
        gpu: &Gpu,
        module: Module,
        arena: u64,
    ) -> Result<Self, SetUpError> {
        let (arena_bytes, wanted) = (session.settings.arena_bytes, session.settings.wanted);
        let own_stream = Stream::private()?;
        own_stream.fill(arena, 0, arena_bytes as usize / 4)?;
        for (offset, word) in [
            (GENERATION, FIRST_GENERATION),
            (DETAIL_IS_ON, wanted.counts.into()),
            (SLICE_SHIFT, wanted.slice_shift.unwrap_or(0)),
        ] {
            own_stream.fill(arena + u64::from(offset), word, 1)?;
        }
        let copies = wanted.slice_shift.map_or(gpu.sm_count, |_| SLICES);
        let mut recorder = Self {
            channel: Arc::new(Channel {
                context: id,
                gpu: gpu.id,
                ring: Ring::new(units_in(arena_bytes))?,
                wanted,
                in_flight: AtomicU64::new(0),
                landed: AtomicU64::new(0),
            }),
            context: Context::current()?,
            arena,
            ring_address: 0,
            sm_count: gpu.sm_count,
            overlaps_dependents: driver::compute_capabilities()?[gpu.id.0 as usize] >= 90,
            open: module.loaded_function(OPEN_KERNEL)?,
            close: module.loaded_function(CLOSE_KERNEL)?,
            own_stream,
            reader: Reader::new(own_stream)?,
            switches: Wishes::get().map(|_| Switches::set_up()).transpose()?,
            last_turn: Mutex::default(),
            directory: Mutex::new(Directory::new(Planner::new(arena_bytes, copies))),
            code: Mutex::default(),
            streams: Mutex::default(),
            unfinished: Mutex::default(),
            sole_order: Mutex::default(),
        };
        // Last, because any later failure would unmap them.
        let memory = [recorder.channel.ring.memory(), recorder.reader.memory()];
        recorder.ring_address = pinned::register(&memory)?;
        (session.drain).send(Message::Attach(recorder.channel.clone()));
        // The driver's own memory, such as a cooperative grid's barrier, tends to lie beside it.
        session.allocations.give_bitmaps(session, arena, 1);
        Ok(recorder)
    }
}
