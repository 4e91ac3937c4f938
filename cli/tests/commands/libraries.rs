//! Kernels without probes: those of the libraries in the table, through a double, and all others.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs};

use serde_json::json;
use uvmprof_check::check_operands;
use uvmprof_trace::{
    Agent, Builder, Event, EventKind, Evidence, Fault, GpuId, Memory, Nanos, Probes,
};

use crate::python::{json, with_python};
use crate::*;

const SONAMES: [&str; 5] = [
    "cublas.so.12",
    "cusparse.so.12",
    "cufft.so.11",
    "curand.so.10",
    "nccl.so.2",
];

/// It has the double under each library's name, and `./app`, which is linked to it.
fn with_double() -> Bench {
    static BUILT: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
        let (bench, headers) = (bench(), env::var("UVMPROF_TEST_LIBRARY_HEADERS").unwrap());
        let common = format!("-arch=sm_80 -cudart=shared -I{headers}");
        // The real ones have symbol versions too.
        bench.run(&format!("nvcc {common} -shared -Xcompiler=-fPIC -Xlinker=-soname,libcublas.so.12,--default-symver @/libraries/double.cu -o libcublas.so.12"));
        bench.run(&format!(
            "uvmprof-cc {common} @/libraries/calls.cu -L. -l:libcublas.so.12 -o app"
        ));
        ["libcublas.so.12", "app"].map(|it| fs::read(bench.path(it)).unwrap())
    });
    let mut bench = with_python();
    SONAMES
        .iter()
        .for_each(|it| fs::write(bench.path(&format!("lib{it}")), &BUILT[0]).unwrap());
    fs::write(bench.path("built"), &BUILT[1]).unwrap();
    bench.run("/usr/bin/install built app");
    bench
        .environment
        .extend([("LD_LIBRARY_PATH", "."), ("UVMPROF_LOAD_MIB", "0")]);
    bench
}

#[test]
fn the_pages_of_random_calls_are_those_that_their_kernels_touch() {
    let bench = with_double();
    let headers = env::var("UVMPROF_TEST_LIBRARY_HEADERS").unwrap();
    bench.run(&format!("nvcc -arch=sm_80 -cudart=shared -I{headers} @/libraries/calls.cu -L. -l:libcublas.so.12 -o app"));
    let ((_, log), (finished, trace)) = (
        bench.log("./app random", 2),
        bench.record("./app random", 2),
    );
    assert!(log.truth_for(&trace).unwrap().check(&trace).unwrap() > 1000);
    assert!(
        trace
            .launches
            .values()
            .all(|it| it.evidence == Evidence::Arguments)
    );
    assert!(
        !finished.stderr.contains("no access"),
        "{}",
        finished.stderr
    );
    let all = json(&bench, "report trace");
    let functions = Vec::from_iter(
        all["library_calls"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| it["function"].as_str().unwrap()),
    );
    assert_eq!(
        functions.join(", "),
        "cublasGemmStridedBatchedEx_64, cublasLtMatmul, cublasSdot_v2, cublasSgemm_v2, cufftXtExec, \
         curandGenerateNormalDouble, cusparseSpMV, ncclAllGather, ncclRecv + ncclReduce + ncclSend"
    );
}

#[test]
fn a_program_on_two_gpus_gets_a_full_report_that_keeps_the_kinds_apart() {
    let bench = with_double();
    bench.record("./app train", 2);
    let text = bench.run("uvmprof report trace").stdout;
    assert_mentions(
        &text,
        &[
            "24 launches of 2 kernels: 8 probed, 16 inferred from library calls' arguments",
            "a table that all GPUs read",
            "It includes pages that are inferred",
        ],
    );
    for (filter, matrix) in [
        ("", [[12, 4], [4, 12]]),
        ("--evidence probed", [[1, 0], [0, 1]]),
        ("--evidence arguments", [[12, 4], [4, 12]]),
    ] {
        assert_eq!(
            json(&bench, &format!("report trace {filter}"))["sharing"]["matrix"],
            json!(matrix),
            "{filter}"
        );
    }
    for command in ["export trace --figure matrix", "compare trace trace"] {
        assert_mentions(
            &bench.run(&format!("uvmprof {command}")).stdout,
            &["are inferred from"],
        );
    }
    let launches = json(&bench, "export trace --table launches --epochs 0-2");
    let on_first = launches
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["agent"] == "gpu0");
    assert_eq!(
        json!(Vec::from_iter(
            on_first.map(|it| [&it["evidence"], &it["function"]])
        )),
        json!([
            ["probed", null],
            ["arguments", "cublasSgemm_v2"],
            ["arguments", "ncclAllReduce"]
        ])
    );
    let accesses = json(&bench, "export trace --table accesses --kernel walk");
    assert!(
        accesses
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["evidence"] == "arguments")
    );
    assert_mentions(
        &bench.run("uvmprof report trace --section kernels").stdout,
        &["cublasSgemm_v2 8 12 8"],
    );
}

