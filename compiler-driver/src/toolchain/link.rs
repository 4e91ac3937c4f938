//! What a link gains: `startup.c`, and the way to NVIDIA's runtime.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use super::{Error, Installation};

const SHARED: &str = "libcudart.so";
const STATIC: &str = "libcudart_static.a";
/// Where a distribution's own packages put them.
const SYSTEM_FOLDER: &str = "/usr/lib/x86_64-linux-gnu";

/// A link as the compiler would run it.
pub struct Link<'a> {
    /// The compiler that `startup.c` suits.
    pub compiler: &'a Path,
    pub words: &'a [OsString],
    /// The toolkit's own libraries, which the linker may not search.
    pub toolkit_folders: &'a OsStr,
}

#[derive(Default)]
pub struct LinkAdditions {
    /// Each goes after `-Xlinker`.
    pub for_linker: Vec<OsString>,
    /// Each goes after `-L`.
    pub folders: Vec<PathBuf>,
}

impl Link<'_> {
    pub fn additions(&self, ours: &Installation<'_>) -> Result<LinkAdditions, Error> {
        let mut additions = LinkAdditions::default();
        if self.has(&["-static", "-static-pie", "-r"]) {
            return Ok(additions);
        }
        let mut definitions = String::new();
        if !self.has(&["-shared", "--shared"]) {
            let path = ours.runtime_library.as_os_str().as_bytes();
            let escaped = String::from_iter(path.iter().map(|byte| format!("\\{byte:03o}")));
            definitions += &format!("#define RECORDER \"{escaped}\"\n");
            if path.contains(&b' ') {
                additions.add_run_path(ours.runtime_folder());
            }
        }

        let mut functions = Vec::new();
        if let Some(shared) = self.library("-lcudart", SHARED, &mut additions) {
            let folder = shared.parent().unwrap_or(&shared);
            additions.add_run_path(folder);
            if !shared.ends_with(SHARED) {
                // NVIDIA's Python packages have only the versioned name.
                additions
                    .folders
                    .push(ours.folder_with_link(SHARED, &shared)?);
            }
        } else if let Some(archive) = self.library("-lcudart_static", STATIC, &mut additions) {
            functions = functions_of(&fs::read(&archive).map_err(Error::read(archive))?);
        }
        if !functions.is_empty() {
            let list = String::from_iter(functions.iter().map(|name| format!(" F({name})")));
            let version = symbol_version(&functions);
            definitions += &format!("#define RUNTIME_FUNCTIONS(F){list}\n");
            definitions += &format!("#define RUNTIME_VERSION \"{version}\"\n");
        }
        if definitions.is_empty() {
            return Ok(additions);
        }

        // The compiler expands the file in place, so that `-Xlinker` takes its first word.
        let object = self.compile(&(definitions + include_str!("startup.c")), ours)?;
        let escaped = object
            .as_os_str()
            .as_bytes()
            .iter()
            .flat_map(|byte| [b'\\', *byte]);
        let wraps = (functions.iter()).flat_map(|name| format!(" -Wl,--wrap={name}").into_bytes());
        let file = ours.cached_file("options", &Vec::from_iter(escaped.chain(wraps)))?;
        additions.for_linker.push(joined("@", &file));
        Ok(additions)
    }

    fn has(&self, options: &[&str]) -> bool {
        let words = self.words.iter().filter_map(|word| word.to_str());
        (words.flat_map(|word| word.split(','))).any(|word| options.contains(&word))
    }

    /// The file that the link takes, by `option` or by its path.
    fn library(&self, option: &str, name: &str, additions: &mut LinkAdditions) -> Option<PathBuf> {
        let is_named = |path: &PathBuf| {
            (path.file_name()).is_some_and(|file| file.as_bytes().starts_with(name.as_bytes()))
        };
        if !self.has(&[option]) {
            return std::path::absolute(self.words.iter().map(PathBuf::from).find(is_named)?).ok();
        }
        let find_in = |folder: PathBuf| {
            let files = fs::read_dir(fs::canonicalize(folder).ok()?).ok()?.flatten();
            files.map(|file| file.path()).filter(is_named).min()
        };
        let searched = self
            .words
            .iter()
            .filter_map(|word| word.as_bytes().strip_prefix(b"-L"));
        let mut searched = searched.map(|folder| OsStr::from_bytes(folder).into());
        searched.find_map(find_in).or_else(|| {
            // The nvcc of some Python packages looks in a folder that they lack.
            let found = env::split_paths(self.toolkit_folders).find_map(find_in);
            additions
                .folders
                .extend(found.as_ref().and_then(|it| Some(it.parent()?.into())));
            let others = env::var_os("LIBRARY_PATH").unwrap_or_default();
            found.or_else(|| {
                env::split_paths(&others)
                    .chain([SYSTEM_FOLDER.into()])
                    .find_map(find_in)
            })
        })
    }

    fn compile(&self, text: &str, ours: &Installation<'_>) -> Result<PathBuf, Error> {
        ours.cached("objects", (text, self.compiler), |object| {
            let source = ours.cached_file("sources", text.as_bytes())?;
            let output = Command::new(self.compiler)
                .args([
                    "-x",
                    "c",
                    "-c",
                    "-O1",
                    "-fPIC",
                    "-fcf-protection",
                    "-w",
                    "-o",
                ])
                .args([object, &source])
                .stdin(Stdio::null())
                .output()
                .map_err(Error::spawn(self.compiler))?;
            let messages = String::from_utf8_lossy(&output.stderr).trim().into();
            (output.status.success().then_some(())).ok_or(Error::Startup(messages))
        })
    }
}

impl LinkAdditions {
    fn add_run_path(&mut self, folder: &Path) {
        self.for_linker.push(joined("-rpath=", folder));
    }
}

fn joined(prefix: &str, path: &Path) -> OsString {
    OsString::from_vec([prefix.as_bytes(), path.as_os_str().as_bytes()].concat())
}

/// An archive opens with an index: a count, that many offsets, and that many names.
fn functions_of(archive: &[u8]) -> Vec<String> {
    const HEADERS: usize = 68;
    let index = archive
        .get(HEADERS..)
        .filter(|_| archive.starts_with(b"!<arch>\n/ "));
    let Some((count, rest)) = index.and_then(<[u8]>::split_first_chunk) else {
        return Vec::new();
    };
    let count = u32::from_be_bytes(*count) as usize;
    let names = rest
        .get(4 * count..)
        .unwrap_or_default()
        .split(|byte| *byte == 0);
    let is_public = |name: &&str| {
        let rest = name.trim_start_matches('_').strip_prefix("cuda");
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    let names = names.take(count).flat_map(str::from_utf8);
    names.filter(is_public).map(String::from).collect()
}

/// That of the shared runtime with the same interface. CUDA 12 and 13 each dropped a function.
fn symbol_version(functions: &[String]) -> &'static str {
    let has = |name: &str| functions.iter().any(|function| function == name);
    match (has("cudaBindTexture"), has("cudaGetDeviceProperties_v2")) {
        (true, _) => "libcudart.so.11.0",
        (false, true) => "libcudart.so.12",
        (false, false) => "libcudart.so.13",
    }
}
