//! The Python wheel, which has both commands and the module.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use crate::fetch;

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The pip of Ubuntu 20.04 is too old for the first tag.
const TAGS: &str = "Tag: py3-none-manylinux_2_31_x86_64\nTag: py3-none-linux_x86_64\n";

/// Python, with `wheel`, Jupyter and the libraries that the module is tested with.
fn tools() -> Result<PathBuf> {
    let (folder, pins) = (
        crate::target().join("tools/notebook"),
        crate::root().join("xtask/packages/notebook.txt"),
    );
    fetch::wheels(
        &pins,
        &folder,
        &[
            "--upgrade".as_ref(),
            "--target".as_ref(),
            folder.as_os_str(),
        ],
    )?;
    Ok(folder)
}

fn python<'s>(shell: &'s Shell, program: &Path) -> Result<Cmd<'s>> {
    Ok(cmd!(shell, "{program} -s").env("PYTHONPATH", tools()?))
}

/// Packs the executables and documents of an archive's prefix into a wheel in `folder`.
pub fn pack(shell: &Shell, prefix: &Path, folder: &Path) -> Result<PathBuf> {
    let (scratch, source) = (shell.create_temp_dir()?, crate::root().join("python"));
    let tree = shell.create_dir(scratch.path().join("tree"))?;
    let [data, about] =
        ["data", "dist-info"].map(|it| tree.join(format!("uvmprof-{VERSION}.{it}")));
    shell.create_dir(data.join("data/share"))?;
    cmd!(shell, "cp -R {prefix}/bin {data}/scripts").run()?;
    cmd!(shell, "cp -R {prefix}/share/doc {data}/data/share").run()?;
    for name in ["__init__.py", "py.typed"] {
        shell.copy_file(
            source.join("uvmprof").join(name),
            shell.create_dir(tree.join("uvmprof"))?,
        )?;
    }
    shell.write_file(
        about.join("METADATA"),
        shell
            .read_file(source.join("METADATA"))?
            .replace("{version}", VERSION),
    )?;
    shell.write_file(
        about.join("WHEEL"),
        format!("Wheel-Version: 1.0\nGenerator: xtask\nRoot-Is-Purelib: false\n{TAGS}"),
    )?;

    let program = fetch::packages("readers")?.join("bin/python3");
    python(shell, &program)?
        .args(["-m", "wheel", "pack", "--dest-dir"])
        .args([scratch.path(), &tree])
        .run()?;
    let made = shell
        .read_dir(scratch.path())?
        .into_iter()
        .find(|it| it.is_file());
    let made = made.context("no wheel was made")?;
    shell.copy_file(&made, folder)?;
    Ok(folder.join(made.file_name().unwrap_or_default()))
}

/// Installs it in a new environment. The current folder must have what the tutorial leaves.
pub fn try_out(shell: &Shell, wheel: &Path) -> Result<()> {
    let (base, root) = (fetch::packages("readers")?, crate::root());
    let (pip, bin) = (base.join(fetch::PIP), shell.current_dir().join("venv/bin"));
    cmd!(shell, "{base}/bin/python3 -m venv --without-pip venv").run()?;
    let _path = shell.push_env(
        "PATH",
        env::join_paths([&*bin, Path::new("/usr/bin"), Path::new("/bin")])?,
    );
    let python = || python(shell, &bin.join("python"));
    python()?
        .arg(pip)
        .args([
            "install",
            "--quiet",
            "--no-index",
            "--disable-pip-version-check",
        ])
        .arg(wheel)
        .run()?;
    cmd!(shell, "{bin}/uvmprof-cc --uvmprof-help")
        .ignore_stdout()
        .run()?;
    python()?.arg(root.join("python/test_uvmprof.py")).run()?;

    shell.copy_file(
        bin.join("../share/doc/uvmprof/docs/tutorial/degrees.ipynb"),
        ".",
    )?;
    let execute = "from nbclient.cli import main; main(['degrees.ipynb'])";
    python()?.args(["-c", execute]).run()?;
    ensure!(
        shell.read_binary_file("degrees.pdf")?.starts_with(b"%PDF"),
        "the notebook drew no figure"
    );
    Ok(())
}
