//! Builds the shared libraries that travel inside the executables, as `cargo install` copies
//! nothing else. Each is a Rust static library linked by `cc`, because a `cdylib` cannot carry
//! the symbol versions that programs expect of NVIDIA's runtime.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};

/// Each package's folder and name, and the sonames that it is linked as. The folder has a linker
/// script for each.
const PACKAGES: [(&str, &str, &[&str]); 3] = [
    ("runtime-host", "uvmprof-runtime-host", &["libuvmprof.so"]),
    (
        "virtual-gpu/driver",
        "uvmprof-virtual-driver",
        &["libcuda.so.1"],
    ),
    (
        "virtual-gpu/runtime",
        "uvmprof-virtual-runtime",
        &["libcudart.so.12", "libcudart.so.13", "libcudart.so.11.0"],
    ),
];
const SOURCES: &[&str] = &[
    "Cargo.toml",
    "Cargo.lock",
    "trace",
    "settings",
    "cuda-abi",
    "libraries",
    "ptx",
    "fatbin",
    "runtime-device",
    "instrument",
    "runtime-host",
    "virtual-gpu",
];

fn main() -> Result<()> {
    let target = env::var("TARGET")?;
    ensure!(
        target == "x86_64-unknown-linux-gnu",
        "uvmprof runs on x86-64 Linux with glibc, not {target}"
    );
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("..");
    for source in SOURCES {
        println!("cargo::rerun-if-changed={}", root.join(source).display());
    }
    if let Ok(folder) = env::var("DEP_LLVM_19_LIBDIR") {
        println!("cargo::rustc-link-arg-bin=uvmprof-cc=-Wl,-rpath,{folder}");
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    // Beside the profiles' folders (target/PROFILE/build/PACKAGE/out), so that clippy and tests share one build.
    let target_folder = out.ancestors().nth(4).unwrap_or(&out).join("libraries");

    let profile = match &*env::var("OPT_LEVEL")? {
        "0" => "embedded-dev",
        _ => "release",
    };
    build_archives(&root, &target_folder, profile)?;

    compile_host_hooks(&root, &out)?;

    let mut digest = DefaultHasher::new();
    fs::read(compile_heap_library(&root, &out)?)?.hash(&mut digest);
    for (folder, package, sonames) in PACKAGES {
        let archive = target_folder.join(format!("{profile}/lib{}.a", package.replace('-', "_")));
        for soname in sonames {
            let library = out.join(soname);
            link(
                &archive,
                &root.join(folder).join(format!("{soname}.ld")),
                soname,
                &library,
            )?;
            fs::read(&library)?.hash(&mut digest);
        }
    }
    println!("cargo::rustc-env=LIBRARIES_DIGEST={:016x}", digest.finish());
    Ok(())
}

fn build_archives(root: &Path, target_folder: &Path, profile: &str) -> Result<()> {
    run(Command::new(env::var("CARGO")?)
        .args(["build", "--profile", profile])
        .args(PACKAGES.map(|(_, package, _)| format!("--package={package}")))
        .arg("--target-dir")
        .arg(target_folder)
        .current_dir(root)
        // These belong to the outer build, which may be clippy's.
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .env_remove("CARGO_ENCODED_RUSTFLAGS")
        .env_remove("CARGO_BUILD_TARGET")
        .env("CARGO_BUILD_BUILD_DIR", target_folder))
}

/// With none of the environment's flags: the object ends up in users' programs.
fn compile_host_hooks(root: &Path, out: &Path) -> Result<()> {
    run(Command::new(cc::Build::new().try_get_compiler()?.path())
        .args([
            "-c",
            "-O2",
            "-fPIC",
            "-mcx16",
            "-fcf-protection",
            "-fno-builtin",
        ])
        .args(["-fno-stack-protector", "-U_FORTIFY_SOURCE", "-o"])
        .arg(out.join("host-hooks.o"))
        .arg(root.join("runtime-host/src/sources/cpu/hooks.c")))
}

fn compile_heap_library(root: &Path, out: &Path) -> Result<PathBuf> {
    let library = out.join("libuvmprof-heap.so");
    run(cc::Build::new()
        .try_get_compiler()?
        .to_command()
        .args(["-shared", "-O2", "-fno-builtin", "-Wl,-z,now,--strip-debug"])
        .arg(root.join("runtime-host/src/recorder/heap.c"))
        .args(["-ldl", "-lgcc_s", "-o"])
        .arg(&library))?;
    Ok(library)
}

fn link(archive: &Path, script: &Path, soname: &str, library: &Path) -> Result<()> {
    run(cc::Build::new()
        .try_get_compiler()?
        .to_command()
        .args(["-shared", "-Wl,--whole-archive"])
        .arg(archive)
        .arg("-Wl,--no-whole-archive")
        .arg(script)
        .arg(format!("-Wl,-soname,{soname}"))
        // Their threads outlive any `dlclose`.
        .arg("-Wl,-z,nodelete,-z,defs,-Bsymbolic,--gc-sections")
        // Symbols stay, so that a crash has a backtrace.
        .arg("-Wl,--strip-debug")
        .args(["-lpthread", "-ldl", "-lm", "-lrt", "-o"])
        .arg(library))
}

fn run(command: &mut Command) -> Result<()> {
    let status = command
        .status()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(status.success(), "{command:?} failed");
    Ok(())
}
