//! The licences of all that is linked into the executables and their embedded libraries.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

const SHIPPED: [&str; 4] = [
    "uvmprof",
    "uvmprof-runtime-host",
    "uvmprof-virtual-driver",
    "uvmprof-virtual-runtime",
];
/// Those that ask for no more than a notice.
const PERMISSIVE: [&str; 11] = [
    "0BSD",
    "Apache-2.0",
    "BSD-2-Clause",
    "BSD-3-Clause",
    "BSL-1.0",
    "ISC",
    "LLVM-exception",
    "MIT",
    "Unicode-3.0",
    "Unlicense",
    "Zlib",
];
const FILE_STEMS: [&str; 6] = [
    "LICENSE",
    "LICENCE",
    "UNLICENSE",
    "COPYING",
    "COPYRIGHT",
    "NOTICE",
];
/// Folders of a crate that are not built into it.
const UNUSED_FOLDERS: [&str; 4] = ["tests", "scripts", "examples", "sqlcipher"];

/// Each distinct text once, after the crates that it covers.
pub fn of_crates(shell: &Shell) -> Result<String> {
    let manifest = crate::root().join("Cargo.toml");
    let packages = SHIPPED.map(|name| format!("--package={name}"));
    let tree = cmd!(
        shell,
        "cargo tree --locked --manifest-path {manifest} {packages...} --edges normal,no-proc-macro --prefix none"
    );
    let tree = tree.read()?;
    let linked = BTreeSet::from_iter(tree.lines().filter_map(|line| {
        let (name, rest) = line.split_once(" v")?;
        Some((name, rest.split(' ').next()?))
    }));
    let metadata = cmd!(
        shell,
        "cargo metadata --locked --manifest-path {manifest} --format-version 1 --filter-platform x86_64-unknown-linux-gnu"
    );
    let metadata: serde_json::Value = serde_json::from_str(&metadata.read()?)?;

    let mut texts = BTreeMap::<String, BTreeSet<String>>::new();
    for package in metadata["packages"]
        .as_array()
        .context("cargo lists no packages")?
    {
        let [name, version, licence, manifest] = ["name", "version", "license", "manifest_path"]
            .map(|key| package[key].as_str().unwrap_or_default());
        if package["source"].is_null() || !linked.contains(&(name, version)) {
            continue;
        }
        let mut terms = licence.split([' ', '/', '(', ')']);
        ensure!(
            !licence.is_empty()
                && terms
                    .all(|term| ["", "OR", "AND", "WITH"].contains(&term)
                        || PERMISSIVE.contains(&term)),
            "{name} is under \"{licence}\"; if a notice is all that it asks, add it to PERMISSIVE"
        );
        let files = licence_files(shell, &Path::new(manifest).with_file_name(""))?;
        ensure!(!files.is_empty(), "{name} has no licence file to ship");
        for file in files {
            let text = String::from_utf8_lossy(&shell.read_binary_file(file)?)
                .trim()
                .to_owned();
            texts
                .entry(text)
                .or_default()
                .insert(format!("{name} {version} ({licence})"));
        }
    }
    let mut notices = String::from(
        "uvmprof contains what is listed here, and SQLite, which is in the public domain.\n",
    );
    for (text, crates) in texts {
        let (rule, crates) = ("=".repeat(80), Vec::from_iter(crates).join("\n"));
        writeln!(notices, "\n{rule}\n{crates}\n{rule}\n\n{text}")?;
    }
    Ok(notices)
}

/// The Rust project's own list.
pub fn of_standard_library(shell: &Shell) -> Result<PathBuf> {
    let sysroot = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?);
    Ok(sysroot.join("share/doc/rust/COPYRIGHT-library.html"))
}

/// At any depth, as fonts and bundled code have their own.
fn licence_files(shell: &Shell, folder: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in shell.read_dir(folder)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_licence = FILE_STEMS
            .iter()
            .any(|stem| name.to_uppercase().starts_with(stem));
        if path.is_dir() && !UNUSED_FOLDERS.contains(&&*name) {
            files.extend(licence_files(shell, &path)?);
        } else if path.is_file() && is_licence && !name.ends_with(".rs") {
            files.push(path);
        }
    }
    Ok(files)
}
