//! What the recorder tells the other sources of events, and asks of them.

use serde::{Deserialize, Serialize};
use uvmprof_trace::{Frame, GpuId, LaunchId, StreamId};

use crate::driver::{Status, Stream};
use crate::sink::Sink;

/// A launch that is being handed to the driver.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Submitted {
    pub id: LaunchId,
    pub gpu: GpuId,
    pub stream: StreamId,
}

pub trait Observer: Sync {
    /// The recorder has made a stream in the current context. Its work is not the program's.
    fn own_stream_created(&self, stream: Stream);

    /// Makes `call`, the program's own call that queues this launch.
    fn launching(&self, launch: Submitted, call: &dyn Fn() -> Status) -> Status;

    /// The driver has accepted a launch that is recorded.
    fn launched(&self, sink: &dyn Sink, launch: LaunchId);

    /// Whether the trace gets the time of each kernel from another source.
    fn times_kernels(&self) -> bool;

    /// A context is about to be destroyed or reset.
    fn context_ending(&self, sink: &dyn Sink);

    /// The program has memory that the CPU can reach, until the result is dropped.
    fn host_memory_added(
        &self,
        host_address: u64,
        device_address: u64,
        bytes: u64,
    ) -> Box<dyn Send>;

    /// The frames of the script that this thread is running, innermost first.
    fn script_frames(&self, max: usize) -> Vec<Frame>;
}
