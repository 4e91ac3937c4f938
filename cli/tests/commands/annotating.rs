//! NVTX ranges, CUDA calls and named allocations, from the program to the report.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use serde_json::{Value, json};
use uvmprof_analysis::range_name;
use uvmprof_check::{on_virtual_gpus, run};
use uvmprof_trace::RangeKind::{Mark, PushPop, StartEnd};
use uvmprof_trace::{Agent, EventKind, GpuId, Trace, Work};

use crate::*;

static APP: LazyLock<Vec<u8>> = LazyLock::new(|| built("harness/annotated.cu"));

fn recorded() -> (Bench, Trace) {
    let bench = bench_with_app(&APP);
    let (finished, trace) = bench.record("./app", 2);
    assert_eq!(finished.stdout, "levels 0 1 1\n");
    (bench, trace)
}

fn json_of(bench: &Bench, arguments: &str) -> Value {
    let line = format!("uvmprof {arguments} trace --format json");
    serde_json::from_str(&bench.run(&line).stdout).unwrap()
}

fn assert_has_every_range(trace: &Trace) {
    let step = [("solver:step", PushPop), ("crossing", PushPop)];
    let expected = [
        &[
            ("始め", Mark),
            ("early", StartEnd),
            ("whole", PushPop),
            ("set up", PushPop),
        ][..],
        &step.repeat(3),
        &[
            ("any thread", StartEnd),
            ("this thread", PushPop),
            ("copies", PushPop),
        ],
        &[
            ("done", Mark),
            ("solver:done", Mark),
            ("solver:done", StartEnd),
        ],
    ];
    let ranges = Vec::from_iter(trace.ranges.iter());
    let names = Vec::from_iter(ranges.iter().map(|it| range_name(trace, it)));
    let found = names
        .iter()
        .zip(&ranges)
        .map(|(name, it)| (&**name, it.kind));
    assert_eq!(Vec::from_iter(found), expected.concat());
    assert!(
        ranges.is_sorted_by_key(|it| it.start) && ranges[1].end < Some(trace.calls.at(0).start)
    );
    let open = names.iter().zip(&ranges).filter(|it| it.1.end.is_none());
    assert!(open.map(|it| it.0).eq(["whole"]));
    assert!(ranges[4].end < ranges[5].end, "each domain has its stack");
    assert!(trace.has(EventKind::Ranges) && trace.has(EventKind::Calls));
}

#[test]
fn every_kind_of_range_is_recorded_under_run_and_without_it() {
    let (bench, trace) = recorded();
    assert_has_every_range(&trace);
    let threads = trace.launches.values().map(|launch| {
        let call = trace.call(launch.call.unwrap()).unwrap();
        trace.thread_names[&call.thread].as_str()
    });
    assert!(threads.eq(["main"; 7].into_iter().chain(["worker"])));

    let mut alone = bench.command("./app");
    let alone = on_virtual_gpus(&mut alone, 2)
        .unwrap()
        .env("UVMPROF_OUTPUT", "alone");
    run(alone).unwrap().success().unwrap();
    assert_has_every_range(&bench.trace("alone"));
}

#[test]
fn work_carries_its_call_and_no_call_is_ours() {
    let (bench, trace) = recorded();
    let name = |id: Option<_>| trace.name(trace.call(id.unwrap()).unwrap().name);
    let launching = (trace.calls.iter()).filter(|it| trace.name(it.name) == "cuLaunchKernel");
    let launched = BTreeSet::from_iter(trace.launches.values().filter_map(|it| it.call));
    assert_eq!(launched.len(), 8);
    assert!(launching.map(|it| it.id).eq(launched));
    for launch in trace.launches.values() {
        let call = trace.call(launch.call.unwrap()).unwrap();
        assert!((call.start..call.end).contains(&launch.submitted));
        assert!((1..call.end.0 - call.start.0).contains(&trace.overhead(call.id).0));
    }

    let [gpu0, gpu1] = [0, 1].map(|gpu| Agent::Gpu(GpuId(gpu)));
    let copy = |from, to, bytes| Some(Work::Copy { from, to, bytes });
    assert_eq!(
        Vec::from_iter(trace.transfers.iter().map(|it| (name(it.call), it.work))),
        [
            ("cuMemcpy", copy(Agent::Cpu, gpu0, 8)),
            ("cuMemcpyPeer", copy(gpu0, gpu1, 16)),
            ("cuMemcpy2DUnaligned", copy(gpu1, Agent::Cpu, 24)),
            ("cuMemsetD8", Some(Work::Memset { bytes: 32 })),
        ]
    );
    let calls = json_of(&bench, "export --table calls --range 'solver:step#2'");
    let names = calls.as_array().unwrap().iter().map(|row| &row["name"]);
    assert!(names.eq(["cuLaunchKernel"; 2]), "{calls}");
}

