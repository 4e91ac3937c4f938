//! Probes that are added as code is loaded.

use std::fs;
use std::path::PathBuf;

use uvmprof_fatbin::{Code, assemble, best, register_counts};
use uvmprof_trace::Probes;

use crate::*;

/// With a cache of its own.
fn isolated(mut bench: Bench) -> Bench {
    let home = bench.path("home").to_string_lossy().into_owned();
    bench.environment.push(("UVMPROF_HOME", home.leak()));
    bench
}

fn cached(bench: &Bench) -> Vec<PathBuf> {
    let entries = fs::read_dir(bench.path("home/ptx")).into_iter().flatten();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Compares the trace of an unprobed program with its access log.
#[track_caller]
fn assert_exact(bench: &Bench, line: &str) {
    let ((plain, log), (probed, trace)) = (bench.log(line, 2), bench.record(line, 2));
    assert!(log.truth_for(&trace).unwrap().check(&trace).unwrap() > 0);
    assert!(
        trace
            .kernels
            .values()
            .all(|kernel| kernel.probes == Probes::COMPLETE)
    );
    assert_eq!(probed.stdout, plain.stdout);
}

fn with_loader() -> Bench {
    let bench = isolated(bench());
    bench.run("nvcc -cudart=shared -x c++ @/harness/load_ptx.cu -lcuda -o load");
    bench
}

#[test]
fn a_plain_build_is_exact_with_either_compression_and_with_a_device_link() {
    for (bench, flags) in benches()
        .zip(["", "-rdc=true"])
        .map(|(bench, flags)| (isolated(bench), flags))
    {
        bench.run(&format!(
            "nvcc -arch=sm_80 -cudart=shared {flags} @/programs/stencil.cu -o app"
        ));
        assert_exact(&bench, "./app");
        assert_eq!(cached(&bench).len(), 1);
    }
}

#[test]
fn code_beyond_the_allowance_gets_probes_at_its_first_launch_and_only_then() {
    for bench in benches().map(isolated) {
        let register = format!("asm volatile(\"{{ .reg .b32 {}; }}\");\n", "r".repeat(1000));
        fs::write(
            bench.path("pad.h"),
            format!(
                "static __global__ void pad() {{\n{}}}",
                register.repeat(2200)
            ),
        )
        .unwrap();
        fs::write(
            bench.path("unused.cu"),
            "void unused() { pad<<<1, 1>>>(); }",
        )
        .unwrap();
        let source = format!(
            "#include {:?}\nvoid keep() {{ pad<<<1, 1>>>(); }}",
            uvmprof_check::testdata("programs/stencil.cu")
        );
        fs::write(bench.path("used.cu"), source).unwrap();
        bench.run("nvcc -arch=sm_80 -cudart=shared -include pad.h unused.cu used.cu -o app");
        assert_exact(&bench, "./app");
        assert_eq!(cached(&bench).len(), 1);
        assert!(
            bench
                .trace("trace")
                .launches
                .values()
                .any(|it| it.repeats.is_some())
        );
    }
}

#[test]
fn a_cubin_from_ptxas_gets_probes_unless_that_could_change_results() {
    let bench = with_loader();
    bench.run("nvcc -arch=sm_80 -ptx @/programs/forms.cu -o plain");
    let ptxas = bench.toolkit.join("bin/ptxas");
    for (options, has_probes) in [
        ("--def-load-cache=cg", false),
        ("-lineinfo -v --fmad=false", true),
    ] {
        bench.run(&format!(
            "uvmprof run --virtual-gpus 1 -- {} {options} --gpu-name=sm_80 plain -o cubin",
            ptxas.display()
        ));
        // Virtual GPUs run no machine code.
        let run = bench.attempt("uvmprof run -f -o trace --virtual-gpus 1 -- ./load cubin");
        assert_eq!(run.status.success(), has_probes, "{}", run.stderr);
    }
    let (log, trace) = (bench.log("./load plain", 1).1, bench.trace("trace"));
    assert!(log.truth_for(&trace).unwrap().check(&trace).unwrap() > 0);
}

#[test]
fn nothing_is_instrumented_twice() {
    let bench = with_loader();
    for form in ["ptx", "fatbin"] {
        bench.run(&format!(
            "uvmprof-cc -arch=sm_80 -{form} @/programs/forms.cu -o probed"
        ));
        let (_, trace) = bench.record("./load probed", 1);
        assert!(
            trace
                .kernels
                .values()
                .all(|kernel| kernel.probes == Probes::COMPLETE)
        );
        assert_eq!(cached(&bench), [] as [PathBuf; 0]);
    }
}

#[test]
fn the_cache_is_used_and_nothing_depends_on_it() {
    use std::os::unix::fs::MetadataExt;

    let bench = with_loader();
    bench.run("nvcc -arch=sm_80 -fatbin @/programs/forms.cu -o plain");
    assert_exact(&bench, "./load plain");
    let [entry] = &cached(&bench)[..] else {
        panic!("not one entry")
    };
    let (whole, inode) = (fs::read(entry).unwrap(), fs::metadata(entry).unwrap().ino());
    assert_exact(&bench, "./load plain");
    assert_eq!(fs::metadata(entry).unwrap().ino(), inode);

    fs::write(entry, &whole[..whole.len() / 2]).unwrap();
    assert_exact(&bench, "./load plain");
    assert_eq!(fs::read(entry).unwrap(), whole);

    fs::remove_dir_all(bench.path("home/ptx")).unwrap();
    fs::write(bench.path("home/ptx"), "in the way").unwrap();
    assert_exact(&bench, "./load plain");
}

#[test]
fn code_that_gets_no_probes_runs_as_it_is_and_the_report_says_why() {
    let bench = with_loader();
    bench.run("nvcc -arch=sm_80 -fatbin @/programs/forms.cu -o plain");
    let fatbin = fs::read(bench.path("plain")).unwrap();
    let entry = best(&fatbin, Code::Ptx, 80).unwrap().unwrap();
    let text = String::from_utf8(entry.contents().unwrap()).unwrap();
    let text = text.trim_end_matches('\0');
    let large = entry.with_ptx(
        &(" ".repeat(2 << 20) + text + "\n.global .u32 state;\n"),
        (8, 5),
    );
    fs::write(bench.path("large"), assemble([&*large])).unwrap();
    fs::write(
        bench.path("odd"),
        text.replace(".target sm_80", ".target compute_80"),
    )
    .unwrap();

    let wide = text.replacen(
        ".address_size 64",
        ".address_size 64\n.global .b8 wide[100000000];",
        1,
    );
    fs::write(bench.path("wide"), wide).unwrap();

    for (options, image, why) in [
        (
            "--virtual-property failingCall=cuModuleLoadDataEx",
            "plain",
            "cuModuleLoadDataEx failed with CUDA_ERROR_OUT_OF_MEMORY",
        ),
        ("--load-mib 0", "plain", "UVMPROF_LOAD_MIB=0"),
        (
            "",
            "large",
            "more than 2 MiB of PTX with variables; raise --load-mib",
        ),
        (
            "",
            "odd",
            "code from memory got no probes as it was loaded: the PTX has no sm_NN",
        ),
    ] {
        bench.run(&format!(
            "uvmprof run -f -o trace --virtual-gpus 1 {options} -- ./load {image}"
        ));
        let report = bench.run("uvmprof report --all trace").stdout;
        assert_mentions(
            &report,
            &["1 kernel ran without probes: forms", "keep its PTX", why],
        );
    }
    // The second has room for its variables only once.
    for (options, image) in [
        ("--load-mib 3", "large"),
        ("--virtual-property totalGlobalMem=200000000", "wide"),
    ] {
        bench.run(&format!(
            "uvmprof run -f -o trace --virtual-gpus 1 {options} -- ./load {image}"
        ));
        assert_mentions(
            &bench.run("uvmprof report --all trace").stdout,
            &["all fully probed"],
        );
    }

    fs::write(bench.path("bad"), ".version 8.0 not PTX").unwrap();
    let failed = bench.attempt("uvmprof run -f -o trace --virtual-gpus 1 -- ./load bad");
    assert_fails(failed, 1, &["cuModuleLoadData"]);
}

/// The cache holds what the driver was given, after a checksum.
#[test]
fn ptxas_keeps_a_kernel_within_the_registers_that_the_driver_reported() {
    let bench = isolated(bench());
    bench.run("nvcc -arch=sm_80 -cudart=shared @/programs/registers.cu -o app");
    // Ordinary probes fit this kernel even with no limit.
    bench.run("uvmprof run -o trace --virtual-gpus 1 --detail -- ./app");
    let entry = fs::read(&cached(&bench)[0]).unwrap();
    let text =
        String::from_utf8(lz4_flex::decompress_size_prepended(&entry[16..]).unwrap()).unwrap();
    let max_registers = |text: &str| {
        fs::write(bench.path("probed.ptx"), text).unwrap();
        bench.run("nvcc -arch=sm_80 -cubin probed.ptx");
        let counts = register_counts(&fs::read(bench.path("probed.cubin")).unwrap());
        counts.unwrap().into_values().max().unwrap()
    };
    assert!(max_registers(&text) <= 64);
    assert!(max_registers(&text.replace(".maxnreg 64", "")) > 64);
}

#[test]
fn detail_needs_no_rebuild_either() {
    let bench = with_loader();
    bench.run("nvcc -arch=sm_80 -lineinfo -ptx @/programs/forms.cu -o plain");
    let (_, log) = bench.log("./load plain", 1);
    bench.run("uvmprof run -o trace --virtual-gpus 1 --detail -- ./load plain");
    let trace = bench.trace("trace");
    assert!(log.truth_for(&trace).unwrap().check_counts(&trace).unwrap() > 0);
}

#[test]
fn a_cubin_tells_what_it_was_compiled_from() {
    for bench in benches() {
        bench.run("nvcc -gencode arch=compute_80,code=sm_90 -cubin @/builds/mark.cu -o cubin");
        let cubin = fs::read(bench.path("cubin")).unwrap();
        assert_eq!(uvmprof_fatbin::source_architecture(&cubin), Some(80));
    }
}
