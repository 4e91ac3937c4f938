//! Which launches the user wants recorded.

use std::collections::HashMap;

use std::ops::RangeInclusive;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use uvmprof_settings::{KERNEL, LAUNCHES, PROFILER_API};
use uvmprof_trace::{GpuId, KernelId, SymbolName, parse_span};

use crate::driver::{self, Function, functions};
use crate::os::settings;

/// For the whole process: a program with several GPUs starts the profiler once.
static IS_STARTED: AtomicBool = AtomicBool::new(false);

pub struct LaunchFilter {
    kernels: Vec<String>,
    launches: Option<RangeInclusive<u64>>,
    obeys_profiler_calls: bool,
    matches: Mutex<HashMap<KernelId, bool>>,
    /// How many launches on each GPU the other two conditions have let through.
    counts: Mutex<HashMap<GpuId, u64>>,
}

impl LaunchFilter {
    /// `None` if all launches are wanted.
    pub fn get() -> Option<&'static Self> {
        static FILTER: LazyLock<Option<LaunchFilter>> =
            LazyLock::new(LaunchFilter::from_environment);
        FILTER.as_ref()
    }

    fn from_environment() -> Option<Self> {
        let launches = LAUNCHES.parse_with(|text| parse_span(text).filter(|span| !span.is_empty()));
        let launches = settings::or_warn(launches, "ignoring it");
        let (kernels, obeys_profiler_calls) = (KERNEL.items(), settings::is_on(&PROFILER_API));
        (!kernels.is_empty() || launches.is_some() || obeys_profiler_calls).then(|| Self {
            kernels,
            launches,
            obeys_profiler_calls,
            matches: Mutex::default(),
            counts: Mutex::default(),
        })
    }

    /// Counts a launch, and says whether to record it. Its context must be current.
    pub fn admit(&self, gpu: GpuId, kernels: &[(Function, KernelId)]) -> driver::Result<bool> {
        if self.obeys_profiler_calls && !IS_STARTED.load(Ordering::Relaxed) {
            return Ok(false);
        }
        let mut is_named = self.kernels.is_empty();
        for &(function, id) in kernels {
            is_named = is_named || self.names(function, id)?;
        }
        Ok(is_named
            && self.launches.as_ref().is_none_or(|wanted| {
                let mut counts = self.counts.lock();
                let count = counts.entry(gpu).or_default();
                wanted.contains(&std::mem::replace(count, *count + 1))
            }))
    }

    fn names(&self, function: Function, id: KernelId) -> driver::Result<bool> {
        if let Some(known) = self.matches.lock().get(&id) {
            return Ok(*known);
        }
        let name =
            SymbolName::new(&driver::with_relaxed_capture(|| functions::identify(function))?.0);
        let matches = self.kernels.iter().any(|wanted| name.matches(wanted));
        self.matches.lock().insert(id, matches);
        Ok(matches)
    }
}

pub fn set_profiler(is_started: bool) {
    IS_STARTED.store(is_started, Ordering::Relaxed);
}
