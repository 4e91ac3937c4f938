//! Memory as the call that gave it describes it.

use uvmprof_cuda_abi::Handle;
use uvmprof_trace::Memory;

use crate::driver;

pub struct MemoryBlock {
    pub(super) memory: Memory,
    /// What the program frees it by.
    pub(super) handle: u64,
    /// What kernels reach it by.
    pub(super) address: u64,
    pub(super) bytes: u64,
    pub(super) dies_with_context: bool,
    /// For a variable, the driver's id of the memory that holds it, if it has one.
    pub(super) variable: Option<Option<u64>>,
    /// For a mapping, the handle of the memory behind it.
    pub(super) physical: Option<Handle>,
}

impl MemoryBlock {
    pub fn new(memory: Memory, address: u64, bytes: u64) -> Self {
        Self {
            memory,
            handle: address,
            address,
            bytes,
            dies_with_context: true,
            variable: None,
            physical: None,
        }
    }

    pub fn pinned(host: u64, bytes: u64) -> Self {
        let address = driver::device_address_of(host).unwrap_or(host);
        Self {
            address,
            ..Self::new(Memory::Pinned, host, bytes)
        }
    }

    pub fn pooled(memory: Memory, address: u64, bytes: u64) -> Self {
        Self {
            dies_with_context: false,
            ..Self::new(memory, address, bytes)
        }
    }

    pub fn mapped(physical: Handle, address: u64, bytes: u64) -> Self {
        Self {
            physical: Some(physical),
            ..Self::pooled(driver::memory_behind(physical), address, bytes)
        }
    }

    /// Another process's memory.
    pub fn imported(address: u64) -> Self {
        let bytes = driver::bytes_at(address).unwrap_or(0);
        Self::new(driver::memory_at(address), address, bytes)
    }

    pub fn variable(memory: Memory, address: u64, bytes: u64) -> Self {
        Self {
            dies_with_context: memory == Memory::Device,
            variable: Some(driver::buffer_id(address)),
            ..Self::new(memory, address, bytes)
        }
    }
}
