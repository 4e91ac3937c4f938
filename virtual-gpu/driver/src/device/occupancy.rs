//! How many threads and blocks fit on an SM.

use uvmprof_virtual_abi::DeviceAttribute::*;

use super::properties::*;

/// What a kernel needs, whatever its launch.
#[derive(Debug, Clone, Copy)]
pub struct Footprint {
    pub registers: u32,
    pub static_shared_bytes: u32,
}

impl Footprint {
    pub fn max_block_threads(self) -> u32 {
        (self.resident_warps() * WARP_THREADS).min(value(MaxThreadsPerBlock))
    }

    pub fn blocks_per_sm(self, block_threads: u32, dynamic_shared_bytes: u64) -> u32 {
        if !(1..=self.max_block_threads()).contains(&block_threads) {
            return 0;
        }
        let by_warps = self.resident_warps() / block_threads.div_ceil(WARP_THREADS);
        let fixed_shared = u64::from(self.static_shared_bytes + RESERVED_SHARED_BYTES);
        let granules = fixed_shared
            .saturating_add(dynamic_shared_bytes)
            .div_ceil(SHARED_GRANULE.into());
        let by_shared =
            u64::from(value(MaxSharedMemoryPerMultiprocessor) / SHARED_GRANULE) / granules;
        by_warps
            .min(by_shared as u32)
            .min(value(MaxBlocksPerMultiprocessor))
    }

    fn resident_warps(self) -> u32 {
        let per_warp = (self.registers.max(1) * WARP_THREADS).next_multiple_of(REGISTER_GRANULE);
        let by_registers = SM_REGISTERS / SM_SCHEDULERS / per_warp * SM_SCHEDULERS;
        by_registers.min(value(MaxThreadsPerMultiprocessor) / WARP_THREADS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn footprint(registers: u32, static_shared_bytes: u32) -> Footprint {
        Footprint {
            registers,
            static_shared_bytes,
        }
    }

    #[test]
    fn registers_bound_the_block() {
        let limits = [8, 64, 65, 128, 255].map(|count| footprint(count, 0).max_block_threads());
        assert_eq!(limits, [1024, 1024, 896, 512, 256]);
    }

    #[test]
    fn the_scarcest_resource_bounds_residency() {
        assert_eq!(footprint(32, 0).blocks_per_sm(256, 0), 8);
        assert_eq!(footprint(33, 0).blocks_per_sm(256, 0), 6);
        assert_eq!(footprint(32, 0).blocks_per_sm(1, 0), 32);
        assert_eq!(footprint(32, 16 << 10).blocks_per_sm(32, 32 << 10), 3);
        assert_eq!(footprint(32, 0).blocks_per_sm(32, u64::MAX), 0);
        assert_eq!(footprint(65, 0).blocks_per_sm(1024, 0), 0);
    }
}
