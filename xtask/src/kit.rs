//! The hardware check, packed for a machine that has only NVIDIA's driver.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use rayon::prelude::*;
use xshell::{Shell, cmd};

use crate::{glibc, toolkit};

const NAME: &str = "uvmprof-kit";
const MAX_BYTES: u64 = 60 << 20;
/// Machine code for A100 and H100, and PTX for other GPUs, virtual ones included.
const FLAGS: [&str; 3] = ["-O2", "-arch=compute_80", "-code=compute_80,sm_80,sm_90"];
/// The C++ library would bring 5 MB of debug information into each program.
const LINK_FLAGS: [&str; 3] = [
    "-Xlinker=--strip-debug",
    "-Xcompiler=-static-libstdc++,-pthread",
    "-ldl",
];
/// For each major version. All programs but one are built with the first.
const TOOLKITS: [(&str, &str); 2] = [("12", "12.6"), ("13", "13.1")];
/// Those with the kit's executables.
pub const PACKAGES: [&str; 2] = ["uvmprof", "uvmprof-check"];

/// Of `testdata/programs`. Each is built with probes and without.
const EXAMPLES: &[&str] = &[
    "wide",
    "forms",
    "graphs",
    "registers",
    "replays",
    "spin",
    "stencil",
];
/// Each one's source in `testdata`, the extension that the checks know it by, and its own flag.
/// The suite takes longest, so it starts first.
const BUILDS: &[(&str, &str, Option<&str>)] = &[
    ("suite/suite", "", None),
    ("suite/suite", "plain", None),
    ("hardware/cases", "", None),
    ("hardware/cases", "plain", None),
    ("hardware/cases", "13", None),
    ("hardware/cases", "rdc", Some("-rdc=true")),
    (
        "hardware/cases",
        "per-thread",
        Some("--default-stream=per-thread"),
    ),
    ("hardware/cases", "detail", Some("--uvmprof-detail")),
    ("harness/hazards", "", None),
    ("harness/hazards", "plain", None),
    ("harness/repeats", "", None),
    ("harness/repeats", "plain", None),
    ("harness/shared_memory", "", None),
    ("virtual/cooperative", "", None),
    ("harness/sweep", "", Some("--uvmprof-host")),
    ("hardware/patterns", "", Some("--uvmprof-host")),
];

pub fn run(shell: &Shell) -> Result<()> {
    let bin = toolkit::build_portable(shell, &PACKAGES)?;
    let archive = pack(shell, &bin, &crate::target())?;
    eprintln!(
        "Packed {} ({} MiB). On the GPU machine:\n  tar xf {NAME}.tar.gz && {NAME}/hardware-check",
        archive.display(),
        archive.metadata()?.len().div_ceil(1 << 20)
    );
    Ok(())
}

/// Packs the executables in `bin`, and the checks' programs, into an archive in `folder`.
pub fn pack(shell: &Shell, bin: &Path, folder: &Path) -> Result<PathBuf> {
    let (kit, testdata) = (folder.join(NAME), crate::root().join("testdata"));
    shell.remove_path(&kit)?;
    for (major, version) in TOOLKITS {
        let libraries = toolkit::cuda(version)?.join("targets/x86_64-linux/lib");
        for library in ["libcudart", "libcupti"] {
            let folder = shell.create_dir(kit.join("lib").join(major))?;
            shell.copy_file(libraries.join(format!("{library}.so.{major}")), folder)?;
        }
    }
    let (strip, gcc) = (toolkit::portable("strip")?, toolkit::portable("gcc")?);
    for name in ["uvmprof", "hardware-check"] {
        // Symbols stay, for backtraces.
        cmd!(shell, "{strip} --strip-debug {bin}/{name} -o {kit}/{name}").run()?;
    }
    cmd!(shell, "{gcc} -O2 -shared -fPIC {testdata}/hardware/backtrace.c -ldl -o {kit}/lib/libbacktrace-on-signal.so").run()?;
    for script in shell.read_dir(testdata.join("python"))? {
        if script.extension() == Some("py".as_ref()) {
            shell.copy_file(script, shell.create_dir(kit.join("python"))?)?;
        }
    }
    shell.write_file(kit.join("versions.txt"), versions(shell, bin)?)?;
    build_programs(shell, bin, &shell.create_dir(kit.join("programs"))?)?;
    glibc::require_old(shell, &kit)?;

    let archive = kit.with_extension("tar.gz");
    cmd!(
        shell,
        "tar -C {folder} --owner=0 --group=0 -czf {archive} {NAME}"
    )
    .run()?;
    let bytes = archive.metadata()?.len();
    ensure!(
        bytes < MAX_BYTES,
        "the kit has {bytes} bytes, and must have fewer than {MAX_BYTES}"
    );
    Ok(archive)
}

