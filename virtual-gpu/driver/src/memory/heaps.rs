//! The memory that device code allocates from, set aside when it is first needed.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use uvmprof_virtual_machine::Heap;

use super::allocation::Reservation;
use super::kind::Kind;
use crate::context::{Context, HEAP_LIMIT};
use crate::log::Entry;

const LAUNCH_POOL_BYTES: u64 = 8 << 20;

/// By context id.
static HEAPS: Mutex<BTreeMap<u64, Arc<Heaps>>> = Mutex::new(BTreeMap::new());

pub struct Heaps {
    context: Arc<Context>,
    malloc: OnceLock<Option<(Heap, Reservation)>>,
    launches: OnceLock<Option<(Heap, Reservation)>>,
}

impl Heaps {
    pub fn of(context: &Arc<Context>) -> Arc<Self> {
        let create = || {
            Arc::new(Self {
                context: context.clone(),
                malloc: OnceLock::new(),
                launches: OnceLock::new(),
            })
        };
        HEAPS
            .lock()
            .entry(context.id)
            .or_insert_with(create)
            .clone()
    }

    pub fn for_malloc(&self) -> Option<&Heap> {
        let make = || {
            self.context.has_heap.store(true, Relaxed);
            let bytes = self.context.limit(HEAP_LIMIT).ok()? as u64;
            let (heap, memory) = self.set_aside(bytes)?;
            let (gpu, address) = (self.context.gpu.ordinal, memory.address());
            Entry::Heap {
                gpu,
                address,
                bytes,
            }
            .write();
            Some((heap, memory))
        };
        Some(&self.malloc.get_or_init(make).as_ref()?.0)
    }

    pub fn for_launches(&self) -> Option<&Heap> {
        let make = || self.set_aside(LAUNCH_POOL_BYTES);
        Some(&self.launches.get_or_init(make).as_ref()?.0)
    }

    fn set_aside(&self, bytes: u64) -> Option<(Heap, Reservation)> {
        let memory = Reservation::new(Kind::Device, &self.context, bytes, 1).ok()?;
        Some((
            Heap::new(memory.address()..memory.address() + bytes),
            memory,
        ))
    }
}

pub fn free_all(context_id: u64) {
    HEAPS.lock().remove(&context_id);
}
