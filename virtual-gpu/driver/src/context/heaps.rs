//! The memory that device code allocates from, set aside when it is first needed.

use std::sync::{Arc, OnceLock};

use uvmprof_virtual_machine::Heap;

use super::Context;
use crate::log::Entry;
use crate::memory::{Kind, Reservation};

/// `CU_LIMIT_MALLOC_HEAP_SIZE`.
pub const HEAP_LIMIT: u32 = 2;
const LAUNCH_POOL_BYTES: u64 = 8 << 20;

#[derive(Default)]
pub struct Heaps {
    malloc: OnceLock<Option<Heap>>,
    launches: OnceLock<Option<Heap>>,
}

impl Heaps {
    pub fn for_malloc(&self, context: &Arc<Context>) -> Option<&Heap> {
        let make = || {
            let bytes = context.limit(HEAP_LIMIT).ok()? as u64;
            let (gpu, address) = (context.gpu.ordinal, set_aside(context, bytes)?);
            Entry::Heap {
                gpu,
                address,
                bytes,
            }
            .write();
            Some(Heap::new(address..address + bytes))
        };
        self.malloc.get_or_init(make).as_ref()
    }

    pub fn for_launches(&self, context: &Arc<Context>) -> Option<&Heap> {
        let make = || {
            let address = set_aside(context, LAUNCH_POOL_BYTES)?;
            Some(Heap::new(address..address + LAUNCH_POOL_BYTES))
        };
        self.launches.get_or_init(make).as_ref()
    }

    /// The heap's size is fixed from then on.
    pub fn has_allocated(&self) -> bool {
        self.malloc.get().is_some()
    }
}

fn set_aside(context: &Arc<Context>, bytes: u64) -> Option<u64> {
    let reservation = Reservation::new(Kind::Device, context, bytes, 1).ok()?;
    let address = reservation.address();
    context.reservations.lock().push(reservation);
    Some(address)
}
