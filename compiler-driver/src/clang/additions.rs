//! The options that we add to the user's, as the nvcc route does.

use std::ffi::OsString;
use std::path::Path;

use super::plan::{Job, Plan};
use crate::toolchain::{Error, Extras, Installation, LTO_IS_OFF, Link, LinkAdditions};

#[derive(Default)]
pub struct Additions {
    pub before: Vec<OsString>,
    /// These overrule the user's.
    pub after: Vec<OsString>,
}

impl Additions {
    pub fn new(
        clang: &Path,
        plan: &Plan,
        extras: Extras,
        ours: &Installation<'_>,
        warn: &dyn Fn(&str),
    ) -> Result<Self, Error> {
        let mut additions = Self::default();
        let any = |test: fn(&Job) -> bool| plan.jobs.iter().any(test);
        if any(|job| job.is_for_gpu() && job.has_prefix("-flto=")) {
            warn(LTO_IS_OFF);
            additions.after.push("-fno-offload-lto".into());
        }
        if any(|job| job.runs("fatbinary") && !embeds_ptx(job)) {
            // Virtual GPUs run only PTX.
            additions.after.push("--cuda-include-ptx=all".into());
        }
        if any(compiles_host_code_without_line_tables) {
            // They give each allocation its source line, and change no instruction.
            let options = ["-Xarch_host", "-gline-tables-only"];
            additions.after.extend(options.map(Into::into));
        }
        if extras.detail && any(|job| job.is_for_gpu() && !job.has_prefix("-debug-info-kind=")) {
            let options = ["-Xarch_device", "-gline-tables-only"];
            additions.after.extend(options.map(Into::into));
        }
        if extras.host && any(|job| job.is_for_cpu() && job.has_prefix("-flto=")) {
            // The hooks are added to machine code.
            additions.after.push("-fno-lto".into());
        }
        if let Some(job) = plan.link() {
            let link = Link {
                compiler: clang,
                words: &job.0,
                toolkit_folders: "".as_ref(),
            };
            let LinkAdditions {
                for_linker,
                folders,
            } = link.additions(ours)?;
            let for_linker = for_linker.into_iter().map(|word| ["-Xlinker".into(), word]);
            let folders = folders.into_iter().map(|it| ["-L".into(), it.into()]);
            additions.before.extend(for_linker.chain(folders).flatten());
        }
        Ok(additions)
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }
}

fn embeds_ptx(fatbinary: &Job) -> bool {
    fatbinary.has_prefix("--image=profile=compute_") || fatbinary.has_prefix("--image3=kind=ptx")
}

fn compiles_host_code_without_line_tables(job: &Job) -> bool {
    job.is_for_cpu()
        && (job.has("-emit-obj") || job.has("-emit-llvm-bc"))
        && !job.has_prefix("-debug-info-kind=")
        // With both, clang's assembler warns of inconsistent checksums.
        && !job.has_prefix("-save-temps=")
}
