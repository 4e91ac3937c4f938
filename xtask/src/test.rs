//! Everything that CI checks.

use std::env;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::{kit, toolkit};

pub fn run(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(
        shell,
        "cargo clippy --workspace --all-targets --locked -- -D warnings"
    )
    .run()?;

    let toolkits = toolkit::VERSIONS
        .map(toolkit::cuda)
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    toolkit::choose_host_compiler(shell)?;
    shell.set_var("UVMPROF_HOME", crate::target().join("tmp/home"));
    // Optimised, because the tests run kernels on the CPU.
    cmd!(
        shell,
        "cargo test --release --workspace --exclude xtask --locked"
    )
    .env("UVMPROF_TEST_TOOLKITS", env::join_paths(&toolkits)?)
    .run()?;

    let _nvcc = shell.push_env("UVMPROF_NVCC", toolkits[0].join("bin/nvcc"));
    kit_passes_on_virtual_gpus(shell)?;
    installed_copy_works_without_its_source(shell)
}

fn kit_passes_on_virtual_gpus(shell: &Shell) -> Result<()> {
    let archive = kit::pack(shell)?;
    let scratch = shell.create_temp_dir()?;
    let _inside = shell.push_dir(scratch.path());
    cmd!(shell, "tar xf {archive}").run()?;
    cmd!(shell, "uvmprof-kit/hardware-check --virtual-gpus 4").run()?;
    Ok(())
}

fn installed_copy_works_without_its_source(shell: &Shell) -> Result<()> {
    let scratch = shell.create_temp_dir()?;
    let (root, scratch) = (crate::root(), scratch.path());
    let _inside = shell.push_dir(scratch);
    let _home = shell.push_env("UVMPROF_HOME", scratch.join("home"));
    let build = crate::target().join("install");
    cmd!(
        shell,
        "cargo install --quiet --locked --git file://{root} uvmprof --root . --target-dir {build}"
    )
    .run()?;
    cmd!(
        shell,
        "bin/uvmprof-cc -arch=sm_80 {root}/testdata/programs/stencil.cu -o stencil"
    )
    .run()?;
    cmd!(
        shell,
        "bin/uvmprof run --virtual-gpus 2 -o trace -- ./stencil"
    )
    .run()?;
    let report = cmd!(shell, "bin/uvmprof report trace").read()?;
    ensure!(
        report.contains("all fully probed and collected"),
        "the installed copy reports:\n{report}"
    );
    Ok(())
}
