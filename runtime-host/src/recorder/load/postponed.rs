//! Code that was loaded as it is, and gets a probed copy in each context that launches it.
//!
//! A copy stays until its context ends: unloading it would spoil a capture.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use uvmprof_fatbin::Source;

use super::candidate::Candidate;
use super::refusal::attempt;
use crate::driver::{self, Code, ContextId, Loader, Module, Options};

/// By the handle of the program's module or library, and of a library's modules.
static ALL: Mutex<BTreeMap<usize, Arc<Postponed>>> = Mutex::new(BTreeMap::new());

pub struct Postponed {
    fatbin: Vec<u8>,
    file: Option<PathBuf>,
    options: Options,
    /// `None` where it could not get probes.
    copies: Mutex<HashMap<ContextId, Option<Module>>>,
}

impl Postponed {
    pub(super) fn new(fatbin: &[u8], file: Option<&Path>, loader: &Loader) -> Self {
        Self {
            fatbin: fatbin.into(),
            file: file.map(Into::into),
            options: loader.options_for_code(),
            copies: Mutex::default(),
        }
    }

    pub(super) fn stand_by_for(self, code: Code) {
        ALL.lock().insert(code.0.0, self.into());
    }

    pub fn of(code: impl FnOnce() -> Option<Code>) -> Option<Arc<Self>> {
        let is_any = !ALL.lock().is_empty();
        let code = is_any.then(code)??;
        ALL.lock().get(&code.0.0).cloned()
    }

    /// The context must be current. Loading waits for running kernels, so it is done only if `may_load`.
    pub fn copy_in(&self, context: ContextId, may_load: impl FnOnce() -> bool) -> Option<Module> {
        let load = || {
            let candidate = Candidate::of(Source::from_bytes(&self.fatbin))?;
            candidate
                .map(|it| it.load(&Loader::of_module(self.options.clone())))
                .transpose()
        };
        let mut copies = self.copies.lock();
        if !copies.contains_key(&context) && may_load() {
            let code =
                driver::with_relaxed_capture(|| attempt(self.file.as_deref(), load)).flatten();
            copies.insert(context, code.map(|it| Module(it.0)));
        }
        *copies.get(&context)?
    }
}

pub fn note_module_of(library: Code, module: Code) {
    let mut all = ALL.lock();
    match all.get(&library.0.0).cloned() {
        Some(postponed) => all.insert(module.0.0, postponed),
        None => all.remove(&module.0.0),
    };
}

/// Before the code is unloaded.
pub fn forget(code: Code) {
    let mut all = ALL.lock();
    if let Some(gone) = all.remove(&code.0.0) {
        all.retain(|_, it| !Arc::ptr_eq(it, &gone));
    }
}
