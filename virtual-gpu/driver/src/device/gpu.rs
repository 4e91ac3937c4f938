//! A GPU: its memory in use, and its clock.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use parking_lot::Mutex;
use uvmprof_virtual_abi::{Error, Result};

use super::properties;
use super::usage::Usage;

pub const MAX_GPUS: u8 = 16;

pub struct Gpu {
    /// Its number in this process.
    pub ordinal: i32,
    /// Its place in the machine, whatever `CUDA_VISIBLE_DEVICES` says.
    pub slot: u8,
    pub clock: Clock,
    /// Device memory in use, in bytes.
    used_memory: AtomicU64,
    pub graph_memory: Mutex<Usage>,
    submissions: AtomicU64,
}

impl Gpu {
    pub fn new(ordinal: i32, slot: u8) -> Self {
        Self {
            ordinal,
            slot,
            clock: Clock::new(slot),
            used_memory: AtomicU64::new(0),
            graph_memory: Mutex::default(),
            submissions: AtomicU64::new(0),
        }
    }

    pub fn free_memory(&self) -> u64 {
        properties::memory_bytes() - self.used_memory.load(Ordering::Relaxed)
    }

    pub fn charge(&'static self, bytes: u64) -> Result<Charge> {
        let fits = |used: u64| {
            used.checked_add(bytes)
                .filter(|&sum| sum <= properties::memory_bytes())
        };
        let taken = self
            .used_memory
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, fits);
        taken
            .map(|_| Charge { gpu: self, bytes })
            .map_err(|_| Error::MemoryAllocation)
    }

    /// The number, in the log, of the next kernel or graph launch.
    pub fn next_launch(&self) -> u64 {
        self.submissions.fetch_add(1, Ordering::Relaxed)
    }
}

/// Bytes of a GPU's memory, in use until this is dropped.
pub struct Charge {
    gpu: &'static Gpu,
    bytes: u64,
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.gpu
            .used_memory
            .fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A GPU's `%globaltimer`. It agrees with neither the host's clocks nor another GPU's.
pub struct Clock {
    started: Instant,
    at_start: u64,
    drift_per_million: i64,
}

impl Clock {
    fn new(slot: u8) -> Self {
        let skew = (i64::from(slot) + 1) * if slot.is_multiple_of(2) { 1 } else { -1 };
        let now = SystemTime::now()
            .duration_since(UNIX_EPOCH)
            .unwrap_or_default();
        Self {
            started: Instant::now(),
            at_start: (now.as_nanos() as u64).saturating_add_signed(skew * 7_000_000_000),
            drift_per_million: skew * 40,
        }
    }

    pub fn nanoseconds(&self) -> u64 {
        self.after(self.started.elapsed().as_nanos() as u64)
    }

    fn after(&self, host_nanoseconds: u64) -> u64 {
        let drift = i128::from(host_nanoseconds) * i128::from(self.drift_per_million) / 1_000_000;
        (self.at_start + host_nanoseconds).saturating_add_signed(drift as i64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_clock_has_its_own_offset_and_rate() {
        const SECOND: u64 = 1_000_000_000;
        let clocks = [0, 1, 2].map(Clock::new);
        let rates = clocks
            .each_ref()
            .map(|clock| clock.after(SECOND) - clock.after(0));
        assert_eq!(rates, [SECOND + 40_000, SECOND - 80_000, SECOND + 120_000]);
        assert!(clocks[0].after(0) > clocks[1].after(0) + SECOND);
        assert!(clocks[2].after(0) > clocks[0].after(0) + SECOND);
    }
}
