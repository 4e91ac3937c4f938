//! Files that a compiler still needs after it has taken our place. Parallel builds share them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use super::{Error, Installation};

impl Installation<'_> {
    /// A folder that holds just `name`, a link to `target`.
    pub(crate) fn folder_with_link(&self, name: &str, target: &Path) -> Result<PathBuf, Error> {
        self.folder_with_links(&[(name.into(), target)])
    }

    pub(crate) fn folder_with_links(&self, links: &[(PathBuf, &Path)]) -> Result<PathBuf, Error> {
        let folder = self.cache.join("links").join(digest(links));
        for (name, target) in links {
            let link = folder.join(name);
            let made = fs::create_dir_all(&folder).and_then(|()| symlink(target, &link));
            if !fs::read_link(&link).is_ok_and(|found| found == *target) {
                made.map_err(Error::cache(link))?;
            }
        }
        Ok(folder)
    }

    pub(crate) fn cached_file(&self, kind: &str, contents: &[u8]) -> Result<PathBuf, Error> {
        let write = |path: &Path| fs::write(path, contents).map_err(Error::cache(path));
        self.cached(kind, contents, write)
    }

    /// The file that `make` writes, or wrote before for the same `key`.
    pub(crate) fn cached(
        &self,
        kind: &str,
        key: impl Hash,
        make: impl FnOnce(&Path) -> Result<(), Error>,
    ) -> Result<PathBuf, Error> {
        let folder = self.cache.join(kind);
        let path = folder.join(digest(key));
        // A newer file would make all that depends on it out of date.
        if fs::metadata(&path).is_ok_and(|file| file.len() > 0) {
            return Ok(path);
        }
        let draft = fs::create_dir_all(&folder).and_then(|()| tempfile::tempdir_in(&folder));
        let draft = draft.map_err(Error::cache(&path))?;
        let made = draft.path().join("made");
        make(&made)?;
        fs::rename(made, &path).map_err(Error::cache(&path))?;
        Ok(path)
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
