//! Scripts, with each CPython and with NVIDIA's cuda-python, NVRTC and nvJitLink.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};
use uvmprof_check::{SCRIPTS, Script, Verdict, testdata};
use uvmprof_fatbin::{Code, assemble, best};

use crate::*;

/// A bench in which `./python3.N` is each version.
pub fn with_python() -> Bench {
    let root = env::var_os("UVMPROF_TEST_PYTHON").expect("run these with `cargo xtask test`");
    let (root, mut bench) = (PathBuf::from(root), bench());
    for minor in 8..=14 {
        let name = format!("python3.{minor}");
        std::os::unix::fs::symlink(root.join("bin").join(&name), bench.path(&name)).unwrap();
    }
    let path = env::join_paths([root.join("site-packages"), bench.path("")]).unwrap();
    let text = |path: &std::ffi::OsStr| &*path.to_string_lossy().into_owned().leak();
    bench.environment.extend([
        ("PYTHONPATH", text(&path)),
        ("PYTHONDONTWRITEBYTECODE", "1"),
        ("CONDA_PREFIX", text(root.as_os_str())),
        ("STORE", "."),
    ]);
    bench
}

fn judge(bench: &Bench, script: &Script, line: &str, gpus: u32) -> Verdict {
    let run = bench.attempt(&format!(
        "uvmprof run -f -o trace --virtual-gpus {gpus} -- {line}"
    ));
    let verdict = script.judge(run, || Ok(bench.trace("trace")));
    verdict.unwrap_or_else(|error| panic!("{line}: {error}"))
}

pub fn json(bench: &Bench, line: &str) -> Value {
    serde_json::from_str(&bench.run(&format!("uvmprof {line} --format json")).stdout).unwrap()
}

#[test]
fn a_library_through_ctypes_has_exact_pages_and_the_scripts_lines_in_every_python() {
    let bench = with_python();
    bench.run(
        "uvmprof-cc -arch=sm_80 -shared -Xcompiler=-fPIC -g @/python/library.cu -o library.so",
    );
    fs::write(
        bench.path("sitecustomize.py"),
        "import sys; sys.customised = 'yes'",
    )
    .unwrap();
    fs::copy(testdata("python/example.py"), bench.path("example.py")).unwrap();
    let source = fs::read_to_string(testdata("python/with_ctypes.py")).unwrap();

    // Python stores a name in one, two or four bytes a character.
    let names = ["a.py", "größe.py", "格子.py", "🦀.py"].into_iter().cycle();
    for (minor, name) in (8..=14).zip(names) {
        fs::write(bench.path(name), &source).unwrap();
        let line = format!(
            "./python3.{minor} {} ./library.so",
            bench.path(name).display()
        );
        let run = bench.run(&format!(
            "uvmprof run -f -o trace --virtual-gpus 2 -- {line}"
        ));
        assert_mentions(&run.stdout, &["result yes"]);
        let verdict = Script::new("ctypes", name, false).judge(run, || Ok(bench.trace("trace")));
        assert_eq!(verdict.unwrap(), Verdict::Exact(52 * 8));

        let site = |comment| {
            let line = source
                .lines()
                .position(|line| line.ends_with(comment))
                .unwrap()
                + 1;
            json!(format!("{}:{line}", bench.path(name).display()))
        };
        let column = |table, column| {
            let rows = json(&bench, &format!("export trace --table {table}"));
            let mut cells = Vec::from_iter(
                rows.as_array()
                    .unwrap()
                    .iter()
                    .map(|row| row[column].clone()),
            );
            cells.dedup();
            cells
        };
        assert_eq!(
            column("allocations", "site"),
            ["# at the top level", "# in a generator"].map(site)
        );
        assert_eq!(column("allocations", "name"), ["source", "buffer"]);
        assert_eq!(
            column("launches", "site"),
            ["# with the lock", "# locked out", "# in a thread"].map(site)
        );
        if minor == 8 {
            let busiest = &json(&bench, "report trace")["launch_sites"][0];
            assert_eq!(
                (&busiest["site"], &busiest["launches"]),
                (&site("# with the lock"), &json!(50))
            );
            let row = site("# with the lock")
                .as_str()
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
                .to_owned()
                + " spread 50";
            assert_mentions(&bench.run("uvmprof report --all trace").stdout, &[&row]);
        }
    }
}

#[test]
fn a_script_gets_advice_in_python_that_does_what_was_modelled() {
    let bench = with_python();
    bench.run("uvmprof-cc -arch=sm_80 -shared -Xcompiler=-fPIC @/python/library.cu -o library.so");
    fs::copy(testdata("python/example.py"), bench.path("example.py")).unwrap();
    let report = |source: &str| {
        fs::write(bench.path("app.py"), source).unwrap();
        bench.record("./python3.11 app.py ./library.so", 2);
        json(&bench, "report trace --allocation table")
    };
    let source = fs::read_to_string(testdata("python/with_a_table.py")).unwrap();
    let advice = report(&source)["advice"][0].take();
    assert_eq!(advice["where"], "after the allocation");
    let lines = advice["python"].as_array().unwrap().iter();
    let code = String::from_iter(lines.map(|it| it.as_str().unwrap().to_owned() + "\n"));
    report(&source.replace("results = ", &(code + "results = ")));
    let after = &json(&bench, "report trace")["memory"]["policies"][0];
    assert_eq!(after["faults"], advice["after"]["faults"]);
    assert_ne!(after["faults"], advice["before"]["faults"]);
}

