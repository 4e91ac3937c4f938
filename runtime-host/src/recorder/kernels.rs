//! What a launch handle stands for: which kernel, with what probes, and what it needs.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use parking_lot::Mutex;
use uvmprof_runtime_device::layout::Granule;
use uvmprof_runtime_device::{Manifest, Pool, RECORDER_VARIABLE, line_number};
use uvmprof_trace::{Event, GpuId, Kernel, KernelId, LineId, Probes};

use super::load;
use super::manifests::{ManifestCache, linked_manifest};
use super::services::Services;
use super::twins::KernelTwin;
use crate::driver::{self, Context, Function, Module, StagingBuffer, functions};
use crate::os::stderr::warn;

/// The driver does not say. Its default is 2,048 pending launches, of at most 4 KiB each.
const CHILD_ARGUMENT_BYTES: u64 = 256 << 20;

/// A kernel as loaded in one context.
pub struct LoadedKernel {
    pub id: KernelId,
    /// Where its module's probes look for the arena.
    pub variable: Option<u64>,
    /// For the pools that it allocates from.
    pub stand_ins: Vec<Granule>,
    pub has_probes: bool,
    pub detailed: bool,
    /// Whether it may wait for the host, or for another kernel.
    pub polls: bool,
    /// The bytes of each parameter, if it reaches memory only through those and `variables`, or has no probes.
    pub parameters: Option<Vec<u32>>,
    pub variables: Vec<u64>,
    pub twin: Option<KernelTwin>,
    /// Whether it may launch grids of its own, whose ids may repeat.
    pub has_children: bool,
    /// How many records its last collector published.
    pub records: Arc<AtomicU32>,
}

/// Numbers the process's kernels.
#[derive(Default)]
pub struct KernelTable {
    ids: Mutex<HashMap<Kernel, KernelId>>,
    has_library_accesses: AtomicBool,
}

impl KernelTable {
    /// Asks the driver about a handle. The context of `gpu` and `staging` must be current.
    ///
    /// `add_variable` is given the name, address and bytes of each variable that the kernel uses.
    pub fn look_up(
        &self,
        services: &Services,
        function: Function,
        gpu: GpuId,
        staging: &StagingBuffer,
        cache: &ManifestCache,
        add_variable: impl Fn(&str, u64, u64),
    ) -> driver::Result<LoadedKernel> {
        let (sink, detail) = (services.sink, services.settings.detail);
        let (symbol, module, resolved) = functions::identify(function)?;
        let mut variable = recorder_variable(module)?;
        // A kernel of another GPU would fault on this one's arena.
        if variable
            .take_if(|at| driver::gpu_holding(*at).is_ok_and(|holder| holder != gpu))
            .is_some()
        {
            sink.gap(format_args!(
                "a launch on {gpu} holds kernels of another GPU; their accesses are missing or in the wrong epoch"
            ));
        }
        let manifest = linked_manifest(module, &symbol, staging, cache).unwrap_or_else(|error| {
            sink.gap(format_args!(
                "what the kernel {symbol} uses, and what it leaves unprobed, is unknown: {error}"
            ));
            Some(Manifest {
                follows_pointers: true,
                polls: true,
                ..Manifest::default()
            })
        });
        let (mut stand_ins, mut addresses) = (Vec::new(), Vec::new());
        let whole = manifest.as_ref().filter(|it| it.callees.is_empty());
        let polls = whole.is_none_or(|it| it.polls);
        let parameters = whole
            .filter(|it| !it.follows_pointers)
            .map(|it| it.parameters.clone())
            .or_else(|| manifest.is_none().then(|| resolved.parameter_bytes())?);
        // A kernel of another GPU has no variable here.
        let twin = whole
            .filter(|_| services.settings.uses_twins && variable.is_some())
            .and_then(|it| {
                Some(KernelTwin::new(
                    it.key.clone()?,
                    it.parameters.clone(),
                    (symbol.clone(), module, resolved),
                ))
            });
        let has_children =
            whole.is_none_or(|it| it.pools.contains(&Pool::ChildArguments)) && variable.is_some();
        let detailed = manifest.as_ref().is_some_and(|manifest| manifest.detailed);
        if let Some(manifest) = &manifest {
            if detail.any() && !detailed {
                sink.gap("some kernels have no counts or time slices; build them with --uvmprof-detail, for sm_70 or later");
            }
            for line in manifest.lines.iter().filter(|_| detail.counts) {
                sink.record(Event::Line(LineId(line_number(line)), line.clone()));
            }
            for name in &manifest.variables {
                // The compiler may have optimised it away.
                if let Some((address, bytes)) = module.variable(name)? {
                    add_variable(name, address, bytes);
                    addresses.push(address);
                }
            }
            for &pool in &manifest.pools {
                stand_ins.extend(pool.stand_ins(match pool {
                    Pool::Heap => driver::heap_bytes()?,
                    Pool::ChildArguments => CHILD_ARGUMENT_BYTES,
                }));
            }
        }
        let has_probes = manifest.is_some();
        if !has_probes {
            load::explain_refusals(sink);
            if module.variable("__uvmprof_v1_recorder")?.is_some() {
                sink.gap("some kernels have the probes of uvmprof 0.1.0, which this version cannot use; build them again");
            }
        }
        let probes = manifest.map_or(Probes::Absent, |manifest| Probes::Present {
            except: Vec::from_iter(manifest.unprobed),
            unprobed_callees: Vec::from_iter(manifest.callees),
        });

        let mut kernels = self.ids.lock();
        let next = KernelId(kernels.len() as u32);
        let id = *kernels
            .entry(Kernel { symbol, probes })
            .or_insert_with_key(|kernel| {
                sink.record(Event::Kernel(next, kernel.clone()));
                next
            });
        Ok(LoadedKernel {
            id,
            variable,
            stand_ins,
            has_probes,
            detailed,
            polls,
            parameters,
            variables: addresses,
            twin,
            has_children,
            records: Arc::default(),
        })
    }

    pub fn note_accesses(&self) {
        self.has_library_accesses.store(true, Ordering::Relaxed);
    }

    pub fn warn_if_nothing_was_probed(&self) {
        let kernels = self.ids.lock();
        if !self.has_library_accesses.load(Ordering::Relaxed)
            && !kernels.is_empty()
            && kernels.keys().all(|kernel| kernel.probes == Probes::Absent)
        {
            warn(
                "no access was recorded, because no kernel had probes; build the program with uvmprof-cc in place of nvcc",
            );
        }
    }
}

fn recorder_variable(module: Module) -> driver::Result<Option<u64>> {
    let variable = module.variable(&RECORDER_VARIABLE.to_string_lossy())?;
    Ok(variable.map(|(address, _)| address))
}

/// No call tells a function's context, but one tells that of its module's variable.
pub fn context_of(function: Function, candidates: &[Context]) -> Option<Context> {
    let variable = candidates.iter().find_map(|context| {
        (context.enter(|| recorder_variable(functions::identify(function)?.1))).ok()
    });
    let holder = driver::context_holding(variable??).ok();
    holder.filter(|holder| candidates.contains(holder))
}
