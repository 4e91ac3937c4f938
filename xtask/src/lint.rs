//! Linters for all that is not Rust. They need LLVM's libraries and a toolkit's headers.

use std::path::{Path, PathBuf};

use anyhow::Result;
use rayon::prelude::*;
use xshell::{Shell, cmd};

use crate::fetch;

pub fn run(shell: &Shell, toolkit: &Path) -> Result<()> {
    let (linters, llvm) = (fetch::packages("linters")?, fetch::packages("llvm-19")?);
    cmd!(shell, "{linters}/bin/shellcheck .ci/run")
        .env("LD_LIBRARY_PATH", llvm.join("lib"))
        .run()?;

    python(shell)?;

    let nvtx = crate::toolkit::nvtx_headers()?;
    let mut sources = Vec::new();
    for folder in ["docs", "compiler-driver", "runtime-host", "testdata"] {
        list_files(shell, Path::new(folder), &mut sources)?;
    }
    eprintln!("$ clang-tidy");
    sources.par_iter().try_for_each(|source| {
        let cuda_path = format!("--cuda-path={}", toolkit.display());
        let language = match source.extension().and_then(|extension| extension.to_str()) {
            // uvmprof-cc defines these for startup.c.
            Some("c") => vec!["-DRECORDER=\"path\"", "-DRUNTIME_FUNCTIONS(F)=F(cudaFree)", "-DRUNTIME_VERSION=\"1\""],
            Some("cpp") => vec!["-std=c++17"],
            Some("cu") => vec!["--cuda-host-only", "-Wno-unknown-cuda-version", "-include", "testdata/lint.h", &cuda_path],
            _ => return Ok(()),
        };
        let shell = Shell::new()?;
        shell.change_dir(crate::root());
        let headers = "targets/x86_64-linux/include";
        let tidy = cmd!(
            shell,
            "{linters}/bin/clang-tidy --quiet {source} -- {language...} -Wall -fno-caret-diagnostics -Itestdata/programs
             -resource-dir {llvm}/lib/clang/19 -isystem {toolkit}/{headers} -isystem {nvtx} -isystem {llvm}/{headers}"
        );
        Ok(tidy.env("LD_LIBRARY_PATH", llvm.join("lib")).quiet().run()?)
    })
}

fn python(shell: &Shell) -> Result<()> {
    let (root, scripts) = (fetch::packages("python-3")?, "testdata/python");
    cmd!(
        shell,
        "{root}/python-scripts/ruff check --no-cache {scripts}"
    )
    .run()?;
    cmd!(
        shell,
        "{root}/python-scripts/ruff format --check --no-cache {scripts}"
    )
    .run()?;
    let mypy = cmd!(
        shell,
        "{root}/bin/python3.11 -m mypy --strict --cache-dir=/dev/null {scripts}"
    );
    Ok(mypy.env("PYTHONPATH", root.join("site-packages")).run()?)
}

fn list_files(shell: &Shell, folder: &Path, files: &mut Vec<PathBuf>) -> Result<()> {
    for path in shell.read_dir(folder)? {
        if path.is_dir() {
            list_files(shell, &path, files)?;
        } else {
            files.push(path);
        }
    }
    Ok(())
}
