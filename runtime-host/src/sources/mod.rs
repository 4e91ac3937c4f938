//! Events from outside the recorder: CUPTI, NVTX, the CPU's accesses and Python's frames.

pub mod cpu;
pub mod cupti;
pub mod nvtx;
mod python;

use uvmprof_trace::{Frame, LaunchId};

use crate::driver::{Status, Stream};
use crate::recorder::{Observer, Submitted};
use crate::sink::Sink;

/// Passes the recorder's news to the source that needs it.
pub struct Sources;

impl Observer for Sources {
    fn own_stream_created(&self, stream: Stream) {
        cupti::leave_out(stream);
    }

    fn launching(&self, launch: Submitted, call: &dyn Fn() -> Status) -> Status {
        cupti::launching(launch, call)
    }

    fn launched(&self, sink: &dyn Sink, launch: LaunchId) {
        python::note_launch(sink, launch);
    }

    fn times_kernels(&self) -> bool {
        cupti::times_kernels()
    }

    fn context_ending(&self, sink: &dyn Sink) {
        cupti::flush(sink);
    }

    fn host_memory_added(
        &self,
        host_address: u64,
        device_address: u64,
        bytes: u64,
    ) -> Box<dyn Send> {
        Box::new(cpu::Watch::new(host_address, device_address, bytes))
    }

    fn script_frames(&self, max: usize) -> Vec<Frame> {
        python::script_frames(max)
    }
}
