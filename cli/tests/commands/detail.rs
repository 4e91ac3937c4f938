//! Counts, source lines, false sharing and time slices.

use serde_json::{Value, json};

use crate::*;

fn json_of(bench: &Bench, command: &str) -> Value {
    let printed = bench
        .run(&format!("uvmprof {command} --format json"))
        .stdout;
    serde_json::from_str(&printed).unwrap()
}

#[test]
fn detail_names_lines_and_tells_false_sharing_from_true() {
    for (bench, flags) in benches().zip(["-O2", "-rdc=true"]) {
        bench.run(&format!(
            "uvmprof-cc --uvmprof-detail -arch=sm_80 {flags} @/harness/detail.cu -o app"
        ));
        bench.record("./app", 2);
        assert_eq!(json_of(&bench, "report trace")["detail"], Value::Null);

        bench.run("uvmprof run --detail --force --virtual-gpus 2 -o trace -- ./app");
        let summary = |row: &Value| {
            let [line] = &row["lines"].as_array().unwrap()[..] else {
                panic!("{row}")
            };
            let name = line["line"].as_str().unwrap().rsplit('/').next();
            json!([
                row["truly_shared"],
                row["falsely_shared"],
                name,
                line["writes"],
                line["atomics"]
            ])
        };
        for size in ["4KiB", "2MiB"] {
            let report = json_of(&bench, &format!("report trace --page-size {size}"));
            let rows = Value::from_iter(report["detail"].as_array().unwrap().iter().map(summary));
            assert_eq!(
                rows,
                json!([[0, 1, "detail.cu:6", 512, 0], [1, 0, "detail.cu:7", 0, 512]])
            );
        }
        let counts = json_of(&bench, "export trace --table counts --allocation total");
        let rows = counts
            .as_array()
            .unwrap()
            .iter()
            .map(|row| json!([row["agent"], row["atomics"]]));
        assert_eq!(
            Value::from_iter(rows),
            json!([["gpu0", 256], ["gpu1", 256]])
        );
        assert_mentions(
            &bench.run("uvmprof report --all trace").stdout,
            &["1 halves detail.cu:6 0 512 0"],
        );
    }
}

#[test]
fn slices_order_the_pages_of_one_launch() {
    let bench = bench();
    bench.run("uvmprof-cc --uvmprof-detail -arch=sm_80 @/harness/detail.cu -o app");
    bench.run("uvmprof run --slice-us 17000 --virtual-gpus 1 -o trace -- ./app slowly");
    let slices = json_of(&bench, "export trace --table slices");
    let slices = slices.as_array().unwrap();
    assert_eq!(
        Vec::from_iter(slices.iter().map(|row| &row["pages"])),
        [1; 4]
    );
    for pair in slices.windows(2) {
        assert!(pair[0]["address"].as_str() < pair[1]["address"].as_str());
        assert!(pair[0]["end_ns"].as_u64() <= pair[1]["start_ns"].as_u64());
    }

    bench.run("uvmprof-cc -arch=sm_80 @/harness/detail.cu -o app");
    let plain =
        bench.run("uvmprof run --slice-us 17000 --force --virtual-gpus 1 -o trace -- ./app slowly");
    assert_mentions(
        &plain.stderr,
        &["no counts or time slices", "--uvmprof-detail"],
    );
    let trace = bench.trace("trace");
    assert_eq!(
        (trace.slices.len(), trace.collections[0].writes.len()),
        (0, 4)
    );
}

#[test]
fn what_reaches_the_host_grows_with_pages_and_not_with_accesses() {
    let bench = bench();
    let source = "__global__ void sweep(volatile int *a, int words, int times) { while (times--) \
                  for (int i = threadIdx.x; i < words; i += 64) a[a[i] + i] = 0; } \
                  int main(int, char **word) { int *a, words = atoi(word[1]) * 1024; cudaMallocManaged(&a, words * 4); \
                  sweep<<<1, 64>>>(a, words, atoi(word[2])); return cudaDeviceSynchronize(); }";
    std::fs::write(bench.path("k.cu"), source).unwrap();
    bench.run("uvmprof-cc --uvmprof-detail -arch=sm_80 k.cu -o app");
    let sent = |pages: u64, times: u64| {
        let line =
            format!("uvmprof run -f --detail --virtual-gpus 1 -o trace -- ./app {pages} {times}");
        let log = format!("{pages}-{times}.log");
        uvmprof_check::run(bench.command(&line).env("UVMPROF_VIRTUAL_LOG", &log)).unwrap();
        let trace = bench.trace("trace");
        let counts = trace.details.values().flat_map(|it| it.counts.values());
        assert_eq!(
            counts.map(|it| it.writes).sum::<u64>(),
            pages * 1024 * times
        );

        let log = std::fs::read_to_string(bench.path(&log)).unwrap();
        let entries = Vec::from_iter(
            log.lines()
                .map(|it| serde_json::from_str::<Value>(it).unwrap()),
        );
        let number = |value: &Value| value.as_u64().unwrap();
        let is_pinned = |page: u64| {
            let mut pinned = entries.iter().filter(|it| it["memory"] == "pinned");
            pinned
                .any(|it| (page << 12).wrapping_sub(number(&it["address"])) < number(&it["bytes"]))
        };
        let written = entries
            .iter()
            .filter_map(|it| it["bytes_written"].as_array())
            .flatten();
        written
            .filter(|it| is_pinned(number(&it[0])))
            .map(|it| number(&it[1]))
            .sum::<u64>()
    };
    let once = sent(8, 1);
    assert_eq!(sent(8, 20), once);
    assert!(sent(32, 1) > 2 * once);
}
