//! `uvmprof run --force` leaves an earlier trace in place until there is a new one to put there.

use std::env;
use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// As [`File::create_new`], but a trace that `run` has marked gives way.
pub fn create_new(path: &Path) -> io::Result<File> {
    let Some(old) = path.metadata().ok().filter(is_marked) else {
        return File::create_new(path);
    };
    let path = path.canonicalize().unwrap_or(path.into());
    // Of the processes that want this name, only one may remove what has it.
    let claim = File::open(&path).map_err(|_| ErrorKind::AlreadyExists)?;
    if matches!(claim.try_lock(), Err(TryLockError::WouldBlock))
        || !path.metadata().is_ok_and(|file| is_marked(&file))
    {
        return Err(ErrorKind::AlreadyExists.into());
    }
    fs::remove_file(&path)?;
    let file = File::create_new(path)?;
    let _ = file.set_permissions(old.permissions());
    Ok(file)
}

/// `run` lists files by inode and time, so a new trace of the same name is never taken for one.
fn is_marked(file: &Metadata) -> bool {
    let written = (file.mtime() << 30 | file.mtime_nsec()) as u64;
    let identity = format!("{:x}", file.ino() ^ written);
    env::var(uvmprof_settings::internal::REPLACE)
        .is_ok_and(|list| list.split(',').any(|it| it == identity))
}
