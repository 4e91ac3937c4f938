//! Events.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Handle, Result, ensure};

use super::capture::{self, CapturePoint};
use super::stream::Stream;
use crate::context::Context;
use crate::device::gpu::Clock;
use crate::driver::Driver;
use crate::handles::{Kind, Table};
use crate::scheduling::queue::Marker;

static EVENTS: Table<Event> = Table::new(Kind::Event);

/// `CUevent_flags`.
const DISABLE_TIMING: u32 = 2;
const KNOWN_FLAGS: u32 = 7;

pub struct Event {
    pub handle: Handle,
    context: Arc<Context>,
    timed: bool,
    latest: Mutex<Record>,
}

#[derive(Clone)]
enum Record {
    Never,
    Queued(Stamp),
    Captured(CapturePoint),
}

/// One record of an event.
#[derive(Clone)]
pub struct Stamp {
    marker: Marker,
    clock: &'static Clock,
    nanoseconds: Arc<OnceLock<u64>>,
}

impl Stamp {
    /// Makes a promised record happen.
    pub fn fulfil(&self) {
        let _ = self.nanoseconds.set(self.clock.nanoseconds());
        self.marker.reach();
    }

    pub fn wait(&self) {
        self.marker.wait();
    }
}

impl Event {
    pub fn create(flags: u32) -> Result<Handle> {
        let context = Context::current()?;
        ensure(flags & !KNOWN_FLAGS == 0, Error::InvalidValue)?;
        let timed = flags & DISABLE_TIMING == 0;
        let latest = Mutex::new(Record::Never);
        Ok(EVENTS
            .insert_with(|handle| Self {
                handle,
                context,
                timed,
                latest,
            })
            .handle)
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
        let record = match capture::point(stream)? {
            Some(point) => Record::Captured(point),
            None => {
                let nanoseconds = Arc::new(OnceLock::new());
                let (place, clock) = (nanoseconds.clone(), &self.context.gpu.clock);
                let marker = stream.enqueue(move || _ = place.set(clock.nanoseconds()));
                Record::Queued(Stamp {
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
    pub fn promise(&self) -> Stamp {
        let stamp = Stamp {
            marker: Marker::detached(),
            clock: &self.context.gpu.clock,
            nanoseconds: Arc::default(),
        };
        *self.latest.lock() = Record::Queued(stamp.clone());
        stamp
    }

    /// The latest record, unless it was captured.
    pub fn queued(&self) -> Option<Stamp> {
        match self.latest() {
            Record::Queued(stamp) => Some(stamp),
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
    pub fn hold_back(&self, stream: &Stream) -> Result {
        match self.latest() {
            Record::Never => Ok(()),
            Record::Captured(point) => capture::join(stream, &point),
            Record::Queued(Stamp { marker, .. }) => {
                capture::forbid_outside_dependency(stream)?;
                stream.enqueue(move || marker.wait());
                Ok(())
            }
        }
    }

    pub fn synchronize(&self) -> Result {
        if let Some(stamp) = self.stamp()? {
            stamp.marker.wait();
        }
        self.context.after_waiting()
    }

    pub fn query(&self) -> Result {
        ensure(
            self.stamp()?.is_none_or(|stamp| stamp.marker.is_reached()),
            Error::NotReady,
        )?;
        self.context.after_waiting()
    }

    pub fn milliseconds_until(&self, end: &Self) -> Result<f32> {
        let comparable = self.timed && end.timed && self.context.id == end.context.id;
        ensure(comparable, Error::InvalidResourceHandle)?;
        let stamps = self.stamp()?.zip(end.stamp()?);
        let (start, end) = stamps.ok_or(Error::InvalidResourceHandle)?;
        let times = start.nanoseconds.get().zip(end.nanoseconds.get());
        let (start, end) = times.ok_or(Error::NotReady)?;
        Ok(end.wrapping_sub(*start) as i64 as f32 / 1e6)
    }

    fn latest(&self) -> Record {
        self.latest.lock().clone()
    }

    /// The latest record, for the host to look at.
    fn stamp(&self) -> Result<Option<Stamp>> {
        match self.latest() {
            Record::Never => Ok(None),
            Record::Queued(stamp) => capture::forbid_unsafe_call().map(|()| Some(stamp)),
            Record::Captured(point) => Err(capture::observe(&point)),
        }
    }
}

pub fn destroy_all(context_id: u64) {
    EVENTS.remove_all(|event| event.context.id == context_id);
}
