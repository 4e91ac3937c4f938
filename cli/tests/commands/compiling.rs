mod builds;
mod host;
mod manifests;
#[cfg(feature = "llvm")]
mod pass;
mod positions;
#[cfg(feature = "llvm")]
mod random_branches;
mod toolkits;
#[cfg(feature = "llvm")]
mod with_clang;

#[cfg(feature = "llvm")]
#[path = "../clang/mod.rs"]
pub mod clang;

use std::fs;
use std::os::unix::fs::symlink;

use uvmprof_check::{ExampleOutput, on_virtual_gpus, run};

use crate::*;

#[track_caller]
fn assert_records_exactly(bench: &Bench, program: &str) {
    let (finished, trace) = bench.record(&format!("{program} 1 --check"), 2);
    assert!(
        ExampleOutput::parse(&finished.stdout)
            .unwrap()
            .claims
            .check(&trace)
            .unwrap()
            > 0
    );
}

#[test]
fn messages_and_statuses_are_nvccs_own() {
    for bench in benches() {
        for (name, source) in [
            ("error.cu", "__global__ void k() { undeclared = 1; }"),
            (
                "warning.cu",
                "__global__ void k(int *p) { int unused; *p = 1; }",
            ),
            (
                "assembly.cu",
                r#"__global__ void k(int *p) { *p = 1; asm("add.nonsense;"); }"#,
            ),
        ] {
            fs::write(bench.path(name), source).unwrap();
        }
        for arguments in [
            "-c error.cu",
            "-c warning.cu",
            "-c --keep assembly.cu",
            "-M warning.cu",
            "absent.cu",
            "--no-such-flag",
            "--version",
        ] {
            let [theirs, ours] = ["nvcc", "uvmprof-cc"]
                .map(|compiler| bench.attempt(&format!("{compiler} -arch=sm_80 {arguments}")));
            assert!(!theirs.stdout.is_empty() || !theirs.stderr.is_empty());
            assert_eq!(
                (ours.status, ours.stdout, ours.stderr),
                (theirs.status, theirs.stdout, theirs.stderr),
                "{arguments}"
            );
        }
    }
}

#[test]
fn a_missing_nvcc_is_named_with_the_fix() {
    let bench = bench();
    let mut command = bench.command("uvmprof-cc app.cu");
    assert_fails(
        run(command.env("UVMPROF_NVCC", "/absent/nvcc")).unwrap(),
        1,
        &["/absent/nvcc", "UVMPROF_NVCC"],
    );
    // Finding itself under that name must not start an endless chain.
    symlink(command.get_program(), bench.path("nvcc")).unwrap();
    command
        .env_remove("UVMPROF_NVCC")
        .env("PATH", bench.path(""));
    assert_fails(
        run(&mut command).unwrap(),
        1,
        &["cannot find nvcc", "install the CUDA toolkit"],
    );
    assert_fails(
        bench.attempt("uvmprof-cc --uvmprof-hots a.cu"),
        1,
        &["--uvmprof-hots"],
    );
}

/// With no `-arch`, CUDA 12 compiles for sm_52, which takes another form of the probe.
#[test]
fn every_kind_of_target_records() {
    for bench in benches() {
        for flags in [
            "",
            "-arch=compute_80",
            "-gencode arch=compute_75,code=sm_75 -gencode arch=compute_90,code=sm_90 -t 2",
        ] {
            bench.run(&format!("uvmprof-cc {flags} @/programs/scatter.cu -o app"));
            assert_records_exactly(&bench, "./app");
        }
    }
}

#[test]
fn a_build_in_steps_records_through_the_launcher_form() {
    for bench in benches() {
        let nvcc = bench.toolkit.join("bin/nvcc");
        let launcher = format!("uvmprof-cc '{}' -arch=sm_80", nvcc.display());
        let compiled = bench.run(&format!(
            "{launcher} -dlto -dc @/programs/forms.cu -o forms.o"
        ));
        assert_mentions(&compiled.stderr, &["link-time optimisation is turned off"]);
        bench.run(&format!("{launcher} forms.o -o app"));
        assert_records_exactly(&bench, "./app");
    }
}

#[test]
fn a_linked_program_records_by_itself_whatever_the_cache_is_called() {
    let bench = bench();
    let home = bench.path("it's a (home) & 家");
    let in_home = |line| {
        let mut command = bench.command(line);
        command.env("UVMPROF_HOME", &home);
        command
    };
    run(&mut in_home(
        "uvmprof-cc -arch=sm_80 @/programs/stencil.cu -o heat",
    ))
    .unwrap()
    .success()
    .unwrap();
    run(&mut in_home("uvmprof run --virtual-gpus 1 -o trace ./heat"))
        .unwrap()
        .success()
        .unwrap();
    assert_eq!(bench.trace("trace").collections.len(), 4);

    let mut alone = bench.command("./heat");
    let mut child = on_virtual_gpus(&mut alone, 2).unwrap().spawn().unwrap();
    assert!(child.wait().unwrap().success());
    assert_eq!(
        bench
            .trace(&format!("heat.{}.uvmprof", child.id()))
            .collections
            .len(),
        8
    );

    // NVIDIA's own runtime is found, and is left to say that there is no driver or GPU.
    let without_gpus = run(bench.command("./heat").env("CUDA_VISIBLE_DEVICES", "")).unwrap();
    assert_fails(without_gpus, 1, &["cudaError"]);
}

#[test]
fn what_cannot_be_probed_is_named_at_compile_time() {
    let bench = bench();
    let source = r#"
        __device__ __noinline__ float fetch(cudaTextureObject_t t) { return tex1Dfetch<float>(t, 0); }
        extern "C" __global__ void textured(float *p, cudaTextureObject_t t) { *p = fetch(t); }
        extern "C" __global__ void plain(float *p) { *p = 1; }"#;
    fs::write(bench.path("texture.cu"), source).unwrap();
    let warning = "uvmprof-cc: warning: texture.cu: the texture fetches of kernel textured are not recorded\n";
    assert_eq!(
        bench.run("uvmprof-cc -arch=sm_80 -c texture.cu").stderr,
        warning
    );
}

#[cfg(not(feature = "llvm"))]
#[test]
fn without_the_pass_clang_is_refused_with_the_way_to_get_it() {
    for line in ["clang++ app.cu", "--uvmprof-instrument app.ll"] {
        let refused = bench().attempt(&format!("uvmprof-cc {line}"));
        assert_fails(refused, 1, &["llvm-19-dev", "--features llvm"]);
    }
}
