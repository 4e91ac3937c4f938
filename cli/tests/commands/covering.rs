//! Cases whose answers are known without an access log, and what coverage says of the rest.

use std::fs;
use std::sync::LazyLock;

use serde_json::{Value, json};
use uvmprof_trace::{Collection, Trace};

use crate::*;

/// Records one case of `cases.cu`, which is built once.
fn case(options: &str, name: &str) -> (Bench, Trace) {
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| built("harness/cases.cu"));
    let bench = bench_with_app(&PROGRAM);
    bench.run(&format!(
        "uvmprof run --virtual-gpus {options} -o trace -- ./app {name}"
    ));
    let trace = bench.trace("trace");
    (bench, trace)
}

fn report(bench: &Bench, options: &str) -> Value {
    let report = bench.run(&format!("uvmprof report trace --format json {options}"));
    serde_json::from_str(&report.stdout).unwrap()
}

/// The given columns of each row but the CPU's, with addresses as pages of the first allocation.
fn table(bench: &Bench, name: &str, columns: &[&str]) -> Value {
    let base = bench
        .trace("trace")
        .allocations
        .values()
        .next()
        .unwrap()
        .address;
    let rows = bench.run(&format!(
        "uvmprof export trace --table {name} --format json"
    ));
    let rows: Vec<Value> = serde_json::from_str(&rows.stdout).unwrap();
    let cell = |row: &Value, column| match row[column].as_str() {
        Some(hex) if column == "address" => {
            json!((u64::from_str_radix(&hex[2..], 16).unwrap() - base) / 4096)
        }
        _ => row[column].clone(),
    };
    let cells = |row| Value::from_iter(columns.iter().map(|column| cell(row, *column)));
    let of_gpus = rows.iter().filter(|row| row["agent"] != "cpu");
    of_gpus.map(cells).collect()
}

#[test]
fn four_threads_that_each_start_their_own_gpu_give_a_diagonal_matrix() {
    let (bench, _) = case("4", "threads");
    let diagonal = json!([[1, 0, 0, 0], [0, 2, 0, 0], [0, 0, 3, 0], [0, 0, 0, 4]]);
    assert_eq!(report(&bench, "")["sharing"]["matrix"], diagonal);
}

#[test]
fn only_the_lanes_that_pass_a_condition_touch_pages() {
    let accesses = table(
        &case("1", "five").0,
        "accesses",
        &["address", "pages", "kind"],
    );
    assert_eq!(accesses, json!([[0, 5, "write"]]));
}

#[test]
fn an_asynchronous_copy_is_one_read_and_no_write() {
    let accesses = table(
        &case("1", "stage").0,
        "accesses",
        &["address", "pages", "kind"],
    );
    assert_eq!(accesses, json!([[0, 1, "read"]]));
}

#[test]
fn a_reused_address_shares_nothing_with_its_past() {
    let (bench, _) = case("2", "reuse");
    assert_eq!(
        report(&bench, "")["sharing"]["matrix"],
        json!([[5, 0], [0, 5]])
    );
    assert_eq!(
        report(&bench, "--page-size 2MiB")["sharing"]["matrix"],
        json!([[1, 0], [0, 1]])
    );
}

#[test]
fn a_managed_variable_is_shared_and_a_device_variable_is_each_gpus_own() {
    let (bench, _) = case("2", "variables");
    let mut rows = table(&bench, "allocations", &["name", "site", "memory"]);
    rows.as_array_mut().unwrap().sort_by_key(Value::to_string);
    let counter = json!(["counter", "__device__", "device"]);
    assert_eq!(
        rows,
        json!([counter, counter, ["totals::hits", "__managed__", "managed"]])
    );
    let matrix = |name| report(&bench, &format!("--allocation {name}"))["sharing"]["matrix"].take();
    assert_eq!(matrix("hits"), json!([[1, 1], [1, 1]]));
    assert_eq!(matrix("counter"), json!([[1, 0], [0, 1]]));
}

