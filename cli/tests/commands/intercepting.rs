//! Interception, against NVIDIA's real runtime.

use std::collections::BTreeSet;

use uvmprof_check::run;

use crate::*;

/// Name, version and flags, as both runtimes ask for them.
const NEEDED: &[&str] = &[
    "cuInit 2000 0",
    "cuMemPrefetchAsync 12020 0",
    "cuMemPrefetchAsync 12020 2",
    "cuMemAdvise 12020 0",
    "cuCtxEnablePeerAccess 4000 0",
    "cuCtxDisablePeerAccess 4000 0",
    "cuLaunchKernel 4000 0",
    "cuLaunchKernel 7000 2",
    "cuLaunchKernelEx 11060 0",
    "cuLaunchKernelEx 11060 2",
    "cuLaunchCooperativeKernel 9000 0",
    "cuLaunchCooperativeKernel 9000 2",
    "cuGraphLaunch 10000 0",
    "cuGraphLaunch 10000 2",
    "cuMemAlloc 3020 0",
    "cuMemAllocManaged 6000 0",
    "cuMemHostAlloc 2020 0",
    "cuMemFree 3020 0",
    "cuDevicePrimaryCtxRetain 7000 0",
    "cuDevicePrimaryCtxRelease 7000 0",
    "cuDevicePrimaryCtxReset 7000 0",
    "cuLibraryLoadData 12000 0",
    "cuModuleLoadFatBinary 2000 0",
    "cuLibraryUnload 12000 0",
];

#[test]
fn nvidias_runtime_receives_our_hooks_however_it_is_linked() {
    for bench in benches() {
        bench.run("nvcc -shared -cudart=none -Xcompiler=-fPIC @/harness/logging_driver.cpp -Xlinker=-soname=libcuda.so.1,-Bsymbolic -o libcuda.so.1");
        let libraries = std::env::join_paths([bench.path(""), bench.toolkit.join("lib")]).unwrap();
        for runtime in ["static", "shared"] {
            for (compiler, command) in [("uvmprof-cc", "./app"), ("nvcc", "uvmprof run ./app")] {
                bench.run(&format!(
                    "{compiler} -arch=sm_80 -cudart={runtime} @/programs/stencil.cu -ldl -o app"
                ));
                let finished =
                    run(bench.command(command).env("LD_LIBRARY_PATH", &libraries)).unwrap();
                let held_from = |library| -> BTreeSet<_> {
                    finished
                        .stdout
                        .lines()
                        .filter_map(|line| line.strip_suffix(library))
                        .collect()
                };
                let (ours, drivers) = (held_from(" libuvmprof.so"), held_from(" libcuda.so.1"));

                let context = format!("{} {runtime} {compiler}", bench.toolkit.display());
                assert!(
                    NEEDED.iter().all(|request| ours.contains(request)),
                    "{context}: {ours:?}"
                );
                assert!(
                    ours.len() + drivers.len() > 400 && drivers.contains("cuGetExportTable 3000 0"),
                    "{context}"
                );
                // No version or flag of a function that we hook may slip past.
                let name = |request: &str| request.split(' ').next().map(str::to_owned);
                let hooked: BTreeSet<_> = ours.iter().map(|request| name(request)).collect();
                let slipped: Vec<_> = drivers
                    .iter()
                    .filter(|request| hooked.contains(&name(request)))
                    .collect();
                assert!(slipped.is_empty(), "{context}: {slipped:?}");
            }
        }
    }
}

#[test]
fn rtld_next_still_starts_from_its_caller() {
    let bench = bench();
    bench.run("nvcc -shared -cudart=none -Xcompiler=-fPIC -x c++ @/harness/next_symbol.cu -ldl -o libwrap.so");
    bench.run(
        "uvmprof-cc -arch=sm_80 @/programs/stencil.cu -Xlinker=--no-as-needed,./libwrap.so -o app",
    );
    assert_mentions(&bench.record("./app", 1).0.stdout, &["found the next"]);
}

#[test]
fn a_global_search_finds_a_hook_only_where_it_would_find_the_drivers_function() {
    let bench = bench();
    bench.run("/usr/bin/g++ @/harness/find_symbol.cpp -ldl -o find");
    let run_on_virtual_gpus = "uvmprof run --virtual-gpus 1 -o trace --";
    assert_eq!(
        bench
            .run(&format!("{run_on_virtual_gpus} ./find cuInit"))
            .stdout,
        "yes yes yes "
    );

    let preloaded = bench
        .run(&format!("{run_on_virtual_gpus} printenv LD_PRELOAD"))
        .stdout;
    let library = |name| {
        preloaded
            .trim()
            .split(':')
            .find(|path| path.contains(name))
            .unwrap()
    };
    for arguments in [
        "cuInit",
        "nvrtcGetCUBIN",
        &format!("cuInit {}", library("virtual-driver")),
    ] {
        let mut command = bench.command(&format!("./find {arguments}"));
        let found = run(command.env("LD_PRELOAD", library("libuvmprof.so"))).unwrap();
        assert_eq!(found.success().unwrap().stdout, "no no no ", "{arguments}");
    }
}