#[test]
fn a_function_that_is_not_in_the_table_gets_a_bound_and_stays_out_of_the_matrix() {
    let bench = with_double();
    bench.record("./app unlisted", 2);
    let all = json(&bench, "report trace");
    let bound = &all["bounds"][0];
    assert_eq!(
        json!([bound["allocations"], bound["at_most"], bound["at_least"]]),
        json!([[2, 4], 1024, null])
    );
    assert_eq!(all["sharing"]["matrix"][0][0], 0);
    assert_fails(
        bench.attempt("uvmprof report trace --evidence arguments"),
        1,
        &["no launch is known from"],
    );
}

#[test]
fn faults_during_a_kernel_prove_touches() {
    let (bench, mut builder) = (bench(), Builder::new(2));
    builder
        .events
        .push(Event::Recording(EventKind::GpuFaults, Ok(())));
    builder.allocate("given", Memory::Managed, 1 << 21, 8 * 4096);
    builder.allocate("hidden", Memory::Managed, 2 << 21, 4096);
    for (kernel, faults) in [
        ("tame", [(0, 512), (0, 513), (1, 514)]),
        ("roaming", [(0, 512), (0, 512), (0, 1024)]),
    ] {
        let start = builder.launch(GpuId(0), kernel, &[], &[]).start;
        builder.arguments(&[(1 << 21) + 8 * 4096]);
        // The last is after the kernel.
        for (delay, (gpu, page)) in [1, 2, 3, 600]
            .into_iter()
            .zip(faults.into_iter().chain([(0, 515)]))
        {
            let (time, agent) = (Nanos(start.0 + delay), Agent::Gpu(GpuId(gpu)));
            builder.events.push(Event::Fault(Fault {
                start: time,
                end: time,
                agent,
                address: page << 12,
                count: 1,
                access_type: 1,
            }));
        }
    }
    for event in &mut builder.events {
        match event {
            Event::Kernel(_, kernel) => kernel.probes = Probes::Absent,
            Event::Launch(launch) => launch.evidence = Evidence::None,
            _ => {}
        }
    }
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    let text = bench.run("uvmprof report trace --section kernels").stdout;
    assert_mentions(
        &text,
        &[
            "tame gpu0 given 1 2 8",
            "roaming gpu0 given 1 2 follows pointers",
        ],
    );
}

#[test]
fn each_library_is_found_through_dlsym_and_an_absent_one_stays_absent() {
    let bench = with_double();
    for name in SONAMES.map(|it| it.split('.').next().unwrap()) {
        let (finished, trace) =
            bench.record(&format!("./python3.8 @/python/with_libraries.py {name}"), 2);
        assert!(
            check_operands(&finished.stdout, &trace).unwrap() >= 16,
            "{name}"
        );
    }
    let script = "import ctypes; assert not any(hasattr(ctypes.CDLL(None), it) for it in ['cublasSgemm_v2', 'ncclAllReduce'])";
    fs::write(bench.path("absent.py"), script).unwrap();
    bench.run("uvmprof run -f --virtual-gpus 1 -- ./python3.11 absent.py");
}

#[test]
#[ignore = "run it with `cargo xtask libraries`"]
fn real_libraries_have_the_tables_functions_and_get_their_calls() {
    let (bench, root) = (
        bench(),
        PathBuf::from(env::var_os("UVMPROF_TEST_REAL_LIBRARIES").unwrap()),
    );
    let folders = fs::read_dir(root)
        .unwrap()
        .map(|it| it.unwrap().path().join("lib"))
        .filter(|it| it.is_dir());
    let paths = String::from_iter(folders.map(|it| format!(" -L{0} -Wl,-rpath,{0}", it.display())));
    let names = uvmprof_libraries::routines()
        .iter()
        .map(|it| it.name.as_str())
        .filter(|it| !it.starts_with("_Z"));
    let names = String::from_iter(names.map(|it| format!("F({it}) ")));
    // Each reference must link, with the library's version, and then be bound to the recorder.
    let source = format!(
        r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        #define F(name) int name();
        {names}
        #undef F
        #define F(name) dladdr(name, &found); ours += !!strstr(found.dli_fname, "libuvmprof"), all++;
        int main(void) {{
          Dl_info found; int ours = 0, all = 0;
          {names}
          int (*found_later)() = dlsym(dlopen("libcublas.so.12", RTLD_LAZY), "cublasSdot_v2");
          printf("%d %d %d %d %d ", cublasSdot_v2(0L), found_later(0L), cusparseSpMV(0L), cufftDestroy(7), ncclGroupEnd());
          printf("%s\n", ours == all ? "ours" : ours ? "some" : "theirs");
        }}"#
    );
    fs::write(bench.path("bind.c"), source).unwrap();
    let libraries = String::from_iter(
        SONAMES
            .iter()
            .chain(&["cublasLt.so.12"])
            .map(|it| format!(" -l:lib{it}")),
    );
    bench.run(&format!(
        "/usr/bin/cc -fPIC bind.c -o bind -ldl {paths} {libraries} -Wl,--disable-new-dtags"
    ));
    let plain = bench.run("./bind").stdout;
    assert_mentions(&plain, &["theirs"]);
    assert_eq!(
        bench.run("uvmprof run --virtual-gpus 1 -- ./bind").stdout,
        plain.replace("theirs", "ours")
    );
}
