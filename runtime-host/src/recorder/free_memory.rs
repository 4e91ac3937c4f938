//! What the driver has free, which decides when the model evicts.

use uvmprof_trace::{Event, FreeMemory};

use crate::driver;
use crate::os::clock;
use crate::sink::Sink;

/// Of the current context's GPU. Without it, the model takes all memory to be free.
pub fn record(sink: &dyn Sink) {
    if let (Ok(gpu), Ok(bytes)) = (driver::current_gpu(), driver::free_bytes()) {
        sink.record(Event::FreeMemory(FreeMemory {
            gpu,
            time: clock::now(),
            bytes,
        }));
    }
}
