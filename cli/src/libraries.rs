//! The embedded shared libraries, and the cache that they are unpacked to.

use std::ffi::OsStr;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};

pub struct Library {
    file_name: &'static str,
    bytes: &'static [u8],
}

macro_rules! library {
    ($soname:literal as $file_name:literal) => {
        Library {
            file_name: $file_name,
            bytes: include_bytes!(concat!(env!("OUT_DIR"), "/", $soname)),
        }
    };
}

pub const RUNTIME: Library = library!("libuvmprof.so" as "libuvmprof.so");

pub const HEAP: Library = library!("libuvmprof-heap.so" as "libuvmprof-heap.so");

/// What `--uvmprof-host` links into each object.
pub const HOST_HOOKS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/host-hooks.o"));

/// Not named by their sonames: the folder is on programs' search paths, and these must be used
/// only when asked for.
pub const VIRTUAL_GPUS: [Library; 4] = [
    library!("libcudart.so.12" as "libuvmprof-virtual-runtime-12.so"),
    library!("libcudart.so.13" as "libuvmprof-virtual-runtime-13.so"),
    library!("libcuda.so.1" as "libuvmprof-virtual-driver.so"),
    library!("libcudart.so.11.0" as "libuvmprof-virtual-runtime-11.so"),
];

pub fn cache() -> Result<PathBuf> {
    let variable = |name| {
        env::var_os(name)
            .filter(|value| !value.is_empty())
            .map(PathBuf::from)
    };
    let folder = variable(uvmprof_settings::HOME.variable)
        .or_else(|| Some(variable("XDG_CACHE_HOME")?.join("uvmprof")))
        .or_else(|| Some(env::home_dir()?.join(".cache/uvmprof")))
        .context("there is no home folder to unpack uvmprof's libraries to; set UVMPROF_HOME")?;
    let folder = std::path::absolute(folder)?;
    // The loader splits paths at the first two and expands the next, and nvcc mangles the rest.
    if let Some(character) = folder
        .to_string_lossy()
        .matches([':', ';', '$', ',', '"', '\\', '\n'])
        .next()
    {
        anyhow::bail!(
            "{} has {character:?} in it, which a library path cannot; set UVMPROF_HOME to another folder",
            folder.display()
        );
    }
    Ok(folder)
}

impl Library {
    /// Each build of uvmprof has its own folder, so programs that an earlier one linked keep working.
    pub fn unpack(&self) -> Result<PathBuf> {
        let folder = cache()?.join(concat!(
            env!("CARGO_PKG_VERSION"),
            "-",
            env!("LIBRARIES_DIGEST")
        ));
        let path = folder.join(self.file_name);
        if !fs::metadata(&path).is_ok_and(|file| file.len() == self.bytes.len() as u64) {
            self.write(&folder, &path).with_context(|| {
                format!(
                    "cannot unpack {}; set UVMPROF_HOME to a folder that you can write",
                    path.display()
                )
            })?;
        }
        Ok(path)
    }

    /// By renaming, because parallel builds unpack at the same time.
    fn write(&self, folder: &Path, path: &Path) -> Result<()> {
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(self.bytes)?;
        file.as_file()
            .set_permissions(fs::Permissions::from_mode(0o755))?;
        file.persist(path)?;
        Ok(())
    }
}

/// Ours come after the user's, as sanitizers insist on being first.
pub fn preload(command: &mut Command, libraries: &[PathBuf]) {
    let mut extend = |variable: &str, added: &[&OsStr]| {
        let existing = env::var_os(variable).filter(|value| !value.is_empty());
        let all: Vec<_> = existing
            .as_deref()
            .into_iter()
            .chain(added.iter().copied())
            .collect();
        command.env(variable, all.join(OsStr::new(":")));
    };
    // A space splits LD_PRELOAD, but not LD_LIBRARY_PATH.
    match libraries[0].parent().map(Path::as_os_str) {
        Some(folder) if folder.as_bytes().contains(&b' ') => {
            extend("LD_LIBRARY_PATH", &[folder]);
            extend(
                "LD_PRELOAD",
                &libraries
                    .iter()
                    .filter_map(|path| path.file_name())
                    .collect::<Vec<_>>(),
            );
        }
        _ => extend(
            "LD_PRELOAD",
            &libraries
                .iter()
                .map(|path| path.as_os_str())
                .collect::<Vec<_>>(),
        ),
    }
}
