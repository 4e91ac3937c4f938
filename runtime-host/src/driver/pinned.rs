//! Host memory that a GPU reaches. It is our own mapping, so a device reset cannot free it.

use std::io;

use memmap2::{Advice, MmapMut, MmapRaw};

use super::call::Result;
use super::memory::{device_address_of, register_host_memory, unregister_host_memory};

pub fn map(bytes: usize) -> io::Result<MmapRaw> {
    let memory = MmapMut::map_anon(bytes.next_multiple_of(4096))?;
    // Before Linux 5.9, our first write after a fork would move a page away from the GPU.
    memory.advise(Advice::DontFork)?;
    Ok(memory.into())
}

/// Registers all or none, because the driver would go on holding the addresses of memory that is
/// unmapped. Gives where the GPU finds the first.
pub fn register(all: &[&MmapRaw]) -> Result<u64> {
    let start = |memory: &MmapRaw| memory.as_mut_ptr() as u64;
    let mut registered = Vec::new();
    let each = all.iter().try_for_each(|memory| {
        register_host_memory(start(memory), memory.len() as u64)?;
        registered.push(start(memory));
        Ok(())
    });
    (each.and_then(|()| device_address_of(start(all[0]))))
        .inspect_err(|_| registered.into_iter().for_each(unregister_host_memory))
}
