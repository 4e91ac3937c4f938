//! A file that appears whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{FallocateFlags, fallocate};
use rustix::io::Errno;

use super::interrupt;

/// Linux's limit.
const MAX_LINKS: usize = 40;

pub enum Destination {
    /// A regular file, or the place for one, with no symbolic link left to follow.
    File(PathBuf),
    /// A device, a FIFO, or a descriptor of ours such as `/dev/stdout`.
    Stream(File),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut path = path.to_owned();
        for _ in 0..MAX_LINKS {
            if path.as_os_str().as_bytes().ends_with(b"/") {
                return Err(Errno::ISDIR.into());
            }
            let folder = folder_of(&path).canonicalize()?;
            match path.symlink_metadata() {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::File(path)),
                Err(error) => return Err(error),
                Ok(found) if found.is_file() => return Ok(Self::File(path)),
                Ok(found) if found.is_symlink() && !folder.starts_with("/proc") => {
                    path = folder.join(path.read_link()?);
                }
                // Appending, as the shell may have opened stdout with `>>`.
                Ok(_) => return File::options().append(true).open(path).map(Self::Stream),
            }
        }
        Err(Errno::LOOP.into())
    }
}

/// It has no name while it is written, so that not even SIGKILL leaves it behind.
pub struct Draft {
    pub file: File,
    path: PathBuf,
}

impl Draft {
    pub fn new(path: PathBuf) -> io::Result<Self> {
        let file = match (open_old(&path)?, tempfile::tempfile_in(folder_of(&path))) {
            // A file may be ours to write in a folder that is not.
            (Some(_), Err(_)) => tempfile::tempfile_in(uvmprof::temporary_folder()?),
            (_, file) => file,
        };
        let file = file.map_err(without_path)?;
        Ok(Self { file, path })
    }

    pub fn publish(mut self, may_replace: bool) -> io::Result<()> {
        let _held = interrupt::hold()?;
        let Some(old) = open_old(&self.path)?.filter(|_| may_replace) else {
            return self.rename(None, may_replace);
        };
        if old.metadata()?.nlink() > 1 {
            return self.overwrite(old);
        }
        match self.rename(Some(&old), true) {
            // Its folder or its owner is someone else's, or it is mounted into a container.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied
                        | ErrorKind::ReadOnlyFilesystem
                        | ErrorKind::ResourceBusy
                ) =>
            {
                self.overwrite(old)
            }
            renamed => renamed,
        }
    }

    fn rename(&mut self, old: Option<&File>, may_replace: bool) -> io::Result<()> {
        let mut named = tempfile::Builder::new()
            .prefix(".uvmprof-")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(&self.path))
            .map_err(without_path)?;
        if let Some(old) = old {
            let (old, new) = (old.metadata()?, named.as_file().metadata()?);
            if (old.uid(), old.gid()) != (new.uid(), new.gid()) {
                fchown(named.as_file(), Some(old.uid()), Some(old.gid()))?;
            }
            fs::set_permissions(&named, old.permissions())?;
        }
        self.file.rewind()?;
        io::copy(&mut self.file, named.as_file_mut())?;
        // A network file system tells of a full disk only now.
        named.as_file().sync_data()?;
        match may_replace {
            true => named.persist(&self.path)?,
            false => named.persist_noclobber(&self.path)?,
        };
        Ok(())
    }

    /// Where a new file cannot stand in for the old one. The room is claimed first.
    fn overwrite(mut self, mut old: File) -> io::Result<()> {
        let bytes = self.file.metadata()?.len();
        if let Err(full @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) =
            fallocate(&old, FallocateFlags::KEEP_SIZE, 0, bytes)
        {
            return Err(full.into());
        }
        self.file.rewind()?;
        io::copy(&mut self.file, &mut old)?;
        old.set_len(bytes)
    }
}

/// Fails on a file that is protected from writing, which renaming would not.
fn open_old(path: &Path) -> io::Result<Option<File>> {
    match File::options().write(true).open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        opened => opened.map(Some),
    }
}

/// The error of a temporary file would name it.
pub fn without_path(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(_) => error,
        None => error.kind().into(),
    }
}

pub fn folder_of(path: &Path) -> &Path {
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty());
    folder.unwrap_or(Path::new("."))
}
