//! What `cuInit` sets up, from the environment.

use std::env;
use std::sync::{LazyLock, OnceLock};

use uvmprof_settings::{VIRTUAL_GPUS, VIRTUAL_LOG};
use uvmprof_virtual_abi::{Error, Result, ensure, stop};

use crate::device::gpu::{Gpu, MAX_GPUS};
use crate::device::properties;
use crate::device::settings::SETTINGS;
use crate::device::visibility::visible_gpus;
use crate::log::{self, Entry};
use crate::scheduling::queue;

/// The version that it reports. It lacks every function that is newer.
pub fn version() -> i32 {
    SETTINGS
        .driver_version
        .unwrap_or(crate::device::settings::VERSION)
}

static DRIVER: OnceLock<Driver> = OnceLock::new();

pub struct Driver {
    pub gpus: Vec<Gpu>,
    pub loads_eagerly: bool,
    pub launches_block: bool,
    pub connections: usize,
    process: u32,
}

impl Driver {
    pub fn init(flags: u32) -> Result {
        ensure(flags == 0, Error::InvalidValue)?;
        ensure(!Self::started().gpus.is_empty(), Error::NoDevice)?;
        Self::get().map(drop)
    }

    /// The driver, if this thread may use it.
    pub fn get() -> Result<&'static Self> {
        ensure(!queue::on_worker_thread(), Error::NotPermitted)?;
        // A forked child has none of the worker threads.
        let usable =
            |driver: &&Self| !driver.gpus.is_empty() && driver.process == std::process::id();
        DRIVER
            .get()
            .filter(usable)
            .ok_or(Error::InitializationError)
    }

    /// The driver, on any thread, for code that only runs after `cuInit`.
    pub fn started() -> &'static Self {
        DRIVER.get_or_init(Self::from_environment)
    }

    pub fn gpu(ordinal: i32) -> Result<&'static Gpu> {
        let gpus = &Self::get()?.gpus;
        let gpu = usize::try_from(ordinal).ok().and_then(|at| gpus.get(at));
        gpu.ok_or(Error::InvalidDevice)
    }

    /// None if `CUDA_VISIBLE_DEVICES` hides it.
    pub fn gpu_in_slot(slot: u8) -> Option<&'static Gpu> {
        Self::started().gpus.iter().find(|gpu| gpu.slot == slot)
    }

    fn from_environment() -> Self {
        let count = VIRTUAL_GPUS.value().unwrap_or_default();
        let count = count.to_string_lossy();
        let Ok(count @ 1..=MAX_GPUS) = count.parse() else {
            stop(format_args!(
                "{VIRTUAL_GPUS} is {count:?}; set it to a number from 1 to {MAX_GPUS}"
            ));
        };
        LazyLock::force(&SETTINGS);
        let visible = visible_gpus(count, env::var("CUDA_VISIBLE_DEVICES").ok().as_deref());
        if let Some(path) = VIRTUAL_LOG.value() {
            log::open(path.into());
            let uuids = visible
                .iter()
                .map(|slot| properties::uuid_in_hex(*slot))
                .collect();
            Entry::Process { uuids }.write();
        }
        let connections = env::var("CUDA_DEVICE_MAX_CONNECTIONS").unwrap_or_default();
        Self {
            gpus: (0..)
                .zip(visible)
                .map(|(ordinal, slot)| Gpu::new(ordinal, slot))
                .collect(),
            loads_eagerly: env::var("CUDA_MODULE_LOADING").is_ok_and(|mode| mode == "EAGER"),
            launches_block: env::var("CUDA_LAUNCH_BLOCKING").is_ok_and(|value| value == "1"),
            connections: connections
                .parse()
                .map_or(8, |count: usize| count.clamp(1, 32)),
            process: std::process::id(),
        }
    }
}
