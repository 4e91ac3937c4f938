//! The caller's side of global memory.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

/// A device's address space.
///
/// Addresses from 2<sup>56</sup> up are the interpreter's own: its generic windows onto shared,
/// local, constant and parameter memory, and function addresses.
pub trait Memory {
    /// The region that holds `address`, if it is mapped. A run keeps each answer until it ends.
    fn region(&self, address: u64) -> Option<Region>;
}

/// A range of device addresses and the host memory behind it.
#[derive(Clone)]
pub struct Region {
    pub(crate) device: Range<u64>,
    pub(crate) host: *mut u8,
    pub(crate) writable: bool,
    pub(crate) atomics: bool,
    _owner: Option<Arc<dyn Any + Send + Sync>>,
}

impl Region {
    /// A writable region that takes atomics. It holds `owner` for as long as it lives.
    ///
    /// # Safety
    ///
    /// `host` must be valid for reads of the whole length of `device`, and for writes unless the
    /// region is made read-only, for as long as the region or a clone of it lives. No Rust
    /// reference to those bytes may be live meanwhile, other than to atomics.
    ///
    /// # Panics
    ///
    /// If `host` and `device.start` differ modulo 16: an aligned access must be aligned on both sides.
    pub unsafe fn new(
        device: Range<u64>,
        host: *mut u8,
        owner: Option<Arc<dyn Any + Send + Sync>>,
    ) -> Self {
        assert_eq!(
            host.addr() as u64 % 16,
            device.start % 16,
            "a region's host and device addresses must be equally aligned"
        );
        Self {
            device,
            host,
            writable: true,
            atomics: true,
            _owner: owner,
        }
    }

    /// Sets whether kernels may write here.
    #[must_use]
    pub fn writable(self, writable: bool) -> Self {
        Self { writable, ..self }
    }

    /// Sets whether kernels may use `atom` and `red` here.
    #[must_use]
    pub fn atomics(self, atomics: bool) -> Self {
        Self { atomics, ..self }
    }
}