fn versions(shell: &Shell, bin: &Path) -> Result<String> {
    let (root, uvmprof) = (
        crate::root(),
        cmd!(shell, "{bin}/uvmprof --version").read()?,
    );
    let commit = cmd!(shell, "git -C {root} describe --always --dirty")
        .ignore_stderr()
        .read();
    let (commit, toolkits) = (
        commit.unwrap_or("unknown".into()),
        TOOLKITS.map(|it| it.1).join(" and "),
    );
    Ok(format!(
        "{uvmprof}, commit {commit}, with CUDA {toolkits}\n"
    ))
}

fn build_programs(shell: &Shell, bin: &Path, programs: &Path) -> Result<()> {
    let (scratch, gxx) = (shell.create_temp_dir()?, toolkit::portable("g++")?);
    let build = |(source, extension, flag): (String, &str, Option<&str>)| -> Result<()> {
        let shell = Shell::new()?;
        shell.set_var("UVMPROF_HOME", scratch.path().join("home"));
        shell.set_var("NVCC_CCBIN", &gxx);
        let nvcc = toolkit::cuda(TOOLKITS[usize::from(extension == "13")].1)?.join("bin/nvcc");
        let source = crate::root().join(format!("testdata/{source}.cu"));
        let name = source.file_stem().unwrap_or_default();
        let program = programs.join(name).with_extension(extension);
        let object = scratch
            .path()
            .join(name)
            .with_extension(format!("{extension}.o"));
        let compiler = match extension {
            "plain" => vec![nvcc.clone()],
            _ => vec![bin.join("uvmprof-cc"), nvcc.clone()],
        };
        let (first, rest) = (&compiler[0], &compiler[1..]);
        cmd!(
            shell,
            "{first} {rest...} {FLAGS...} {flag...} -c {source} -o {object}"
        )
        .quiet()
        .run()?;
        // As a user would, with the static runtime.
        let link_by_wrapper = |program: &Path| {
            cmd!(
                shell,
                "{first} {rest...} {FLAGS...} {LINK_FLAGS...} {flag...} {object} -o {program}"
            )
            .quiet()
            .run()
        };
        if extension == "rdc" {
            return Ok(link_by_wrapper(&program)?);
        } else if program.ends_with("cases") {
            link_by_wrapper(&program.with_extension("static"))?;
        }
        // The others share the runtime, and skip the device linker, which is slow.
        let link = cmd!(
            shell,
            "{nvcc} {LINK_FLAGS...} --no-device-link -cudart=shared {object} -o {program}"
        );
        Ok(link
            .args(
                ["hazards", "repeats", "shared_memory"]
                    .iter()
                    .any(|it| name == *it)
                    .then_some("-lcuda"),
            )
            .arg("-Wno-deprecated-gpu-targets")
            .arg("-Xlinker=--allow-shlib-undefined")
            .quiet()
            .run()?)
    };
    let examples = EXAMPLES
        .iter()
        .flat_map(|name| ["", "plain"].map(|it| (format!("programs/{name}"), it, None)));
    let builds = BUILDS
        .iter()
        .map(|&(source, extension, flag)| (source.to_owned(), extension, flag));
    builds.chain(examples).par_bridge().try_for_each(build)
}
