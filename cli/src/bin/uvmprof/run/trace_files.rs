//! Checks that a run's traces can be written before the program starts, and finds them after.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use uvmprof_trace::{Launcher, TraceName, is_trace};

use crate::output::draft::without_path;
use crate::output::extension;

pub struct TraceFiles {
    /// Absolute, as the program may change folder.
    name: Option<PathBuf>,
    rank: Option<u32>,
    /// Each trace to replace, and its identity. The runtime replaces it only as it makes the new one.
    earlier: BTreeMap<PathBuf, String>,
}

impl TraceFiles {
    /// Fails now rather than after a long run.
    pub fn prepare(output: Option<&Path>, force: bool) -> Result<Self> {
        let mut files = Self {
            name: output.map(std::path::absolute).transpose()?,
            rank: Launcher::detect().map(|it| it.rank),
            earlier: BTreeMap::new(),
        };
        if let Some(name) = files.name() {
            ensure!(
                !name.is_dir() && !name.as_os_str().as_bytes().ends_with(b"/"),
                "{} is a folder; give -o the name of a file",
                shown(name)
            );
            let longest = TraceName(name).of(std::process::id(), files.rank);
            (longest.try_exists()).with_context(|| format!("cannot write {}", shown(name)))?;
        }
        let earlier = files.taken();
        (earlier.iter()).try_for_each(|path| require_replaceable(path, force))?;
        output.map_or(Ok(()), extension::require_trace)?;
        // What is replaced gives its space back.
        require_writable(files.folder(), if earlier.is_empty() { 4096 } else { 0 })?;
        let identified = |path: PathBuf| Some((path.clone(), identity(&path)?));
        files.earlier = earlier.into_iter().filter_map(identified).collect();
        Ok(files)
    }

    pub fn pass_to(&self, command: &mut Command) {
        command.envs(
            self.name()
                .map(|name| (uvmprof_settings::OUTPUT.variable, name)),
        );
        let identities = Vec::from_iter(self.earlier.values().map(String::as_str));
        command.env(uvmprof_settings::internal::REPLACE, identities.join(","));
    }

    /// Gives the new traces: those in `list`, each ended by a NUL, and those of ranks on hosts that
    /// cannot reach the list. If there are any, what is left of an earlier job is removed.
    pub fn collect(&self, list: &[u8]) -> Vec<PathBuf> {
        let listed = (list.split(|&byte| byte == 0)).filter(|path| !path.is_empty());
        let (mut traces, kept) = (self.taken(), self.kept());
        traces.retain(|path| !kept.contains(&path.as_path()));
        traces.extend(listed.map(|path| OsStr::from_bytes(path).into()));
        traces.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
        traces.dedup();
        if !traces.is_empty() {
            kept.iter().for_each(|path| drop(fs::remove_file(path)));
        }
        traces
    }

    /// The earlier traces that are still there.
    pub fn kept(&self) -> Vec<&Path> {
        let earlier = self.earlier.iter();
        let kept = earlier.filter(|(path, then)| identity(path).as_ref() == Some(then));
        kept.map(|(path, _)| path.as_path()).collect()
    }

    fn name(&self) -> Option<&Path> {
        self.name.as_deref()
    }

    fn folder(&self) -> &Path {
        self.name().and_then(Path::parent).unwrap_or(Path::new("."))
    }

    /// A rank answers only for its own name. Otherwise the program may be a launcher of any ranks.
    fn taken(&self) -> Vec<PathBuf> {
        let Some(name) = self.name().map(TraceName) else {
            return Vec::new();
        };
        let own = name.of_rank(self.rank);
        let mut taken = Vec::from_iter(own.symlink_metadata().map(|_| own.clone()));
        if let (None, Ok(entries)) = (self.rank, fs::read_dir(self.folder())) {
            let paths = entries.flatten().map(|entry| entry.path());
            taken.extend(paths.filter(|path| *path != own && name.is_of_a_rank(path)));
        }
        taken.sort();
        taken
    }
}

/// As the runtime works it out, on any host.
fn identity(path: &Path) -> Option<String> {
    let file = path.metadata().ok()?;
    let written = (file.mtime() << 30 | file.mtime_nsec()) as u64;
    Some(format!("{:x}", file.ino() ^ written))
}

/// From the current folder, if it is under that.
pub fn shown(path: &Path) -> std::path::Display<'_> {
    let here = std::env::current_dir().unwrap_or_default();
    let below = path.strip_prefix(here).ok();
    (below
        .filter(|below| *below != Path::new(""))
        .unwrap_or(path))
    .display()
}

fn require_replaceable(path: &Path, force: bool) -> Result<()> {
    let name = shown(path);
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    let is_empty = |file: &File| file.metadata().is_ok_and(|file| file.len() == 0);
    let trace = file.filter(|file| is_empty(file) || is_trace(file));
    let trace = trace.with_context(|| {
        format!("{name} exists and is not a trace, so it is not replaced; give -o another name")
    })?;
    ensure!(
        !matches!(trace.try_lock_shared(), Err(TryLockError::WouldBlock)),
        "another process is recording to {name}; give -o another name, or one with %p in it"
    );
    ensure!(
        force,
        "{name} exists; give -o another name, or add --force to replace it"
    );
    Ok(())
}

fn require_writable(folder: &Path, bytes: usize) -> Result<()> {
    let probe = tempfile::tempfile_in(folder).and_then(|mut file| file.write_all(&vec![0; bytes]));
    probe.map_err(without_path).with_context(|| {
        format!(
            "cannot write a trace in {}; choose another place with -o",
            folder.display()
        )
    })
}
