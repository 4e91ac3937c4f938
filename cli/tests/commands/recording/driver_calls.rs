//! The driver's rarer calls are recorded, or the report names them.

use uvmprof_trace::{AllocationId, Evidence, Page, Shape, Trace, WindowKind};

use super::*;

fn driver_calls() -> Bench {
    static PROGRAM: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let bench = benches().last().unwrap();
        bench.run("uvmprof-cc -arch=sm_80 @/harness/driver_calls.cu -lcuda -ldl -o app");
        fs::read(bench.path("app")).unwrap()
    });
    bench_with_app(&PROGRAM)
}

fn record(group: &str) -> Trace {
    driver_calls().record(&format!("./app {group}"), 1).1
}

fn address_of(trace: &Trace, allocation: u64) -> u64 {
    trace.allocations[&AllocationId(allocation)].address
}

#[test]
fn pools_stream_operations_and_every_kind_of_copy_equal_the_log() {
    let bench = benches().last().unwrap();
    bench.run("nvcc -arch=sm_80 -cudart=shared @/harness/driver_calls.cu -lcuda -ldl -o plain");
    let (_, log) = bench.log("./plain accesses", 1);
    let trace = record("accesses");
    log.truth_for(&trace).unwrap().check(&trace).unwrap();
    let memory = Vec::from_iter(trace.allocations.values().map(|it| it.memory.name()));
    assert_eq!(memory, ["managed", "managed", "pinned", "device", "device"]);
    assert_eq!(trace.transfers.len(), 9);
}

#[test]
fn memory_at_two_addresses_is_one_allocation() {
    let trace = record("alias");
    let memory = Vec::from_iter(trace.allocations.values().map(|it| it.memory.name()));
    assert_eq!(
        (&memory[..], &trace.gaps[..]),
        (&["managed", "device"][..], &[][..])
    );
    let first = address_of(&trace, 2) / 4096;
    let written = trace
        .collections
        .iter()
        .map(|it| (it.writes.last(), it.writes.len()));
    assert_eq!(Vec::from_iter(written), [(Some(Page(first + 1)), 1); 2]);
}

#[test]
fn launches_have_their_shapes_and_say_whether_they_were_probed() {
    let shape = |grid, block| Shape { grid, block };
    let expected = [
        vec![shape([1, 2, 3], [4, 5, 6])],
        vec![shape([2, 1, 1], [7, 1, 1])],
        vec![shape([1, 1, 1], [8, 1, 1]), shape([3, 1, 1], [9, 1, 1])],
        vec![],
    ];
    let bench = driver_calls();
    bench.run(&format!("{RUN} --launches 1- ./app shapes"));
    let trace = bench.trace("trace");
    let launches = trace.skipped.iter().chain(trace.launches.values());
    let (shapes, evidence): (Vec<_>, Vec<_>) =
        launches.map(|it| (it.shapes.clone(), it.evidence)).unzip();
    assert_eq!(shapes, expected);
    assert_eq!(
        evidence,
        [
            Evidence::None,
            Evidence::Probed,
            Evidence::Probed,
            Evidence::Probed
        ]
    );
}

#[test]
fn textures_and_tensor_maps_are_bounded_by_the_calls_that_make_them() {
    let mut bench = benches().last().unwrap();
    bench.run("uvmprof-cc -arch=sm_90 @/harness/driver_calls.cu -lcuda -ldl -o app");
    (bench.environment).push(("UVMPROF_VIRTUAL_PROPERTIES", "major=9"));
    let (_, trace) = bench.record("./app windows", 1);
    let start = address_of(&trace, 1);
    let windows = (trace.windows.iter()).map(|it| (it.kind, (it.address - start) / 4096, it.bytes));
    assert_eq!(
        Vec::from_iter(windows),
        [
            (WindowKind::Texture, 1, 2 * 4096),
            (WindowKind::Texture, 4, 3 * 4096),
            (WindowKind::TensorMap, 8, 2 * 4096 + 256),
            (WindowKind::TensorMap, 30, 2 * 4096),
        ]
    );
    assert_mentions(
        &report(&bench),
        &[
            "Texture fetches can reach only CUDA arrays and 5 pages of",
            "Surface accesses can reach only CUDA arrays.",
            "Tensor maps were made only over 5 pages of",
        ],
    );
}

#[test]
fn arguments_are_recorded_where_they_tell_which_small_allocation_is_touched() {
    let trace = record("arguments");
    let [left, right] = [2, 3].map(|id| address_of(&trace, id));
    let told = trace
        .launches
        .keys()
        .map(|id| trace.arguments.get(id).cloned());
    assert_eq!(
        Vec::from_iter(told),
        [
            Some(vec![right + 4]),
            Some(vec![left]),
            None,
            None,
            Some(vec![right])
        ]
    );
}

#[test]
fn a_query_that_succeeds_ends_the_cpus_epoch() {
    let trace = record("polls");
    let first = address_of(&trace, 1) / 4096;
    let written = trace
        .host_epochs
        .iter()
        .map(|it| (it.writes.last(), it.writes.len()));
    // The first epoch zeroes all the pages.
    let expected =
        [(31, 32), (1, 1), (2, 1), (3, 1)].map(|(last, count)| (Some(Page(first + last)), count));
    assert_eq!(Vec::from_iter(written), expected);
}

#[test]
fn code_gets_probes_during_a_capture_and_beside_a_kernel_that_waits_for_the_host() {
    let trace = record("loads");
    let first = address_of(&trace, 1) / 4096;
    let written = trace.collections.iter().map(|it| it.writes.last());
    assert_eq!(
        (Vec::from_iter(written), trace.gaps),
        (
            vec![Some(Page(first + 1)), None, Some(Page(first + 2))],
            vec![]
        )
    );
}
