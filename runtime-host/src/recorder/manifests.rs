//! Reads what the instrumenter wrote into a loaded module.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_fatbin::{Code, Source, entries};
use uvmprof_instrument::ptx::cubin::pointer_calls;
use uvmprof_runtime_device::Manifest;

use crate::driver::{self, Module, StagingBuffer};

/// For each kernel of linked machine code, the functions whose address is taken there. Only the
/// linker's output knows those of files without probes.
static POINTED_AT: Mutex<BTreeMap<String, Arc<[String]>>> = Mutex::new(BTreeMap::new());

/// By function. Linked files may each have one of the same name.
type Manifests = HashMap<String, Vec<Arc<Manifest>>>;

/// The manifests of a context's modules. To be replaced when code is unloaded.
#[derive(Default)]
pub struct ManifestCache(Mutex<HashMap<Module, Arc<Manifests>>>);

impl ManifestCache {
    fn of(&self, module: Module, staging: &StagingBuffer) -> driver::Result<Arc<Manifests>> {
        if let Some(known) = self.0.lock().get(&module) {
            return Ok(known.clone());
        }
        let mut all = Manifests::new();
        for (address, bytes) in Manifest::find_tables(|name| module.variable(name))? {
            for (functions, manifest) in Manifest::read_table(&staging.read(address, bytes)?) {
                let manifest = Arc::new(manifest);
                for function in functions {
                    all.entry(function).or_default().push(manifest.clone());
                }
            }
        }
        Ok(self.0.lock().entry(module).or_insert(all.into()).clone())
    }
}

/// To be called with each image that the program loads.
pub fn note_pointer_calls(source: &Source<'_>) {
    let calls = match source {
        Source::Cubin(cubin) => pointer_calls(cubin),
        Source::Fatbin { whole, wrapper, .. } if wrapper.is_some_and(|it| it.is_linked()) => {
            let all = entries(whole).unwrap_or_default();
            let cubin = all.iter().rfind(|entry| entry.code == Code::Cubin);
            cubin.and_then(|cubin| pointer_calls(&cubin.contents().ok()?))
        }
        _ => None,
    };
    if let Some(calls) = calls {
        let targets = Arc::<[String]>::from(calls.targets);
        let kernels = calls.kernels.into_iter();
        (POINTED_AT.lock()).extend(kernels.map(|kernel| (kernel, targets.clone())));
    }
}

/// A kernel's manifest with those of its callees in other files. The callees left in it have none.
pub fn linked_manifest(
    module: Module,
    kernel: &str,
    staging: &StagingBuffer,
    cache: &ManifestCache,
) -> driver::Result<Option<Manifest>> {
    let all = cache.of(module, staging)?;
    let read = |function: &str| all.get(function).map_or(&[][..], Vec::as_slice);
    let Some(mut linked) = read(kernel).first().map(|it| Manifest::clone(it)) else {
        return Ok(None);
    };
    // The linker may have taken the kernel from any of these files.
    if read(kernel).iter().any(|it| it.key != linked.key) {
        linked.key = None;
    }
    let (mut visited, mut unprobed) = (BTreeSet::new(), BTreeSet::new());
    while let Some(callee) = linked.callees.pop_first() {
        if !visited.insert(callee.clone()) {
            continue;
        }
        let manifests = read(&callee);
        for manifest in manifests {
            linked.merge(manifest);
            linked.detailed &= manifest.detailed;
        }
        if callee == Manifest::POINTED_AT {
            let targets = POINTED_AT.lock().get(kernel).cloned().unwrap_or_default();
            linked.callees.extend(targets.iter().cloned());
        } else if manifests.is_empty() {
            unprobed.insert(callee);
        }
    }
    linked.callees = unprobed;
    Ok(Some(linked))
}
