//! The statistics of a pool, or of a GPU's graph memory.

use uvmprof_virtual_abi::{Error, Result, ensure};

/// A number of bytes, and the most that it has been.
#[derive(Default, Clone, Copy)]
pub struct Gauge {
    pub now: u64,
    pub high: u64,
}

impl Gauge {
    pub fn set(&mut self, bytes: u64) {
        self.now = bytes;
        self.high = self.high.max(bytes);
    }

    pub fn add(&mut self, bytes: u64) {
        self.set(self.now + bytes);
    }

    /// Programs ask for this by setting the high mark to zero.
    pub fn reset_high(&mut self, value: u64) -> Result {
        ensure(value == 0, Error::InvalidValue)?;
        self.high = self.now;
        Ok(())
    }
}

#[derive(Default, Clone, Copy)]
pub struct Usage {
    pub used: Gauge,
    pub reserved: Gauge,
}
