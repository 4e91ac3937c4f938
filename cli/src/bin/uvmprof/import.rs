use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::io::{self, Seek};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use uvmprof_import::Export;
use uvmprof_report::counted;
use uvmprof_trace::is_trace;

/// Make a trace of the migrations, faults and times that Nsight Systems recorded
///
/// Examples:
///
///     uvmprof import report1.sqlite -o app.uvmprof
///     uvmprof import report1.nsys-rep -o rank.%p.uvmprof
#[derive(clap::Args)]
#[command(verbatim_doc_comment)]
pub struct Options {
    /// An SQLite export, or a .nsys-rep if nsys is on PATH
    export: PathBuf,
    /// The trace to write; %p is the process id, which an export of several processes needs
    #[arg(short, long, value_name = "TRACE")]
    output: PathBuf,
    /// Replace an existing trace
    #[arg(long)]
    force: bool,
}

impl Options {
    pub fn run(self) -> Result<()> {
        let cannot_import = || format!("cannot import {}", self.export.display());
        let cannot_write = |path: &Path| format!("cannot write {}", path.display());
        // Before nsys spends minutes on a large report.
        self.check_vacant(&self.output)?;
        let scratch = self.output.ancestors().skip(1).find(|it| it.is_dir());
        let export = Export::open(&self.export, scratch.unwrap_or(Path::new(".")))
            .with_context(cannot_import)?;

        let pids = export.processes();
        let paths: Vec<_> = pids
            .iter()
            .map(|pid| with_pid(&self.output, *pid))
            .collect();
        ensure!(
            pids.len() == 1 || paths[0] != paths[1],
            "the export has {} processes ({}), and a trace holds one; put %p in the name, as in \
             -o app.%p.uvmprof",
            pids.len(),
            Vec::from_iter(pids.iter().map(u32::to_string)).join(", ")
        );
        paths.iter().try_for_each(|path| self.check_vacant(path))?;

        // These have no names yet, so that a failure or a kill leaves nothing behind.
        let mut drafts = Vec::new();
        for (pid, path) in pids.into_iter().zip(paths) {
            let draft = tempfile::tempfile_in(folder_of(&path));
            let draft = draft.with_context(|| cannot_write(&path))?;
            let summary = (export.write_trace(pid, &draft)).with_context(cannot_import)?;
            drafts.push((path, draft, summary));
        }
        for (path, draft, summary) in drafts {
            (self.publish(draft, &path)).with_context(|| cannot_write(&path))?;
            for gap in summary.gaps {
                eprintln!("warning: {gap}");
            }
            eprintln!(
                "uvmprof: wrote {} with {}, {}, {} and {}",
                path.display(),
                counted(summary.kernels, "kernel launch"),
                counted(summary.copies, "copy"),
                counted(summary.migrations, "migration"),
                counted(summary.allocations, "allocation"),
            );
        }
        Ok(())
    }

    fn check_vacant(&self, path: &Path) -> Result<()> {
        if path.symlink_metadata().is_ok() {
            let name = path.display();
            ensure!(
                path.is_file() && File::open(path).is_ok_and(is_trace),
                "{name} exists and is not a trace, so it is not replaced; choose another name for -o"
            );
            ensure!(self.force, "{name} exists; give --force to replace it");
        }
        Ok(())
    }

    fn publish(&self, mut draft: File, path: &Path) -> io::Result<()> {
        let mut named = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(path))?;
        draft.rewind()?;
        io::copy(&mut draft, named.as_file_mut())?;
        if self.force {
            named.persist(path)?;
        } else {
            named.persist_noclobber(path)?;
        }
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}

fn with_pid(pattern: &Path, pid: u32) -> PathBuf {
    let mut name = pattern.as_os_str().as_bytes().to_vec();
    while let Some(at) = name.windows(2).position(|pair| pair == b"%p") {
        name.splice(at..at + 2, pid.to_string().into_bytes());
    }
    OsString::from_vec(name).into()
}
