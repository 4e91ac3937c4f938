//! Streams.

use std::sync::Arc;

use uvmprof_virtual_abi::{DefaultStream, Error, Handle, Result, ensure};

use crate::context::{Context, green};
use crate::device::properties::GREATEST_PRIORITY;
use crate::driver::Driver;
use crate::handles::{Kind, Table};
use crate::scheduling::queue::{Marker, Queue};

static STREAMS: Table<Stream> = Table::new(Kind::Stream);

/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;

#[derive(Clone)]
pub struct Stream {
    /// The green context that it was made for, or null.
    pub green: Handle,
    pub context: Arc<Context>,
    pub queue: Arc<Queue>,
}

impl Stream {
    pub fn create(flags: u32, priority: i32) -> Result<Handle> {
        Self::create_in(Handle::NULL, flags, priority)
    }

    pub fn create_in(handle: Handle, flags: u32, priority: i32) -> Result<Handle> {
        let (context, green) = (Context::named(handle)?, green_handle(handle));
        context.check()?;
        ensure(flags <= NON_BLOCKING, Error::InvalidValue)?;
        let priority = priority.clamp(GREATEST_PRIORITY, 0);
        let queue = context.schedule.add_queue(flags != NON_BLOCKING, priority);
        Ok(STREAMS.insert(Arc::new(Self {
            green,
            context,
            queue,
        })))
    }

    /// Work already in the stream still runs.
    pub fn remove(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        STREAMS.remove(handle)
    }

    /// The stream that `handle` names, if its context can still work.
    pub fn get(default: DefaultStream, handle: Handle) -> Result<Self> {
        Driver::get()?;
        let handle = default.resolve(handle);
        if let Handle::LEGACY_STREAM | Handle::PER_THREAD_STREAM = handle {
            let context = Context::current()?;
            let queue = match handle {
                Handle::LEGACY_STREAM => context.schedule.legacy.clone(),
                _ => context.schedule.per_thread_queue(),
            };
            let green = green_handle(Handle::NULL);
            return Ok(Self {
                green,
                context,
                queue,
            });
        }
        let stream = STREAMS.get(handle)?;
        stream.context.check()?;
        Ok(Self::clone(&stream))
    }

    pub fn flags(&self) -> u32 {
        if self.queue.blocking { 0 } else { NON_BLOCKING }
    }

    pub fn is_legacy(&self) -> bool {
        self.queue.id == self.context.schedule.legacy.id
    }

    /// Queues bookkeeping, which runs even after a fault. The caller has dealt with capture.
    pub fn enqueue(&self, job: impl FnOnce() + Send + 'static) -> Marker {
        self.context.schedule.push(&self.queue, false, job)
    }
}

fn green_handle(context: Handle) -> Handle {
    green::named(context).map_or(Handle::NULL, |(handle, _)| handle)
}

pub fn destroy_all(context_id: u64) {
    STREAMS.remove_all(|stream| stream.context.id == context_id);
}
