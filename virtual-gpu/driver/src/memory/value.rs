//! The value of an attribute, which is 32 or 64 bits wide.

use uvmprof_virtual_abi::*;

/// An attribute's value, in the width that the caller has room for.
#[derive(Clone, Copy)]
pub enum Value {
    Narrow(u32),
    Wide(u64),
}

impl Value {
    /// # Safety
    ///
    /// `place` must be null, or have room for a value of this width.
    pub unsafe fn write(self, place: *mut c_void) -> Result {
        ensure(!place.is_null(), Error::InvalidValue)?;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Narrow(value) => place.cast::<u32>().write_unaligned(value),
                Self::Wide(value) => place.cast::<u64>().write_unaligned(value),
            }
        }
        Ok(())
    }

    /// Reads a value as wide as this one.
    ///
    /// # Safety
    ///
    /// `place` must be null, or hold one.
    pub unsafe fn read_like(self, place: *const c_void) -> Result<u64> {
        ensure(!place.is_null(), Error::InvalidValue)?;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            match self {
                Self::Narrow(_) => place.cast::<u32>().read_unaligned().into(),
                Self::Wide(_) => place.cast::<u64>().read_unaligned(),
            }
        })
    }
}