#[test]
fn a_range_selects_what_was_submitted_in_it() {
    let (bench, _) = recorded();
    for (range, matrix) in [
        ("whole", [[8, 4], [4, 4]]),
        ("set up", [[8, 0], [0, 0]]),
        ("step", [[4, 0], [0, 4]]),
        ("solver:step#1", [[2, 0], [0, 2]]),
        ("step#0-1", [[2, 0], [0, 2]]),
        ("any thread", [[1, 0], [0, 0]]),
        ("this thread", [[0, 0], [0, 0]]),
        ("phase-1", [[4, 0], [0, 4]]),
    ] {
        let report = json_of(&bench, &format!("report --range '{range}'"));
        assert_eq!(report["sharing"]["matrix"], json!(matrix), "{range}");
    }
    let report = |options: &str| bench.attempt(&format!("uvmprof report --all trace {options}"));
    let beside = ["1 launch by other threads", "holds no recorded launch"];
    assert_mentions(&report("--range 'this thread'").stdout, &beside);
    assert_fails(
        report("--range stp"),
        1,
        &["\"solver:step\"", "\"phase-0\""],
    );
    assert_fails(report("--range step#3"), 1, &["from 0 to 2"]);

    let listed = [
        "whole 1 7 8 4 4 4",
        "solver:step 3 6 8 0 0 0",
        "Classes in set up private, write-only: =pressure </script> (1).",
    ];
    assert_mentions(&report("").stdout, &listed);
    let step = &json_of(&bench, "report")["ranges"][3];
    assert_eq!(
        (&step["name"], &step["matrix"]),
        (&json!("solver:step"), &json!([[4, 0], [0, 4]]))
    );
    assert_eq!(step["allocations"][0]["sharing"], "private");
    let ranges = json_of(&bench, "export --table ranges --range step#0");
    let names = ranges.as_array().unwrap().iter().map(|row| &row["name"]);
    assert!(names.eq(["step", "crossing"]), "{ranges}");
}

#[test]
fn a_program_names_its_allocations() {
    let (bench, _) = recorded();
    let all = json_of(&bench, "export --table allocations");
    let names = all.as_array().unwrap().iter().map(|row| &row["name"]);
    let names = Vec::from_iter(names.take(3));
    assert_eq!(names[..2], ["=pressure </script>", "速度"]);
    assert_ne!(names[2], "a part");
    let one = json_of(&bench, "export --table allocations --allocation 速度");
    assert_eq!(one, json!([all[1]]));
}

#[test]
fn another_tool_keeps_nvtx_and_the_user_is_told() {
    let mut bench = bench_with_app(&APP);
    bench.environment = vec![("NVTX_INJECTION64_PATH", "./libother.so")];
    let (finished, trace) = bench.record("./app", 2);
    assert!(trace.ranges.is_empty() && trace.launches.len() == 8);
    assert_mentions(
        &finished.stderr,
        &["NVTX ranges are not recorded", "libother.so"],
    );
    let why = "NVTX ranges, because NVTX_INJECTION64_PATH gives them to ./libother.so";
    assert_mentions(&bench.run("uvmprof report --all trace").stdout, &[why]);
}

#[test]
fn ranges_without_cuda_take_bounded_memory_and_the_latest_are_kept() {
    let (_, trace) = bench_with_app(&APP).record("./app endless", 1);
    let last = trace.ranges.iter().next_back().unwrap();
    assert_eq!(trace.name(last.name), "latest");
    assert_mentions(
        &trace.gaps[0],
        &["before the first CUDA context were not kept"],
    );
}
