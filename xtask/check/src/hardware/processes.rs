//! Memory that two processes share, as in `testdata/harness/shared_memory.cu`.

use std::fs::{self, File};

use anyhow::{Result, ensure};
use uvmprof_trace::{PageSet, PageSize, Trace, job};

use super::trial::{Gpus, Job, Trial};

pub fn shared_memory(trial: &Trial) -> Result<String> {
    let job = Job {
        gpus: Gpus::First,
        ..Job::example("shared_memory")
    };
    trial.success(trial.run(trial.recorder(&job)?.arg(trial.program(&job)))?)?;
    let mut traces = Vec::new();
    for file in fs::read_dir(&trial.folder)? {
        let path = file?.path();
        if path.extension() == Some("uvmprof".as_ref()) {
            traces.push((path.display().to_string(), Trace::read(File::open(&path)?)?));
        }
    }
    ensure!(
        traces.len() == 2,
        "{} traces were written, not 2",
        traces.len()
    );
    let merged = job::merge(traces)?;
    ensure!(merged.gaps.is_empty(), "{}", merged.gaps.join("; "));
    let allocations = merged.allocations.len();
    ensure!(
        allocations == 4,
        "the job has {allocations} allocations, not the lender's 4"
    );
    let written = merged.collections.iter().map(|it| it.writes.clone());
    let lent = (0..).zip(merged.allocations.values()).map(|(page, it)| {
        PageSet::from_iter([PageSize::KiB4.page_at(it.address + page * PageSize::KiB4.bytes())])
    });
    ensure!(
        written.eq(lent),
        "the borrower's writes are not on the lender's pages"
    );
    Ok(String::new())
}
