//! The current device. It is that of the driver's current context, and a thread without a live
//! one gets its device's primary context when it first needs it.

use std::cell::Cell;
use std::sync::OnceLock;

use parking_lot::Mutex;
use uvmprof_virtual_abi::{EAGER_LOADING, Error, Handle, Out, Result};

use crate::driver::{self, ask};
use crate::registry;

thread_local! {
    /// What `cudaSetDevice` last chose, which is still the device after a reset.
    static SELECTED_DEVICE: Cell<i32> = const { Cell::new(0) };
}

/// For each device, the primary context if this runtime has retained it.
type PrimaryContexts = Vec<Mutex<Option<Handle>>>;

fn devices() -> Result<&'static PrimaryContexts> {
    static DEVICES: OnceLock<Result<PrimaryContexts>> = OnceLock::new();
    let devices = DEVICES.get_or_init(|| {
        driver::cuInit(0)?;
        Ok((0..ask(driver::cuDeviceGetCount)?)
            .map(|_| Mutex::default())
            .collect())
    });
    devices.as_ref().map_err(|&error| error)
}

fn retained(device: i32) -> Result<&'static Mutex<Option<Handle>>> {
    let devices = devices()?;
    usize::try_from(device)
        .ok()
        .and_then(|at| devices.get(at))
        .ok_or(Error::InvalidDevice)
}

pub fn init_driver() -> Result {
    devices().map(drop)
}

/// A device's primary context, started if it is not active.
pub fn primary(device: i32) -> Result<Handle> {
    let mut retained = retained(device)?.lock();
    let active =
        ask(|active| driver::cuDevicePrimaryCtxGetState(device, Out::new(&mut 0), active))?;
    if let Some(context) = retained.filter(|_| active != 0) {
        return Ok(context);
    }
    let context = ask(|context| driver::cuDevicePrimaryCtxRetain(context, device))?;
    *retained = Some(context);
    if ask(driver::cuModuleGetLoadingMode)? == EAGER_LOADING {
        driver::cuCtxPushCurrent_v2(context)?;
        let loaded = registry::load_all();
        driver::cuCtxPopCurrent_v2(Out::null()).and(loaded)?;
    }
    Ok(context)
}

pub fn set_device(device: i32) -> Result {
    driver::cuCtxSetCurrent(primary(device)?)?;
    SELECTED_DEVICE.set(device);
    Ok(())
}

/// Picks the device for this thread to start on.
pub fn prefer(devices: &[i32]) -> Result {
    devices
        .iter()
        .try_for_each(|&device| retained(device).map(drop))?;
    SELECTED_DEVICE.set(devices.first().copied().unwrap_or(0));
    Ok(())
}

/// Starts no context.
pub fn device() -> Result<i32> {
    Ok(device_of_live_context()?.unwrap_or(SELECTED_DEVICE.get()))
}

/// Makes sure that the thread has a live context.
pub fn enter() -> Result {
    match device_of_live_context()? {
        Some(_) => Ok(()),
        None => set_device(SELECTED_DEVICE.get()),
    }
}

pub fn reset_device() -> Result {
    let device = device()?;
    SELECTED_DEVICE.set(device);
    let mut retained = retained(device)?.lock();
    *retained = None;
    driver::cuDevicePrimaryCtxReset(device)
}

fn device_of_live_context() -> Result<Option<i32>> {
    init_driver()?;
    match ask(driver::cuCtxGetDevice) {
        Err(Error::DeviceUninitialized | Error::ContextIsDestroyed) => Ok(None),
        device => device.map(Some),
    }
}
