//! From a fresh checkout to a sharing matrix.

use std::ffi::{c_int, c_uint};
use std::path::Path;
use std::thread;

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::toolkit;

const VIRTUAL_GPUS: &str = "4";

pub fn run(shell: &Shell) -> Result<()> {
    // The compiler is fetched while uvmprof builds, unoptimised because that is quicker.
    let fetching = thread::spawn(|| toolkit::fetch_nvcc_if_needed(&Shell::new()?));
    cmd!(shell, "cargo build --locked").run()?;
    fetching.join().expect("fetching does not panic")?;
    let bin = crate::target().join("debug");
    println!("{}", report(shell, &bin)?);
    Ok(())
}

pub fn report(shell: &Shell, bin: &Path) -> Result<String> {
    toolkit::ensure_nvcc(shell)?;
    let (architecture, devices) = if real_gpus().is_some_and(|count| count > 0) {
        ("-arch=native", vec![])
    } else {
        eprintln!(
            "No NVIDIA GPU is here, so the example runs on {VIRTUAL_GPUS} virtual GPUs, simulated on the CPU."
        );
        ("-arch=sm_80", vec!["--virtual-gpus", VIRTUAL_GPUS])
    };

    let source = crate::root().join("testdata/programs/stencil.cu");
    let _folder = shell.push_dir(shell.create_dir(crate::target().join("demo"))?);
    cmd!(shell, "{bin}/uvmprof-cc {architecture} {source} -o stencil").run()?;
    cmd!(
        shell,
        "{bin}/uvmprof run {devices...} --force -o stencil.uvmprof -- ./stencil"
    )
    .run()?;
    Ok(cmd!(shell, "{bin}/uvmprof report stencil.uvmprof").read()?)
}

fn real_gpus() -> Option<c_int> {
    let mut count = 0;
    // SAFETY: these are the signatures in `cuda.h`. The driver stays loaded, as it starts threads.
    unsafe {
        let driver = Box::leak(Box::new(libloading::Library::new("libcuda.so.1").ok()?));
        let init = driver
            .get::<extern "C" fn(c_uint) -> c_int>("cuInit")
            .ok()?;
        let get_count = driver
            .get::<extern "C" fn(&mut c_int) -> c_int>("cuDeviceGetCount")
            .ok()?;
        (init(0) == 0 && get_count(&mut count) == 0).then_some(count)
    }
}
