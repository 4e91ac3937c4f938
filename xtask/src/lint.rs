//! The linters of every language in the tree.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use xshell::{Shell, cmd};

use crate::{environment, fetch, manual, toolkit, web};

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    manual::check_links(shell)?;
    python(shell)?;
    web::install(shell)?;
    web::lint(shell)?;
    scripts_and_c(shell)?;
    environment::for_llvm(shell)?;
    let all = ["--workspace", "--locked", "--features=uvmprof/llvm"];
    Ok(cmd!(shell, "cargo clippy {all...} --all-targets -- -D warnings").run()?)
}

/// These need LLVM's libraries and a toolkit's headers.
fn scripts_and_c(shell: &Shell) -> Result<()> {
    let toolkit = toolkit::cuda(toolkit::VERSIONS[0])?;
    let (linters, llvm) = (fetch::packages("linters")?, fetch::packages("llvm-19")?);
    cmd!(shell, "{linters}/bin/shellcheck .ci/run")
        .env("LD_LIBRARY_PATH", llvm.join("lib"))
        .run()?;
    cmd!(
        shell,
        "{linters}/bin/actionlint -shellcheck= .github/workflows/ci.yml"
    )
    .run()?;

    let (nvtx, libraries) = (toolkit::nvtx_headers()?, toolkit::library_headers()?);
    let listed = cmd!(
        shell,
        "git ls-files --cached --others --exclude-standard *.c *.cpp *.cu"
    )
    .quiet()
    .read()?;
    let sources = Vec::from_iter(
        listed
            .lines()
            .map(Path::new)
            .filter(|it| shell.path_exists(it)),
    );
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
             -resource-dir {llvm}/lib/clang/19 -isystem {toolkit}/{headers} -isystem {nvtx} -isystem {libraries} -isystem {llvm}/{headers}"
        );
        Ok(tidy.env("LD_LIBRARY_PATH", llvm.join("lib")).quiet().run()?)
    })
}

fn python(shell: &Shell) -> Result<()> {
    let root = fetch::packages("python-3")?;
    let all = [
        "testdata/python",
        "python",
        "docs/tutorial",
        "runtime-host/src",
    ];
    cmd!(
        shell,
        "{root}/python-scripts/ruff check --no-cache --config python/ruff.toml {all...}"
    )
    .run()?;
    cmd!(
        shell,
        "{root}/python-scripts/ruff format --check --no-cache --config python/ruff.toml {all...}"
    )
    .run()?;
    let mypy = cmd!(
        shell,
        "{root}/bin/python3.11 -m mypy --config-file python/mypy.ini testdata/python python/uvmprof runtime-host/src/intercept/cupy_hook.py"
    );
    Ok(mypy.env("PYTHONPATH", root.join("site-packages")).run()?)
}