#[test]
fn copies_are_accesses_of_their_own_kind_and_stay_out_of_the_matrix() {
    let (bench, _) = case("2", "copies");
    let columns = ["agent", "epoch", "via", "address", "pages", "kind"];
    let expected = json!([
        ["gpu0", 0, "copy", 0, 2, "write"],
        ["gpu0", 0, "kernel", 0, 1, "write"],
        ["gpu1", 0, "copy", 0, 1, "write"],
        ["gpu1", 0, "copy", 4, 1, "write"],
        ["gpu0", 1, "copy", 7, 1, "read"],
    ]);
    assert_eq!(table(&bench, "accesses", &columns), expected);
    assert_eq!(
        report(&bench, "")["sharing"]["matrix"],
        json!([[1, 0], [0, 0]])
    );
    assert_eq!(report(&bench, "--epochs 1")["coverage"]["copies"], 1);
}

#[test]
fn serialised_streams_give_each_launch_an_epoch_to_itself() {
    let is_exact = |epoch: &Collection| epoch.overlapping.is_empty();
    assert!(!case("1", "streams").1.collections.iter().all(is_exact));
    let (bench, trace) = case("1 --serialise-streams", "streams");
    assert!(trace.collections.iter().all(is_exact));
    let expected = (0..8).flat_map(|n| [json!([n, n, 1]), json!([n, n, 1])]);
    assert_eq!(
        table(&bench, "accesses", &["epoch", "address", "pages"]),
        Value::from_iter(expected)
    );
    assert_eq!(
        report(&bench, "")["settings"],
        json!({ "UVMPROF_SERIALISE_STREAMS": "1" })
    );
}

#[test]
fn split_graphs_give_each_node_an_epoch_and_the_same_result() {
    let bench = bench_with_app(&built("programs/graphs.cu"));
    let (whole, trace) = bench.record("./app", 2);
    assert_eq!(trace.collections.len(), 5);
    let split = bench.run("uvmprof run --virtual-gpus 2 --split-graphs --force -o trace -- ./app");
    assert_eq!(split.stdout, whole.stdout);
    assert_eq!(split.stderr.matches("a graph runs whole").count(), 1);
    let mut rows = table(
        &bench,
        "accesses",
        &["kind", "via", "agent", "epoch", "address", "allocation"],
    );
    rows.as_array_mut()
        .unwrap()
        .retain(|row| row[0] == "write" && row[5] == 1);
    let written = [
        ("kernel", "gpu0", 0, 1),
        ("kernel", "gpu0", 1, 2),
        ("copy", "gpu0", 2, 3),
        ("kernel", "gpu0", 2, 4),
        ("copy", "gpu0", 3, 5),
        ("kernel", "gpu0", 3, 5),
        ("kernel", "gpu0", 4, 6),
        ("kernel", "gpu1", 0, 7),
    ];
    let written = written.map(|(via, gpu, epoch, page)| json!(["write", via, gpu, epoch, page, 1]));
    assert_eq!(rows, json!(written));
}

#[test]
fn what_has_no_probe_or_no_bitmap_is_named_in_the_report() {
    let text = |(bench, _): (Bench, _)| bench.run("uvmprof report --all trace").stdout;
    assert_mentions(
        &text(case("1", "texture")),
        &["Not seen: In fetch, texture fetches have no probes"],
    );
    assert_mentions(
        &text(case(
            "1 --virtual-property pageableMemoryAccess=1",
            "pageable",
        )),
        &["Not seen: At least 1 page", "pageableMemoryAccess=1"],
    );
}

