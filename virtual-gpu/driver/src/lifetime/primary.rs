//! Each GPU's primary context, whose handle outlives any number of resets.

use std::sync::atomic::Ordering;
use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, MutexGuard};
use uvmprof_virtual_abi::{Error, Handle, Result, ensure};

use crate::context::{self, CONTEXTS, Context, stack};
use crate::device::gpu::{Gpu, MAX_GPUS};

static PRIMARIES: LazyLock<[Mutex<Primary>; MAX_GPUS as usize]> = LazyLock::new(Default::default);

pub fn of(gpu: &Gpu) -> MutexGuard<'static, Primary> {
    PRIMARIES[gpu.ordinal as usize].lock()
}

/// Destroys a context that `cuCtxCreate` made, which a primary one is not.
pub fn destroy_other(handle: Handle) -> Result {
    let context = Context::find(handle)?;
    ensure(!of(context.gpu).owns(handle), Error::DeviceUninitialized)?;
    super::teardown::tear_down(&context);
    stack::forget(handle);
    CONTEXTS.remove(handle).map(drop)
}

#[derive(Default)]
pub struct Primary {
    /// The latest context, which may have been destroyed.
    context: Option<Arc<Context>>,
    retained: u32,
    pub flags: u32,
}

impl Primary {
    pub fn active(&self) -> Option<&Arc<Context>> {
        self.context
            .as_ref()
            .filter(|context| !context.is_destroyed())
    }

    pub fn owns(&self, handle: Handle) -> bool {
        self.context
            .as_ref()
            .is_some_and(|context| context.handle == handle)
    }

    pub fn retain(&mut self, gpu: &'static Gpu) -> Result<Handle> {
        let context = match self.context.clone() {
            None => Context::create(gpu, self.flags)?,
            Some(old) if old.is_destroyed() => {
                let new = Arc::new(Context::new(old.handle, gpu, self.flags));
                CONTEXTS.replace(old.handle, new.clone())?;
                new
            }
            Some(active) => active,
        };
        self.retained += 1;
        Ok(self.context.insert(context).handle)
    }

    pub fn release(&mut self) -> Result {
        self.retained = self
            .retained
            .checked_sub(1)
            .ok_or(Error::DeviceUninitialized)?;
        if self.retained == 0 {
            self.reset();
        }
        Ok(())
    }

    /// Destroys the context, whoever has retained it. The next retain makes another.
    pub fn reset(&mut self) {
        if let Some(context) = self.active() {
            super::teardown::tear_down(context);
        }
    }

    /// The older form of reset, after which nobody needs to release the context.
    pub fn reset_and_release(&mut self) {
        self.reset();
        self.retained = 0;
    }

    pub fn set_flags(&mut self, flags: u32) -> Result {
        ensure(flags & !context::KNOWN_FLAGS == 0, Error::InvalidValue)?;
        self.flags = flags;
        if let Some(context) = self.active() {
            context.flags.store(flags, Ordering::Relaxed);
        }
        Ok(())
    }
}
