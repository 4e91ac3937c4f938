//! Files that a compiler still needs after it has taken our place. Parallel builds share them.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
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
        let folder = self.cache.join(kind);
        let path = folder.join(digest(contents));
        // A newer file would make all that depends on it out of date.
        if fs::read(&path).is_ok_and(|found| found == contents) {
            return Ok(path);
        }
        let write = || {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(contents)?;
            Ok(file.persist(&path)?)
        };
        write().map_err(Error::cache(&path))?;
        Ok(path)
    }
}

fn digest(value: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
