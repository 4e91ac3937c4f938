//! The tests: all that CI checks, or a few.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::environment::{self, OTHER_TOOLKITS, TOOLKITS};
use crate::{demo, kit, lint, release, toolkit};

/// Always the same packages and features, so that no dependency is built twice.
const WORKSPACE: [&str; 4] = [
    "--workspace",
    "--exclude=xtask",
    "--locked",
    "--features=uvmprof/llvm",
];

/// `name` is a crate's folder, or a part of the names of tests.
pub fn run_some(shell: &Shell, name: &str, options: &[String]) -> Result<()> {
    // The embedded libraries are optimised, and so not built incrementally unless asked.
    shell.set_var("CARGO_INCREMENTAL", "1");
    let manifest = Path::new(name).join("Cargo.toml");
    if !shell.path_exists(&manifest) {
        environment::for_all(shell)?;
        let listed = cmd!(
            shell,
            "cargo test --quiet {WORKSPACE...} --tests -- --list {name}"
        )
        .quiet()
        .read()?;
        ensure!(
            listed.contains(": test"),
            "{name:?} is neither a crate's folder nor in the name of a test"
        );
        return Ok(cmd!(
            shell,
            "cargo test --quiet {WORKSPACE...} --tests -- {name} {options...}"
        )
        .run()?);
    }
    // Only these run whole programs.
    let is_cli = manifest.starts_with("cli");
    if is_cli || manifest.starts_with("xtask") {
        environment::for_all(shell)?;
    } else {
        environment::for_libraries(shell)?;
    }
    let features = is_cli.then_some("--features=llvm");
    Ok(cmd!(
        shell,
        "cargo test --locked --manifest-path {manifest} {features...} -- {options...}"
    )
    .run()?)
}

pub fn run(shell: &Shell) -> Result<()> {
    shell.set_var("CARGO_INCREMENTAL", "0");
    lint::run(shell)?;
    environment::for_all(shell)?;
    // Unoptimised, but for the virtual GPUs, which run the kernels.
    cmd!(shell, "cargo test {WORKSPACE...} --no-fail-fast").run()?;

    let scratch = shell.create_temp_dir()?;
    shell.change_dir(scratch.path());
    shell.set_var("UVMPROF_HOME", scratch.path().join("home"));
    shell.set_var(
        "UVMPROF_NVCC",
        toolkit::cuda(toolkit::VERSIONS[0])?.join("bin/nvcc"),
    );
    let bin = install_and_remove_source(shell)?;
    demo_runs(shell, &bin)?;
    clang_route_says_how_to_get_it(shell, &bin)?;

    let packed = shell.create_dir("packed")?;
    // Building cargo-about and gathering the notices takes minutes, so only a release does it.
    release::try_out(shell, &release::pack(shell, &bin, &packed, |_, _| Ok(()))?)?;
    let archive = kit::pack(shell, &bin, &packed)?;
    cmd!(shell, "tar xf {archive}").run()?;
    Ok(cmd!(shell, "uvmprof-kit/hardware-check --virtual-gpus 4").run()?)
}

/// Each is a version, or the folder that has `bin/nvcc` and `lib`.
pub fn run_toolkits(shell: &Shell, mut wanted: Vec<String>) -> Result<()> {
    if wanted.is_empty() {
        wanted.extend(toolkit::OTHER_VERSIONS.map(String::from));
    }
    environment::for_all(shell)?;
    for name in wanted {
        let toolkit = match name.contains('/') {
            true => std::path::absolute(name)?,
            false => toolkit::cuda(&name)?,
        };
        shell.set_var(OTHER_TOOLKITS, &toolkit);
        shell.set_var(TOOLKITS, &toolkit);
        cmd!(
            shell,
            "cargo test {WORKSPACE...} --test commands -- --ignored compiling::toolkits"
        )
        .run()?;
        cmd!(
            shell,
            "cargo test {WORKSPACE...} --test programs -- programs/ --skip clang"
        )
        .run()?;
    }
    Ok(())
}

pub fn run_libraries(shell: &Shell) -> Result<()> {
    shell.set_var(
        "UVMPROF_TEST_REAL_LIBRARIES",
        toolkit::wheels("real-libraries")?.join("nvidia"),
    );
    run_some(shell, "real_libraries", &["--ignored".into()])
}

/// Installs a snapshot of the working tree into the current folder, linked as for the kit.
fn install_and_remove_source(shell: &Shell) -> Result<PathBuf> {
    let (here, root, target) = (shell.current_dir(), crate::root(), crate::target());
    let name = format!("uvmprof-snapshot-{}", std::process::id());
    let identity = ["-c", "user.name=test", "-c", "user.email=test@invalid"];
    cmd!(shell, "git init --quiet {name}").run()?;
    cmd!(shell, "git -C {name} --work-tree {root} add --all").run()?;
    cmd!(
        shell,
        "git -C {name} {identity...} commit --quiet --no-gpg-sign -m snapshot"
    )
    .run()?;

    // A copy saves building the dependencies again, and keeps the snapshot out of our own builds.
    let build = shell.create_dir("build")?;
    cmd!(shell, "cp -a {target}/debug {target}/libraries {build}").run()?;
    let packages = kit::PACKAGES;
    cmd!(shell, "cargo install --debug --locked --git file://{here}/{name} {packages...} --root . --target-dir {build}")
        .env("PATH", toolkit::path_with_portable_linker(shell)?)
        .run()?;

    let cargo_home = shell
        .var_os("CARGO_HOME")
        .context("run this through cargo")?;
    let mut sources = vec![build, here.join(&name)];
    for cache in ["git/db", "git/checkouts"] {
        let copies = shell.read_dir(Path::new(&cargo_home).join(cache))?;
        sources.extend(
            copies
                .into_iter()
                .filter(|copy| copy.to_string_lossy().contains(&format!("/{name}-"))),
        );
    }
    sources
        .iter()
        .try_for_each(|path| shell.remove_path(path))?;
    Ok(here.join("bin"))
}

fn demo_runs(shell: &Shell, bin: &Path) -> Result<()> {
    let report = demo::report(shell, bin)?;
    ensure!(
        report.contains("all fully probed and collected"),
        "the installed copy reports:\n{report}"
    );
    Ok(())
}

/// The installed copy has no `llvm` feature.
fn clang_route_says_how_to_get_it(shell: &Shell, bin: &Path) -> Result<()> {
    let attempt = cmd!(shell, "{bin}/uvmprof-cc clang++ -c app.cu");
    let message = attempt.ignore_status().read_stderr()?;
    ensure!(message.contains("--features llvm"), "it says: {message}");
    Ok(())
}
