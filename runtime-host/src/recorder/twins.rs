//! A kernel's copy without probes, which can run in its place.

use std::ffi::CString;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use uvmprof_runtime_device::TWIN_SUFFIX;

use crate::driver::{self, Function, Module, functions};

pub struct KernelTwin {
    /// The bytes of each parameter that decide the kernel's accesses.
    pub key: Vec<(usize, Range<usize>)>,
    /// The bytes of each parameter.
    pub parameters: Vec<u32>,
    symbol: String,
    module: Module,
    kernel: Function,
    /// Holds `None` if it would not load.
    function: OnceLock<Option<Function>>,
    /// The [`functions::changes`] that it has followed.
    changes: AtomicU64,
}

impl KernelTwin {
    pub fn new(
        key: Vec<(usize, Range<usize>)>,
        parameters: Vec<u32>,
        (symbol, module, kernel): (String, Module, Function),
    ) -> Self {
        Self {
            key,
            parameters,
            symbol,
            module,
            kernel,
            function: OnceLock::new(),
            changes: AtomicU64::new(0),
        }
    }

    pub fn needs_loading(&self) -> bool {
        self.function.get().is_none()
    }

    /// Whether the kernel's launch has to load it, and so waits for running kernels anyway.
    pub fn is_kernel_unloaded(&self) -> bool {
        !self.kernel.is_loaded()
    }

    /// This can wait for the context's kernels. The context must be current, here and below.
    pub fn load(&self) {
        let name = CString::new(self.symbol.clone() + TWIN_SUFFIX).unwrap_or_default();
        let loaded = driver::with_relaxed_capture(|| self.module.loaded_function(&name));
        _ = self.function.set(loaded.ok());
    }

    /// With the attributes that the kernel has now.
    pub fn function(&self) -> Option<Function> {
        let (twin, changes) = ((*self.function.get()?)?, functions::changes());
        if self.changes.load(Ordering::Acquire) != changes {
            functions::copy_preferences(twin, &self.symbol).ok()?;
            twin.copy_attributes(self.kernel).ok()?;
            self.changes.store(changes, Ordering::Release);
        }
        Some(twin)
    }
}
