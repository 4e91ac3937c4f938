//! The hardware check, packed for a machine that has only NVIDIA's driver.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use xshell::{Shell, cmd};

use crate::toolkit;

const NAME: &str = "uvmprof-kit";
/// Ubuntu 20.04's.
const NEWEST_GLIBC: u32 = 31;
/// Machine code for A100 and H100, and PTX for other GPUs, virtual ones included.
const TARGETS: [&str; 2] = [
    "-gencode=arch=compute_80,code=[sm_80,compute_80]",
    "-gencode=arch=compute_90,code=sm_90",
];

/// Returns the archive's path.
pub fn pack(shell: &Shell) -> Result<PathBuf> {
    let kit = crate::target().join(NAME);
    shell.remove_path(&kit)?;
    let (examples, libraries) = (
        shell.create_dir(kit.join("examples"))?,
        shell.create_dir(kit.join("lib"))?,
    );

    let (gcc, build) = (toolkit::portable("gcc")?, crate::target().join("portable"));
    let triple = "x86_64-unknown-linux-gnu";
    cmd!(shell, "cargo build --release --locked --target {triple} --target-dir {build} -p uvmprof -p uvmprof-check")
        .env("CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_LINKER", &gcc)
        .env("CC_x86_64_unknown_linux_gnu", &gcc)
        .run()?;
    let bin = build.join(triple).join("release");
    shell.copy_file(bin.join("uvmprof"), &kit)?;
    shell.copy_file(bin.join("hardware-check"), &kit)?;

    let cuda = toolkit::cuda(toolkit::VERSIONS[0])?;
    let (nvcc, gxx) = (cuda.join("bin/nvcc"), toolkit::portable("g++")?);
    shell.copy_file(
        cuda.join("targets/x86_64-linux/lib/libcudart.so.12"),
        &libraries,
    )?;
    let home = build.join("home");
    for source in shell.read_dir("testdata/programs")? {
        if !shell.read_file(&source)?.contains("#include \"example.h\"") {
            continue;
        }
        let name = examples.join(source.file_stem().unwrap_or_default());
        let (object, plain) = (build.join("example.o"), name.with_extension("plain"));
        let compile = ["-O2", TARGETS[0], TARGETS[1]];
        // Linked by plain nvcc, so that it has no path into this machine's cache.
        let link = [
            TARGETS[0],
            "-cudart=shared",
            "-Xcompiler=-static-libstdc++,-pthread",
        ];
        cmd!(
            shell,
            "{bin}/uvmprof-cc {nvcc} -ccbin {gxx} {compile...} -c {source} -o {object}"
        )
        .env("UVMPROF_HOME", &home)
        .quiet()
        .run()?;
        cmd!(shell, "{nvcc} -ccbin {gxx} {link...} {object} -o {name}")
            .quiet()
            .run()?;
        cmd!(
            shell,
            "{nvcc} -ccbin {gxx} {compile...} {link...} {source} -o {plain}"
        )
        .quiet()
        .run()?;
    }
    require_old_glibc(shell, &kit)?;
    require_old_glibc(shell, &home)?;

    let archive = kit.with_extension("tar.gz");
    let mut tar = tar::Builder::new(GzEncoder::new(
        File::create(&archive)?,
        Compression::default(),
    ));
    tar.append_dir_all(NAME, &kit)?;
    tar.into_inner()?.finish()?;
    eprintln!(
        "Packed {} ({} MiB). On the GPU machine:\n  tar xf {NAME}.tar.gz && {NAME}/hardware-check",
        archive.display(),
        fs::metadata(&archive)?.len().div_ceil(1 << 20)
    );
    Ok(archive)
}

/// Checks every file below `folder`, all of which must be executables or libraries.
pub fn require_old_glibc(shell: &Shell, folder: &Path) -> Result<()> {
    let objdump = toolkit::portable("objdump")?;
    for path in shell.read_dir(folder)? {
        if path.is_dir() {
            require_old_glibc(shell, &path)?;
            continue;
        }
        let headers = cmd!(shell, "{objdump} --private-headers {path}").read()?;
        let minors = headers
            .split("GLIBC_2.")
            .skip(1)
            .filter_map(|rest| rest.split(['.', '\n']).next()?.parse::<u32>().ok());
        let newest = minors.max();
        ensure!(
            newest.is_some_and(|minor| minor <= NEWEST_GLIBC),
            "{} needs glibc 2.{newest:?}",
            path.display()
        );
    }
    Ok(())
}
