//! `simulate`, its options in other commands, and figures that do not depend on a run's timing.

use std::fs;

use serde_json::{Value, json};
use uvmprof_trace::{Builder, GpuId, Memory};

use super::json;
use crate::*;

const MIB: u64 = 1 << 20;

/// A GPU reads 8 MiB three times.
fn sweeping() -> Bench {
    let (bench, mut builder) = (bench(), Builder::new(1));
    builder.allocate("data", Memory::Managed, 2 * MIB, 8 * MIB);
    for _ in 0..3 {
        builder.launch(GpuId(0), "sweep", &Vec::from_iter(512..2560), &[]);
    }
    fs::write(bench.path("trace"), builder.to_bytes()).unwrap();
    bench
}

#[test]
fn lists_give_a_row_for_each_combination_and_a_figure() {
    let (bench, options) = (
        sweeping(),
        "--policy on-touch,belady --gpu-memory 8MiB,10MiB",
    );
    let rows = json(&bench, &format!("simulate trace {options}"));
    let mib = |it: &Value| it.as_u64().unwrap() / MIB;
    let rows = rows.as_array().unwrap().iter().map(|it| {
        (
            it["policy"].as_str().unwrap(),
            mib(&it["gpu_memory_bytes"]),
            mib(&it["migrated_bytes"]),
        )
    });
    // With room for three blocks of four, the driver misses all twelve times, and Belady six.
    let expected = [
        ("on-touch", 8, 42),
        ("on-touch", 10, 8),
        ("belady", 8, 18),
        ("belady", 10, 8),
    ];
    assert_eq!(Vec::from_iter(rows), expected);
    bench.run(&format!("uvmprof simulate trace {options} -o sweep.svg"));
    assert_mentions(
        &fs::read_to_string(bench.path("sweep.svg")).unwrap(),
        &["on-touch", "belady", "odelled"],
    );
}

#[test]
fn the_same_options_steer_reports_and_tables() {
    let (bench, options) = (sweeping(), "--gpu-memory 8MiB --set prefetch_threshold=99");
    let simulated = &json(
        &bench,
        &format!("simulate trace --policy as-recorded {options}"),
    )[0];
    let reported = &json(&bench, &format!("report trace {options}"))["memory"]["policies"][0];
    let figures = |it: &Value| json!([it["faults"], it["migrated_bytes"]]);
    assert_eq!(
        [simulated, reported].map(figures),
        [(); 2].map(|()| json!([12 * 32, 42 * MIB]))
    );
    let rows = json(
        &bench,
        &format!("export trace --table migrations {options}"),
    );
    let bytes = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["bytes"].as_u64().unwrap());
    assert_eq!(bytes.sum::<u64>(), 42 * MIB);
}

#[test]
fn a_bad_what_if_is_named() {
    let bench = sweeping();
    for (command, status, phrase) in [
        (
            "simulate trace --set prefetch_threshold=0",
            2,
            "from 1 to 100",
        ),
        (
            "simulate trace --set speed=1",
            2,
            "there are: prefetch_enable",
        ),
        ("simulate trace --gpu-memory 1MiB", 2, "at least 4 MiB"),
        (
            "report trace --gpu-memory 8MiB,9MiB",
            1,
            "only `uvmprof simulate` takes a list",
        ),
    ] {
        assert_fails(
            bench.attempt(&format!("uvmprof {command}")),
            status,
            &[phrase],
        );
    }
}

#[test]
fn libcachesim_gets_each_touch_with_the_next_of_its_page() {
    let bench = sweeping();
    bench.run("uvmprof export trace --format libcachesim --page-size 2MiB -o touches");
    let expected = (0..12i64).flat_map(|index| {
        let next = if index < 8 { index + 5 } else { -1 };
        let (time, bytes) = ((index as u32 / 4).to_le_bytes(), (2u32 << 20).to_le_bytes());
        [
            &time[..],
            &(1 + index % 4).to_le_bytes(),
            &bytes,
            &next.to_le_bytes(),
        ]
        .concat()
    });
    assert_eq!(
        fs::read(bench.path("touches")).unwrap(),
        Vec::from_iter(expected)
    );
}

#[test]
fn runs_of_a_program_with_threads_or_streams_give_the_same_figures() {
    let bench = bench();
    bench.run("uvmprof-cc -arch=sm_80 @/model/unordered.cu -o app -lpthread");
    for mode in ["threads", "streams"] {
        let runs = [(); 5].map(|()| {
            bench.run(&format!(
                "uvmprof run --force --virtual-gpus 4 -o trace -- ./app {mode}"
            ));
            json(&bench, "simulate trace")
        });
        assert!(runs[0][0]["migrated_bytes"].as_u64() > Some(0));
        assert!(runs.iter().all(|it| *it == runs[0]), "{mode}: {runs:#?}");
    }
}
