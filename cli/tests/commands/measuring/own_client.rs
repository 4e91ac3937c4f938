//! A program that wants CUPTI gets it, however and whenever it asks.

use uvmprof::libraries::RUNTIME;

use super::*;

#[test]
fn the_program_gets_cupti_and_its_accesses_are_still_recorded() {
    let rig = rig();
    let (bench, path) = (&rig.0, |name: &str| rig.0.path(name).display().to_string());
    for (name, flags) in [
        ("linked", "-DCLIENT"),
        ("dlsym", "-DCLIENT -DBY_DLSYM"),
        ("copy", "-DCOPY -Wl,-Bsymbolic"),
        ("static", "-DCLIENT -DCOPY -Wl,-Bsymbolic"),
    ] {
        bench.run(&format!(
            "/usr/bin/g++ -shared -fPIC '-I{}/targets/x86_64-linux/include' {flags} -x c++ \
             @/harness/own_profiler.cu -ldl -o {name}",
            bench.toolkit.display()
        ));
    }
    let ours = RUNTIME.unpack().unwrap().display().to_string();
    let (double, linked) = (path("double"), path("linked"));
    // The loader's order is that of a program that is linked to CUPTI, unless CUPTI comes before us.
    let (usual, global) = (
        format!("{ours}:{double}"),
        format!("{ours}:{linked}:{double}"),
    );
    let bypassing = format!("{linked}:{double}");
    for (client, cupti, api, preload, own_kernels) in [
        ("linked", "", "subscribe", &usual, true),
        ("linked", "", "activity", &usual, true),
        ("linked", "", "subscribe", &global, true),
        ("linked", "", "subscribe", &bypassing, true),
        ("dlsym", "double", "subscribe", &usual, true),
        ("dlsym", "double", "v2", &usual, true),
        ("dlsym", "double", "activity", &usual, true),
        ("dlsym", "copy", "subscribe", &usual, false),
        ("static", "", "subscribe", &usual, false),
        ("static", "", "activity", &usual, false),
    ] {
        for (when, kernels_after) in [("start", 2), ("init", 2), ("kernel", 1)] {
            let case = format!("{client} {cupti} {api} after {when}, with {preload}");
            let (finished, trace) = rig.record(
                "",
                &[
                    ("OWN_PROFILER", &path(client)),
                    ("OWN_CUPTI", &path(cupti)),
                    ("OWN_API", api),
                    ("OWN_AFTER", when),
                    ("LD_PRELOAD", preload),
                ],
            );
            let kernels = if own_kernels { kernels_after } else { 0 };
            let measured = format!("measured {kernels} of its kernels and 0 other");
            assert!(
                finished.stdout.contains(&measured),
                "{case}: {}",
                finished.stdout
            );
            let written = trace.collections.iter().map(|it| it.writes.len());
            assert_eq!(Vec::from_iter(written), [1, 1], "{case}");
            for kind in MEASURED {
                let why = why_not(&trace, kind);
                assert!(
                    why.starts_with("the program uses CUPTI itself"),
                    "{case}: {why}"
                );
            }
            assert_eq!(trace.gaps, [""; 0], "{case}");
            let launches = trace
                .calls
                .iter()
                .filter(|it| trace.name(it.name) == "cuLaunchKernel");
            assert_eq!(launches.count(), 2, "{case}");
        }
    }
    assert_mentions(
        &bench.run("uvmprof report --all trace").stdout,
        &["the program uses CUPTI itself"],
    );
}

#[test]
fn a_program_that_looks_for_cupti_does_not_find_our_exports() {
    let rig = rig();
    let said = rig
        .0
        .run("uvmprof run --virtual-gpus 1 -o trace env OWN_PROFILER=none ./app");
    assert_eq!(said.stdout, "no CUPTI: undefined symbol: cuptiSubscribe\n");
}

/// NVIDIA's driver gives its tables even with no GPU.
#[test]
fn each_real_cupti_is_seen_as_it_attaches_to_the_real_driver() {
    let driver = std::env::var("UVMPROF_TEST_DRIVER").expect("run this with `cargo xtask test`");
    for bench in benches() {
        // We export no hook for this call.
        let source = "int cuptiActivityFlushAll(int); int main() { cuptiActivityFlushAll(0); }";
        std::fs::write(bench.path("app.c"), source).unwrap();
        let libraries = bench.toolkit.join("lib").display().to_string();
        bench.run(&format!(
            "/usr/bin/cc app.c '-L{libraries}' '-Wl,-rpath,{libraries}' -lcupti -o app"
        ));
        let mut command = bench.command("uvmprof run ./app");
        command
            .env("LD_LIBRARY_PATH", format!("{driver}/cuda-compat"))
            .env("UVMPROF_LOG", "debug");
        assert_mentions(
            &run(&mut command).unwrap().stderr,
            &[&format!("leaving CUPTI to {libraries}/libcupti")],
        );
    }
}