#[test]
fn nvrtc_kernels_have_exact_pages_by_every_route() {
    let bench = with_python();
    let script = "./python3.11 @/python/with_cuda_python.py";
    assert_eq!(
        judge(&bench, &SCRIPTS[0], script, 2),
        Verdict::Exact(2 * 11 * 8)
    );
    // Its cubin is that of the last run.
    assert_eq!(
        judge(&bench, &SCRIPTS[0], &format!("{script} stored"), 1),
        Verdict::Exact(8)
    );

    let runnable = format!("{script} ptx library link");
    let ((_, log), (_, trace)) = (bench.log(&runnable, 1), bench.record(&runnable, 1));
    assert_eq!(log.truth_for(&trace).unwrap().check(&trace).unwrap(), 3 * 8);
}

#[test]
fn a_library_that_is_loaded_before_any_context_gets_probes_and_makes_none() {
    let mut bench = with_python();
    let script = r#"from ctypes import *
cuda, library, context, kernel, active = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_void_p(), c_int()
ptx = b""".version 8.0 .target sm_80 .address_size 64 .global .attribute(.managed) .u32 word;
          .entry k() { st.global.u32 [word], 1; ret; }"""
assert not (cuda.cuInit(0) or cuda.cuLibraryLoadData(byref(library), ptx, None, None, 0, None, None, 0))
assert not (cuda.cuDevicePrimaryCtxGetState(0, byref(c_int()), byref(active)) or active.value)
assert not (cuda.cuDevicePrimaryCtxRetain(byref(context), 1) or cuda.cuCtxSetCurrent(context))
assert not cuda.cuLibraryGetKernel(byref(kernel), library, b"k")
assert not (cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None) or cuda.cuCtxSynchronize())"#;
    fs::write(bench.path("early.py"), script).unwrap();
    bench.environment.push(("UVMPROF_LOG", "debug"));
    let (finished, trace) = bench.record("./python3.11 early.py", 2);
    assert_mentions(&finished.stderr, &["our cuLibraryLoadData"]);
    assert!(!finished.stderr.contains("our cuDevicePrimaryCtxRetain"));
    assert_eq!(
        (trace.gpus.len(), trace.collections[0].writes.len()),
        (1, 1)
    );
}

#[test]
fn a_package_that_is_missing_skips_its_check() {
    let bench = with_python();
    let verdict = judge(&bench, &SCRIPTS[1], "./python3.11 @/python/with_cupy.py", 1);
    assert_eq!(verdict, Verdict::Skipped("cupy is not installed".into()));
}

#[test]
fn a_program_that_is_linked_to_nvrtc_reaches_it_and_gets_probes() {
    let bench = with_python();
    let library = PathBuf::from(env::var_os("UVMPROF_TEST_PYTHON").unwrap()).join("lib");
    bench.run(&format!(
        "nvcc -cudart=none -x c++ @/harness/compile_cubin.cu -L{0} -l:libnvrtc.so.12 -Xlinker=-rpath,{0} -o compile",
        library.display()
    ));
    bench.run("nvcc -cudart=shared -x c++ @/harness/load_ptx.cu -lcuda -o load");
    bench.run("./compile unseen.cubin 1");
    bench.run("uvmprof run --virtual-gpus 1 -- ./compile seen.cubin 2");
    let (_, trace) = bench.record("./load seen.cubin", 1);
    assert_eq!(trace.collections[0].writes.len(), 2);
    let unseen = bench.attempt("uvmprof run --virtual-gpus 1 -- ./load unseen.cubin");
    assert_mentions(
        &unseen.stderr,
        &["a cubin that this program loads has no PTX"],
    );
}

#[test]
fn nvidias_linker_reads_a_fat_binary_that_we_put_together() {
    let bench = with_python();
    bench.run("nvcc -arch=sm_80 -fatbin @/programs/registers.cu -o plain");
    let fatbin = fs::read(bench.path("plain")).unwrap();
    let entry = best(&fatbin, Code::Ptx, 80).unwrap().unwrap();
    let text = String::from_utf8(entry.contents().unwrap()).unwrap();
    let entry = entry.with_ptx(text.trim_end_matches('\0'), (8, 5));
    fs::write(bench.path("ours"), assemble([&*entry])).unwrap();
    let link = "from cuda.bindings.nvjitlink import *
link = create(1, ['-arch=sm_80']); add_file(link, InputType.FATBIN, 'ours'); complete(link)
cubin = bytearray(get_linked_cubin_size(link)); get_linked_cubin(link, cubin); open('cubin', 'wb').write(cubin)";
    fs::write(bench.path("link.py"), link).unwrap();
    bench.run("./python3.11 link.py");
    let counts = uvmprof_fatbin::register_counts(&fs::read(bench.path("cubin")).unwrap());
    assert_eq!(counts.unwrap().into_values().max(), Some(64));
}
