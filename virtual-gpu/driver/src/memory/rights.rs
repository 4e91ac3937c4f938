//! Which GPUs may reach memory that belongs to no context.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use uvmprof_virtual_abi::*;

use crate::device::gpu::{Gpu, MAX_GPUS};
use crate::device::properties;
use crate::driver::Driver;

/// What each GPU may do with some memory. At first, nothing.
#[derive(Default)]
pub struct Rights([AtomicU32; MAX_GPUS as usize]);

impl Rights {
    pub fn of(&self, gpu: &Gpu) -> u32 {
        self.0[gpu.ordinal as usize].load(Relaxed)
    }

    pub fn set(&self, gpu: &Gpu, access: u32) {
        self.0[gpu.ordinal as usize].store(access, Relaxed);
    }

    pub fn clear(&self) {
        self.0
            .iter()
            .for_each(|right| right.store(access::NONE, Relaxed));
    }

    /// Applies all of `rules`, or none. `slot` is that of the memory's GPU, unless it is the host's.
    pub fn apply(&self, slot: Option<u8>, rules: &[AccessRule]) -> Result {
        let checked = rules.iter().map(|rule| {
            let known = matches!(
                rule.access,
                access::NONE | access::READ | access::READ_WRITE
            );
            ensure(known, Error::InvalidValue)?;
            let gpu = gpu_at(rule.location)?;
            let can_map = slot.is_none_or(|slot| properties::are_peers(slot, gpu.slot));
            ensure(can_map || rule.access == access::NONE, Error::InvalidDevice)?;
            Ok((gpu, rule.access))
        });
        for (gpu, access) in checked.collect::<Result<Vec<_>>>()? {
            self.set(gpu, access);
        }
        Ok(())
    }
}

pub fn gpu_at(location: Location) -> Result<&'static Gpu> {
    ensure(location.kind == Location::DEVICE, Error::InvalidValue)?;
    // Workers apply rules too, and may not call `Driver::gpu`.
    let gpu = Driver::started().gpus.get(location.id as usize);
    gpu.ok_or(Error::InvalidDevice)
}
