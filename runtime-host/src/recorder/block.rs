//! Memory as the call that gave it describes it.

use uvmprof_cuda_abi::{Handle, IpcHandle};
use uvmprof_trace::Memory;

use super::identity::Identity;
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
    /// For memory that may be mapped elsewhere too: which it is, and where in it this starts.
    pub(super) physical: Option<(Identity, u64)>,
    /// How many times the program has opened its IPC handle, and so must close it.
    pub(super) opens: u32,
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
            opens: 0,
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

    pub fn mapped(
        handle: Handle,
        physical: Option<(Identity, u64)>,
        address: u64,
        bytes: u64,
    ) -> Self {
        Self {
            physical,
            ..Self::pooled(driver::memory_behind(handle), address, bytes)
        }
    }

    /// Of another process's pool.
    pub fn imported(handle: &IpcHandle, address: u64) -> Self {
        let bytes = driver::bytes_from(address).unwrap_or(0);
        Self {
            physical: Some((Identity::imported(handle), 0)),
            ..Self::new(driver::memory_at(address), address, bytes)
        }
    }

    /// Another process's memory, from `cuIpcOpenMemHandle`.
    pub fn opened(handle: &IpcHandle, address: u64) -> Self {
        Self {
            opens: 1,
            ..Self::imported(handle, address)
        }
    }

    pub fn variable(memory: Memory, address: u64, bytes: u64) -> Self {
        Self {
            dies_with_context: memory == Memory::Device,
            variable: Some(driver::buffer_id(address)),
            ..Self::new(memory, address, bytes)
        }
    }
}
