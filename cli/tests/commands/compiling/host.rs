//! `--uvmprof-host` and `--uvmprof-detail`, on the program of `testdata/cpu`.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use uvmprof_check::{on_virtual_gpus, testdata};
use uvmprof_trace::{EventKind, PageSize, Trace};

use super::builds::Project;
use crate::*;

const BOTH: &str = "--uvmprof-host --uvmprof-detail";
const SOURCES: &str = "@/cpu/main.cu @/cpu/cases.cpp";

fn host_compiler() -> String {
    env::var("NVCC_CCBIN").unwrap_or("g++".into())
}

/// Compares the `accesses` table with what the program says of each allocation.
#[track_caller]
fn assert_exact(bench: &Bench, program: &str) -> Trace {
    let (finished, trace) = bench.record(program, 1);
    assert!(trace.has(EventKind::HostAccesses));
    let table = bench.run("uvmprof export trace --table accesses").stdout;
    let mut pages: BTreeMap<_, BTreeSet<u64>> = BTreeMap::new();
    for row in table.lines().map(|row| row.split(',').collect::<Vec<_>>()) {
        if let [_, _, _, "cpu", via, allocation, address, count, kind, ..] = row[..] {
            assert_eq!(via, "host");
            let first = u64::from_str_radix(&address[2..], 16).unwrap() / 4096;
            let key = (allocation.parse::<u64>().expect("an allocation"), kind);
            (pages.entry(key).or_default()).extend(first..first + count.parse::<u64>().unwrap());
        }
    }
    let expected: Vec<_> = finished.stdout.lines().collect();
    assert!(expected.len() > 50 && expected.len() == trace.allocations.len());
    let wrong =
        (expected.iter().zip(trace.allocations.values())).filter_map(|(line, allocation)| {
            let digits = |kind| -> String {
                let pages = pages.get(&(allocation.id.0, kind)).into_iter().flatten();
                pages
                    .map(|page| (page - allocation.address / 4096).to_string())
                    .collect()
            };
            let found = format!("{}:{}", digits("read"), digits("write"));
            (line.split_once(':').unwrap().1 != found).then(|| format!("{line}, not {found}"))
        });
    assert_eq!(wrong.collect::<Vec<_>>(), [""; 0]);
    assert_ordered(&trace);
    trace
}

/// Each page of the last allocation has an epoch of its own, in its place among the calls.
#[track_caller]
fn assert_ordered(trace: &Trace) {
    let allocation = trace.allocations.values().last().unwrap();
    let first = PageSize::KiB4.page_at(allocation.address).0;
    let launch = trace.launches.values().last().unwrap().submitted;
    let memset = trace.transfers.last().unwrap().start;
    let mut events = vec![(launch, "launch".into()), (memset, "memset".into())];
    for (number, epoch) in trace.host_epochs.iter().enumerate() {
        assert_eq!(epoch.epoch.0, number as u64);
        let runs = epoch.reads.runs().chain(epoch.writes.runs());
        let pages = runs.flat_map(|run| run.start().0..=run.end().0);
        if epoch.start > allocation.start {
            events.push((
                epoch.start,
                pages
                    .map(|page| (page - first).to_string())
                    .collect::<String>(),
            ));
        }
    }
    events.sort();
    let order: Vec<_> = events.iter().map(|(_, what)| what).collect();
    assert_eq!(order, ["0", "launch", "1", "3", "memset", "2", "4", "5"]);
}

#[track_caller]
fn assert_has_detail(bench: &Bench, program: &str) {
    bench.run(&format!(
        "uvmprof run --force --virtual-gpus 1 --detail -o detailed -- {program}"
    ));
    assert_mentions(
        &bench.run("uvmprof export detailed --table counts").stdout,
        &["main.cu"],
    );
}

