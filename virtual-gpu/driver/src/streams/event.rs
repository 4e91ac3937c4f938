//! Events.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, IpcHandle, Result, ensure, given};

use super::capture::{self, CapturePoint};
use super::interprocess::{SharedEvent, SharedRecord};
use super::stream::Stream;
use crate::context::Context;
use crate::device::gpu::Clock;
use crate::driver::Driver;
use crate::handles::{Kind, Table};
use crate::scheduling::queue::Marker;

static EVENTS: Table<Event> = Table::new(Kind::Event);

/// `CUevent_flags`.
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const KNOWN_FLAGS: u32 = 7;

pub struct Event {
    pub handle: Handle,
    context: Arc<Context>,
    timed: bool,
    latest: Mutex<Latest>,
    shared: Option<Arc<SharedEvent>>,
}

#[derive(Clone)]
enum Latest {
    Never,
    Queued(EventRecord),
    Captured(CapturePoint),
}

/// One record of an event.
#[derive(Clone)]
pub enum EventRecord {
    Local {
        marker: Marker,
        clock: &'static Clock,
        nanoseconds: Arc<OnceLock<u64>>,
    },
    Shared(SharedRecord),
}

impl EventRecord {
    /// Makes a promised record happen.
    pub fn fulfil(&self) {
        match self {
            Self::Local {
                marker,
                clock,
                nanoseconds,
            } => {
                let _ = nanoseconds.set(clock.nanoseconds());
                marker.reach();
            }
            Self::Shared(record) => record.reach(),
        }
    }

    pub fn wait(&self) {
        match self {
            Self::Local { marker, .. } => marker.wait(),
            Self::Shared(record) => record.wait(),
        }
    }

    fn is_reached(&self) -> bool {
        match self {
            Self::Local { marker, .. } => marker.is_reached(),
            Self::Shared(record) => record.is_reached(),
        }
    }

    fn nanoseconds(&self) -> Option<u64> {
        match self {
            Self::Local { nanoseconds, .. } => nanoseconds.get().copied(),
            Self::Shared(_) => None,
        }
    }
}

impl Event {
    pub fn create(flags: u32) -> Result<Handle> {
        let context = Context::current()?;
        let (timed, is_shared) = (flags & DISABLE_TIMING == 0, flags & INTERPROCESS != 0);
        ensure(
            flags & !KNOWN_FLAGS == 0 && !(timed && is_shared),
            Error::InvalidValue,
        )?;
        let shared = is_shared.then(SharedEvent::create).transpose()?;
        Ok(Self::insert(context, timed, shared))
    }

    pub fn export(&self) -> Result<IpcHandle> {
        given(self.shared.as_ref().and_then(|shared| shared.handle))
    }

    /// It belongs to the current context, whatever the exporter's GPU.
    pub fn import(handle: IpcHandle) -> Result<Handle> {
        Ok(Self::insert(
            Context::current()?,
            false,
            Some(SharedEvent::open(handle)?),
        ))
    }

    fn insert(context: Arc<Context>, timed: bool, shared: Option<Arc<SharedEvent>>) -> Handle {
        let latest = Mutex::new(Latest::Never);
        EVENTS
            .insert_with(|handle| Self {
                handle,
                context,
                timed,
                latest,
                shared,
            })
            .handle
    }

    pub fn destroy(handle: Handle) -> Result {
        Driver::get()?;
        EVENTS.remove(handle)?.context.check()
    }

    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        let event = EVENTS.get(handle)?;
        event.context.check()?;
        Ok(event)
    }

    pub fn record(&self, stream: &Stream) -> Result {
        ensure(
            self.context.id == stream.context.id,
            Error::InvalidResourceHandle,
        )?;
        let record = match (capture::point(stream)?, &self.shared) {
            (Some(point), _) => Latest::Captured(point),
            (None, Some(_)) => {
                let record = self.promise();
                stream.enqueue(move || record.fulfil());
                return Ok(());
            }
            (None, None) => {
                let nanoseconds = Arc::new(OnceLock::new());
                let (place, clock) = (nanoseconds.clone(), &self.context.gpu.clock);
                let marker = stream.enqueue(move || _ = place.set(clock.nanoseconds()));
                Latest::Queued(EventRecord::Local {
                    marker,
                    clock,
                    nanoseconds,
                })
            }
        };
        *self.latest.lock() = record;
        Ok(())
    }

    /// Makes the latest record one that the caller will fulfil.
    pub fn promise(&self) -> EventRecord {
        let record = match &self.shared {
            Some(shared) => EventRecord::Shared(shared.record()),
            None => EventRecord::Local {
                marker: Marker::detached(),
                clock: &self.context.gpu.clock,
                nanoseconds: Arc::default(),
            },
        };
        *self.latest.lock() = Latest::Queued(record.clone());
        record
    }

    /// The latest record, unless it was captured.
    pub fn queued(&self) -> Option<EventRecord> {
        match self.latest() {
            Latest::Queued(record) => Some(record),
            _ => None,
        }
    }

    /// Records the end of all that a context has been given.
    pub fn record_everything(&self, context: Arc<Context>) -> Result {
        capture::forbid_in_context(context.id)?;
        let (tails, queue) = (
            context.schedule.tails(),
            context.schedule.add_queue(false, 0),
        );
        queue.push(Box::new(move || tails.iter().for_each(Marker::wait)), false);
        self.record(&Stream {
            green: Handle::NULL,
            context,
            queue,
        })
    }

    /// Makes `stream`, of any context, wait for the latest record.
    pub fn make_wait(&self, stream: &Stream) -> Result {
        match self.latest() {
            Latest::Never => Ok(()),
            Latest::Captured(point) => capture::join(stream, &point),
            Latest::Queued(record) => {
                capture::forbid_outside_dependency(stream)?;
                stream.enqueue(move || record.wait());
                Ok(())
            }
        }
    }

    pub fn synchronize(&self) -> Result {
        if let Some(record) = self.observe()? {
            record.wait();
        }
        self.context.after_waiting()
    }

    pub fn query(&self) -> Result {
        ensure(
            self.observe()?.is_none_or(|record| record.is_reached()),
            Error::NotReady,
        )?;
        self.context.after_waiting()
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        let comparable = self.timed && end.timed && self.context.id == end.context.id;
        ensure(comparable, Error::InvalidResourceHandle)?;
        let records = self.observe()?.zip(end.observe()?);
        let (start, end) = records.ok_or(Error::InvalidResourceHandle)?;
        let times = start.nanoseconds().zip(end.nanoseconds());
        let (start, end) = times.ok_or(Error::NotReady)?;
        Ok(end.wrapping_sub(start) as i64 as f32 / 1e6)
    }

    fn latest(&self) -> Latest {
        match (self.latest.lock().clone(), &self.shared) {
            (Latest::Never | Latest::Queued(_), Some(shared)) => {
                Latest::Queued(EventRecord::Shared(shared.latest()))
            }
            (record, _) => record,
        }
    }

    /// The latest record, for the host to look at.
    fn observe(&self) -> Result<Option<EventRecord>> {
        match self.latest() {
            Latest::Never => Ok(None),
            Latest::Queued(record) => capture::forbid_unsafe_call().map(|()| Some(record)),
            Latest::Captured(point) => Err(capture::observe(&point)),
        }
    }
}

pub fn destroy_all(context_id: u64) {
    EVENTS.remove_all(|event| event.context.id == context_id);
}
