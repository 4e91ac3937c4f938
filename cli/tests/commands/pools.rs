//! Arrays inside pools, and the process's own heap.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};
use uvmprof_check::testdata;

use crate::python::{json, with_python};
use crate::*;

static APP: LazyLock<Vec<u8>> = LazyLock::new(|| built("model/pools.cu"));

fn columns(rows: &Value, names: &[&str]) -> Value {
    json!(Vec::from_iter(
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| Vec::from_iter(names.iter().map(|it| &row[it])))
    ))
}

/// Whether each allocation's line has its name, and whether it ended.
fn lives(bench: &Bench) -> Vec<(bool, bool)> {
    let rows = json(bench, "export trace --table allocations");
    Vec::from_iter(rows.as_array().unwrap().iter().map(|row| {
        let line = row["site"]
            .as_str()
            .unwrap()
            .rsplit_once(':')
            .map(|(file, line)| {
                let source = fs::read_to_string(file).unwrap();
                source
                    .lines()
                    .nth(line.parse::<usize>().unwrap() - 1)
                    .unwrap()
                    .to_owned()
            });
        (
            line.is_some_and(|it| it.contains(row["name"].as_str().unwrap())),
            !row["end_ns"].is_null(),
        )
    }))
}

#[test]
fn named_parts_of_a_pool_are_arrays_with_advice_of_their_own() {
    let bench = bench_with_app(&APP);
    bench.record("./app named", 2);
    assert_eq!(
        columns(
            &json(&bench, "export trace --table allocations"),
            &["name", "bytes", "parent"]
        ),
        json!([
            ["pool", 16 << 20, null],
            ["table", 2 << 20, 1],
            ["results", 14 << 20, 1]
        ])
    );
    assert_eq!(lives(&bench), [(true, false); 3]);
    let all = json(&bench, "report trace");
    assert_eq!(
        columns(&all["allocations"], &["touched", "shared"]),
        json!([[0, 0], [512, 512], [1024, 0]])
    );
    let advice = all["advice"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["remedy"] == "read-mostly");
    assert_eq!(
        Vec::from_iter(advice.map(|it| &it["cuda12"][0])),
        ["cudaMemAdvise(table, 2097152, cudaMemAdviseSetReadMostly, 0);"]
    );
    assert_eq!(
        json(&bench, "report trace --allocation pool")["sharing"],
        all["sharing"]
    );
}

#[test]
fn regions_have_their_own_lifetimes_and_the_rest_is_the_pools() {
    let bench = bench_with_app(&APP);
    bench.record("./app regions", 1);
    let all = json(&bench, "report trace");
    assert_eq!(
        columns(&all["allocations"], &["name", "touched"]),
        json!([["pool", 1], ["first", 2], ["second", 2]])
    );
    assert_eq!(all["coverage"]["unknown_pages"], 0);
    assert!(
        lives(&bench)
            .into_iter()
            .map(|it| it.1)
            .eq([false, true, true])
    );
}

#[test]
fn a_pool_that_hands_one_gpus_pages_to_another_is_named_as_the_cause() {
    let bench = bench_with_app(&APP);
    bench.record("./app recycled", 2);
    let findings = json(&bench, "report trace")["findings"].take();
    assert_eq!(
        columns(&findings, &["cause", "migrated_bytes"]),
        json!([["recycled", 7 * (2 << 20)]])
    );
    assert_mentions(
        findings[0]["title"].as_str().unwrap(),
        &["memory ×7 (pools.cu:"],
    );
}

#[test]
fn the_allocators_of_pytorch_rmm_and_cupy_give_arrays_with_their_lines() {
    let bench = with_python();
    fs::create_dir_all(bench.path("cupy/cuda")).unwrap();
    let hook = "import threading\nhooks = threading.local()\nclass MemoryHook:\n  def __enter__(self): hooks.own = self";
    fs::write(bench.path("cupy/cuda/memory_hook.py"), hook).unwrap();
    bench.run(
        "/usr/bin/c++ -std=c++17 -shared -fPIC @/libraries/allocators.cpp -o cupy/cuda/memory.so",
    );
    for minor in [8, 14] {
        let script = testdata("python/with_pools.py");
        bench.record(
            &format!("./python3.{minor} {} cupy/cuda/memory.so", script.display()),
            1,
        );
        let rows = columns(
            &json(&bench, "export trace --table allocations"),
            &["name", "bytes", "parent"],
        );
        assert_eq!(
            json!(rows.as_array().unwrap()[1..]),
            json!([
                ["tensor", 4096, 1],
                ["buffer", 8192, 1],
                ["array", 12288, 1],
                ["late", 16384, 1]
            ])
        );
        let frees = bench.trace("trace").frees;
        assert!(frees.keys().map(|it| it.0).eq([2, 3, 4]));
    }
}

#[test]
fn a_scripts_heap_has_exact_pages() {
    let bench = with_python();
    let run = bench.run("uvmprof run -o trace --virtual-gpus 1 --virtual-property pageableMemoryAccess=1 ./python3.11 @/python/with_the_heap.py");
    let claims = uvmprof_check::ExampleOutput::parse(&run.stdout)
        .unwrap()
        .claims;
    assert_eq!(claims.check(&bench.trace("trace")).unwrap(), 8);
}

#[test]
fn pageable_memory_is_recorded_by_heap_block_or_mapping() {
    let bench = bench_with_app(&APP);
    bench.run("uvmprof run -o trace --virtual-gpus 1 --virtual-property pageableMemoryAccess=1 ./app heap");
    let all = json(&bench, "report trace --memory pageable");
    let mut rows = columns(&all["allocations"], &["name", "touched"]);
    rows.as_array_mut().unwrap().sort_by_key(Value::to_string);
    assert_eq!(
        rows,
        json!([
            ["[heap]", 1],
            ["[stack]", 1],
            ["source", 512],
            ["target", 512],
            ["vast", 2]
        ])
    );
    assert_eq!(all["coverage"]["not_seen"], json!([]));
    assert_eq!(all["coverage"]["unknown_pages"], 0);
    assert_mentions(all["verdict"].as_str().unwrap(), &["this is pageable"]);
    assert_eq!(
        json(&bench, "export trace --table allocations --allocation pool")[0]["allocation"],
        1
    );
}