#[test]
fn coverage_and_variables_follow_calls_and_child_launches_across_files() {
    let bench = bench();
    let sources = [
        ("main.cu", "__device__ void probed(int *); __global__ void child(int *);
            __global__ void parent(int *p) { probed(p); child<<<1, 1>>>(p + 2048); }
            int main() { int *p; cudaMallocManaged(&p, 4 << 12); parent<<<1, 1>>>(p); return cudaDeviceSynchronize(); }"),
        ("probed.cu", "static __device__ int calls; __device__ void bare(int *);
            __device__ void probed(int *p) { *p = ++calls; bare(p + 1024); }
            __global__ void child(int *p) { *p = 1; }"),
        ("bare.cu", "__device__ void bare(int *p) { *p = 1; }"),
    ];
    for (name, source) in sources {
        fs::write(bench.path(name), source).unwrap();
    }
    bench.run("nvcc -arch=sm_80 -dc bare.cu");
    bench.run("uvmprof-cc -arch=sm_80 -rdc=true main.cu probed.cu bare.o -o app");
    bench.record("./app", 1);
    let as_loaded = report(&bench, "");
    assert_eq!(as_loaded["coverage"]["not_seen"], json!([]));
    assert_eq!(as_loaded["allocations"][0]["touched"], 3);
    bench.run("uvmprof run -f -o trace --virtual-gpus 1 --load-mib 0 ./app");
    let report = report(&bench, "");
    assert_eq!(
        report["coverage"]["not_seen"],
        json!(["In parent, calls to bare have no probes."])
    );
    let touched = |row: &Value| json!([row["name"], row["touched"]]);
    let rows = report["allocations"].as_array().unwrap();
    assert_eq!(
        Value::from_iter(rows.iter().map(touched)),
        json!([["p", 2], ["calls", 1]])
    );
}

#[test]
fn a_function_that_only_a_pointer_from_another_file_leads_to_is_followed_or_named() {
    let bench = bench();
    let sources = [
        ("main.cu", "extern __device__ void (*to_bare)(int *), (*to_probed)(int *);
            __global__ void indirect(int *p) { to_bare(p); to_probed(p); }
            __global__ void direct(int *p) { *p = 1; }
            int main() { int *p; cudaMallocManaged(&p, 4); indirect<<<1, 1>>>(p); direct<<<1, 1>>>(p);
                         return cudaDeviceSynchronize(); }"),
        ("probed.cu", "static __device__ int calls; static __device__ void probed(int *p) { *p = ++calls; }
            __device__ void (*to_probed)(int *) = probed;"),
        ("bare.cu", "__device__ void bare(int *p) { *p = 1; } __device__ void (*to_bare)(int *) = bare;"),
    ];
    for (name, source) in sources {
        fs::write(bench.path(name), source).unwrap();
    }
    bench.run("nvcc -arch=sm_80 -dc bare.cu");
    bench.run("uvmprof-cc -arch=sm_80 -rdc=true main.cu probed.cu bare.o -o app");
    bench.record("./app", 1);
    assert_eq!(report(&bench, "")["coverage"]["not_seen"], json!([]));
    bench.run("uvmprof run -f -o trace --virtual-gpus 1 --load-mib 0 ./app");
    let report = report(&bench, "");
    assert_eq!(
        report["coverage"]["not_seen"],
        json!(["In indirect, calls to bare have no probes."])
    );
    let rows = report["allocations"].as_array().unwrap();
    assert!(rows.iter().any(|row| row["name"] == "calls"), "{rows:?}");
}

/// The program has no variable or device memory, whose bitmap might cover the barrier too.
#[test]
fn the_barrier_of_a_cooperative_grid_is_not_reported_as_unseen() {
    let bench = bench();
    let source = "#include <cooperative_groups.h>
        __global__ void k(int *p) { cooperative_groups::this_grid().sync(); *p = 1; }
        int main() { int *p; cudaMallocManaged(&p, 4); void *arguments[] = {&p};
                     return cudaLaunchCooperativeKernel((void *)k, 2, 32, arguments) || cudaDeviceSynchronize(); }";
    fs::write(bench.path("grid.cu"), source).unwrap();
    bench.run("uvmprof-cc -arch=sm_80 grid.cu -o app");
    let (_, trace) = bench.record("./app", 1);
    assert_eq!(trace.collections[0].writes.len(), 2);
    assert_eq!(report(&bench, "")["coverage"]["not_seen"], json!([]));
}
