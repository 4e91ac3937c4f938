//! The scripts of `testdata/python`, whose code gets its probes as it is loaded.

use std::path::Path;

use anyhow::{Result, ensure};
use uvmprof_trace::{Probes, Trace};

use crate::{ExampleOutput, Finished};

/// The status with which a script says that it cannot run here.
pub const SKIPPED: i32 = 77;

pub struct Script {
    pub package: &'static str,
    pub file: &'static str,
    /// Whether its kernel may have no PTX.
    may_lack_probes: bool,
}

pub const SCRIPTS: [Script; 4] = [
    Script::new("cuda-python", "with_cuda_python.py", false),
    Script::new("CuPy", "with_cupy.py", false),
    Script::new("Numba", "with_numba.py", false),
    Script::new("PyTorch", "with_torch.py", true),
];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// With how many page accesses.
    Exact(u64),
    /// The launches have their lines, and are listed as not covered.
    NoProbes,
    Skipped(String),
}

impl Script {
    pub const fn new(package: &'static str, file: &'static str, may_lack_probes: bool) -> Self {
        Self {
            package,
            file,
            may_lack_probes,
        }
    }

    pub fn judge(&self, run: Finished, trace: impl FnOnce() -> Result<Trace>) -> Result<Verdict> {
        if run.status.code() == Some(SKIPPED) {
            return Ok(Verdict::Skipped(run.stdout.trim().into()));
        }
        let (output, trace) = (ExampleOutput::parse(&run.success()?.stdout)?, trace()?);
        let is_ours = |site: &str| {
            site.rsplit_once(':')
                .is_some_and(|(file, _)| Path::new(file).ends_with(self.file))
        };
        let launch_sites =
            (trace.launches.keys()).map(|id| Some(trace.name(*trace.launch_sites.get(id)?)));
        let launch_sites = Vec::from_iter(launch_sites);
        ensure!(
            !launch_sites.is_empty() && launch_sites.iter().all(|site| site.is_some_and(is_ours)),
            "the launches are at {launch_sites:?}"
        );
        let mut sites = trace.sites.values().filter_map(|site| site.frames.first());
        ensure!(
            sites.any(|site| is_ours(&site.to_string())),
            "no allocation has a line of the script"
        );

        ensure!(
            !["CuPy", "PyTorch"].contains(&self.package) || trace.parents.len() >= 2,
            "its arrays are in no pool"
        );
        if self.may_lack_probes
            && trace
                .kernels
                .values()
                .all(|kernel| kernel.probes == Probes::Absent)
        {
            return Ok(Verdict::NoProbes);
        }
        output.claims.check(&trace).map(Verdict::Exact)
    }
}
