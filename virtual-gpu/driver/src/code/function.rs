//! Functions: a kernel in one context.

use std::ffi::CStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32};

use uvmprof_virtual_abi::{
    DeviceAttribute, Dim3, Error, FunctionAttribute, Handle, Result, ensure,
};
use uvmprof_virtual_machine as machine;

use super::module::Module;
use crate::device::occupancy::Footprint;
use crate::device::properties::{self, WARP_THREADS};
use crate::driver::Driver;
use crate::handles::{Kind, Table};

pub(super) static FUNCTIONS: Table<Function> = Table::new(Kind::Function);

/// `CU_SHAREDMEM_CARVEOUT_DEFAULT`; any other carveout is a percentage.
const DEFAULT_CARVEOUT: i32 = -1;

pub struct Function {
    pub handle: Handle,
    pub module: Arc<Module>,
    /// Its number among the image's kernels.
    pub index: usize,
    pub footprint: Footprint,
    loaded: AtomicBool,
    max_dynamic_shared_bytes: AtomicU32,
    carveout: AtomicI32,
    allows_large_clusters: AtomicBool,
}

impl Function {
    /// The handle of a module's kernel number `index`, whose code is loaded later.
    pub fn of(module: &Arc<Module>, index: usize) -> Handle {
        let create = || Self::create(module.clone(), index);
        *module.functions.lock().entry(index).or_insert_with(create)
    }

    fn create(module: Arc<Module>, index: usize) -> Handle {
        let footprint = module.image.footprint(index);
        let max_dynamic_shared_bytes = properties::value(DeviceAttribute::MaxSharedMemoryPerBlock)
            .saturating_sub(footprint.static_shared_bytes);
        let make = |handle| Self {
            handle,
            module,
            index,
            footprint,
            loaded: Driver::get()
                .is_ok_and(|driver| driver.loads_eagerly)
                .into(),
            max_dynamic_shared_bytes: max_dynamic_shared_bytes.into(),
            carveout: DEFAULT_CARVEOUT.into(),
            allows_large_clusters: false.into(),
        };
        FUNCTIONS.insert_with(make).handle
    }

    /// Refuses a `CUkernel`.
    pub fn get(handle: Handle) -> Result<Arc<Self>> {
        Driver::get()?;
        let function = FUNCTIONS.get(handle)?;
        function.module.context.check()?;
        Ok(function)
    }

    pub fn kernel(&self) -> &machine::Kernel {
        &self.module.image.program.kernels()[self.index]
    }

    pub fn name(&self) -> &CStr {
        &self.module.image.kernel_names[self.index]
    }

    pub fn is_loaded(&self) -> bool {
        self.loaded.load(Relaxed)
    }

    pub fn load(&self) -> Result {
        let load = || {
            self.loaded.store(true, Relaxed);
            Ok(())
        };
        self.module
            .context
            .load_once(|| self.is_loaded().then_some(()), load)
    }

    pub fn max_dynamic_shared_bytes(&self) -> u32 {
        self.max_dynamic_shared_bytes.load(Relaxed)
    }

    fn max_block_threads(&self) -> u32 {
        let kernel = self.kernel();
        let bound = kernel.max_threads.or(kernel.required_threads).map(Dim3);
        bound
            .map_or(u64::MAX, Dim3::volume)
            .min(self.footprint.max_block_threads().into()) as u32
    }

    pub fn attribute(&self, attribute: FunctionAttribute) -> Result<i32> {
        use FunctionAttribute::*;
        self.load()?;
        let cluster = self.kernel().required_cluster.unwrap_or_default();
        Ok(match attribute {
            MaxThreadsPerBlock => self.max_block_threads() as i32,
            SharedSizeBytes => self.footprint.static_shared_bytes as i32,
            ConstSizeBytes => self.module.image.constant_bytes() as i32,
            NumRegs => self.footprint.registers as i32,
            PtxVersion => self.module.image.architecture as i32,
            BinaryVersion => properties::architecture() as i32,
            MaxDynamicSharedSizeBytes => self.max_dynamic_shared_bytes() as i32,
            PreferredSharedMemoryCarveout => self.carveout.load(Relaxed),
            ClusterSizeMustBeSet => self.kernel().required_cluster.is_some().into(),
            RequiredClusterWidth => cluster[0] as i32,
            RequiredClusterHeight => cluster[1] as i32,
            RequiredClusterDepth => cluster[2] as i32,
            NonPortableClusterSizeAllowed => self.allows_large_clusters.load(Relaxed).into(),
            // The interpreter sets no local memory aside.
            _ => 0,
        })
    }

    pub fn set_attribute(&self, attribute: FunctionAttribute, value: i32) -> Result {
        self.load()?;
        let limit = properties::value(DeviceAttribute::MaxSharedMemoryPerBlockOptin);
        let available = limit.saturating_sub(self.footprint.static_shared_bytes) as i32;
        match attribute {
            FunctionAttribute::MaxDynamicSharedSizeBytes if (0..=available).contains(&value) => {
                self.max_dynamic_shared_bytes.store(value as u32, Relaxed);
            }
            FunctionAttribute::PreferredSharedMemoryCarveout
                if (DEFAULT_CARVEOUT..=100).contains(&value) =>
            {
                self.carveout.store(value, Relaxed);
            }
            FunctionAttribute::NonPortableClusterSizeAllowed => {
                self.allows_large_clusters.store(value != 0, Relaxed)
            }
            _ => return Err(Error::InvalidValue),
        }
        Ok(())
    }

    pub fn blocks_per_sm(&self, block_threads: i32, dynamic_shared_bytes: u64) -> Result<i32> {
        ensure(block_threads > 0, Error::InvalidValue)?;
        self.load()?;
        let allowed = dynamic_shared_bytes <= self.max_dynamic_shared_bytes().into();
        let blocks = self
            .footprint
            .blocks_per_sm(block_threads as u32, dynamic_shared_bytes);
        Ok(if allowed { blocks as i32 } else { 0 })
    }

    pub fn max_cluster_blocks(&self) -> u64 {
        match properties::has(DeviceAttribute::ClusterLaunch) {
            true if self.allows_large_clusters.load(Relaxed) => 16,
            true => 8,
            false => 1,
        }
    }

    /// The most dynamic shared memory with which an SM still holds that many blocks.
    pub fn shared_bytes_left(&self, blocks: i32, block_threads: i32) -> Result<u64> {
        ensure(blocks > 0, Error::InvalidValue)?;
        let limit = u64::from(self.max_dynamic_shared_bytes());
        for bytes in (0..=limit).rev() {
            if self.blocks_per_sm(block_threads, bytes)? >= blocks {
                return Ok(bytes);
            }
        }
        Err(Error::InvalidValue)
    }

    /// The grid and block sizes that keep the most threads resident. A `limit` of zero is none.
    pub fn max_occupancy_launch(
        &self,
        limit: i32,
        shared_bytes: impl Fn(i32) -> u64,
    ) -> Result<(i32, i32)> {
        ensure(limit >= 0, Error::InvalidValue)?;
        let largest = self.max_block_threads() as i32;
        let largest = if limit == 0 {
            largest
        } else {
            largest.min(limit)
        };
        let whole_warps = (WARP_THREADS as i32..largest).step_by(WARP_THREADS as usize);
        let mut best = (0, 0);
        for threads in whole_warps.chain([largest]) {
            let blocks = self.blocks_per_sm(threads, shared_bytes(threads))?
                * properties::sm_ids().0.len() as i32;
            if blocks > 0 && blocks * threads >= best.0 * best.1 {
                best = (blocks, threads);
            }
        }
        Ok(best)
    }
}
