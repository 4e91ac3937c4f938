//! What a launch handle stands for: which kernel, and with what probes.

use std::collections::HashMap;
use std::ffi::CString;

use parking_lot::Mutex;
use uvmprof_runtime_device::{Marker, RECORDER_VARIABLE};
use uvmprof_trace::{Event, GpuId, Kernel, KernelId, Probes};

use crate::driver::{self, Function};
use crate::output::warn;
use crate::session::Session;

/// A kernel as loaded in one context.
#[derive(Clone, Copy)]
pub struct Loaded {
    pub id: KernelId,
    /// Where its module's probes look for the arena.
    pub variable: Option<u64>,
}

/// Numbers the process's kernels.
#[derive(Default)]
pub struct Catalogue(Mutex<HashMap<Kernel, KernelId>>);

impl Catalogue {
    /// Asks the driver about a handle. The context of `gpu` must be current.
    pub fn look_up(
        &self,
        session: &Session,
        function: Function,
        gpu: GpuId,
    ) -> driver::Result<Loaded> {
        let (symbol, module) = function.identify()?;
        let marker = module.variable(&CString::new(Marker::name(&symbol)).unwrap_or_default())?;
        let mut variable = module
            .variable(RECORDER_VARIABLE)?
            .map(|(address, _)| address);
        // A graph may hold kernels of other GPUs, which would fault on this one's arena.
        if variable
            .take_if(|at| driver::gpu_holding(*at).is_ok_and(|holder| holder != gpu))
            .is_some()
        {
            session.output.gap(format_args!(
                "a launch on {gpu} holds kernels of another GPU; their accesses are missing or in the wrong epoch"
            ));
        }
        let probes = match marker {
            Some((_, bytes)) => {
                let unprobed = Marker::from_size(bytes).unprobed();
                Probes::Present {
                    except: unprobed.map(|kind| kind.description().into()).collect(),
                }
            }
            None => Probes::Absent,
        };

        let mut kernels = self.0.lock();
        let next = KernelId(kernels.len() as u32);
        let id = *kernels
            .entry(Kernel { symbol, probes })
            .or_insert_with_key(|kernel| {
                session.output.record(Event::Kernel(next, kernel.clone()));
                next
            });
        Ok(Loaded { id, variable })
    }

    pub fn warn_if_nothing_was_probed(&self) {
        let kernels = self.0.lock();
        if !kernels.is_empty() && kernels.keys().all(|kernel| kernel.probes == Probes::Absent) {
            warn(
                "no access was recorded, because no kernel had probes; build the program with uvmprof-cc in place of nvcc",
            );
        }
    }
}