#[test]
fn one_optimised_and_fortified_command_records_exact_pages() {
    let bench = bench();
    let built = bench.run(&format!(
        "uvmprof-cc --uvmprof-host -arch=sm_80 -O3 -D_FORTIFY_SOURCE=2 -ccbin '{}' \
         -Xcompiler -mcx16,-fno-plt,-flto {SOURCES} -o app",
        host_compiler()
    ));
    assert_eq!(built.stderr, "");
    assert_exact(&bench, "./app");

    // It waits for ever, and makes no CUDA call, after it writes page 4.
    let mut command = bench.command("./app pause");
    on_virtual_gpus(&mut command, 1).unwrap();
    command
        .env("UVMPROF_OUTPUT", "paused")
        .stdout(Stdio::null());
    let mut child = command.spawn().unwrap();
    let has_last_page = || {
        let trace = Trace::read(fs::File::open(bench.path("paused")).ok()?).ok()?;
        let address = trace.allocations.values().last()?.address + 4 * 4096;
        let written = trace.host_epochs.last()?.writes.last()?;
        Some(!trace.launches.is_empty() && written == PageSize::KiB4.page_at(address))
    };
    let deadline = Instant::now() + Duration::from_secs(60);
    while has_last_page() != Some(true) && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(100));
    }
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(has_last_page(), Some(true));
}

#[test]
fn cmake_links_objects_that_need_nothing_of_ours() {
    let project = Project::new(benches().last().unwrap());
    project.build_with_cmake(
        &format!(
            "-S '{}' -DCMAKE_CUDA_COMPILER=uvmprof-cc '-DCMAKE_CUDA_FLAGS={BOTH}' \
             '-DCMAKE_CXX_COMPILER_LAUNCHER=uvmprof-cc;--uvmprof-host'",
            testdata("cpu").display()
        ),
        "app",
    );
    let program = "'my project/build/app'";
    assert_exact(&project.0, program);
    assert_has_detail(&project.0, program);
    // With no profiler, the cases still check their results.
    project.0.log(program, 1);
}

#[cfg(feature = "llvm")]
#[test]
fn clang_records_the_same_pages() {
    use super::clang::{compiler, libraries};

    let bench = bench();
    let (compiler, libraries) = (compiler(&bench.toolkit), libraries(&bench.toolkit));
    bench.run(&format!(
        "uvmprof-cc {BOTH} {compiler} -O2 -Xarch_host -mcx16 {SOURCES} {libraries} -o app"
    ));
    assert_exact(&bench, "./app");
    assert_has_detail(&bench, "./app");
}

#[test]
fn a_variable_keeps_a_name_that_the_c_library_also_has() {
    let project = Project::new(bench());
    let main = "extern int send; int main() { return send++ != 5; }";
    fs::write(project.path("main.cpp"), main).unwrap();
    fs::write(project.path("send.cpp"), "int send = 5;").unwrap();
    let host = host_compiler();
    project.run(&format!(
        "uvmprof-cc --uvmprof-host '{host}' -c main.cpp send.cpp"
    ));
    project.run(&format!("'{host}' main.o send.o -o app"));
    project.run("./app");
}

#[test]
fn one_file_of_ptx_gets_detail_only_when_asked() {
    let bench = bench();
    let line = "uvmprof-cc --uvmprof-instrument @/ptx/generated.ptx";
    let [plain, detailed] =
        ["", "--uvmprof-detail"].map(|it| bench.run(&format!("{line} {it}")).stdout);
    let counts = |ptx: &str| ptx.contains("_count_span");
    assert!(counts(&detailed) && !counts(&plain));
    fs::write(bench.path("probed.ptx"), plain).unwrap();
    let again = bench.attempt("uvmprof-cc --uvmprof-detail --uvmprof-instrument probed.ptx");
    assert_fails(again, 1, &["has probes already"]);
}

#[test]
fn what_cannot_work_is_refused() {
    let (project, host) = (Project::new(bench()), host_compiler());
    for (arguments, reason) in [
        (
            "-Xcompiler -fsanitize=address -c touch.cu".into(),
            "combined with -fsanitize=address",
        ),
        (
            format!("'{host}' -fsanitize=thread -c main.cpp"),
            "combined with -fsanitize=thread",
        ),
        (format!("'{host}' main.cpp"), "needs -c"),
        ("--uvmprof-instrument a.ptx".into(), "does not apply"),
    ] {
        let finished = project.attempt(&format!("uvmprof-cc --uvmprof-host {arguments}"));
        assert_fails(finished, 1, &[reason]);
    }
    let finished = project.attempt("uvmprof-cc --uvmprof-detail --uvmprof-instrument a.ll");
    assert_fails(finished, 1, &["needs PTX"]);
}
