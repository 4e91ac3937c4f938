//! Why code got no probes as it was loaded.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use parking_lot::Mutex;
use uvmprof_fatbin::FatbinError;

use crate::driver::DriverError;
use crate::sink::Sink;

/// Worth telling only if a kernel then runs without probes.
static REFUSALS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Why code stays as it is.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it has more than {0} MiB of PTX with variables; raise --load-mib")]
    TooLarge(u64),
    #[error(
        "its PTX is older than its machine code, and might behave differently; build it with -arch={0}, or set CUDA_FORCE_PTX_JIT=1"
    )]
    OlderPtx(String),
    #[error(
        "its PTX does not suit all the GPUs; choose GPUs of one kind with CUDA_VISIBLE_DEVICES"
    )]
    OtherGpus,
    #[error("with probes, {0} would be limited to smaller blocks; build it with uvmprof-cc")]
    Differs(String),
    #[error(
        "it has to be compiled to be checked, and there was no context yet; build it with uvmprof-cc"
    )]
    NoContext,
    #[error("{0}; build it with uvmprof-cc")]
    Driver(#[from] DriverError),
    #[error(transparent)]
    Rewriter(#[from] uvmprof_instrument::ptx::Error),
    #[error(transparent)]
    Fatbin(#[from] FatbinError),
    #[error(
        "it is a cubin whose PTX uvmprof never saw; if it is from a cache of compiled kernels, empty that"
    )]
    UnknownCubin,
    #[error("uvmprof failed")]
    Panic,
}

/// Keeps the reason for a failure, and keeps a panic from ending the program.
pub fn attempt<T>(file: Option<&Path>, work: impl FnOnce() -> Result<T, Refusal>) -> Option<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(Refusal::Panic));
    let note = |refusal: &Refusal| {
        let place = match file.and_then(Path::file_name) {
            Some(name) => format!("code in {}", name.display()),
            None => "code from memory".into(),
        };
        (REFUSALS.lock()).insert(format!("{place} got no probes as it was loaded: {refusal}"));
    };
    outcome.inspect_err(note).ok()
}

/// To be called when a kernel turns out to have no probes.
pub fn explain_refusals(sink: &dyn Sink) {
    let refusals = std::mem::take(&mut *REFUSALS.lock());
    refusals.iter().for_each(|refusal| sink.gap(refusal));
}
