//! Finds NVIDIA's shared runtime, which a link by us must be able to find again when it runs.

use std::fs;
use std::path::PathBuf;

use super::{Error, Installation};

const NAME: &str = "libcudart.so";
/// Where a distribution's own packages put it.
const SYSTEM_FOLDER: &str = "/usr/lib/x86_64-linux-gnu";

pub struct SharedRuntime {
    pub folder: PathBuf,
    file: PathBuf,
}

impl SharedRuntime {
    pub fn find(folders: impl Iterator<Item = PathBuf>) -> Option<Self> {
        folders.chain([SYSTEM_FOLDER.into()]).find_map(|folder| {
            let folder = fs::canonicalize(folder).ok()?;
            let names = fs::read_dir(&folder).ok()?.flatten();
            let names = names.map(|entry| entry.file_name());
            let name = names.filter(|name| name.to_string_lossy().starts_with(NAME));
            let file = folder.join(name.min()?);
            Some(Self { folder, file })
        })
    }

    /// NVIDIA's Python packages have only the versioned name, which `-lcudart` does not find.
    pub fn missing_search_folder(&self, ours: &Installation<'_>) -> Result<Option<PathBuf>, Error> {
        (!self.file.ends_with(NAME))
            .then(|| ours.folder_with_link(NAME, &self.file))
            .transpose()
    }
}
