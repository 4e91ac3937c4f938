//! Peer access between the program's contexts.

use std::collections::HashMap;

use parking_lot::Mutex;
use uvmprof_trace::{Event, GpuId, Nanos, PeerAccess};

use crate::driver::ContextId;
use crate::os::clock;
use crate::sink::Sink;

/// Which contexts can map which, and the GPUs of each pair.
#[derive(Default)]
pub struct Peers(Mutex<HashMap<[ContextId; 2], [GpuId; 2]>>);

impl Peers {
    pub fn set(&self, sink: &dyn Sink, pair: [ContextId; 2], gpus: [GpuId; 2], enabled: bool) {
        let time = clock::now();
        if enabled {
            self.0.lock().insert(pair, gpus);
            record_access(sink, time, gpus, true);
        } else {
            self.close(sink, time, |open| *open == pair);
        }
    }

    /// Peer access ends with either context.
    pub fn forget(&self, sink: &dyn Sink, context: ContextId, time: Nanos) {
        self.close(sink, time, |pair| pair.contains(&context));
    }

    fn close(&self, sink: &dyn Sink, time: Nanos, ends: impl Fn(&[ContextId; 2]) -> bool) {
        let mut open = self.0.lock();
        let closed: Vec<_> = open.extract_if(|pair, _| ends(pair)).collect();
        for (_, gpus) in closed {
            if !open.values().any(|other| *other == gpus) {
                record_access(sink, time, gpus, false);
            }
        }
    }
}

fn record_access(sink: &dyn Sink, time: Nanos, [from, to]: [GpuId; 2], enabled: bool) {
    sink.record(Event::PeerAccess(PeerAccess {
        time,
        from,
        to,
        enabled,
    }));
}
