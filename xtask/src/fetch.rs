//! Unpacks pinned conda-forge packages, with no conda or Python on the machine.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

const CONDA_FORGE: &str = "https://conda.anaconda.org/conda-forge";
/// It comes with Python, and runs without being installed.
pub const PIP: &str = "lib/python3.12/ensurepip/_bundled/pip-25.0.1-py3-none-any.whl/pip";

/// Gives the folder with the packages of `xtask/packages/NAME.sha256`, fetching them if need be.
pub fn packages(name: &str) -> Result<PathBuf> {
    let list = fs::read_to_string(crate::root().join(format!("xtask/packages/{name}.sha256")))?;
    let folder = crate::target().join("tools").join(name);
    let receipt = folder.join("packages.sha256");
    if fs::read_to_string(&receipt).is_ok_and(|unpacked| unpacked == list) {
        return Ok(folder);
    }

    eprintln!(
        "Fetching {name} from conda-forge into {}, under its own licence",
        folder.display()
    );
    let shell = Shell::new()?;
    shell.remove_path(&folder)?;
    let downloads = shell.create_dir(folder.join("downloads"))?;
    shell.change_dir(&downloads);
    let files = Vec::from_iter(
        list.lines()
            .filter_map(|line| Some(line.split_once("  ")?.1)),
    );
    let sources = (files.iter()).flat_map(|file| {
        [
            "--output".into(),
            file.to_string(),
            format!("{CONDA_FORGE}/{file}"),
        ]
    });
    let curl = cmd!(
        shell,
        "curl --parallel --fail --location --retry 3 --no-progress-meter --create-dirs {sources...}"
    );
    curl.quiet()
        .run()
        .with_context(|| format!("cannot fetch {name} with curl"))?;
    cmd!(shell, "sha256sum --check --quiet")
        .stdin(&list)
        .quiet()
        .run()?;
    files.iter().try_for_each(|file| {
        unpack(&downloads.join(file), &folder).with_context(|| format!("cannot unpack {file}"))
    })?;
    shell.remove_path(downloads)?;
    fs::write(receipt, list)?;
    Ok(folder)
}

/// Installs pinned Python packages, unless `folder` has them. Says whether it did.
pub fn wheels(pins: &Path, folder: &Path, options: &[&OsStr]) -> Result<bool> {
    let (shell, receipt) = (Shell::new()?, folder.join("packages.txt"));
    if shell.read_file(&receipt).ok() == Some(shell.read_file(pins)?) {
        return Ok(false);
    }
    let python = packages("readers")?;
    cmd!(
        shell,
        "{python}/bin/python3 -s {python}/{PIP} install --quiet --no-deps --only-binary :all: --no-compile
         --disable-pip-version-check --root-user-action ignore {options...} --requirement {pins}"
    )
    .run()?;
    shell.copy_file(pins, receipt)?;
    Ok(true)
}

/// A `.conda` file is a zip, with the files to install in `pkg-*.tar.zst`.
fn unpack(package: &Path, folder: &Path) -> Result<()> {
    let mut zip = zip::ZipArchive::new(File::open(package)?)?;
    let payload = zip
        .file_names()
        .position(|name| name.is_ok_and(|name| name.starts_with("pkg-")))
        .context("it has no payload")?;
    Ok(tar::Archive::new(zstd::Decoder::new(zip.by_index(payload)?)?).unpack(folder)?)
}
