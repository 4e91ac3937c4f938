//! Streams and events.

use std::ffi::c_void;

use uvmprof_cuda_abi::{DefaultStream, Handle};
use uvmprof_trace::StreamId;

use super::call::{Result, call, output};
use super::handles::{Context, Event, Stream};

/// `CU_STREAM_CAPTURE_MODE_RELAXED`.
const RELAXED_CAPTURE: u32 = 2;
/// `CU_STREAM_NON_BLOCKING`.
const NON_BLOCKING: u32 = 1;
/// `CU_EVENT_DISABLE_TIMING`.
const UNTIMED: u32 = 2;

/// Runs `work` so that it cannot invalidate a capture that is under way on any thread.
pub fn with_relaxed_capture<T>(work: impl FnOnce() -> T) -> T {
    let mut mode = RELAXED_CAPTURE;
    let mut swap = || call!(cuThreadExchangeStreamCaptureMode(&mut mode));
    let swapped = swap();
    let result = work();
    let _ = swapped.and_then(|()| swap());
    result
}

/// The legacy stream waits for the next two kinds, and they for it.
#[derive(Clone, Copy, PartialEq)]
pub enum StreamKind {
    Legacy,
    Blocking,
    PerThread,
    NonBlocking,
}

impl Stream {
    pub const LEGACY: Self = Self(Handle::LEGACY_STREAM);

    /// Spells out the per-thread stream, so that the handle means the same to any entry point.
    pub fn new(handle: Handle, default: DefaultStream) -> Self {
        Self(match default {
            DefaultStream::PerThread => default.resolve(handle),
            DefaultStream::Legacy => handle,
        })
    }

    /// False for a stream that is capturing, or that the driver will refuse.
    pub fn executes(self) -> bool {
        output(|capture| call!(cuStreamIsCapturing(self.0, capture)))
            .is_ok_and(|capture| capture == 0)
    }

    pub fn context(self) -> Result<Context> {
        output(|context| call!(cuStreamGetCtx(self.0, context))).map(Context)
    }

    pub fn kind(self) -> Result<StreamKind> {
        Ok(match self.0 {
            Handle::NULL | Handle::LEGACY_STREAM => StreamKind::Legacy,
            Handle::PER_THREAD_STREAM => StreamKind::PerThread,
            stream => {
                match output(|flags| call!(cuStreamGetFlags(stream, flags)))? & NON_BLOCKING {
                    0 => StreamKind::Blocking,
                    _ => StreamKind::NonBlocking,
                }
            }
        })
    }

    pub fn id(self) -> Result<StreamId> {
        output(|id| call!(cuStreamGetId(self.0, id))).map(StreamId)
    }

    /// A new stream of the current context, which waits for none of the program's work.
    pub fn non_blocking() -> Result<Self> {
        call!(cuStreamCreate(out, NON_BLOCKING)).map(Self)
    }

    /// Waits until it is done.
    pub fn fill(self, address: u64, value: u32, words: u64) -> Result<()> {
        call!(cuMemsetD32Async(address, value, words, self.0))?;
        call!(cuStreamSynchronize(self.0))
    }

    pub fn queue_read(self, host: *mut c_void, device: u64, bytes: usize) -> Result<()> {
        call!(cuMemcpyDtoHAsync_v2(
            host as u64,
            device,
            bytes as u64,
            self.0
        ))
    }

    pub fn queue_write(self, device: u64, host: *const c_void, bytes: usize) -> Result<()> {
        call!(cuMemcpyHtoDAsync_v2(
            device,
            host as u64,
            bytes as u64,
            self.0
        ))
    }

    /// Fails while the stream is busy.
    pub fn query(self) -> Result<()> {
        call!(cuStreamQuery(self.0))
    }

    pub fn wait_for(self, event: Event) -> Result<()> {
        call!(cuStreamWaitEvent(self.0, event.0, 0))
    }

    /// An event after all that is queued so far. The stream's context must be current.
    pub fn mark(self) -> Result<Event> {
        let event = call!(cuEventCreate(out, UNTIMED)).map(Event)?;
        event.record(self).inspect_err(|_| event.destroy())?;
        Ok(event)
    }
}

impl Event {
    /// One of the current context that takes the time.
    pub fn timed() -> Result<Self> {
        call!(cuEventCreate(out, 0)).map(Self)
    }

    pub fn record(self, stream: Stream) -> Result<()> {
        call!(cuEventRecord(self.0, stream.0))
    }

    pub fn milliseconds_since(self, earlier: Self) -> Result<f32> {
        call!(cuEventElapsedTime(out, earlier.0, self.0))
    }

    /// Fails until the work before it has ended.
    pub fn query(self) -> Result<()> {
        call!(cuEventQuery(self.0))
    }

    /// Waits that are queued already still hold.
    pub fn destroy(self) {
        let _ = call!(cuEventDestroy_v2(self.0));
    }
}
