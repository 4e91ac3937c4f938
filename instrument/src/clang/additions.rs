//! The options that we add to the user's, as the nvcc route does.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use super::plan::{Job, Plan};
use crate::toolchain::{Error, Extras, Installation, LTO_IS_OFF, SharedRuntime};

#[derive(Default)]
pub struct Additions {
    pub before: Vec<OsString>,
    /// These overrule the user's.
    pub after: Vec<OsString>,
}

impl Additions {
    pub fn new(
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
        if let Some(link) = plan.link().filter(|it| !it.has("-static") && !it.has("-r")) {
            additions.add_libraries(link, ours)?;
        }
        Ok(additions)
    }

    pub fn is_empty(&self) -> bool {
        self.before.is_empty() && self.after.is_empty()
    }

    fn add_libraries(&mut self, link: &Job, ours: &Installation<'_>) -> Result<(), Error> {
        // Nothing refers to our library, and `--as-needed` would drop it.
        self.before.push("-Wl,--push-state,--no-as-needed".into());
        self.tell_linker(ours.runtime_library.as_os_str());
        self.before.push("-Wl,--pop-state".into());
        self.add_run_path(ours.runtime_folder());

        let searched = link.joined_values("-L").map(PathBuf::from);
        if let Some(runtime) = SharedRuntime::find(searched).filter(|_| link.has("-lcudart")) {
            self.add_run_path(&runtime.folder);
            if let Some(folder) = runtime.missing_search_folder(ours)? {
                self.before.extend(["-L".into(), folder.into()]);
            }
        }
        Ok(())
    }

    fn add_run_path(&mut self, folder: &Path) {
        self.tell_linker("-rpath".as_ref());
        self.tell_linker(folder.as_os_str());
    }

    fn tell_linker(&mut self, word: &OsStr) {
        self.before.extend(["-Xlinker".into(), word.into()]);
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
